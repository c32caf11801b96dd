//! The pass's settings. They come through the environment, since clang parses `-mllvm` before it loads plugins.

use std::path::{Path, PathBuf};

use omr_abi::variant::Variant;
use omr_support::message::Number;
use rustix::fs::Access;

#[derive(Clone)]
pub struct Options {
    /// `omr-cc` is compiling, so a link step will see the other files.
    pub has_link_step: bool,
    /// `omr-cc` asked clang for type tests, only so that the pass can learn the classes of virtual calls.
    pub marks_virtual_calls: bool,
    pub variants: Vec<Variant>,
    /// The variants are not the default ones.
    pub names_variants: bool,
    /// Patterns of the shared-library functions that the user vouches for.
    pub vouched: Vec<String>,
    /// Where to leave each stage's IR.
    pub dump: Option<PathBuf>,
}

fn list(name: &str) -> Vec<String> {
    std::env::var(name)
        .unwrap_or_default()
        .split(',')
        .map(str::trim)
        .filter(|item| !item.is_empty())
        .map(String::from)
        .collect()
}

fn unwritable(folder: &Path, error: &std::io::Error) -> String {
    let text = format!("OMR_CC_DUMP names {folder:?}, which cannot be written: {error}; name another folder");
    Number::SETTING.because(text).to_string()
}

impl Options {
    pub fn from_environment() -> Result<Self, String> {
        let targets = list("OMR_CC_TARGETS");
        if let Some(unknown) = targets.iter().find(|name| Variant::from_name(name).is_none()) {
            let text = format!("OMR_CC_TARGETS names `{unknown}`; choose {}", Variant::NAMES);
            return Err(Number::SETTING.because(text).to_string());
        }
        let is_wanted = |variant: &Variant| {
            if targets.is_empty() {
                *variant != Variant::Nvptx64
            } else {
                targets.iter().any(|name| name == variant.name())
            }
        };
        let dump = std::env::var_os("OMR_CC_DUMP").filter(|path| !path.is_empty()).map(PathBuf::from);
        if let Some(folder) = &dump {
            let writable = || Ok(rustix::fs::access(folder, Access::WRITE_OK | Access::EXEC_OK)?);
            std::fs::create_dir_all(folder)
                .and_then(|()| writable())
                .map_err(|error| unwritable(folder, &error))?;
        }
        Ok(Self {
            has_link_step: std::env::var_os("OMR_CC_WRAPPER").is_some_and(|value| value == "1"),
            marks_virtual_calls: std::env::var_os("OMR_CC_TYPE_TESTS").is_some_and(|value| value == "1"),
            variants: Variant::ALL.into_iter().filter(is_wanted).collect(),
            names_variants: !targets.is_empty(),
            vouched: list("OMR_CC_SAFE"),
            dump,
        })
    }

    /// `name` gives the file's name without `.ll`.
    pub fn dump(&self, name: &str, module: &crate::llvm::Module) -> Result<(), String> {
        if self.dump.is_some() {
            self.dump_file(&format!("{name}.ll"), module.text().as_bytes())
        } else {
            Ok(())
        }
    }

    pub fn dump_file(&self, name: &str, content: &[u8]) -> Result<(), String> {
        let Some(folder) = &self.dump else { return Ok(()) };
        std::fs::write(folder.join(name), content).map_err(|error| unwritable(folder, &error))
    }
}
