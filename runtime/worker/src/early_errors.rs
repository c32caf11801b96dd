//! Sends copies of tasks' lines for standard error while a long entry runs. `runtime/host/src/process/early_errors.rs`
//! shows them.

use std::cell::RefCell;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use omr_abi::log::{self, Stream};
use omr_protocol::worker::{ErrorLine, Report};
use omr_support::lock;

use crate::channel::report;

/// A shorter entry keeps all its output in task order.
const QUIET_FOR: Duration = Duration::from_secs(3);
/// Lines beyond this wait for the commit.
const MOST_WAITING_BYTES: usize = 256 << 10;

struct Outbox {
    began: Option<Instant>,
    lines: Vec<ErrorLine>,
    bytes: usize,
}

static OUTBOX: Mutex<Outbox> = Mutex::new(Outbox { began: None, lines: Vec::new(), bytes: 0 });

thread_local! {
    static UNFINISHED: RefCell<Option<ErrorLine>> = const { RefCell::new(None) };
}

pub fn begin_entry() {
    *lock(&OUTBOX) = Outbox { began: Some(Instant::now()), lines: Vec::new(), bytes: 0 };
}

pub fn copy(task: u32, stream: Stream, text: &[u8]) {
    for part in log::lines(text) {
        let begun = UNFINISHED.take().filter(|line| line.task == task && line.stream == stream);
        let mut line = begun.unwrap_or(ErrorLine { task, stream, text: Vec::new() });
        line.text.extend_from_slice(part);
        if part.last().is_some_and(log::ends_line) {
            let mut outbox = lock(&OUTBOX);
            outbox.bytes += line.text.len();
            if outbox.bytes <= MOST_WAITING_BYTES {
                outbox.lines.push(line);
            }
        } else {
            UNFINISHED.set(Some(line));
        }
    }
}

pub fn send() {
    let mut outbox = lock(&OUTBOX);
    if outbox.began.is_some_and(|began| began.elapsed() >= QUIET_FOR) && !outbox.lines.is_empty() {
        outbox.bytes = 0;
        report(&Report::Errors(std::mem::take(&mut outbox.lines)));
    }
}

/// No line may follow the seal, since the host may have printed the log's own by then.
pub fn end_batch() {
    send();
    lock(&OUTBOX).lines.clear();
}
