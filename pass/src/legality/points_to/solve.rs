//! Applies the rules until nothing changes.

use std::collections::HashMap;

use super::rules::{Rule, Rules};
use super::{Access, Extent, Object, ObjectId, Place, PointsTo};

/// Deeper paths, and larger sets of shared objects, become [`Object::Unknown`].
const LONGEST_PATH: u32 = 5;
const MOST_SHARED_OBJECTS: usize = 24;

#[derive(Default)]
struct Objects {
    all: Vec<Object>,
    depths: Vec<u32>,
    ids: HashMap<Object, ObjectId>,
    /// By object: the pointers stored in each of its parts.
    contents: Vec<Vec<(Extent, Vec<Place>)>>,
}

const UNKNOWN: ObjectId = 0;

impl Objects {
    fn id(&mut self, object: Object) -> ObjectId {
        let depth = if let Object::Pointee(parent, _) = object { self.depths[parent] + 1 } else { 0 };
        if depth > LONGEST_PATH || matches!(object, Object::Pointee(UNKNOWN, _)) {
            return UNKNOWN;
        }
        *self.ids.entry(object).or_insert_with(|| {
            self.all.push(object);
            self.depths.push(depth);
            self.contents.push(Vec::new());
            self.all.len() - 1
        })
    }
}

/// Returns whether the set grew. Offsets that differ become "any", so that loops settle.
fn add(set: &mut Vec<Place>, (id, at): Place, objects: &[Object]) -> bool {
    match set.binary_search_by_key(&id, |place| place.0) {
        Ok(index) => {
            let known = &mut set[index].1;
            let is_new = at.first < known.first || at.last > known.last;
            if is_new {
                *known = Extent::ANY;
            }
            is_new
        }
        Err(_) if id != UNKNOWN && objects[id].is_shared() && set.len() >= MOST_SHARED_OBJECTS => {
            add(set, (UNKNOWN, Extent::ANY), objects)
        }
        Err(index) => {
            set.insert(index, (id, at));
            true
        }
    }
}

pub fn solve(rules: Rules) -> PointsTo {
    let mut objects = Objects::default();
    objects.id(Object::Unknown);
    let mut sets: Vec<Vec<Place>> = vec![Vec::new(); rules.node_count];
    let (mut changed, mut found) = (true, Vec::new());
    while std::mem::take(&mut changed) {
        for rule in &rules.rules {
            let to = match *rule {
                Rule::Is { to, object, at } => {
                    found.push((objects.id(object), at));
                    to
                }
                Rule::Flow { to, from, shift } => {
                    found.extend(sets[from].iter().map(|&(id, at)| (id, at.plus(shift))));
                    to
                }
                Rule::Filter { to, from, keeps } => {
                    let kept = sets[from].iter().filter(|(id, _)| keeps(objects.all[*id]));
                    found.extend(kept.map(|&(id, _)| (id, Extent::ANY)));
                    to
                }
                Rule::Load { to, pointer, size } => {
                    for &(id, at) in &sets[pointer] {
                        let part = at.covering(size);
                        found.extend(
                            objects.contents[id]
                                .iter()
                                .filter(|(stored, _)| stored.overlaps(part))
                                .flat_map(|(_, set)| set),
                        );
                        match objects.all[id] {
                            Object::Library(_) | Object::Runtime => found.push((id, Extent::ANY)),
                            // Only constants without pointers keep their initialisers here.
                            Object::Variable(variable) if variable.initializer().is_some() => {}
                            object if object.is_shared() => {
                                found.push((objects.id(Object::Pointee(id, part)), Extent::START))
                            }
                            _ => {}
                        }
                    }
                    to
                }
                Rule::Store { value, pointer, size } => {
                    // What is stored in a stream's stand-in never comes out again as a pointer.
                    for &(id, at) in sets[pointer]
                        .iter()
                        .filter(|(id, _)| !sets[value].is_empty() && objects.all[*id] != Object::Runtime)
                    {
                        let (part, parts) = (at.covering(size), &mut objects.contents[id]);
                        let index =
                            parts.iter().position(|(stored, _)| *stored == part).unwrap_or_else(|| {
                                parts.push((part, Vec::new()));
                                parts.len() - 1
                            });
                        // Shared memory is named by its path, whatever else was stored along it.
                        let is_telling = |place: &&Place| {
                            !objects.all[id].is_shared() || !objects.all[place.0].is_shared()
                        };
                        sets[value]
                            .iter()
                            .filter(is_telling)
                            .for_each(|&place| changed |= add(&mut parts[index].1, place, &objects.all));
                    }
                    continue;
                }
            };
            found.drain(..).for_each(|place| changed |= add(&mut sets[to], place, &objects.all));
        }
    }

    let mut by_instruction: HashMap<_, Vec<usize>> = HashMap::new();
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
        }
    });
    let accesses = accesses.collect();
    let values =
        rules.nodes.into_iter().map(|(value, node)| (value, std::mem::take(&mut sets[node]))).collect();
    PointsTo { accesses, objects: objects.all, values, by_instruction, callees: rules.callees }
}
