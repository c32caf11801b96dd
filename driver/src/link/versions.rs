//! Refuses a program with regions that another version of OpenMR compiled. It would stop at its first entry.

use super::sections;
use crate::error::{Code, Error, Result};
use crate::terminal::printable;
use omr_abi::bundle::Bundle;
use omr_abi::symbols::BUNDLE_SECTION;
use std::collections::BTreeSet;

pub fn check(program: &[u8]) -> Result<()> {
    let sources =
        Bundle::sources_of_other_versions(sections::data(program, BUNDLE_SECTION).unwrap_or_default());
    if sources.is_empty() {
        return Ok(());
    }
    let name = |source: &Option<String>| {
        source.as_ref().map_or_else(|| "a file".into(), |file| format!("'{}'", printable(file)))
    };
    let names = Vec::from_iter(sources.iter().map(name).collect::<BTreeSet<_>>()).join(", ");
    let text = format!(
        "another version of OpenMR compiled the regions in {names}; rebuild those objects, and any archive of them, \
         with this omr-cc"
    );
    Err(Error::new(Code::OtherVersion, text))
}
