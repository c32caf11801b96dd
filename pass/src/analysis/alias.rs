//! Whether accesses to shared memory can meet.
//!
//! [`Accessed::may_alias`] answers no only with a proof, so liberties rest on it. The proof is that the accesses go to
//! different variables, or that one goes to a variable which no pointer can lead to (see [`super::origins`]).
//!
//! [`Accessed::must_alias`] answers yes where the program names the same memory in the same way twice. It finds what is
//! worth a message at compile time, and a no from it proves nothing.

use rustc_hash::{FxHashMap, FxHashSet};

use super::origins::Origin;
use super::points_to::{Access, Object, ObjectId, PointsTo};

/// `must_alias` looks at no more accesses to one variable than this.
const MOST_COMPARISONS: usize = 256;

/// A set of accesses, indexed so that each question costs about the same whatever its size.
pub struct Accessed<'a> {
    memory: &'a PointsTo,
    /// Of the reads and writes, and of the writes alone.
    all: Reach,
    written: Reach,
    /// By the variable at the start of their path.
    by_variable: FxHashMap<ObjectId, Vec<&'a Access>>,
}

#[derive(Default)]
struct Reach {
    variables: FxHashSet<ObjectId>,
    has_named: bool,
    has_anywhere: bool,
}

impl Reach {
    fn add(&mut self, id: ObjectId, origin: Origin) {
        self.variables.insert(id);
        self.has_named |= origin == Origin::Named;
        self.has_anywhere |= origin == Origin::Anywhere;
    }

    fn may_hold(&self, id: ObjectId, origin: Origin) -> bool {
        match origin {
            Origin::Confined => self.variables.contains(&id),
            Origin::Named => self.variables.contains(&id) || self.has_anywhere,
            Origin::Anywhere => self.has_named || self.has_anywhere,
        }
    }
}

impl<'a> Accessed<'a> {
    pub fn by(memory: &'a PointsTo, accesses: impl IntoIterator<Item = &'a Access>) -> Self {
        let mut set = Self {
            memory,
            all: Reach::default(),
            written: Reach::default(),
            by_variable: FxHashMap::default(),
        };
        for access in accesses {
            for (id, _) in memory.shared_places(access) {
                set.all.add(id, memory.origin(id));
                if access.writes {
                    set.written.add(id, memory.origin(id));
                }
                let known = set.by_variable.entry(memory.variable_before(id)).or_default();
                let is_same =
                    |other: &&Access| other.writes == access.writes && other.pointer == access.pointer;
                if known.len() < MOST_COMPARISONS && !known.iter().any(is_same) {
                    known.push(access);
                }
            }
        }
        set
    }

    /// Whether `access` and one of these may touch the same byte, with at least one of them writing it.
    pub fn may_alias(&self, access: &Access) -> bool {
        let others = if access.writes { &self.all } else { &self.written };
        self.memory.shared_places(access).any(|(id, _)| others.may_hold(id, self.memory.origin(id)))
    }

    /// The object where `access` plainly meets one of these that `counts`, with at least one of them writing it.
    pub fn must_alias(&self, access: &Access, counts: impl Fn(&Access) -> bool) -> Option<ObjectId> {
        let memory = self.memory;
        let known = memory.shared_places(access).filter(|&(id, _)| memory.object(id) != Object::Unknown);
        let mut candidates =
            known.filter_map(|(id, _)| self.by_variable.get(&memory.variable_before(id))).flatten();
        candidates.find_map(|other| memory.must_conflict(access, other).filter(|_| counts(other)))
    }
}
