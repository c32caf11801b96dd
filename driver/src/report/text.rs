//! The report for a terminal.

use super::regions::Region;
use super::{advice, pulls};
use crate::terminal::printable;
use omr_stats::words::duration;
use std::fmt::Write;

const BAR_CHARACTERS: f64 = 30.0;

pub fn render(regions: &[Region<'_>]) -> String {
    let mut text = String::new();
    for region in regions {
        let gap = if text.is_empty() { "" } else { "\n" };
        let _ = writeln!(text, "{gap}{}: {}", printable(region.name), printable(&region.summary()));
        for (name, seconds) in region.phases.named() {
            let share = region.phases.share(seconds);
            let bar = "█".repeat((share * BAR_CHARACTERS).round() as usize);
            let line = format!("  {name:<9}{:>10} {:>4.0}% {bar}", duration(seconds), 100.0 * share);
            let _ = writeln!(text, "{}", line.trim_end());
        }
        for pull in pulls::of(region) {
            let _ = writeln!(text, "  {}", printable(&pull));
        }
        if let Some(advice) = advice::on(region) {
            let _ = writeln!(text, "  advice: {}", printable(&advice));
        }
    }
    text
}
