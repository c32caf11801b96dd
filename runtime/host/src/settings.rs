//! The `OMR_*` environment variables.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::OnceLock;

use omr_engines::children::MOST_WORKERS;
use omr_format::message::{Number, Reason};
use omr_format::variant::Variant;

use crate::{messages, stats};

const MOST_TASKS: u32 = 1 << 24;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum EngineName {
    Off,
    Threads,
    Processes,
}

impl EngineName {
    const ALL: [Self; 3] = [Self::Threads, Self::Processes, Self::Off];

    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Threads => "threads",
            Self::Processes => "processes",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Settings {
    pub engine: EngineName,
    pub workers: Option<u32>,
    pub tasks: Option<u32>,
    /// Short entries go to the engine too.
    pub always_sends: bool,
    pub strict: bool,
    pub variant: Option<Variant>,
    pub check: bool,
    pub stats: Option<PathBuf>,
}

/// As they are at the first entry, so that a program can set them itself.
pub fn settings() -> &'static Settings {
    static SETTINGS: OnceLock<Settings> = OnceLock::new();
    SETTINGS.get_or_init(read_or_stop)
}

pub fn read_or_stop() -> Settings {
    let usable = |settings: Settings| {
        settings.stats.as_deref().map_or(Ok(()), |path| stats::open(path).map(drop)).map(|()| settings)
    };
    parse(&|name| std::env::var_os(name))
        .and_then(usable)
        .unwrap_or_else(|reason| messages::stop(None, &reason))
}

type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// An empty value counts as unset.
fn read<T>(
    lookup: Lookup<'_>,
    name: &str,
    wanted: &str,
    parse: impl Fn(&str) -> Option<T>,
) -> Result<Option<T>, Reason> {
    let Some(value) = lookup(name).filter(|value| !value.is_empty()) else { return Ok(None) };
    let parsed = value.to_str().and_then(|value| parse(value.trim()));
    parsed
        .map(Some)
        .ok_or_else(|| Number::SETTING.because(format!("{name} is {value:?}; set it to {wanted}")))
}

fn parse(lookup: Lookup<'_>) -> Result<Settings, Reason> {
    let choice = |name, no: &str, yes: &str| {
        let parse = |value: &str| [no, yes].contains(&value).then(|| value == yes);
        read(lookup, name, &format!("{no} or {yes}"), parse).map(|value| value == Some(true))
    };
    let count = |name, most: u32| {
        let parse = |value: &str| value.parse().ok().filter(|count| (1..=most).contains(count));
        read(lookup, name, &format!("a whole number from 1 to {most}"), parse)
    };
    let engine = |value: &str| EngineName::ALL.into_iter().find(|engine| engine.name() == value);
    let strict = choice("OMR_STRICT", "0", "1")?;
    Ok(Settings {
        engine: read(lookup, "OMR_ENGINE", "threads, processes or off", engine)?
            .unwrap_or(EngineName::Threads),
        workers: count("OMR_WORKERS", MOST_WORKERS as u32)?,
        tasks: count("OMR_TASKS", MOST_TASKS)?,
        always_sends: choice("OMR_PLACEMENT", "auto", "engine")? || strict,
        strict,
        variant: read(lookup, "OMR_VARIANT", "x86-64, x86-64-v3 or x86-64-v4", Variant::from_name)?,
        check: choice("OMR_CHECK", "0", "1")?,
        // The program may change its folder later.
        stats: lookup("OMR_STATS").and_then(|path| std::path::absolute(path).ok()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(name: &str, value: &str) -> Result<Settings, Reason> {
        parse(&|wanted| (wanted == name).then(|| value.into()))
    }

    #[test]
    fn strict_implies_sending_every_entry() {
        assert!(with("OMR_STRICT", "1").unwrap().always_sends);
        assert!(!with("OMR_STRICT", "").unwrap().always_sends);
    }

    #[test]
    fn a_malformed_value_is_quoted_with_the_remedy() {
        for (name, value) in
            [("OMR_ENGINE", "thread"), ("OMR_WORKERS", "0"), ("OMR_TASKS", "4x"), ("OMR_CHECK", "yes")]
        {
            let text = with(name, value).unwrap_err().text;
            assert!(text.starts_with(&format!("{name} is \"{value}\"; set it to ")), "{text}");
        }
    }
}
