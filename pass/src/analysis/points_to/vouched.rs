//! The rules for a function that the user vouches for. It depends on its arguments alone; nothing else is known.

use super::rules::{Gatherer, Node, POINTER, Rule};
use super::{Extent, Object};
use crate::llvm::{Kind, Opcode, Value};
use crate::queries;

impl Gatherer<'_> {
    /// It may change all that its arguments lead to, as through a view or a `va_list`, and link any of it.
    pub(super) fn vouched(&mut self, call: Value, arguments: &[Value]) {
        let pointers: Vec<Value> =
            arguments.iter().copied().filter(|argument| argument.ty().is_pointer()).collect();
        let Some(&first) = pointers.first() else { return };
        let [reached, holders, private, found, written] = std::array::from_fn(|_| self.temporary());
        pointers.iter().for_each(|&pointer| self.flow(reached, pointer, Extent::ANY));
        self.all.rules.extend([
            Rule::Filter { to: holders, from: reached, keeps: may_hold_address },
            Rule::Load { to: found, pointer: holders, size: POINTER },
            Rule::Flow { to: reached, from: found, shift: Extent::ANY },
            Rule::Filter { to: private, from: holders, keeps: Object::is_private },
            Rule::Store { value: reached, pointer: private, size: POINTER },
            Rule::Filter { to: written, from: found, keeps: |object| !object.is_library() },
        ]);
        self.write_through(call, first, written);
        self.call_back(call, reached, found);
    }

    /// It may run any function whose address the region takes, on what it has `reached`.
    fn call_back(&mut self, call: Value, reached: Node, found: Node) {
        for &callback in self.callable.iter().filter(|&&function| queries::is_address_taken(function)) {
            self.enter(call, callback, &[], 0);
            for parameter in callback.parameters().into_iter().filter(|parameter| parameter.ty().is_pointer())
            {
                let to = self.node(parameter);
                self.all.rules.push(Rule::Flow { to, from: reached, shift: Extent::ANY });
            }
            let returns = callback.instructions().into_iter().filter(|last| last.is(Opcode::LLVMRet));
            for result in returns.flat_map(Value::operands).filter(|result| result.ty().is_pointer()) {
                self.flow(found, result, Extent::ANY);
            }
        }
    }
}

/// A library does not take an array of numbers for addresses, so a private copy of shared numbers leads nowhere.
fn may_hold_address(object: Object) -> bool {
    let Object::Stack(variable) = object else { return true };
    let element = variable.allocated_type().innermost();
    matches!(element.kind(), Kind::Pointer | Kind::Struct(_) | Kind::Integer(8))
}
