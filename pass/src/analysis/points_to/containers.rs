//! The rules for libstdc++'s strings and trees. They keep to the fields that hold pointers, so that the numbers beside
//! those do not seem to point anywhere.

use super::rules::{Gatherer, POINTER, Rule};
use super::{Extent, Manner, Object};
use crate::analysis::access::{Size, Touch};
use crate::analysis::containers::{Change, renewed_strings};
use crate::llvm::Value;

/// Where a short string keeps its characters.
const OWN_CHARACTERS: Extent = Extent { first: 16, last: 16 };
/// A tree's node has its parent and its two children there.
const LINKS: Extent = Extent { first: 8, last: 24 };

impl Gatherer<'_> {
    /// Returns false for a function that is neither's. `written` is its mask of arguments.
    pub(super) fn container(&mut self, call: Value, name: &str, written: u32, arguments: &[Value]) -> bool {
        let pointers =
            arguments.iter().copied().enumerate().filter(|(_, argument)| argument.ty().is_pointer());
        let result = if call.ty().is_pointer() { self.node(call) } else { self.temporary() };
        if name.contains("_Rb_tree_") {
            let (nodes, links) = (self.temporary(), self.temporary());
            pointers.clone().for_each(|(_, node)| self.flow(nodes, node, Extent::START));
            self.all.rules.extend([
                Rule::Flow { to: links, from: nodes, shift: LINKS },
                Rule::Load { to: nodes, pointer: links, size: POINTER },
                Rule::Flow { to: result, from: nodes, shift: Extent::START },
            ]);
            self.all.rules.extend((written != 0).then_some(Rule::Store {
                value: nodes,
                pointer: links,
                size: POINTER,
            }));
            for (_, pointer) in pointers {
                let touch = Touch { pointer, size: Size::Unknown, writes: written != 0 };
                self.access(call, touch, Manner::Plain, touch.writes.then_some(nodes));
            }
            return true;
        }
        let Some(renewed) = renewed_strings(name) else { return false };
        let (change, made) = (Change::named(name), self.temporary());
        self.all.rules.push(Rule::Is { to: made, object: Object::Heap(call, 0), at: Extent::START });
        for (index, pointer) in pointers {
            let (string, is_renewed) = (self.node(pointer), renewed.contains(&index));
            if is_renewed {
                let own = self.shifted(pointer, OWN_CHARACTERS);
                self.all.rules.extend([made, own].map(|value| Rule::Store {
                    value,
                    pointer: string,
                    size: POINTER,
                }));
            }
            if is_renewed && renewed.len() == 2 {
                let characters = self.temporary();
                self.all.rules.extend([
                    Rule::Load { to: characters, pointer: string, size: POINTER },
                    Rule::Filter {
                        to: made,
                        from: characters,
                        keeps: |object| !matches!(object, Object::Stack(_)),
                    },
                ]);
            } else if index == 1 && change.is_none() && !renewed.is_empty() {
                self.flow(made, pointer, Extent::START);
            }
            let writes = match change {
                Some(Change::Nothing) => false,
                Some(Change::Characters) => index == 1,
                _ => is_renewed || written >> index.min(31) & 1 != 0,
            };
            self.access(
                call,
                Touch { pointer, size: Size::Unknown, writes },
                Manner::Plain,
                is_renewed.then_some(made),
            );
        }
        // It returns its first argument, a place among that string's characters, or new characters.
        let Some(&first) = arguments.first().filter(|_| call.ty().is_pointer()) else { return true };
        if change == Some(Change::Characters) {
            self.all.rules.push(Rule::Flow { to: result, from: made, shift: Extent::START });
        } else if name.contains("local_data") {
            self.flow(result, first, OWN_CHARACTERS);
        } else {
            let (characters, string) = (self.temporary(), self.node(first));
            self.flow(result, first, Extent::START);
            self.all.rules.extend([
                Rule::Load { to: characters, pointer: string, size: POINTER },
                Rule::Flow { to: result, from: characters, shift: Extent::ANY },
            ]);
        }
        true
    }
}
