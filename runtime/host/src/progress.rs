//! The line that a long entry shows on a terminal, or prints now and then under `OMR_PROGRESS`.

use std::cell::{Cell, OnceCell};
use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use indicatif::{HumanDuration, ProgressBar, ProgressFinish, ProgressStyle};
use omr_engines::Progress;
use omr_stats::words::counted;

use crate::settings::settings;

const QUIET_FOR: Duration = Duration::from_secs(3);

/// Erased when dropped, before the tasks' own output is printed.
pub struct ProgressLine {
    region: String,
    tasks: u32,
    started: Instant,
    /// When a node first took a task. The cluster's start says nothing of the pace.
    working_since: OnceCell<Instant>,
    bar: OnceCell<ProgressBar>,
    last_printed: Cell<Instant>,
}

fn is_in_foreground() -> bool {
    // SAFETY: neither call takes a pointer.
    let (owner, own) = unsafe { (libc::tcgetpgrp(libc::STDERR_FILENO), libc::getpgrp()) };
    std::io::stderr().is_terminal() && (owner == own || owner < 0)
}

fn words(Progress { done, nodes, retries }: Progress, tasks: u32, spent: Duration) -> String {
    let left = match spent.checked_div(done) {
        _ if nodes == 0 => "waiting for nodes".into(),
        Some(pace) => format!("{} left", HumanDuration(pace * (tasks - done))),
        None => "time left unknown".into(),
    };
    format!(
        "{done}/{tasks} tasks, {}, {}, {left}",
        counted(nodes.into(), "node", "nodes"),
        counted(retries.into(), "retry", "retries")
    )
}

impl ProgressLine {
    pub fn new(region: &str, tasks: u32) -> Self {
        let (region, started) = (region.rsplit('/').next().unwrap_or(region), Instant::now());
        let region = region.replace(char::is_control, " ");
        Self {
            region,
            tasks,
            started,
            working_since: OnceCell::new(),
            bar: OnceCell::new(),
            last_printed: started.into(),
        }
    }

    /// Makes room for other text.
    pub fn suspend(&self, print: impl FnOnce()) {
        match self.bar.get() {
            Some(bar) => bar.suspend(print),
            None => print(),
        }
    }

    pub fn show(&self, progress: Progress) {
        if progress.nodes > 0 {
            self.working_since.get_or_init(Instant::now);
        }
        let spent = self.working_since.get().map_or(Duration::ZERO, Instant::elapsed);
        if !is_in_foreground() {
            if settings().progress.is_some_and(|pause| self.last_printed.get().elapsed() >= pause) {
                self.last_printed.set(Instant::now());
                let line = format!("omr: {}: {}\n", self.region, words(progress, self.tasks, spent));
                let _ =
                    omr_support::file_size::without_signal(|| std::io::stderr().write_all(line.as_bytes()));
            }
            return;
        } else if self.started.elapsed() < QUIET_FOR {
            return;
        }
        let bar = self.bar.get_or_init(|| {
            let style = ProgressStyle::with_template("omr: {prefix}: {msg} {wide_bar}");
            ProgressBar::new(self.tasks.into())
                .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()))
                .with_prefix(self.region.clone())
                .with_finish(ProgressFinish::AndClear)
        });
        bar.set_message(words(progress, self.tasks, spent));
        bar.set_position(progress.done.into());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_left_follows_the_pace_so_far() {
        let said =
            |done, nodes, retries| words(Progress { done, nodes, retries }, 100, Duration::from_secs(10));
        assert_eq!(said(25, 2, 1), "25/100 tasks, 2 nodes, 1 retry, 30 seconds left");
        assert_eq!(said(0, 1, 0), "0/100 tasks, 1 node, 0 retries, time left unknown");
        assert_eq!(said(0, 0, 0), "0/100 tasks, 0 nodes, 0 retries, waiting for nodes");
    }
}
