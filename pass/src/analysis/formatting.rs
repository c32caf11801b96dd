//! Calls of `printf` and its kin, whose format decides what they read and write.

use omr_libcalls::is_listed;
use omr_libcalls::printf;
use omr_libcalls::printf::Argument;

use crate::llvm::Value;

#[derive(Clone, Copy)]
pub struct Formatting {
    call: Value,
    /// The position of the format.
    pub format: usize,
    /// A `va_list` follows the format, in place of the arguments.
    pub takes_list: bool,
}

impl Formatting {
    /// `function` is one that the call may reach.
    pub fn of(call: Value, function: Value) -> Option<Self> {
        let name = function.name();
        let takes_list = is_listed("v* __v*", &name);
        let format = function.parameters().len().checked_sub(1 + usize::from(takes_list))?;
        let is_complete = function.parameters().len() <= call.arguments().len();
        (name.contains("printf") && function.is_declaration() && is_complete).then_some(Self {
            call,
            format,
            takes_list,
        })
    }

    /// `None` unless the format is a constant that takes them in order.
    pub fn arguments(self) -> Option<Vec<Argument>> {
        let format = Some(self.call.operand(self.format)).filter(|format| format.is_constant_variable())?;
        printf::arguments(format.text()?.as_bytes())
    }

    pub fn list(self) -> Option<usize> {
        self.takes_list.then_some(self.format + 1)
    }
}
