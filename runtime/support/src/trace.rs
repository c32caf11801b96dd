//! The trace log. With `OMR_TRACE`, each process says on its standard error what it decides and what it is told.

use std::io::Write;
use std::time::SystemTime;

use log::LevelFilter;

pub const SETTING: &str = "OMR_TRACE";
pub const LEVELS: &str = "debug, trace or off";

pub fn parse_level(text: &str) -> Option<LevelFilter> {
    text.parse().ok()
}

/// Call it once, as the process starts. `process` names it in each line.
pub fn start(process: &'static str) {
    let Some(level) = std::env::var(SETTING).ok().and_then(|text| parse_level(text.trim())) else { return };
    let mut logger = env_logger::Builder::new();
    // OpenMR's own crates only: the clients of a store might print credentials.
    logger.filter_module("omr", level).format(move |line, record| {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
        writeln!(line, "{now:.6} {process}[{}] {}: {}", std::process::id(), record.target(), record.args())
    });
    let _ = logger.try_init();
}
