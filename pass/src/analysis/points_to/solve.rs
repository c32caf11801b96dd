//! Applies the rules until nothing changes, or the budget is spent. A rule runs again only when what it reads has grown.

use std::collections::VecDeque;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rules::{EXPOSED, LENT, Node, Rule, Rules, has_rows, is_row};
use super::{Access, Extent, Object, ObjectId, Place, PointsTo};
use crate::analysis::access::Size;
use crate::analysis::origins::{Origin, Origins};
use crate::llvm::{Opcode, Value};

/// Steps for each rule. Usual code takes under a hundred.
pub const BUDGET: usize = 2_000;
/// A small region gets the budget of one with so many rules.
const FEWEST_RULES: usize = 25_000;
/// Deeper paths, and larger sets of shared objects, become [`Object::Unknown`].
const LONGEST_PATH: u32 = 5;
const MOST_SHARED_OBJECTS: usize = 24;

const UNKNOWN: ObjectId = 0;
const NULL: ObjectId = 1;

struct Known {
    object: Object,
    origin: Origin,
    depth: u32,
    /// It is private and may hold an array of arrays, whose rows do not bound an index.
    has_rows: bool,
    /// The pointers stored in each of its parts.
    contents: Vec<(Extent, Vec<Place>)>,
    /// The rules that load from it.
    loads: FxHashSet<usize>,
}

struct Solver<'a> {
    rules: &'a [Rule],
    numbers: &'a FxHashSet<Node>,
    uses_rows: bool,
    origins: &'a Origins,
    objects: Vec<Known>,
    ids: FxHashMap<Object, ObjectId>,
    /// By node.
    sets: Vec<Vec<Place>>,
    readers: Vec<Vec<usize>>,
    queue: VecDeque<usize>,
    is_queued: Vec<bool>,
    steps: usize,
}

/// Returns whether the set grew. Offsets that differ become "any", so that loops settle.
fn add(set: &mut Vec<Place>, (id, at): Place, objects: &[Known]) -> bool {
    let is_within_unknown = || objects[id].object.is_shared() && objects[id].origin != Origin::Confined;
    match set.binary_search_by_key(&id, |place| place.0) {
        Ok(index) => {
            let known = &mut set[index].1;
            let is_new = at.first < known.first || at.last > known.last;
            if is_new {
                *known = Extent::ANY;
            }
            is_new
        }
        Err(_) if id != UNKNOWN && set.len() >= MOST_SHARED_OBJECTS && is_within_unknown() => {
            add(set, (UNKNOWN, Extent::ANY), objects)
        }
        Err(index) => {
            set.insert(index, (id, at));
            true
        }
    }
}

impl<'a> Solver<'a> {
    fn new(rules: &'a Rules, origins: &'a Origins) -> Self {
        let mut readers = vec![Vec::new(); rules.node_count];
        for (index, rule) in rules.rules.iter().enumerate() {
            match *rule {
                Rule::Is { .. } => {}
                Rule::Flow { from, .. } | Rule::Filter { from, .. } | Rule::Load { pointer: from, .. } => {
                    readers[from].push(index)
                }
                Rule::Store { value, pointer, .. } => {
                    [value, pointer].into_iter().for_each(|node| readers[node].push(index))
                }
            }
        }
        let mut solver = Self {
            rules: &rules.rules,
            numbers: &rules.numbers,
            uses_rows: rules.uses_rows,
            origins,
            objects: Vec::new(),
            ids: FxHashMap::default(),
            sets: vec![Vec::new(); rules.node_count],
            readers,
            queue: (0..rules.rules.len()).collect(),
            is_queued: vec![true; rules.rules.len()],
            steps: 0,
        };
        assert_eq!([Object::Unknown, Object::Null].map(|object| solver.id(object)), [UNKNOWN, NULL]);
        solver
    }

    fn id(&mut self, object: Object) -> ObjectId {
        let depth = if let Object::Pointee(parent, _) = object { self.objects[parent].depth + 1 } else { 0 };
        if depth > LONGEST_PATH || matches!(object, Object::Pointee(UNKNOWN, _)) {
            return UNKNOWN;
        }
        *self.ids.entry(object).or_insert_with(|| {
            let origin = if let Object::Variable(variable) = object {
                self.origins.of(variable)
            } else {
                Origin::Anywhere
            };
            self.objects.push(Known {
                object,
                origin,
                depth,
                has_rows: match object {
                    Object::Stack(variable) => {
                        let (element, count) = (variable.allocated_type(), variable.operand(0).integer());
                        has_rows(element) || is_row(element) && count != Some(1)
                    }
                    _ => object.is_heap() && self.uses_rows,
                },
                contents: Vec::new(),
                loads: FxHashSet::default(),
            });
            self.objects.len() - 1
        })
    }

    fn wake(queue: &mut VecDeque<usize>, is_queued: &mut [bool], rules: impl Iterator<Item = usize>) {
        queue.extend(rules.filter(|&rule| !std::mem::replace(&mut is_queued[rule], true)));
    }

    fn extend(&mut self, node: Node, found: Vec<Place>) {
        self.steps += found.len();
        if found.into_iter().filter(|&place| add(&mut self.sets[node], place, &self.objects)).count() > 0 {
            self.steps += self.readers[node].len();
            Self::wake(&mut self.queue, &mut self.is_queued, self.readers[node].iter().copied());
        }
    }

    /// Returns false if the steps did not suffice.
    fn settle(&mut self, most_steps: usize) -> bool {
        while let Some(index) = self.queue.pop_front().filter(|_| self.steps <= most_steps) {
            (self.is_queued[index], self.steps) = (false, self.steps + 1);
            let (to, found) = match self.rules[index] {
                Rule::Is { to, object, at } => (to, vec![(self.id(object), at)]),
                Rule::Flow { to, from, shift } => {
                    let leaves_row = |id: ObjectId| shift.first != shift.last && self.objects[id].has_rows;
                    let moved =
                        |&(id, at): &Place| (id, if leaves_row(id) { Extent::ANY } else { at.plus(shift) });
                    (to, self.sets[from].iter().map(moved).collect())
                }
                Rule::Filter { to, from, keeps } => {
                    let kept = self.sets[from].iter().filter(|(id, _)| keeps(self.objects[*id].object));
                    (to, kept.map(|&(id, _)| (id, Extent::ANY)).collect())
                }
                Rule::Load { to, pointer, size } => (to, self.load(index, to, pointer, size)),
                Rule::Store { value, pointer, size } => {
                    self.store(value, pointer, size);
                    continue;
                }
            };
            self.extend(to, found);
        }
        self.steps <= most_steps
    }

    fn load(&mut self, rule: usize, to: Node, pointer: Node, size: Size) -> Vec<Place> {
        let mut found = Vec::new();
        for (id, at) in self.sets[pointer].clone() {
            let (part, known) = (at.covering(size), &mut self.objects[id]);
            known.loads.insert(rule);
            self.steps += 1 + known.contents.len();
            // Two unknown paths are no more alike than any others, and would mix the nodes of all containers.
            let stored = known.contents.iter().filter(|(stored, _)| id != UNKNOWN && stored.overlaps(part));
            found.extend(stored.flat_map(|(_, set)| set));
            match known.object {
                // Such as its precision.
                Object::Stream if self.numbers.contains(&to) => {}
                Object::Library(_) | Object::Runtime | Object::Stream | Object::Null => {
                    found.push((id, Extent::ANY))
                }
                // Only constants without pointers keep their initialisers here.
                Object::Variable(variable) if variable.initializer().is_some() => {}
                object if object.is_shared() => {
                    found.push((self.id(Object::Pointee(id, part)), Extent::START))
                }
                _ => {}
            }
        }
        found
    }

    fn store(&mut self, value: Node, pointer: Node, size: Size) {
        for (id, at) in self.sets[pointer].clone() {
            let object = self.objects[id].object;
            // Shared memory is named by its path, whatever else was stored along it.
            let is_telling =
                |&&(stored, _): &&Place| !object.is_shared() || self.objects[stored].object.maker().is_some();
            let stored: Vec<Place> = self.sets[value].iter().filter(is_telling).copied().collect();
            self.steps += 1 + self.sets[value].len();
            // What is stored in a stream's stand-in never comes out again as a pointer.
            if stored.is_empty()
                || object.is_constant()
                || matches!(object, Object::Runtime | Object::Stream | Object::Null)
            {
                continue;
            }
            self.put(id, at.covering(size), &stored);
            // Once another path leads to an object, any shared pointer may be written there unseen.
            for &(published, _) in
                stored.iter().filter(|_| object.is_shared() && size.fixed().is_none_or(|bytes| bytes >= 8))
            {
                self.put(published, Extent::ANY, &[(UNKNOWN, Extent::ANY)]);
            }
        }
    }

    fn put(&mut self, id: ObjectId, part: Extent, stored: &[Place]) {
        let mut parts = std::mem::take(&mut self.objects[id].contents);
        self.steps += parts.len();
        let index = parts.iter().position(|(known, _)| *known == part).unwrap_or_else(|| {
            parts.push((part, Vec::new()));
            parts.len() - 1
        });
        if stored.iter().filter(|&&place| add(&mut parts[index].1, place, &self.objects)).count() > 0 {
            // In a fixed order, since the order of growth decides where a set is cut off.
            let mut loads: Vec<usize> = self.objects[id].loads.iter().copied().collect();
            loads.sort_unstable();
            self.steps += loads.len();
            Self::wake(&mut self.queue, &mut self.is_queued, loads.into_iter());
        }
        self.objects[id].contents = parts;
    }

    /// A pointer that nothing in sight has set, in memory that was lent to other code, was set by that code.
    fn fill_lent_pointers(&mut self, loads: &[(Node, Node)]) {
        let lent = self.sets[LENT].clone();
        let given = lent.iter().copied().filter(|&(id, _)| !self.objects[id].object.is_pointer_variable());
        let given: Vec<Place> = given.chain([(UNKNOWN, Extent::ANY)]).collect();
        let is_lent = |place: &Place| lent.binary_search_by_key(&place.0, |other| other.0).is_ok();
        for &(to, from) in loads {
            if self.sets[to].iter().all(|&(id, _)| id == NULL) && self.sets[from].iter().any(is_lent) {
                self.extend(to, given.clone());
            }
        }
    }

    /// What a pointer plainly is, for when the rules were not solved.
    fn plain_targets(&mut self, pointer: Value) -> Vec<Place> {
        let object = |root: Value| match root.opcode() {
            Some(Opcode::LLVMAlloca) => Object::Stack(root),
            _ if root.is_variable() => Object::Variable(root),
            _ => Object::Unknown,
        };
        pointer.roots().into_iter().map(|root| (self.id(object(root)), Extent::ANY)).collect()
    }
}

pub fn solve(rules: Rules, root: Value, origins: &Origins, budget: usize) -> PointsTo {
    let (mut solver, most_steps) =
        (Solver::new(&rules, origins), budget * rules.rules.len().max(FEWEST_RULES));
    let mut is_exhausted = !solver.settle(most_steps);
    // A function that only a library calls, such as `std::endl`, has no arguments, and they are not lost.
    let (mut lost, entered) = (Vec::new(), rules.callees.entered_from(root));
    while !is_exhausted {
        solver.fill_lent_pointers(&rules.pointer_loads);
        if !solver.queue.is_empty() {
            is_exhausted = !solver.settle(most_steps);
            continue;
        }
        let pointers =
            rules.accesses.iter().filter(|access| entered.contains(&access.instruction.function()));
        lost.extend(pointers.map(|access| access.pointer).filter(|&node| solver.sets[node].is_empty()));
        let anything = [&[(UNKNOWN, Extent::ANY)][..], &solver.sets[EXPOSED], &solver.sets[LENT]].concat();
        lost.iter().for_each(|&node| solver.extend(node, anything.clone()));
        if solver.queue.is_empty() {
            break;
        }
        is_exhausted = !solver.settle(most_steps);
    }
    log::debug!(
        "{} rules took {} steps, and {} pointers were lost",
        rules.rules.len(),
        solver.steps,
        lost.len()
    );
    if is_exhausted {
        log::debug!("the budget is used up, so pointers may lead anywhere");
        solver.sets.fill(vec![(UNKNOWN, Extent::ANY)]);
        for access in rules
            .accesses
            .iter()
            .filter(|access| rules.nodes.get(&access.touch.pointer) == Some(&access.pointer))
        {
            solver.sets[access.pointer] = solver.plain_targets(access.touch.pointer);
        }
    }

    let Solver { mut sets, objects, .. } = solver;
    sets.iter_mut().for_each(|set| set.retain(|&(id, _)| id != NULL));
    let mut by_instruction: FxHashMap<_, Vec<usize>> = FxHashMap::default();
    let lost = FxHashSet::from_iter(lost);
    let accesses = rules.accesses.iter().enumerate().map(|(index, raw)| {
        by_instruction.entry(raw.instruction).or_default().push(index);
        Access {
            instruction: raw.instruction,
            pointer: raw.touch.pointer,
            size: raw.touch.size,
            writes: raw.touch.writes,
            manner: raw.manner,
            places: sets[raw.pointer].iter().map(|&(id, at)| (id, at.covering(raw.touch.size))).collect(),
            carried: raw.carried.iter().flat_map(|&node| &sets[node]).map(|&(id, _)| id).collect(),
            is_lost: lost.contains(&raw.pointer),
        }
    });
    let accesses = accesses.collect();
    let held = |known: &Known| known.contents.iter().flat_map(|(_, set)| set).map(|&(id, _)| id).collect();
    PointsTo {
        is_exhausted,
        accesses,
        objects: objects.iter().map(|known| known.object).collect(),
        origins: objects
            .iter()
            .map(|known| if is_exhausted { Origin::Anywhere } else { known.origin })
            .collect(),
        contents: objects.iter().map(held).collect(),
        values: rules
            .nodes
            .into_iter()
            .map(|(value, node)| (value, std::mem::take(&mut sets[node])))
            .collect(),
        by_instruction,
        callees: rules.callees,
    }
}
