//! Tells the runtime about each call that works on a file.

use omr_abi::files::FileUse;
use omr_abi::symbols::{self, proof};
use omr_libcalls::files::{self, Subject};

use super::calls::after_return;
use crate::analysis::files::usage;
use crate::analysis::traps::at_line;
use crate::llvm::{Builder, Module, Value};
use crate::queries::display_name;

pub fn announce(mapper: &Module) {
    let tell = |builder: Builder<'_>, usage: FileUse, subject: Value, deed: Value| {
        let usage = mapper.integer(32).constant(usage as u64);
        builder.call_void(symbols::FILE, &[usage, builder.word(subject, true), deed]);
    };
    for call in Vec::from_iter(mapper.defined_functions().into_iter().flat_map(Value::instructions)) {
        let Some(((usage, subject), callee)) = usage(call).zip(call.callee()) else { continue };
        let builder = Builder::before(mapper, call);
        let subject = match subject {
            Subject::Path(at) | Subject::Handle(at) | Subject::Descriptor(at) => call.operand(at),
            // Its first word points to its characters.
            Subject::String(at) => {
                let characters = builder.load(mapper.pointer(), call.operand(at));
                // The call itself reads the same word, and is watched if that is needed.
                characters.set_metadata(
                    proof::KEY,
                    mapper.metadata_node(&[mapper.metadata_text(proof::PART_OF_CALL)]),
                );
                characters
            }
            Subject::Nothing => mapper.pointer().zero(),
        };
        let deed = mapper.add_text(&format!("calls `{}`{}", display_name(callee), at_line(call)));
        tell(builder, usage, subject, deed);
        if files::opens(&callee.name()) {
            tell(Builder::before(mapper, after_return(call)), FileUse::Opened, call, deed);
        }
    }
}
