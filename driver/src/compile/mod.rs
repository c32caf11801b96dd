//! Compiles one source file.
//!
//! Most files have no tag, and must not be preprocessed twice. So a file that does not mention one is compiled
//! at once, and the result stands unless the headers that clang read cast doubt on it. Only in doubt does the
//! preprocessor run by itself, to tell whether a tag is active and which files to translate.

mod headers;
mod near_misses;
mod pch;
mod quotes;
mod survey;

use crate::command_line::{CommandLine, Form, Role, Source, Stage, joined};
use crate::directive::{self, Settings};
use crate::error::{Code, Context, Error, Result};
use crate::inherited::Inherited;
use crate::process;
use crate::toolchain::Toolchain;
use std::ffi::OsString;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;
use std::process::{ExitStatus, Output};
use survey::Survey;

pub struct Compiled {
    pub status: ExitStatus,
    pub is_tagged: bool,
}

/// How one run of clang departs from the user's options.
#[derive(Clone, Default)]
pub struct Options {
    pub dropped: Vec<Role>,
    pub added: Vec<OsString>,
}

pub struct Compiler<'a> {
    toolchain: &'a Toolchain<'a>,
    line: &'a CommandLine,
    pub source: &'a Source,
    /// The text of a source that can be read only once. Clang gets it on standard input.
    stream: Option<Vec<u8>>,
}

impl<'a> Compiler<'a> {
    pub fn for_each_source(toolchain: &'a Toolchain) -> Result<Vec<Self>> {
        let line = toolchain.line;
        line.sources
            .iter()
            .map(|source| Ok(Self { toolchain, line, source, stream: read_stream(source)? }))
            .collect()
    }

    pub fn compile(&self, options: &Options) -> Result<Compiled> {
        let form = self.source.language.form;
        if form == Form::Foreign {
            let status = self.toolchain.run(self.arguments(Vec::new(), options), None)?;
            return Ok(Compiled { status, is_tagged: false });
        }
        let untagged = |output: &Output| Ok(Compiled { status: process::release(output)?, is_tagged: false });
        // Clang reports a source that cannot be read.
        let text =
            self.stream.clone().unwrap_or_else(|| std::fs::read(&self.source.path).unwrap_or_default());
        let mut attempt = None;
        if form != Form::Preprocessed
            && !self.line.omr.tags_all
            && !headers::casts_doubt(&text, self.line)
            && !headers::options_cast_doubt(self.line)
        {
            let (output, is_doubtful) = self.compile_listing_headers(options)?;
            if !is_doubtful {
                return untagged(&output);
            }
            attempt = Some(output);
        }

        let survey = if form == Form::Preprocessed {
            Survey::of_preprocessed(&text, self.line.omr.tags_all)
        } else {
            self.survey()?
        };
        if self.line.stage() > Stage::Preprocess && !self.line.words(|_| true).contains(&"-w".into()) {
            survey.near_misses.iter().for_each(|miss| miss.warn(&self.source.path));
        }
        // A precompiled header may define a tag that only its users activate; see `pch`.
        let is_tagged = survey.has_active_tag
            || (form == Form::Header && (directive::mentions_tag(&text) || !survey.mentioning.is_empty()));
        let avoids_pch = pch::is_used(self.line) && (is_tagged || !survey.mentioning.is_empty());
        let without_pch;
        let options = if avoids_pch {
            without_pch = pch::replace(self.toolchain, options)?;
            &without_pch
        } else {
            options
        };
        match attempt {
            _ if is_tagged => {
                let status = self.compile_tagged(&text, &survey, options);
                if status.is_err() && attempt.is_some() {
                    self.remove_object();
                }
                Ok(Compiled { status: status?, is_tagged })
            }
            Some(output) if !avoids_pch => untagged(&output),
            _ => untagged(&self.run(Vec::new(), options, self.stream.as_deref())?),
        }
    }

    /// One that was compiled as if there were no tag would look up to date.
    fn remove_object(&self) {
        let default = Path::new(self.source.path.file_name().unwrap_or_default()).with_extension("o");
        let object = self.line.output().unwrap_or(&default);
        if self.line.stage() == Stage::Compile && object.is_file() {
            let _ = std::fs::remove_file(object);
        }
    }

    /// Compiles as if there were no tag, and tells whether that is in doubt.
    fn compile_listing_headers(&self, options: &Options) -> Result<(Output, bool)> {
        let list = Inherited::in_memory(b"")?;
        let output = self.run(headers::listing_flags(&list.path()), options, self.stream.as_deref())?;
        let is_doubtful = headers::list_casts_doubt(&list.read()?, self.line)
            || (!output.status.success() && pch::is_used(self.line));
        Ok((output, is_doubtful))
    }

    fn survey(&self) -> Result<Survey> {
        let mut flags = vec!["-fopenmp".into()];
        flags.extend(self.include_flags()?);
        // Errors are left for the compile that follows.
        let output =
            self.toolchain.capture(self.arguments(flags, &survey::options()), self.stream.as_deref())?;
        Ok(Survey::of_preprocessor_output(&output.stdout, self.line.omr.tags_all))
    }

    fn compile_tagged(&self, text: &[u8], survey: &Survey, options: &Options) -> Result<ExitStatus> {
        let settings = |emits_hints| Settings {
            macros: &survey.macros,
            is_cxx: self.source.language.is_cxx,
            emits_hints,
            tags_all: self.line.omr.tags_all,
            joins_lines: self.source.language.form != Form::Preprocessed
                && (self.line.stage() == Stage::Preprocess || self.line.has(Role::SaveTemps)),
        };
        let with_hints = self.translate(text, survey, &settings(true));
        let mut output = self.compile_translation(&with_hints, options)?;
        if !output.status.success() {
            // A hint must never break a build, nor repeat an error for each time that it spells a name.
            let without_hints = self.translate(text, survey, &settings(false));
            if without_hints != with_hints {
                output = self.compile_translation(&without_hints, options)?;
            }
        }
        process::release(&output)
    }

    fn translate<'s>(&'s self, text: &[u8], survey: &'s Survey, settings: &Settings) -> Translation<'s> {
        let source = self.stream.is_none().then_some((self.source.path.as_path(), text));
        let headers = survey.mentioning.iter().map(|(path, text)| (path.as_path(), text.as_slice()));
        let files = source.into_iter().chain(headers.filter(|(path, _)| *path != self.source.path));
        let changed = files.filter_map(|(path, text)| {
            Some((path, directive::translate(text, settings))).filter(|(_, translated)| translated != text)
        });
        Translation {
            files: changed.collect(),
            stream: self.stream.as_ref().map(|text| directive::translate(text, settings)),
        }
    }

    fn compile_translation(&self, translation: &Translation, options: &Options) -> Result<Output> {
        let mut flags = vec!["-fopenmp".into(), "-fno-discard-value-names".into()];
        // Without a sanitizer this only marks the lifetimes of variables at -O0 too, so that the pass can tell those of one
        // iteration from those of a thread.
        flags.extend(["-Xclang".into(), "-fsanitize-address-use-after-scope".into()]);
        // Asking for remarks, even of no pass, makes clang keep the lines that messages name. It emits none without -g.
        flags.push("-Rpass-analysis=^omr$".into());
        let mut open_files = Vec::new();
        // A remapped file keeps its name in diagnostics, debug information and dependency files.
        for (path, text) in &translation.files {
            if path.as_os_str().as_bytes().contains(&b';') {
                let cause =
                    "has a directive to translate, which clang does not allow for a path with a semicolon";
                return Err(Error::new(
                    Code::SemicolonInPath,
                    format!("'{}' {cause}; rename it", path.display()),
                ));
            }
            let file = Inherited::in_memory(text)?;
            let mut mapping = OsString::from(path);
            mapping.push(joined(";", file.path()));
            flags.extend(["-Xclang".into(), "-remap-file".into(), "-Xclang".into(), mapping]);
            open_files.push(file);
        }
        let mut output = self.run(flags, options, translation.stream.as_deref())?;
        if !output.stderr.is_empty() {
            let files = translation
                .files
                .iter()
                .filter_map(|(path, text)| Some((survey::read_regular(path)?, &text[..])));
            let stream = self.stream.clone().zip(translation.stream.as_deref());
            output.stderr = quotes::restore(&output.stderr, &files.chain(stream).collect::<Vec<_>>());
        }
        Ok(output)
    }

    fn run(&self, mut flags: Vec<OsString>, options: &Options, stdin: Option<&[u8]>) -> Result<Output> {
        flags.extend(self.include_flags()?);
        if self.line.stage() >= Stage::Compile {
            flags.push(self.toolchain.plugin_flag()?);
            if self.source.language.is_cxx {
                flags.extend(self.toolchain.type_test_flags().iter().map(OsString::from));
            }
        }
        self.toolchain.capture(self.arguments(flags, options), stdin)
    }

    fn include_flags(&self) -> Result<[OsString; 2]> {
        Ok(["-idirafter".into(), self.toolchain.layout.include_folder()?.into()])
    }

    /// The wrapper's `flags` come first, so that the user's options can override them.
    fn arguments(&self, flags: Vec<OsString>, options: &Options) -> Vec<OsString> {
        let mut arguments = vec!["--start-no-unused-arguments".into()];
        arguments.extend(flags);
        arguments.push("--end-no-unused-arguments".into());
        arguments.extend(self.line.words(|role| {
            !matches!(role, Role::Source | Role::Language) && !options.dropped.contains(&role)
        }));
        arguments.extend(options.added.iter().cloned());
        arguments.extend(self.source.named_language.iter().flat_map(|name| ["-x".into(), name.clone()]));
        arguments.push(if self.stream.is_some() { "-".into() } else { self.source.path.clone().into() });
        arguments
    }
}

/// What clang reads in place of the user's text.
#[derive(PartialEq)]
struct Translation<'a> {
    files: Vec<(&'a Path, Vec<u8>)>,
    stream: Option<Vec<u8>>,
}

fn read_stream(source: &Source) -> Result<Option<Vec<u8>>> {
    let path = &source.path;
    if source.language.form == Form::Foreign {
        Ok(None)
    } else if path == Path::new("-") {
        let mut text = Vec::new();
        std::io::stdin().read_to_end(&mut text).context("read standard input")?;
        Ok(Some(text))
    } else if path.metadata().is_ok_and(|metadata| metadata.file_type().is_fifo()) {
        std::fs::read(path).map(Some).context(format_args!("read {}", path.display()))
    } else {
        Ok(None)
    }
}
