//! Picks from another program's output the line that most likely says why it failed.

/// The prefix of OpenMR's own error messages on a node.
pub const OWN_ERROR: &str = "omr: error: ";
const MOST_QUOTED_CHARACTERS: usize = 400;
const SIGNS_OF_FAILURE: [&str; 6] = ["error", "exception", "ssh:", "denied", "not found", "failed"];

/// A login's banner and start-up files may mention failures too, but not in these words.
const SIGNS_OF_LAUNCHER: [&str; 5] =
    ["ssh: ", "Permission denied (", "Host key verification failed", "srun: error: ", "salloc: error: "];

/// Keeps the first line of the best kind seen: OpenMR's own error, then a launcher's, then a line that mentions a failure,
/// then any text.
#[derive(Clone, Default)]
pub struct Cause {
    clarity: Clarity,
    pub line: String,
}

#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
enum Clarity {
    #[default]
    Nothing,
    Text,
    Failure,
    LaunchersError,
    OwnError,
}

impl Cause {
    pub fn of(line: &str) -> Self {
        let mut cause = Self::default();
        cause.consider(line);
        cause
    }

    /// Whether the line shows a failure by itself, also if the program is still running.
    pub fn names_a_failure(&self) -> bool {
        self.clarity >= Clarity::LaunchersError
    }

    pub fn has_remedy(&self) -> bool {
        self.clarity == Clarity::OwnError
    }

    pub fn consider(&mut self, line: &str) {
        let lower = line.to_lowercase();
        let (clarity, line) = match line.split_once(OWN_ERROR) {
            Some((_, own)) => (Clarity::OwnError, own),
            None if SIGNS_OF_LAUNCHER.iter().any(|words| line.contains(words)) => {
                (Clarity::LaunchersError, line)
            }
            None if SIGNS_OF_FAILURE.iter().any(|word| lower.contains(word))
                && !lower.contains("warning:") =>
            {
                (Clarity::Failure, line)
            }
            None if line.contains(char::is_alphabetic) => (Clarity::Text, line),
            None => (Clarity::Nothing, line),
        };
        if clarity > self.clarity {
            *self = Self { clarity, line: quote(line) };
        }
    }
}

/// Another program's words, fit for one line on a terminal.
pub fn quote(text: &str) -> String {
    let printable = |character: char| if character.is_control() { ' ' } else { character };
    text.trim().chars().map(printable).take(MOST_QUOTED_CHARACTERS).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_banner_hides_no_error_and_is_none() {
        let mut cause = Cause::of("failed logins are recorded");
        assert!(!cause.names_a_failure());
        cause.consider("me@a: Permission denied (publickey).");
        assert!(cause.names_a_failure() && cause.line.ends_with("(publickey)."));
    }

    #[test]
    fn the_first_line_that_names_an_error_is_the_cause() {
        let mut cause = Cause::default();
        ["-----", "starting"].iter().for_each(|line| cause.consider(line));
        assert_eq!(cause.line, "starting");
        ["ssh: no \x1broute", "another error"].iter().for_each(|line| cause.consider(line));
        assert_eq!(cause.line, "ssh: no  route");
    }
}
