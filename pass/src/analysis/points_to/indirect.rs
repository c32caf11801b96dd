//! The rules for calls through pointers.
//!
//! A call is linked to every callable function of its own signature, and to those whose signature no call has, since a
//! cast must then be meant to reach them. The runtime lets it reach no other copy. The calls and functions of one
//! signature meet at common nodes, so the rules grow with their sum and not with their product.

use super::Extent;
use super::rules::{Gatherer, Junction, Rule};
use crate::llvm::Value;

impl Gatherer<'_> {
    /// Links a call to the functions with a body, and returns the others that it may reach.
    pub(super) fn call_through_pointer(&mut self, call: Value) -> Vec<Value> {
        let mut declared = Vec::new();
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
            declared.extend(
                junction
                    .declared
                    .into_iter()
                    .filter(|function| function.parameters().len() <= call.arguments().len()),
            );
        }
        declared
    }

    fn junction(&mut self, signature: u32) -> Junction {
        if let Some(known) = self.junctions.get(&signature) {
            return known.clone();
        }
        let matches = |function: &Value| self.signatures.number(function.value_type()) == signature;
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
