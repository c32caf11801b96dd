//! Finds the array that each access belongs to and how far it reaches, and redirects the access to the device's copy.

use omr_abi::footprint::{Footprint, Term};
use omr_abi::kernel;
use omr_abi::kernel::Array;

use super::grid::ITERATION;
use crate::analysis::access::{Size, Touch, direct_accesses};
use crate::analysis::terms::{Inference, Mode};
use crate::frontend::recognise::CLAUSES;
use crate::llvm::{Builder, Kind, Module, Opcode, Type, Value};
use crate::openmp::THREAD_PARAMETERS;
use crate::queries::display_name;
use crate::transform::extract::watch;

/// The variable through which a pointer is reached.
fn variable_of(pointer: Value) -> Option<Value> {
    let (mut reached, mut visited) = (pointer.roots(), 0);
    while let Some(&root) = reached.get(visited).filter(|root| !root.is_parameter() && !root.is_variable()) {
        let sources = if root.is(Opcode::LLVMLoad) { root.operand(0).roots() } else { Vec::new() };
        let new: Vec<Value> = sources.into_iter().filter(|source| !reached.contains(source)).collect();
        reached.extend(new);
        visited += 1;
    }
    reached.get(visited).copied()
}

fn name_of(pointer: Value) -> String {
    variable_of(pointer)
        .map(display_name)
        .filter(|name| !name.is_empty())
        .unwrap_or_else(|| "an array".into())
}

struct Access {
    instruction: Value,
    touch: Touch,
    /// With their terms.
    bases: Vec<(Value, Term)>,
}

struct Translation<'a> {
    module: &'a Module,
    root: Value,
    inference: Inference<'a>,
    /// The arguments come first.
    values: Vec<Term>,
    arrays: Vec<Array>,
    /// The bases of all stores.
    written: Vec<Term>,
}

pub fn translate(module: &Module, root: Value) -> Result<(Vec<Term>, Vec<Array>), String> {
    module.variables().into_iter().for_each(Value::expand_constant_users);
    let values =
        (0..root.parameters().len() - THREAD_PARAMETERS).map(|index| Term::Argument(index as u32)).collect();
    let inference = Inference::new(module, root, module.calls_of(ITERATION), Mode::Generous);
    let mut translation =
        Translation { module, root, inference, values, arrays: Vec::new(), written: Vec::new() };
    let mut accesses = Vec::new();
    for instruction in root.instructions() {
        for touch in direct_accesses(module, instruction) {
            let bases = translation.bases(touch.pointer)?;
            translation.written.extend(bases.iter().filter(|_| touch.writes).map(|(_, term)| term.clone()));
            accesses.extend((!bases.is_empty()).then_some(Access { instruction, touch, bases }));
        }
    }

    // All is inferred before anything is changed.
    let (mut replaced, mut redirected) = (Vec::new(), Vec::new());
    for access in &accesses {
        match translation.unchanging(access.instruction) {
            Some(term) => replaced.push((access.instruction, translation.word_of(term))),
            None => redirected.push((
                access,
                access
                    .bases
                    .iter()
                    .map(|base| translation.add(access, base))
                    .collect::<Result<Vec<_>, _>>()?,
            )),
        }
    }
    let is_own = |user: &Value| user.is_instruction() && user.function() == root;
    let is_needed = |variable: &Value| variable.users().iter().any(is_own);
    let variables: Vec<_> = module
        .variables()
        .into_iter()
        .filter(is_needed)
        .map(|variable| (variable, translation.word_of(Term::Symbol(variable.name()))))
        .collect();
    for (access, arrays) in redirected {
        translation.redirect(access, &arrays);
    }
    for (value, word) in replaced.into_iter().chain(variables) {
        let builder = Builder::before(module, root.entry().first());
        let new = builder.unword(builder.call_named("omr.word", module.integer(64), &[word]), value.ty());
        value.users().into_iter().filter(is_own).for_each(|user| user.replace_operand(value, new));
        if value.is_instruction() {
            value.erase();
        }
    }
    let is_data = |instruction: &Value| {
        instruction
            .operands()
            .iter()
            .any(|&operand| operand.is_function() && instruction.target() != Some(operand))
    };
    if root.instructions().iter().any(is_data) {
        return Err("it uses the address of a function".into());
    }
    Ok((translation.values, translation.arrays))
}

impl Translation<'_> {
    /// Empty for private memory.
    fn bases(&self, pointer: Value) -> Result<Vec<(Value, Term)>, String> {
        let is_private = |root: &Value| {
            root.is(Opcode::LLVMAlloca) || self.root.parameters()[..THREAD_PARAMETERS].contains(root)
        };
        let (private, shared): (Vec<Value>, Vec<Value>) = pointer.roots().into_iter().partition(is_private);
        if !private.is_empty() && !shared.is_empty() {
            return Err(format!(
                "a pointer leads either to private data or to `{}`; copy the value instead",
                name_of(shared[0])
            ));
        } else if private.is_empty() && shared.is_empty() {
            return Err("it follows a null pointer".into());
        }
        let base = |root: Value| match self.inference.whole(root).filter(Term::is_fixed) {
            Some(term) => Ok((root, term)),
            None if variable_of(root).is_some() => {
                Err(format!("it follows pointers that are stored in `{}`; use a flat array", name_of(root)))
            }
            None => Err("it follows a pointer that it has computed or stored; index a flat array".into()),
        };
        shared.into_iter().map(base).collect()
    }

    /// The exact address of a pointer that is the same in every iteration, and its base.
    fn exact(&self, pointer: Value) -> Option<(Term, Value)> {
        if pointer.is(Opcode::LLVMGetElementPtr) {
            let ((offset, steps), (address, base)) =
                (pointer.steps(self.module), self.exact(pointer.operand(0))?);
            steps.is_empty().then(|| (Term::Sum([address, Term::Constant(offset)].into()), base))
        } else if pointer.is_variable() {
            Some((Term::Symbol(pointer.name()), pointer))
        } else if let Some(index) = self.root.parameters().iter().position(|&parameter| parameter == pointer)
        {
            Some((Term::Argument(index.checked_sub(THREAD_PARAMETERS)? as u32), pointer))
        } else {
            Some((self.unchanging(pointer)?, pointer))
        }
    }

    /// For a load of a variable or of a pointer that nothing here stores to. The worker reads those, once.
    fn unchanging(&self, load: Value) -> Option<Term> {
        let is_scalar = |ty: Type| {
            matches!(ty.kind(), Kind::Integer(8 | 16 | 32 | 64) | Kind::Float | Kind::Double | Kind::Pointer)
        };
        let (address, base) = self
            .exact(Some(load).filter(|load| load.is(Opcode::LLVMLoad) && is_scalar(load.ty()))?.operand(0))?;
        let is_written = self.written.contains(&self.inference.whole(base)?);
        let is_variable = self.size_of(base) > 0;
        (!is_written && !load.is_volatile() && (is_variable || load.ty().is_pointer()))
            .then(|| Term::Loaded(address.into(), load.ty().bytes(self.module) as u8))
    }

    /// Zero if it is not known. For an array of variable length, that of one element.
    fn size_of(&self, base: Value) -> u64 {
        let index = self.root.parameters().iter().position(|&parameter| parameter == base);
        if base.is_variable() {
            base.value_type().bytes(self.module)
        } else {
            index.map_or(0, |index| self.root.dereferenceable_bytes(index))
        }
    }

    fn word_of(&mut self, term: Term) -> Value {
        let index = self.values.iter().position(|known| *known == term).unwrap_or_else(|| {
            self.values.push(term);
            self.values.len() - 1
        });
        self.module.integer(64).constant((kernel::FIXED_WORDS + index) as u64)
    }

    /// Returns the number of the array.
    fn add(&mut self, access: &Access, (base, term): &(Value, Term)) -> Result<usize, String> {
        let (name, size) = (name_of(*base), self.size_of(*base));
        let last_byte = match access.touch.size {
            Size::Fixed(bytes) => Some(Term::Constant(bytes as i64 - 1)),
            Size::Variable(length) => {
                self.inference.whole(length).map(|length| Term::Sum([length, Term::Constant(-1)].into()))
            }
            Size::Unknown => None,
        };
        let address = self.inference.address_from(access.touch.pointer, *base);
        let reach = |(address, last_byte)| {
            Term::Sum([address, Term::Between([Term::Constant(0), last_byte].into())].into())
        };
        let inferred = address.zip(last_byte).map(|parts| Footprint { address: reach(parts), bytes: 1 });
        let whole = (size > access.touch.size.fixed().unwrap_or(8))
            .then(|| Footprint { address: term.clone(), bytes: size });
        let is_named = |item: &str| {
            name == "this"
                || item.split(['.', '-', ':']).any(|part| Some(part) == name.rsplit([':', '.']).next())
        };
        let needs_clause = inferred.is_none()
            && self.root.attribute(CLAUSES).is_some_and(|items| items.split(',').any(is_named));
        let footprint = inferred.or(whole);
        if footprint.is_none() && !needs_clause {
            let clause = if access.touch.writes { "output" } else { "input" };
            return Err(format!(
                "the extent of `{name}` is not known; name it, as in `{clause}({name}[0:n])`"
            ));
        }

        let number = self.arrays.iter().position(|array| array.base == *term).unwrap_or_else(|| {
            let bytes = Some(size).filter(|&size| size > 0 && base.is_variable());
            let (footprints, needs_clause, writes, has_floats, has_doubles) = Default::default();
            self.arrays.push(Array {
                name,
                base: term.clone(),
                bytes,
                footprints,
                needs_clause,
                writes,
                has_floats,
                has_doubles,
            });
            self.arrays.len() - 1
        });
        let array = &mut self.arrays[number];
        array.footprints.extend(footprint.filter(|new| !array.footprints.contains(new)));
        array.needs_clause |= needs_clause;
        if access.touch.writes {
            let stores = |kind: Kind| {
                !access.instruction.is(Opcode::LLVMStore)
                    || access.instruction.operand(0).ty().contains(&|part| part.kind() == kind)
            };
            array.writes = true;
            array.has_floats |= stores(Kind::Float);
            array.has_doubles |= stores(Kind::Double);
        }
        Ok(number)
    }

    fn redirect(&self, access: &Access, arrays: &[usize]) {
        let (module, word) = (self.module, self.module.integer(64));
        let position = usize::from(
            access.instruction.is(Opcode::LLVMStore)
                || (access.instruction.is_call() && !access.touch.writes),
        );
        let (builder, pointer) =
            (Builder::before(module, access.instruction), access.instruction.operand(position));
        let bytes = watch::bytes(module, &builder, access.touch.size);
        let locate = |&array: &usize| {
            let array = word
                .constant((kernel::FIXED_WORDS + self.values.len() + kernel::WORDS_PER_ARRAY * array) as u64);
            (
                builder.call_named("omr.holds", module.integer(1), &[pointer, bytes, array]),
                builder.call_named("omr.place", module.pointer(), &[pointer, array]),
            )
        };
        let either = |(holds, place), (other_holds, other)| {
            (builder.binary(Opcode::LLVMOr, holds, other_holds), builder.select(holds, place, other))
        };
        if let Some((holds, place)) = arrays.iter().map(locate).reduce(either) {
            builder.call_void("omr.require", &[holds, word.constant(arrays[0] as u64 + 1)]);
            access.instruction.set_operand(position, place);
        }
    }
}
