//! Starts clang with the mode and the environment that every step of one command shares.

use crate::clang::Clang;
use crate::command_line::{CommandLine, joined, response};
use crate::error::Result;
use crate::inherited::{Inherited, memory_file};
use crate::layout::Layout;
use crate::process;
use std::ffi::OsString;
use std::io::IsTerminal;
use std::process::{Command, ExitStatus, Output, Stdio};

/// Longer command lines travel in a response file, well before the kernel would refuse them.
const LONGEST_COMMAND_BYTES: usize = 64 << 10;

pub struct Toolchain<'a> {
    pub clang: Clang,
    pub layout: Layout,
    pub line: &'a CommandLine,
}

impl Toolchain<'_> {
    /// Runs clang with its output going to the user.
    pub fn run(&self, arguments: Vec<OsString>, stdin: Option<&[u8]>) -> Result<ExitStatus> {
        Ok(self.execute(self.command(), arguments, stdin)?.status)
    }

    /// Runs clang with its output held back.
    pub fn capture(&self, arguments: Vec<OsString>, stdin: Option<&[u8]>) -> Result<Output> {
        let mut command = self.command();
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        if terminal_shows_colour() {
            command.arg("-fcolor-diagnostics");
        }
        self.execute(command, arguments, stdin)
    }

    pub fn plugin_flag(&self) -> Result<OsString> {
        Ok(joined("-fpass-plugin=", self.layout.plugin(self.clang.major)?))
    }

    /// They make clang name the class of each virtual call and vtable. The pass notes that and removes the tests, unless
    /// the user's own options need them.
    pub fn type_test_flags(&self) -> &'static [&'static str] {
        let needs_tests = |word: &OsString| {
            let word = word.to_string_lossy();
            word.starts_with("-flto") || word.starts_with("-fsanitize=") && word.contains("cfi")
        };
        if self.line.words(|_| true).iter().any(needs_tests) {
            &[]
        } else {
            &["-Xclang", "-fwhole-program-vtables", "-Xclang", "-flto-unit"]
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(&self.clang.path);
        if self.line.is_cxx {
            command.arg("--driver-mode=g++");
        }
        command.env("OMR_CC_WRAPPER", "1");
        command.env("OMR_CC_TYPE_TESTS", if self.type_test_flags().is_empty() { "0" } else { "1" });
        // Inherited values would change the output behind the back of the build system and of ccache.
        for (name, list) in [("OMR_CC_TARGETS", &self.line.omr.targets), ("OMR_CC_SAFE", &self.line.omr.safe)]
        {
            if list.is_empty() {
                command.env_remove(name);
            } else {
                command.env(name, list.join(","));
            }
        }
        command
    }

    fn execute(
        &self,
        mut command: Command,
        arguments: Vec<OsString>,
        stdin: Option<&[u8]>,
    ) -> Result<Output> {
        if let Some(text) = stdin {
            command.stdin(memory_file(text)?);
        }
        if arguments.iter().map(|argument| argument.len() + 1).sum::<usize>() <= LONGEST_COMMAND_BYTES {
            return process::run(command.args(arguments));
        }
        let file = Inherited::in_memory(&response::quote(&arguments))?;
        process::run(command.arg(joined("@", file.path())))
    }
}

/// What clang would have decided, had it seen the user's terminal instead of a pipe.
fn terminal_shows_colour() -> bool {
    std::io::stderr().is_terminal()
        && std::env::var_os("TERM").is_some_and(|terminal| terminal != "dumb")
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}
