//! Workers that stay between entries, with their caches.

use std::collections::BTreeMap;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use omr_format::log::Log;
use omr_format::message::{Number, Reason};
use omr_format::protocol::Span;

use crate::link::{Heard, Link, WorkerId};
use crate::run::Run;
use crate::{Engine, Job, Launcher, Outcome, Usage};

pub struct Pool {
    pub(crate) links: BTreeMap<WorkerId, Link>,
    launcher: Box<dyn Launcher>,
    launched: WorkerId,
    heard: (Sender<Heard>, Receiver<Heard>),
}

impl Pool {
    pub fn new(launcher: Box<dyn Launcher>) -> Self {
        Self { links: BTreeMap::new(), launcher, launched: 0, heard: mpsc::channel() }
    }

    /// Replaces lost workers. Fails only if there are none at all.
    pub(crate) fn fill(&mut self) -> Result<(), Reason> {
        while self.links.len() < self.launcher.size() {
            self.launched += 1;
            match self
                .launcher
                .launch()
                .and_then(|connection| Link::open(self.launched, connection, self.heard.0.clone()))
            {
                Ok(link) => drop(self.links.insert(self.launched, link)),
                Err(_) if !self.links.is_empty() => break,
                Err(error) => {
                    let text = format!(
                        "no worker can be started: {error}; check the limits on processes and open files"
                    );
                    return Err(Number::ENGINE.because(text));
                }
            }
        }
        Ok(())
    }

    pub(crate) fn hear(&self, patience: Duration) -> Option<Heard> {
        self.heard.1.recv_timeout(patience).ok()
    }
}

impl Engine for Pool {
    fn run(
        &mut self,
        job: &Job<'_>,
        results: &mut dyn FnMut(Span, Log) -> Result<(), Reason>,
        usage: &mut Usage,
    ) -> Result<Outcome, Reason> {
        Run::new(self, job, results, usage).finish()
    }
}
