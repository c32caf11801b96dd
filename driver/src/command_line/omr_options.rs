//! The options that clang does not know.

use super::{Argument, Role};
use crate::error::{Code, Error, Result};
use omr_abi::variant::Variant;

#[derive(Debug, Default)]
pub struct OmrOptions {
    /// The variants to build; empty for the pass's default.
    pub targets: Vec<String>,
    /// Names and `prefix*` patterns of shared-library functions that the user vouches for.
    pub safe: Vec<String>,
    /// Every outermost `parallel` counts as tagged.
    pub tags_all: bool,
}

impl OmrOptions {
    pub fn add(&mut self, argument: &Argument) -> Result<()> {
        let value = argument.value.to_string_lossy();
        match argument.role {
            Role::OmrTargets => self.targets = value.split(',').map(target).collect::<Result<_>>()?,
            Role::OmrAll => self.tags_all = true,
            Role::OmrSafe => self.safe.extend(value.split(',').map(pattern).collect::<Result<Vec<_>>>()?),
            _ => {
                let text = format!(
                    "unknown option '-fomr-{value}'; use -fomr-all, -fomr-targets=LIST or -fomr-safe=LIST"
                );
                return Err(Error::new(Code::MalformedOption, text));
            }
        }
        Ok(())
    }
}

fn target(name: &str) -> Result<String> {
    let unknown = || {
        Error::new(
            Code::UnknownTarget,
            format!("target '{name}' in -fomr-targets is unknown; choose {}", Variant::NAMES),
        )
    };
    Variant::from_name(name).map(|_| name.into()).ok_or_else(unknown)
}

fn pattern(text: &str) -> Result<String> {
    let name = text.strip_suffix('*').unwrap_or(text);
    if !text.is_empty() && name.chars().all(|letter| letter.is_alphanumeric() || "_.$".contains(letter)) {
        return Ok(text.into());
    }
    let remedy = "give linker names or prefixes, as in -fomr-safe=crc32,cblas_*";
    Err(Error::new(Code::MalformedOption, format!("'{text}' in -fomr-safe is not a function name; {remedy}")))
}
