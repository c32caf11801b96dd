//! The rules for what `printf`, `sscanf` and their kin do besides reading their own arguments' texts.

use omr_libcalls::printf::Argument;

use super::rules::{EXPOSED, Gatherer, POINTER, RawAccess, Rule};
use super::{Extent, Manner, Object};
use crate::analysis::access::{Size, Touch};
use crate::analysis::formatting::Formatting;
use crate::llvm::{Kind, Value};

impl Gatherer<'_> {
    /// `%p` reads an address that was printed.
    pub(super) fn scanned(&mut self, arguments: &[Value]) {
        let [_, format, targets @ ..] = arguments else { return };
        if format.text().is_some_and(|format| format.contains("%p")) {
            let anything = self.temporary();
            self.all.rules.extend([
                Rule::Is { to: anything, object: Object::Unknown, at: Extent::ANY },
                Rule::Flow { to: anything, from: EXPOSED, shift: Extent::ANY },
            ]);
            for &target in targets {
                let pointer = self.node(target);
                self.all.rules.push(Rule::Store { value: anything, pointer, size: POINTER });
            }
        }
    }

    pub(super) fn formatted(&mut self, call: Value, formatting: Formatting) {
        let (uses, given) = (formatting.arguments(), call.arguments());
        for (index, &argument) in given[formatting.format + 1..].iter().enumerate() {
            if !argument.ty().is_pointer() {
                continue;
            }
            let mut targets = self.node(argument);
            if formatting.takes_list {
                let list = std::mem::replace(&mut targets, self.temporary());
                self.all.rules.push(Rule::Load { to: targets, pointer: list, size: POINTER });
                let texts = self.temporary();
                self.all.rules.push(Rule::Flow { to: texts, from: targets, shift: Extent::ANY });
                self.all.accesses.push(RawAccess {
                    instruction: call,
                    touch: Touch { pointer: argument, size: Size::Unknown, writes: false },
                    manner: Manner::Plain,
                    pointer: texts,
                    carried: None,
                });
            }
            if uses.as_ref().is_some_and(|uses| uses.get(index) == Some(&Argument::Word)) {
                self.flow_private(EXPOSED, argument);
            }
            match &uses {
                Some(uses) if !uses.contains(&Argument::Count) => {}
                Some(uses) if !formatting.takes_list && uses.get(index) != Some(&Argument::Count) => {}
                Some(_) => self.write_through(call, argument, targets),
                None => {
                    let counts = self.temporary();
                    self.all.rules.extend([
                        Rule::Is { to: counts, object: Object::Null, at: Extent::ANY },
                        Rule::Filter { to: counts, from: targets, keeps: may_be_count },
                    ]);
                    self.write_through(call, argument, counts);
                }
            }
        }
    }
}

/// Whether a format that is not known may have `%n` for this object. Any other is taken for text, and where that could
/// show, the runtime reads the format.
fn may_be_count(object: Object) -> bool {
    let (Object::Stack(variable) | Object::Variable(variable)) = object else { return false };
    let declared = match object {
        Object::Stack(_) => variable.allocated_type(),
        _ if variable.is_variable() => variable.value_type(),
        _ => return false,
    };
    matches!(declared.innermost().kind(), Kind::Integer(16..))
}
