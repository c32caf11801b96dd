//! Numbered messages. Each has an entry in `docs/messages/wrapper.md`.

use std::fmt;
use std::io::{self, Write};
use std::process::ExitCode;

/// The number of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Code {
    UnknownClause = 101,
    Parentheses = 102,
    MalformedItem = 103,
    ThreadCount = 104,
    DataDirective = 105,
    ClauseInMacro = 106,
    NearMiss = 107,
    NoClang = 120,
    IncompleteInstallation = 121,
    NoLibomp = 122,
    System = 123,
    UnknownTarget = 130,
    MalformedOption = 132,
    ResponseFileCycle = 133,
    StaticLink = 134,
    SemicolonInPath = 135,
    OtherVersion = 136,
    NotAProgram = 140,
    NotStatistics = 141,
    NoCluster = 150,
    Internal = 199,
}

/// A message that names a cause and its remedy.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Error {
    pub code: Code,
    pub text: String,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    pub fn new(code: Code, text: impl Into<String>) -> Self {
        Self { code, text: text.into() }
    }

    pub fn report(&self, program: &str) -> ExitCode {
        // With standard error closed, the exit status is all that is left to tell.
        let _ = writeln!(io::stderr(), "{program}: error: {self}");
        ExitCode::FAILURE
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} [OMR{}]", self.text, self.code as u16)
    }
}

/// Says what was being attempted when the operating system refused.
pub(crate) trait Context<T> {
    fn context(self, action: impl fmt::Display) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn context(self, action: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| {
            let remedy = "check the path, its permissions and the free space";
            Error::new(Code::System, format!("cannot {action}: {cause}; {remedy}"))
        })
    }
}

/// Ends one of `omr`'s subcommands.
pub(crate) fn finish(outcome: Result<()>) -> ExitCode {
    outcome.map_or_else(|error| error.report("omr"), |()| ExitCode::SUCCESS)
}

/// Points out environment variables that are nearly settings.
pub fn warn_of_misspelt_settings(program: &str) {
    for reason in omr_support::environment::misspelt() {
        let _ = writeln!(io::stderr(), "{program}: warning: {reason}");
    }
}

/// Replaces Rust's panic text with a numbered message.
pub fn report_panics(program: &'static str) {
    std::panic::set_hook(Box::new(move |panic| {
        let cause = panic.to_string().replace('\n', " ");
        let text = format!("internal error ({cause}); please report it with this command line");
        Error::new(Code::Internal, text).report(program);
    }));
}
