//! The functions that go into a region's mapper.
//!
//! Those that it calls by name must be there, unless no worker can run them: such a call becomes a [trap](super::traps).
//! Those that a pointer may lead to are a guess: every call through a pointer is
//! looked up while it runs, and one that finds no copy runs the host's own code or sends its task home. So the guess may
//! leave out what a worker cannot run, and stop at a budget. [`Unseen`] tells what it has left out.
//!
//! A virtual call is matched to the overriders in the vtables of its class, and any other to the functions of its
//! signature whose address is taken. Each function is summarised once, so the cost is linear in the code that is matched.

use std::rc::Rc;

use omr_abi::symbols::VOUCHED;
use omr_abi::trap::Trap;
use omr_support::message::Reason;
use rustc_hash::{FxHashMap, FxHashSet};

use super::external::External;
use super::obstacles::{PointerCall, Sight, Summary, Verdict, summarise};
use super::traps::{HostOnly, at_line, kind_of};
use super::unseen::{ThreadUse, Unseen, is_foreign_import};
use crate::frontend::source::Source;
use crate::llvm::{Class, Type, Value};
use crate::queries::{display_name, is_called_by};

/// How many instructions may go into a mapper only because a pointer might lead to them.
const MOST_GUESSED_INSTRUCTIONS: usize = 60_000;

#[derive(Default)]
pub struct Reached {
    /// The region's own function first.
    pub functions: Vec<Value>,
    /// Those of them that a pointer may lead to.
    pub callable: Vec<Value>,
    pub unseen: Unseen,
    /// By function, the positions among its instructions where only the host can go on.
    pub traps: Vec<(Value, Vec<(usize, HostOnly)>)>,
    /// The names of the program's own functions that are called there.
    pub host_functions: Vec<String>,
}

/// Which functions a pointer is taken to lead to. Each admits more than the one before.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Guess {
    Plain,
    Synchronising,
    WithTraps,
}

/// What a function, or any that it calls by name, does.
#[derive(Clone, Copy, Default, PartialEq)]
struct Habits {
    needs_host: bool,
    has_traps: bool,
    synchronises: bool,
}

impl Habits {
    fn with(self, other: Self) -> Self {
        Self {
            needs_host: self.needs_host || other.needs_host,
            has_traps: self.has_traps || other.has_traps,
            synchronises: self.synchronises || other.synchronises,
        }
    }

    fn fit(self, guess: Guess) -> bool {
        !self.needs_host
            && (guess >= Guess::WithTraps || !self.has_traps)
            && (guess >= Guess::Synchronising || !self.synchronises)
    }
}

pub struct Scope<'a> {
    pub source: &'a Source,
    sight: Sight,
    /// A library may have given the program the address of one of its functions.
    has_foreign_code: bool,
    summaries: FxHashMap<Value, Rc<Summary>>,
    habits: FxHashMap<Value, Habits>,
    /// The functions whose address is taken.
    by_signature: FxHashMap<Type, Vec<Value>>,
    /// Those of them that are only in vtables. A plain pointer seldom holds one, so they are left out of its mapper.
    only_virtual: FxHashSet<Value>,
    /// The vtables that serve each class, with the offset of its first slot.
    vtables: FxHashMap<Class, Vec<(Value, u64)>>,
}

impl<'a> Scope<'a> {
    pub fn new(source: &'a Source, vouched: Vec<String>, sight: Sight) -> Self {
        let is_named = |function: &Value| {
            let name = function.name();
            omr_libcalls::numerical::is_stateless_gsl(&name) && !omr_libcalls::is_safe_foreign(&name)
                || vouched.iter().any(|pattern| {
                    omr_libcalls::matches(pattern, &name)
                        || omr_libcalls::matches(pattern, &display_name(*function))
                })
        };
        let declarations = source.module.functions().into_iter().filter(|function| function.is_declaration());
        declarations.filter(is_named).for_each(|function| function.set_attribute(VOUCHED, ""));

        let (summaries, habits, by_signature, vtables) = Default::default();
        let mut globals = source.module.functions().into_iter().chain(source.module.variables());
        let has_foreign_code = globals.any(is_foreign_import)
            || ["dlsym", "dlvsym"].iter().any(|name| source.module.function(name).is_some());
        let only_virtual =
            source.address_taken.iter().copied().filter(|&function| is_only_in_vtables(function)).collect();
        let mut scope =
            Self { source, sight, has_foreign_code, summaries, habits, by_signature, only_virtual, vtables };
        for &function in &source.address_taken {
            scope.by_signature.entry(function.value_type().without_variadic()).or_default().push(function);
        }
        for table in source.module.variables() {
            for (class, offset) in table.vtable_classes() {
                scope.vtables.entry(class).or_default().push((table, offset));
            }
        }
        scope
    }

    pub fn reach(&mut self, root: Value, guess: Guess) -> Result<Reached, Verdict> {
        let mut known = FxHashSet::default();
        let mut reached = Reached { functions: self.indispensable(root)?, ..Reached::default() };
        if reached.functions.iter().any(|&function| self.summary(function).needs_other_files) {
            return Err(Verdict::NeedsOtherFiles);
        }

        known.extend(&reached.functions);
        let (mut considered, mut calls) = (FxHashSet::default(), FxHashSet::default());
        let (mut visited, mut guessed, mut left_out) = (0, 0, FxHashSet::default());
        while let Some(&function) = reached.functions.get(visited) {
            visited += 1;
            let summary = self.summary(function);
            let new_calls = summary.pointer_calls.iter().filter(|&&call| calls.insert(call));
            let mut targets: Vec<Value> = new_calls.flat_map(|&call| self.likely_targets(call)).collect();
            targets.sort_by_cached_key(|&target| self.summary(target).size);
            for &target in
                summary.mentioned.iter().chain(&targets).filter(|&&target| considered.insert(target))
            {
                let is_fit = is_callable_by_pointer(target)
                    && self.obstacle(target).is_none()
                    && self.habits(target).fit(guess);
                if is_fit && (guessed < MOST_GUESSED_INSTRUCTIONS || known.contains(&target)) {
                    let added = self.closure(target, &mut known, false);
                    guessed += added.iter().map(|&function| self.summary(function).size).sum::<usize>();
                    reached.functions.extend(added);
                    reached.callable.push(target);
                } else {
                    let why = if is_fit { "the budget is used up" } else { "it needs the host" };
                    log::debug!("`{}` is left out: {why}", display_name(target));
                    left_out.insert(target);
                }
            }
        }
        left_out.extend(
            calls.iter().flat_map(|&call| self.targets(call)).filter(|target| !considered.contains(target)),
        );
        reached.unseen = self.unseen(&calls, &left_out);
        self.add_traps(&mut reached);
        // The address of a callback may have been stored earlier, and its type is not known.
        if self.may_be_called_back(&reached.functions) {
            let strangers =
                self.source.address_taken.iter().copied().filter(|callback| !known.contains(callback));
            reached.unseen.thread_use.sees_team |= self.thread_use(strangers.collect()).sees_team;
        }
        log::debug!(
            "{} functions are reached, {} of them through pointers",
            reached.functions.len(),
            reached.callable.len()
        );
        Ok(reached)
    }

    fn add_traps(&mut self, reached: &mut Reached) {
        let mut behind = FxHashSet::default();
        for &function in &reached.functions {
            let traps = self.traps(function);
            let summary = self.summary(function);
            reached.unseen.thread_use.add(summary.trapped_use);
            for &(_, callee) in summary.calls.iter().filter(|&&(_, callee)| self.obstacle(callee).is_some()) {
                reached.host_functions.push(callee.name());
                // Code that runs once may run on any thread.
                behind.extend(Some(callee).filter(|&callee| kind_of(callee) != Trap::Once));
            }
            reached.traps.extend((!traps.is_empty()).then_some((function, traps)));
        }
        reached.host_functions.sort();
        reached.host_functions.dedup();
        reached.unseen.thread_use.add(self.thread_use(behind));
    }

    /// A function's own, and its calls of functions that no worker can run.
    fn traps(&mut self, function: Value) -> Vec<(usize, HostOnly)> {
        let summary = self.summary(function);
        let (mut all, mut instructions) = (summary.traps.clone(), None);
        for &(position, callee) in &summary.calls {
            let Some(refusal) = self.obstacle(callee) else { continue };
            let call = instructions.get_or_insert_with(|| function.instructions())[position];
            let deed = format!("calls `{}`{}", display_name(callee), at_line(call));
            all.push((position, HostOnly { kind: kind_of(callee), deed, refusal }));
        }
        all
    }

    /// Why no worker can run any of a function.
    fn obstacle(&mut self, function: Value) -> Option<Reason> {
        let (mut waiting, mut seen) = (vec![function], FxHashSet::default());
        while let Some(part) = waiting.pop() {
            let summary = self.summary(part);
            if let Some((_, reason)) = summary.obstacles.first() {
                return Some(reason.clone());
            }
            waiting.extend(summary.inseparable.iter().filter(|&&callee| seen.insert(callee)));
        }
        None
    }

    /// The functions that must be in any mapper that has this one.
    fn needed_by(&mut self, function: Value) -> Vec<Value> {
        let summary = self.summary(function);
        summary.required.iter().copied().filter(|&callee| self.obstacle(callee).is_none()).collect()
    }

    fn unseen(&mut self, calls: &FxHashSet<PointerCall>, left_out: &FxHashSet<Value>) -> Unseen {
        let mut unseen = Unseen { thread_use: self.thread_use(left_out.clone()), ..Unseen::default() };
        for &call in calls {
            let targets = self.targets(call);
            let may_leave = self.may_leave_program(call, &targets);
            unseen.thread_use.may_keep_state |= may_leave;
            if may_leave || targets.iter().any(|target| left_out.contains(target)) {
                unseen.signatures.insert(call.signature);
            }
        }
        unseen
    }

    /// Whether a call may reach a function that the program never names, since a library has handed out its address.
    fn may_leave_program(&self, call: PointerCall, targets: &[Value]) -> bool {
        call.needs_target && targets.is_empty() || self.has_foreign_code
    }

    /// Of these functions, and all that they may call.
    fn thread_use(&mut self, mut seen: FxHashSet<Value>) -> ThreadUse {
        let (mut all, mut calls) = (ThreadUse::default(), FxHashSet::default());
        let mut waiting = Vec::from_iter(seen.iter().copied());
        while let Some(function) = waiting.pop() {
            let own = self.summary(function);
            all.add(own.thread_use);
            all.sees_team |= own.shapes_region;
            let mut callees = own.required.clone();
            for &call in own.pointer_calls.iter().filter(|&&call| calls.insert(call)) {
                let targets = self.targets(call);
                all.may_keep_state |= self.may_leave_program(call, &targets);
                callees.extend(targets);
            }
            waiting.extend(callees.into_iter().filter(|&callee| seen.insert(callee)));
        }
        all
    }

    fn likely_targets(&self, call: PointerCall) -> Vec<Value> {
        let mut targets = self.targets(call);
        targets.retain(|target| {
            call.slot.is_some() || call.may_be_virtual || !self.only_virtual.contains(target)
        });
        targets
    }

    fn targets(&self, call: PointerCall) -> Vec<Value> {
        let by_signature = self.by_signature.get(&call.signature).into_iter().flatten().copied();
        let Some((class, slot)) = call.slot else { return by_signature.collect() };
        let tables = self.vtables.get(&class).into_iter().flatten();
        let overriders = tables.filter_map(|&(table, first)| table.vtable_entry(first + slot));
        // A file may have been compiled without the names of its classes.
        overriders
            .filter(|entry| entry.is_function())
            .chain(by_signature.filter(|&function| is_in_unnamed_vtable(function)))
            .collect()
    }

    fn may_be_called_back(&mut self, functions: &[Value]) -> bool {
        functions.iter().any(|&function| self.summary(function).may_be_called_back)
    }

    /// A library calls back without asking whether the function was left out, so then none may be. On the host it calls
    /// the program's own copy, which has no traps, so a callback must need none.
    fn indispensable(&mut self, root: Value) -> Result<Vec<Value>, Reason> {
        self.obstacle(root).map_or(Ok(()), Err)?;
        let named = self.closure(root, &mut FxHashSet::default(), true);
        if !self.may_be_called_back(&named) {
            return Ok(self.closure(root, &mut FxHashSet::default(), false));
        }
        let mut checked = FxHashSet::default();
        for &function in &named {
            for &callback in self.summary(function).mentioned.iter().filter(|named| !named.is_declaration()) {
                for part in self.closure(callback, &mut checked, true) {
                    let trap = self.traps(part).pop().map(|(_, trap)| trap.refusal);
                    self.obstacle(part).or(trap).map_or(Ok(()), Err)?;
                }
            }
        }
        Ok(named)
    }

    /// `start` and all that it needs, as far as they are not yet `known`. They then are.
    fn closure(&mut self, start: Value, known: &mut FxHashSet<Value>, with_mentioned: bool) -> Vec<Value> {
        let (mut all, mut visited) = (Vec::from_iter(known.insert(start).then_some(start)), 0);
        while let Some(&function) = all.get(visited) {
            let summary = self.summary(function);
            let mentioned =
                summary.mentioned.iter().filter(|named| with_mentioned && !named.is_declaration());
            all.extend(
                self.needed_by(function).iter().chain(mentioned).filter(|&&callee| known.insert(callee)),
            );
            visited += 1;
        }
        all
    }

    fn habits(&mut self, start: Value) -> Habits {
        let (mut new, mut waiting) = (Vec::new(), vec![start]);
        let mut callers = FxHashMap::<Value, Vec<Value>>::default();
        while let Some(function) = waiting.pop() {
            new.push(function);
            if self.habits.contains_key(&function) {
                continue;
            }
            let (own, needed) = (self.summary(function), self.needed_by(function));
            let habits = Habits {
                needs_host: own.needs_other_files || own.shapes_region,
                has_traps: !own.traps.is_empty() || needed.len() < own.required.len(),
                synchronises: own.synchronises,
            };
            self.habits.insert(function, habits);
            needed.iter().for_each(|&callee| callers.entry(callee).or_default().push(function));
            waiting.extend(needed);
        }
        while let Some(callee) = new.pop() {
            for &caller in callers.get(&callee).into_iter().flatten() {
                let joined = self.habits[&caller].with(self.habits[&callee]);
                if self.habits.insert(caller, joined) != Some(joined) {
                    new.push(caller);
                }
            }
        }
        self.habits[&start]
    }

    pub(super) fn summary(&mut self, function: Value) -> Rc<Summary> {
        let sight = self.sight;
        Rc::clone(self.summaries.entry(function).or_insert_with(|| Rc::new(summarise(function, sight))))
    }
}

/// A vtable is a structure of arrays of pointers.
fn is_in_unnamed_vtable(function: Value) -> bool {
    let users = |values: Vec<Value>| {
        values.into_iter().filter(|value| value.is_constant()).flat_map(Value::users).collect()
    };
    let tables: Vec<Value> = users(users(function.users()));
    tables.into_iter().any(|table| table.is_variable() && table.vtable_classes().is_empty())
}

fn is_only_in_vtables(function: Value) -> bool {
    fn leads_to_vtables(user: Value) -> bool {
        match user.is_global() {
            true => {
                user.name().starts_with("_ZTV")
                    || user.name().starts_with("_ZTC")
                    || user.is_alias() && user.users().is_empty()
            }
            false => user.is_constant() && user.users().into_iter().all(leads_to_vtables),
        }
    }
    function
        .users()
        .into_iter()
        .all(|user| user.is_instruction() && is_called_by(function, user) || leads_to_vtables(user))
}

fn is_callable_by_pointer(function: Value) -> bool {
    match External::of(function) {
        None => true,
        Some(External::Foreign) => omr_libcalls::files::subject(&function.name()).is_none(),
        Some(External::Library(_)) => omr_libcalls::needs_no_rewriting(&function.name()),
        Some(_) => false,
    }
}
