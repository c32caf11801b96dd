//! Names the host's code that has pulled data home from the nodes.

use super::regions::Region;
use indicatif::HumanBytes;
use omr_stats::words::{counted, duration};
use std::collections::BTreeMap;
use std::process::Command;

const MOST_NAMED: usize = 3;

/// A line for each of the places that cost the region most.
pub fn of(region: &Region<'_>) -> Vec<String> {
    let mut places = BTreeMap::<_, (f64, u64, u64)>::new();
    for pull in region.entries.iter().filter_map(|entry| entry.pulled_home.as_ref()) {
        let (seconds, bytes, times) = places.entry((pull.file.as_str(), pull.address)).or_default();
        (*seconds, *bytes, *times) = (*seconds + pull.seconds, bytes.saturating_add(pull.bytes), *times + 1);
    }
    let mut places = Vec::from_iter(places);
    places.sort_by(|(_, a), (_, b)| b.0.total_cmp(&a.0));
    let describe = |((file, address), (seconds, bytes, times))| {
        let times = counted(times, "time", "times");
        format!(
            "{} pulled home before it by {} ({times}, {})",
            HumanBytes(bytes),
            name(file, address),
            duration(seconds)
        )
    };
    places.into_iter().take(MOST_NAMED).map(describe).collect()
}

/// The function and, under -g, the line, if the file is still there.
fn name(file: &str, address: u64) -> String {
    let mut command = Command::new("addr2line");
    command.args([
        "--functions",
        "--demangle",
        "--basenames",
        &format!("--exe={file}"),
        &format!("{address:#x}"),
    ]);
    let answer = command
        .output()
        .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
        .unwrap_or_default();
    let (mut lines, file) = (
        answer.lines().map(|line| Some(line).filter(|line| !line.contains('?'))),
        file.rsplit('/').next().unwrap_or(file),
    );
    match (lines.next().flatten(), lines.next().flatten()) {
        (Some(function), Some(line)) => {
            format!("`{function}` at {}", line.split(" (").next().unwrap_or(line))
        }
        (Some(function), None) => format!("`{function}` in {file}"),
        _ => format!("{file}+{address:#x}"),
    }
}
