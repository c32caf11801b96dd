//! `OMR_STATS`: one JSON line for each entry.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use omr_stats::Line;
use omr_support::file_size::without_signal;
use omr_support::message::{Number, Reason};

use crate::process::messages;

fn unwritable(path: &Path, error: &std::io::Error) -> Reason {
    Number::SETTING
        .because(format!("OMR_STATS names {path:?}, which cannot be written: {error}; name another file"))
}

pub fn open(path: &Path) -> Result<File, Reason> {
    File::options().append(true).create(true).open(path).map_err(|error| unwritable(path, &error))
}

/// One write, so that lines from several threads or processes stay whole.
pub fn append(path: &Path, line: &Line) {
    let mut text = serde_json::to_vec(line).unwrap_or_default();
    text.push(b'\n');
    if let Err(reason) = open(path).and_then(|mut file| {
        without_signal(|| file.write_all(&text)).map_err(|error| unwritable(path, &error))
    }) {
        static SAID: std::sync::Once = std::sync::Once::new();
        SAID.call_once(|| messages::say(None, "warning", &reason));
    }
}
