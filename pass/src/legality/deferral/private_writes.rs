//! Deferred code writes to copies of the task's data, so neither the task nor a later run may read what it wrote there.

use std::collections::HashSet;

use omr_support::message::Reason;

use super::{Code, flows_back};
use crate::analysis::access::Size;
use crate::analysis::containers::{ENDS_LIFE, renewed_strings};
use crate::analysis::points_to::{Access, Manner, Object, Place};
use crate::analysis::reading::stops_at_end_of_text;
use crate::frontend::source::COPIES_TEXT;
use crate::legality::carried::is_temporary;
use crate::llvm::{Blocks, Opcode, Structure, Value};

fn is_part_of_moving(write: &Access) -> bool {
    let step = write.instruction;
    write.manner == Manner::Free
        || step.metadata(COPIES_TEXT).is_some()
        || renewed_strings(&step.callee_name()).is_some()
}

impl Code<'_> {
    pub(super) fn check_private_writes(
        &self,
        keeps_heap: bool,
        dying: &HashSet<Object>,
    ) -> Result<(), Reason> {
        let later = self.later(false);
        let lent_later = self.memory.lent(self.in_task, &later);
        let (later_in_task, later_anywhere) = (later.accesses, self.later(true).accesses);
        let other_blocks =
            self.memory.all_effects(self.calls.iter().copied().filter(|&call| call != self.call).collect());
        let elsewhere = self.in_task.accesses.iter().chain(&other_blocks.accesses);
        let lent = self.memory.lent(self.in_task, self.in_task);
        let used_elsewhere: HashSet<Object> =
            elsewhere.flat_map(|access| self.memory.objects_of(access)).chain(lent).collect();
        let published = self.memory.published(&self.in_task.accesses, &[]);
        // Moving from a short string and destroying it seem to write to its allocated characters too.
        let owned =
            self.memory.published(&[], &Vec::from_iter(dying.iter().filter_map(|variable| variable.maker())));
        for write in self.inside.accesses.iter().filter(|access| access.writes) {
            let named = write.places.iter().map(|&place| (self.memory.object(place.0), Some(place)));
            let behind = self.behind(write).into_iter().map(|object| (object, None));
            for (object, place) in named.chain(behind).filter(|&(object, _)| self.is_tasks(object)) {
                if dying.contains(&object)
                    || owned.contains(&object) && object.is_heap() && is_part_of_moving(write)
                {
                    continue;
                }
                let is_kept = keeps_heap && object.is_heap();
                let is_own = !used_elsewhere.contains(&object) && self.is_new_at_each_run(object);
                let readers = if is_kept || is_own { &later_in_task } else { &later_anywhere };
                let is_read = lent_later.contains(&object)
                    || readers.iter().any(|access| {
                        let meets = |&read: &Place| {
                            place.map_or(self.memory.object(read.0) == object, |place| {
                                self.memory.overlap(place, read)
                            })
                        };
                        access.may_read()
                            && (access.places.iter().any(meets)
                                || object.is_heap() && self.behind(access).contains(&object))
                    });
                if is_read || published.contains(&object) || (write.manner == Manner::Free && !is_kept) {
                    let maker = object.maker().map(|maker| maker.name() + &maker.callee_name());
                    log::debug!(
                        "what `{}` writes to {maker:?} may be used later",
                        write.instruction.function().name()
                    );
                    return Err(flows_back());
                }
            }
        }
        Ok(())
    }

    /// The allocations that a library call may reach from its argument, as it does a string's characters or a tree's nodes.
    fn behind(&self, access: &Access) -> Vec<Object> {
        let is_opaque = matches!(access.size, Size::Unknown)
            && access.manner != Manner::Free
            && access.instruction.callee_name().starts_with("_Z");
        let reached =
            if is_opaque { self.memory.published(&[], &[access.pointer]) } else { Default::default() };
        reached.into_iter().filter(|object| object.is_heap()).collect()
    }

    /// The task's variables that the code [destroys](crate::legality::dying).
    pub(super) fn dying_variables(&self) -> HashSet<Object> {
        let destructors = self.inside.instructions.iter().filter(|call| call.metadata(ENDS_LIFE).is_some());
        destructors.flat_map(|call| self.memory.targets(call.operand(0))).collect()
    }

    /// Whether the code may put a variable's address, other than one that it has loaded, into another object.
    pub(super) fn stores_address_of(&self, variable: Object) -> bool {
        let parameters = self.call.callee().map(Value::parameters).unwrap_or_default();
        let given =
            Vec::from_iter(parameters.into_iter().zip(self.call.arguments().into_iter().map(Value::roots)));
        self.inside.instructions.iter().filter(|store| store.is(Opcode::LLVMStore)).any(|store| {
            let is_named = |root: &Value| {
                given.iter().any(|(parameter, roots)| {
                    parameter == root && roots.iter().any(|&root| Object::Stack(root) == variable)
                })
            };
            let is_elsewhere = |target: Object| target.is_shared() || target.is_heap();
            store.operand(0).ty().is_pointer()
                && store.operand(0).roots().iter().any(is_named)
                && self.memory.targets(store.operand(1)).any(is_elsewhere)
        })
    }

    /// Whether no run of the block can read what an earlier one left in an object that only the block uses.
    fn is_new_at_each_run(&self, object: Object) -> bool {
        let Object::Stack(variable) = object else { return false };
        if variable.operand(0).integer() != Some(1) {
            return false;
        }
        let is_start = |user: &Value| user.calls_any("llvm.lifetime.start");
        let starts: Blocks = variable.users().into_iter().filter(is_start).map(Value::block).collect();
        let own = self.call.block();
        let uses = || {
            self.inside
                .accesses
                .iter()
                .filter(|access| self.memory.objects_of(access).any(|used| used == object))
        };
        let overwrites = |first: &&Access| {
            let (writer, structure) = (first.instruction, Structure::of(first.instruction.function()));
            let is_whole = first.size.fixed() == Some(variable.allocated_type().bytes(self.module));
            let precedes = |other: &&Access| {
                other.instruction == writer
                    || other.instruction.function() == writer.function()
                        && structure.always_precedes(writer, other.instruction)
            };
            // `snprintf` leaves what follows its text. Without lifetime markers, as at -O0, the buffer may be the block's own.
            let writes_text = writer.callee_name().contains("printf")
                && self.memory.has_one_offset(first.pointer)
                && first.places.iter().all(|(_, bytes)| bytes.first == 0)
                && (starts.as_slice().is_empty()
                    && uses().all(|other| !other.writes || other.instruction == writer)
                    || uses().all(|other| stops_at_end_of_text(other.instruction, other.pointer)));
            first.places.len() == 1
                && if writer.callee_name().contains("printf") { writes_text } else { is_whole }
                && uses().all(precedes)
        };
        is_temporary(variable)
            || starts.contains(own)
            || !own.onward(|block| starts.contains(block)).contains(own)
            || uses().copied().filter(|access| access.writes).any(|first| overwrites(&first))
    }
}
