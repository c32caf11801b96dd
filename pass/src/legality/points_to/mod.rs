//! What each pointer may point to, and so what each instruction may read or write.
//!
//! Private objects are tracked soundly. Shared memory is named by the path that leads to it from the region's
//! variables; two paths may be the same memory, which only a check at run time can exclude.

mod calls;
mod rules;
mod solve;
mod vouched;

use std::collections::{HashMap, HashSet};

use super::access::Size;
use crate::llvm::{Module, Value};
use crate::openmp::Construct;
use crate::queries::display_name;

/// A range of byte offsets, ends included.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Extent {
    pub first: i64,
    pub last: i64,
}

impl Extent {
    const ANY: Self = Self { first: i64::MIN, last: i64::MAX };
    const START: Self = Self { first: 0, last: 0 };

    fn plus(self, other: Self) -> Self {
        let sum = || {
            Some(Self {
                first: self.first.checked_add(other.first)?,
                last: self.last.checked_add(other.last)?,
            })
        };
        sum().filter(|_| self != Self::ANY && other != Self::ANY).unwrap_or(Self::ANY)
    }

    /// The bytes that an access of this size covers from here.
    fn covering(self, size: Size) -> Self {
        let last = size.fixed().and_then(|bytes| self.last.checked_add((bytes as i64).max(1) - 1));
        Self { first: self.first, last: last.unwrap_or(i64::MAX) }
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.first <= other.last && other.first <= self.last
    }
}

pub type ObjectId = usize;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Object {
    /// By its `alloca`.
    Stack(Value),
    /// By the call that allocates it. An explicit task is two objects.
    Heap(Value, u8),
    /// Memory that a library owns, by the call that gives it out.
    Library(Value),
    /// The stand-ins for C++ streams and thread numbers.
    Runtime,
    /// A global, or what an argument of the region points to.
    Variable(Value),
    /// What a pointer in shared memory points to.
    Pointee(ObjectId, Extent),
    /// Any shared memory.
    Unknown,
}

impl Object {
    pub fn is_shared(self) -> bool {
        matches!(self, Self::Variable(_) | Self::Pointee(..) | Self::Unknown)
    }

    pub fn is_private(self) -> bool {
        !self.is_shared()
    }

    pub fn is_library(self) -> bool {
        matches!(self, Self::Library(_))
    }

    pub fn is_heap(self) -> bool {
        matches!(self, Self::Heap(..))
    }

    /// The instruction that makes a private object.
    pub fn maker(self) -> Option<Value> {
        if let Self::Stack(maker) | Self::Heap(maker, _) | Self::Library(maker) = self {
            Some(maker)
        } else {
            None
        }
    }
}

/// Part of an object.
pub type Place = (ObjectId, Extent);

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    /// A call of `__omr_update`.
    Update,
    Free,
}

pub struct Access {
    pub instruction: Value,
    pub pointer: Value,
    pub size: Size,
    pub writes: bool,
    pub manner: Manner,
    pub places: Vec<Place>,
    /// What the pointers that it reads or writes may point to.
    pub carried: Vec<ObjectId>,
}

pub struct PointsTo {
    pub accesses: Vec<Access>,
    objects: Vec<Object>,
    values: HashMap<Value, Vec<Place>>,
    by_instruction: HashMap<Value, Vec<usize>>,
    /// The functions that each call may run.
    callees: HashMap<Value, Vec<Value>>,
}

/// Instructions, and all that they may call.
pub struct Effects<'a> {
    pub instructions: Vec<Value>,
    pub accesses: Vec<&'a Access>,
}

impl PointsTo {
    pub fn analyse(module: &Module, root: Value, callable: &[Value]) -> Self {
        solve::solve(rules::gather(module, root, callable))
    }

    pub fn object(&self, id: ObjectId) -> Object {
        self.objects[id]
    }

    pub fn targets(&self, value: Value) -> impl Iterator<Item = Object> {
        self.values.get(&value).into_iter().flatten().map(|&(id, _)| self.object(id))
    }

    pub fn objects_of(&self, access: &Access) -> impl Iterator<Item = Object> {
        access.places.iter().map(|&(id, _)| self.object(id))
    }

    pub fn accesses_of(&self, instruction: Value) -> impl Iterator<Item = &Access> {
        self.by_instruction.get(&instruction).into_iter().flatten().map(|&index| &self.accesses[index])
    }

    /// Those that can change: constants are left out.
    pub fn shared_places(&self, access: &Access) -> impl Iterator<Item = Place> {
        let is_constant =
            |object: Object| matches!(object, Object::Variable(variable) if variable.is_constant_variable());
        access
            .places
            .iter()
            .copied()
            .filter(move |&(id, _)| self.object(id).is_shared() && !is_constant(self.object(id)))
    }

    pub fn is_shared(&self, access: &Access) -> bool {
        self.shared_places(access).next().is_some()
    }

    pub fn writes_shared(&self, access: &Access) -> bool {
        access.writes && self.is_shared(access)
    }

    pub fn is_from_global(&self, id: ObjectId) -> bool {
        match self.object(id) {
            Object::Pointee(parent, _) => self.is_from_global(parent),
            object => matches!(object, Object::Variable(variable) if variable.is_variable()),
        }
    }

    /// Whether it may lead to more than one allocation.
    pub fn is_scattered(&self, access: &Access) -> bool {
        fn is_single(memory: &PointsTo, id: ObjectId) -> bool {
            match memory.object(id) {
                Object::Pointee(parent, pointer) => {
                    pointer.last.checked_sub(pointer.first) == Some(7) && is_single(memory, parent)
                }
                object => object != Object::Unknown,
            }
        }
        !matches!(access.places[..], [(id, _)] if is_single(self, id))
    }

    /// Whether it may store a pointer to such an object in shared memory.
    pub fn leaks(&self, access: &Access, is_wanted: impl Fn(Object) -> bool) -> bool {
        self.writes_shared(access) && access.carried.iter().any(|&id| is_wanted(self.object(id)))
    }

    /// Whether two places are plainly the same memory.
    pub fn overlap(&self, a: Place, b: Place) -> bool {
        a.1.overlaps(b.1)
            && match (self.object(a.0), self.object(b.0)) {
                (Object::Pointee(a, in_a), Object::Pointee(b, in_b)) => self.overlap((a, in_a), (b, in_b)),
                (Object::Unknown, _) => false,
                _ => a.0 == b.0,
            }
    }

    pub fn conflict(&self, a: &Access, b: &Access) -> Option<ObjectId> {
        let mut shared = self.shared_places(a).filter(|_| a.writes || b.writes);
        shared.find(|&place| b.places.iter().any(|&other| self.overlap(place, other))).map(|(id, _)| id)
    }

    /// The variable that leads to an object, quoted.
    pub fn name(&self, id: ObjectId) -> String {
        match self.object(id) {
            Object::Pointee(parent, _) => self.name(parent),
            Object::Variable(variable) | Object::Stack(variable) if !variable.name().is_empty() => {
                format!("`{}`", display_name(variable))
            }
            _ => "a variable".into(),
        }
    }

    /// The variable behind a pointer, unquoted.
    pub fn pointer_name(&self, pointer: Value) -> Option<String> {
        let &(id, _) = self.values.get(&pointer)?.iter().find(|(id, _)| self.object(*id).is_shared())?;
        Some(self.name(id).strip_prefix('`')?.strip_suffix('`')?.to_owned())
    }

    /// `enters` says which calls to follow.
    pub fn effects(&self, instructions: Vec<Value>, enters: impl Fn(Value) -> bool) -> Effects<'_> {
        let (mut instructions, mut seen, mut visited) = (instructions, HashSet::new(), 0);
        while let Some(&instruction) = instructions.get(visited) {
            visited += 1;
            // A reduction's function runs on the host.
            let callees = self
                .callees
                .get(&instruction)
                .filter(|_| enters(instruction) && Construct::of(instruction) != Some(Construct::Reduce));
            for &callee in callees.into_iter().flatten().filter(|&&callee| seen.insert(callee)) {
                instructions.extend(callee.instructions());
            }
        }
        Effects {
            accesses: instructions.iter().flat_map(|&instruction| self.accesses_of(instruction)).collect(),
            instructions,
        }
    }

    /// Of a task, which leaves the deferred calls to the host.
    pub fn effects_without(
        &self,
        instructions: Vec<Value>,
        deferred: impl IntoIterator<Item = Value>,
    ) -> Effects<'_> {
        let deferred: Vec<Value> = deferred.into_iter().collect();
        self.effects(instructions, |call| !deferred.contains(&call))
    }

    pub fn accesses_overlap(&self, a: &Access, b: &Access) -> bool {
        a.places.iter().any(|&place| b.places.iter().any(|&other| self.overlap(place, other)))
    }

    pub fn all_effects(&self, instructions: Vec<Value>) -> Effects<'_> {
        self.effects(instructions, |_| true)
    }
}
