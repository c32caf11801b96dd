//! The rules for calls through pointers.
//!
//! A call is linked to every callable function of its own signature, and to those that the region stores although no call has their
//! signature, since a cast must then be meant to reach them. The runtime lets it reach no other copy. The calls and functions of one
//! signature meet at common nodes, so the rules grow with their sum and not with their product.
//!
//! A call may also reach code of which the mapper has no copy: a library's own virtual function, such as an exception's
//! `what`, or on the host anything that was left out. What that hands back may lead into the task's memory.

use super::rules::{Gatherer, Junction, LENT, POINTER, Rule};
use super::{Extent, Object};
use crate::analysis::traps::is_trapped;
use crate::llvm::{Type, Value};

impl Gatherer<'_> {
    /// Links a call to the functions with a body, and returns the others that it may reach.
    pub(super) fn call_through_pointer(&mut self, call: Value) -> Vec<Value> {
        let (mut declared, mut has_copy) = (Vec::new(), false);
        if is_trapped(call) {
            self.call_without_copy(call);
            return declared;
        }
        for signature in [self.signatures.number(call.call_type()), 0] {
            let junction = self.junction(signature);
            for (index, argument) in call.arguments().into_iter().enumerate() {
                self.flow(
                    junction.arguments[index.min(junction.arguments.len() - 1)],
                    argument,
                    Extent::START,
                );
            }
            let to = self.node(call);
            self.all.rules.push(Rule::Flow { to, from: junction.result, shift: Extent::START });
            self.all.callees.by_call.entry(call).or_default().push(junction.group);
            has_copy |= signature != 0 && !self.all.callees.groups[junction.group].is_empty();
            declared.extend(
                junction
                    .declared
                    .into_iter()
                    .filter(|function| function.parameters().len() <= call.arguments().len()),
            );
        }
        if let Some(target) = call.target().filter(|_| call.ty().contains(&Type::is_pointer)) {
            // A function that is found in a library's memory may return more of that.
            let (to, from) = (self.node(call), self.node(target));
            self.all.rules.push(Rule::Filter { to, from, keeps: Object::is_library });
        }
        if !has_copy && declared.is_empty() || self.unseen.may_be_called_by(call) {
            self.call_without_copy(call);
        }
        declared
    }

    /// It may return, or put in a pointer variable, any shared pointer and any that its arguments lead to.
    pub(super) fn call_without_copy(&mut self, call: Value) {
        self.all.callees.without_copy.insert(call);
        let [found, reached, given, variables] = std::array::from_fn(|_| self.temporary());
        for argument in
            call.arguments().into_iter().filter(|argument| argument.ty().contains(&Type::is_pointer))
        {
            self.flow(found, argument, Extent::ANY);
        }
        self.all.rules.extend([
            Rule::Filter { to: reached, from: found, keeps: |object| object.maker().is_some() },
            Rule::Load { to: found, pointer: reached, size: POINTER },
            Rule::Flow { to: LENT, from: reached, shift: Extent::ANY },
            Rule::Is { to: given, object: Object::Unknown, at: Extent::ANY },
            Rule::Filter { to: given, from: reached, keeps: |object| !object.is_pointer_variable() },
            Rule::Filter { to: variables, from: reached, keeps: Object::is_pointer_variable },
            Rule::Store { value: given, pointer: variables, size: POINTER },
        ]);
        if call.ty().contains(&Type::is_pointer) {
            let to = self.node(call);
            self.all.rules.extend([given, variables].map(|from| Rule::Flow { to, from, shift: Extent::ANY }));
        }
    }

    fn junction(&mut self, signature: u32) -> Junction {
        if let Some(known) = self.junctions.get(&signature) {
            return known.clone();
        }
        let matches = |function: &Value| self.signatures.of_function(*function) == signature;
        let (declared, defined): (Vec<Value>, Vec<Value>) =
            self.callable.iter().copied().filter(matches).partition(|function| function.is_declaration());
        // After a cast, any argument may arrive as any parameter.
        let fixed =
            defined.first().filter(|_| signature != 0).map_or(0, |function| function.parameters().len());
        let (arguments, result) = (Vec::from_iter((0..=fixed).map(|_| self.temporary())), self.temporary());
        for &function in &defined {
            let mut flows =
                vec![(result, self.result(function)), (self.variable_arguments(function), arguments[fixed])];
            for (index, parameter) in function.parameters().into_iter().enumerate() {
                flows.push((self.node(parameter), arguments[index.min(fixed)]));
            }
            self.all.rules.extend(flows.into_iter().map(|(to, from)| Rule::Flow {
                to,
                from,
                shift: Extent::START,
            }));
        }
        let junction = Junction { arguments, result, group: self.all.callees.groups.len(), declared };
        self.all.callees.groups.push(defined);
        self.junctions.insert(signature, junction.clone());
        junction
    }
}
