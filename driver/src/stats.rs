//! Reads a file that `OMR_STATS` named.

use crate::error::{Code, Context, Error, Result};
use omr_stats::Line;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

/// A damaged line, as from a full disk, does not hide the others. Times are brought within their entry.
pub fn read(path: &Path) -> Result<Vec<Line>> {
    let action = format!("read {}", path.display());
    let (mut entries, mut first_fault, mut faults) = (Vec::new(), None, 0);
    for (index, line) in BufReader::new(std::fs::File::open(path).context(&action)?).split(b'\n').enumerate()
    {
        let line = line.context(&action)?;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
        match serde_json::from_slice::<Line>(line) {
            Ok(entry) if !entry.region.is_empty() && entry.seconds >= 0.0 => entries.push(bounded(entry)),
            _ if line.is_empty() => {}
            _ => (first_fault, faults) = (first_fault.or(Some(index + 1)), faults + 1),
        }
    }
    let complain = |what: String| {
        let remedy = "run the program with OMR_STATS=FILE, and name that file";
        Error::new(Code::NotStatistics, format!("{} {what}; {remedy}", path.display()))
    };
    match first_fault {
        None if entries.is_empty() => return Err(complain("is empty, so no region was entered".into())),
        Some(_) if entries.is_empty() => return Err(complain("holds no statistics".into())),
        Some(first) => {
            let warning = complain(format!(
                "has lines that are no statistics ({faults}, from line {first}), which are left out"
            ));
            let _ = writeln!(std::io::stderr(), "omr: warning: {warning}");
        }
        None => {}
    }
    Ok(entries)
}

/// The clocks of a staged job's nodes may differ from the host's.
fn bounded(mut entry: Line) -> Line {
    entry.spans.retain(|span| span.machine < entry.machines.len());
    for span in &mut entry.spans {
        span.from = span.from.clamp(0.0, entry.seconds);
        span.to = span.to.clamp(span.from, entry.seconds);
        span.compute = span.compute.clamp(0.0, span.to - span.from);
    }
    entry.spans.sort_by(|a, b| a.from.total_cmp(&b.from));
    entry
}

/// Keeps an output from replacing the statistics.
pub fn check_is_not(statistics: &Path, output: &Path) -> Result<()> {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    if identity(output).is_some_and(|file| Some(file) == identity(statistics)) {
        let text = format!("{} is the file of statistics; name another for the output", output.display());
        return Err(Error::new(Code::NotStatistics, text));
    }
    Ok(())
}
