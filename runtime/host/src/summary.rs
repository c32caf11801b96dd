//! `OMR_SUMMARY`: a few lines at the program's end on where its time went.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;
use std::io::Write as _;
use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use indicatif::HumanBytes;
use omr_abi::bundle::Place;
use omr_stats::Line;
use omr_stats::phases::Phases;
use omr_stats::words::{counted, duration};
use omr_support::file_size::without_signal;
use omr_support::lock;

const MOST_REGIONS: usize = 5;

#[derive(Default)]
struct Totals {
    name: String,
    host_entries: u64,
    host_seconds: f64,
    sent_entries: u64,
    sent: Phases,
}

impl Totals {
    fn seconds(&self) -> f64 {
        self.host_seconds + self.sent.total()
    }
}

#[derive(Default)]
struct Summary {
    /// By the address of the region's place.
    regions: BTreeMap<usize, Totals>,
    nodes_used: BTreeSet<String>,
    nodes_offered: u32,
    bytes_in: u64,
    bytes_out: u64,
    retries: u64,
}

static SUMMARY: LazyLock<Mutex<Summary>> = LazyLock::new(Mutex::default);
/// The process is noted so that a forked child does not print its parent's summary.
static START: LazyLock<(Instant, u32)> = LazyLock::new(|| (Instant::now(), std::process::id()));

/// Starts the clock, and has the summary printed at the end.
pub fn begin() {
    extern "C" fn print() {
        if START.1 == std::process::id() {
            let text = lock(&SUMMARY).render(START.0.elapsed().as_secs_f64());
            let _ = without_signal(|| std::io::stderr().write_all(text.as_bytes()));
        }
    }
    LazyLock::force(&START);
    // SAFETY: the C library runs the handler early if this code is unloaded.
    unsafe { libc::atexit(print) };
}

pub fn add_on_host(place: &Place, seconds: f64) {
    let mut summary = lock(&SUMMARY);
    let totals = summary.totals(place);
    (totals.host_entries, totals.host_seconds) = (totals.host_entries + 1, totals.host_seconds + seconds);
}

pub fn add_sent(place: &Place, entry: &Line) {
    let mut summary = lock(&SUMMARY);
    let totals = summary.totals(place);
    totals.sent_entries += 1;
    totals.sent.add(Phases::of(entry));
    summary.nodes_used.extend(entry.nodes_used().map(String::from));
    summary.nodes_offered = summary.nodes_offered.max(entry.nodes_offered);
    summary.bytes_in += entry.bytes_in;
    summary.bytes_out += entry.bytes_out;
    summary.retries += u64::from(entry.retries);
}

impl Summary {
    fn totals(&mut self, place: &Place) -> &mut Totals {
        let new = || Totals { name: place.to_string().replace(char::is_control, " "), ..Totals::default() };
        self.regions.entry(std::ptr::from_ref(place) as usize).or_insert_with(new)
    }

    fn render(&self, seconds: f64) -> String {
        let mut regions = Vec::from_iter(self.regions.values());
        regions.sort_by(|a, b| b.seconds().total_cmp(&a.seconds()));
        let outside = (seconds - regions.iter().map(|region| region.seconds()).sum::<f64>()).max(0.0);
        let mut text = format!(
            "omr: {} in all, {} of it outside tagged regions\n",
            duration(seconds),
            duration(outside)
        );
        for region in regions.iter().take(MOST_REGIONS) {
            let mut parts = Vec::new();
            if region.sent_entries > 0 {
                let shares =
                    region.sent.named().map(|(name, seconds)| (name, 100.0 * region.sent.share(seconds)));
                let shares = shares.iter().filter(|(_, share)| *share >= 1.0);
                let shares =
                    Vec::from_iter(shares.map(|(name, share)| format!("{name} {share:.0}%"))).join(", ");
                let entries = counted(region.sent_entries, "entry", "entries");
                parts.push(format!("{entries} on workers, {} ({shares})", duration(region.sent.total())));
            }
            if region.host_entries > 0 {
                let entries = counted(region.host_entries, "entry", "entries");
                parts.push(format!("{entries} on the host, {}", duration(region.host_seconds)));
            }
            let _ = writeln!(text, "omr:   {}: {}", region.name, parts.join("; "));
        }
        if regions.iter().any(|region| region.sent_entries > 0) {
            let used = self.nodes_used.len();
            let nodes = match self.nodes_offered as usize {
                offered if offered > used => format!("{used} of {offered} nodes"),
                _ => counted(used as u64, "node", "nodes"),
            };
            let (sent, received) = (HumanBytes(self.bytes_in), HumanBytes(self.bytes_out));
            let retried = counted(self.retries, "task", "tasks");
            let _ = writeln!(text, "omr: {nodes} used, {sent} sent, {received} received, {retried} retried");
        }
        text
    }
}
