//! Sorts a compiler command line into arguments with roles. Their order and spelling are kept.

mod flags;
mod language;
mod omr_options;
pub mod response;

pub use flags::{Role, Stage};
pub use language::{Form, Language};

use crate::error::Result;
use flags::Shape;
use omr_options::OmrOptions;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// An option with its value, or an input file.
#[derive(Debug)]
pub struct Argument {
    pub role: Role,
    pub words: Vec<OsString>,
    pub value: OsString,
}

/// An input that has to be compiled.
#[derive(Debug)]
pub struct Source {
    pub path: PathBuf,
    pub language: Language,
    /// The value of the `-x` that applies to it.
    pub named_language: Option<OsString>,
}

#[derive(Debug)]
pub struct CommandLine {
    pub arguments: Vec<Argument>,
    /// One for each argument whose role is `Source`, in order.
    pub sources: Vec<Source>,
    pub omr: OmrOptions,
    pub is_cxx: bool,
}

impl CommandLine {
    pub fn parse(words: Vec<OsString>, is_cxx: bool) -> Result<Self> {
        let mut words = VecDeque::from(response::expand(words)?);
        let is_cxx = is_cxx || words.iter().any(|word| word == "--driver-mode=g++");
        let mut line =
            Self { arguments: Vec::new(), sources: Vec::new(), omr: OmrOptions::default(), is_cxx };
        let mut named_language = None;
        let mut options_ended = false;
        while let Some(word) = words.pop_front() {
            let looks_like_option = word.len() > 1 && word.as_bytes().starts_with(b"-");
            if word == "--" && !options_ended {
                options_ended = true;
            } else if looks_like_option && !options_ended {
                let mut argument = take_option(word, &mut words);
                match argument.role {
                    Role::OmrAll | Role::OmrSafe | Role::OmrTargets | Role::OmrUnknown => {
                        line.omr.add(&argument)?;
                        continue;
                    }
                    Role::Language => {
                        named_language = Some(argument.value.clone()).filter(|name| name != "none")
                    }
                    // For libgomp, clang generates no parallel code at all.
                    Role::OpenMp if argument.value == "libgomp" => {
                        argument.words = vec!["-fopenmp=libomp".into()]
                    }
                    _ => {}
                }
                line.arguments.push(argument);
            } else if !word.is_empty() {
                line.add_input(if looks_like_option { joined("./", word) } else { word }, &named_language);
            }
        }
        Ok(line)
    }

    fn add_input(&mut self, word: OsString, named_language: &Option<OsString>) {
        let path = PathBuf::from(&word);
        let language =
            named_language.as_deref().map(Language::named).or(Language::of_file(&path, self.is_cxx));
        let role = if language.is_some() { Role::Source } else { Role::LinkerFile };
        self.sources.extend(language.map(|language| Source {
            path,
            language,
            named_language: named_language.clone(),
        }));
        self.arguments.push(Argument { role, words: vec![word.clone()], value: word });
    }

    pub fn has(&self, role: Role) -> bool {
        self.values(role).next().is_some()
    }

    pub fn values(&self, role: Role) -> impl Iterator<Item = &OsStr> {
        self.arguments.iter().filter(move |argument| argument.role == role).map(|argument| &*argument.value)
    }

    /// The words of the arguments whose role passes `keep`.
    pub fn words(&self, keep: impl Fn(Role) -> bool) -> Vec<OsString> {
        let kept = self.arguments.iter().filter(|argument| keep(argument.role));
        kept.flat_map(|argument| argument.words.clone()).collect()
    }

    pub fn output(&self) -> Option<&Path> {
        self.values(Role::Output).last().map(Path::new)
    }

    pub fn linked_output(&self) -> &Path {
        self.output().unwrap_or(Path::new("a.out"))
    }

    pub fn stage(&self) -> Stage {
        let stops = self.arguments.iter().filter_map(|argument| match argument.role {
            Role::Stop(stage) => Some(stage),
            _ => None,
        });
        let only_precompiles = !self.sources.is_empty()
            && !self.has(Role::LinkerFile)
            && self.sources.iter().all(|source| source.language.form == Form::Header);
        stops.min().unwrap_or(if only_precompiles { Stage::Compile } else { Stage::Link })
    }

    /// Whether the user's own flags turn OpenMP on (`Some(true)`) or off.
    pub fn openmp(&self) -> Option<bool> {
        let last =
            self.arguments.iter().rfind(|argument| matches!(argument.role, Role::OpenMp | Role::NoOpenMp));
        last.map(|argument| argument.role == Role::OpenMp)
    }

    /// Whether there is nothing to build: a question, or a mistake that clang explains.
    pub fn is_left_to_clang(&self) -> bool {
        let cannot_build = match self.stage() {
            Stage::Link => ![Role::Source, Role::LinkerFile, Role::Library, Role::LinkerOption]
                .iter()
                .any(|&role| self.has(role)),
            Stage::Check => self.sources.is_empty(),
            _ => self.sources.is_empty() || (self.sources.len() > 1 && self.has(Role::Output)),
        };
        cannot_build || self.has(Role::Query) || self.has(Role::Malformed)
    }
}

fn take_option(word: OsString, rest: &mut VecDeque<OsString>) -> Argument {
    // CMake passes precompiled headers to the front end directly, each word behind its own -Xclang.
    if word == "-Xclang" {
        let (role, count) = match rest.front().and_then(|inner| inner.to_str()) {
            Some("-include") => (Role::Include, 3),
            Some("-include-pch") => (Role::IncludePch, 3),
            Some(inner) if inner.starts_with("-emit-") || inner.starts_with("-ast-") => (Role::Report, 1),
            _ => (Role::Other, 1),
        };
        if count == 1 || rest.get(1) == Some(&word) {
            return take_values(word, role, count, rest);
        }
    }
    match flags::find(word.as_bytes()) {
        Some((name, Shape::Separate | Shape::Either, role)) if word == name => {
            take_values(word, role, 1, rest)
        }
        Some((name, _, role)) => {
            let value = OsStr::from_bytes(&word.as_bytes()[name.len()..]).into();
            Argument { role, words: vec![word], value }
        }
        None => Argument { role: Role::Other, words: vec![word], value: OsString::new() },
    }
}

fn take_values(name: OsString, role: Role, count: usize, rest: &mut VecDeque<OsString>) -> Argument {
    let Some(value) = rest.get(count - 1).cloned() else {
        return Argument { role: Role::Malformed, words: vec![name], value: OsString::new() };
    };
    Argument { role, words: std::iter::once(name).chain(rest.drain(..count)).collect(), value }
}

/// One argument from an option's name and its value.
pub fn joined(name: &str, value: impl AsRef<OsStr>) -> OsString {
    let mut argument = OsString::from(name);
    argument.push(value);
    argument
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::Code;

    fn parse(text: &str) -> Result<CommandLine> {
        CommandLine::parse(text.split(' ').map(OsString::from).collect(), false)
    }

    #[test]
    fn values_are_not_inputs() {
        let line =
            parse("-include a.h -MF b.c -D c.c -Xclang -include-pch -Xclang d.h e.c -of.c g.o").unwrap();
        assert_eq!(line.values(Role::Source).collect::<Vec<_>>(), ["e.c"]);
        assert_eq!(line.values(Role::IncludePch).collect::<Vec<_>>(), ["d.h"]);
        assert_eq!(line.output(), Some(Path::new("f.c")));
    }

    #[test]
    fn a_named_language_lasts_until_none() {
        let line = parse("-x c++ a.txt - -x none b.c c.txt -- -d.c").unwrap();
        let sources: Vec<_> =
            line.sources.iter().map(|s| (s.path.to_str().unwrap(), s.language.is_cxx)).collect();
        assert_eq!(sources, [("a.txt", true), ("-", true), ("b.c", false), ("./-d.c", false)]);
    }

    #[test]
    fn the_driver_mode_makes_c_files_cxx() {
        assert!(parse("a.c --driver-mode=g++").unwrap().sources[0].language.is_cxx);
    }

    #[test]
    fn the_earliest_stop_wins() {
        assert_eq!(parse("-c -E a.c").unwrap().stage(), Stage::Preprocess);
        assert_eq!(parse("-MD a.c").unwrap().stage(), Stage::Link);
        assert_eq!(parse("a.h -o a.pch -lm").unwrap().stage(), Stage::Compile);
    }

    #[test]
    fn questions_and_mistakes_are_left_to_clang() {
        for text in ["-v", "--version a.c", "-print-search-dirs -lm", "a.c -o", "-c a.c b.c -o a.o", "-c a.o"]
        {
            assert!(parse(text).unwrap().is_left_to_clang(), "{text}");
        }
    }

    #[test]
    fn own_options_are_checked_and_removed() {
        let line =
            parse("-fomr-safe=a,b* -fomr-targets=x86-64-v4 -fomr-targets=x86-64 -fomr-safe=c").unwrap();
        assert_eq!(line.omr.safe, ["a", "b*", "c"]);
        assert_eq!(line.omr.targets, ["x86-64"]);
        assert!(line.arguments.is_empty());
        for (text, code) in [
            ("-fomr-targets=", Code::UnknownTarget),
            ("-fomr-targets=x86-64,sparc", Code::UnknownTarget),
            ("-fomr-safe=a*b", Code::MalformedOption),
            ("-fomr-target=x86-64", Code::MalformedOption),
        ] {
            assert_eq!(parse(text).unwrap_err().code, code, "{text}");
        }
    }
}
