//! What the statistics will say of an entry.

use std::sync::Mutex;
use std::time::{Instant, SystemTime, UNIX_EPOCH};

use omr_abi::bundle::Place;
use omr_engines::Usage;
use omr_stats::timeline::{HOST, Timeline};
use omr_stats::{Line, Pull, TimedSpan};
use omr_support::lock;
use omr_support::message::Reason;

use crate::process::symbols;
use crate::residence::Interlude;
use crate::settings::{EngineName, Settings, settings};
use crate::{stats, summary};

pub struct Account {
    pub engine: EngineName,
    pub usage: Usage,
    pub fallback: Option<Reason>,
    /// How many tasks the host ran of an entry that went to the engine.
    pub host_tasks: u32,
    /// Its changes stay on the nodes.
    pub is_step: bool,
    /// What has happened to the nodes' data since the entry before.
    pub interlude: Interlude,
    /// The timeline of the host's own threads. The workers' is in `usage`.
    pub on_host: Mutex<Timeline>,
}

impl Account {
    pub fn new(engine: EngineName) -> Self {
        Self {
            engine,
            usage: Usage::default(),
            fallback: None,
            host_tasks: 0,
            is_step: false,
            interlude: Interlude::default(),
            on_host: Mutex::default(),
        }
    }

    pub fn add(&mut self, later: Interlude) {
        let own = &mut self.interlude;
        own.pulled_by = if own.pulled_bytes == 0 { later.pulled_by } else { own.pulled_by };
        (own.replayed, own.waited, own.pulled_bytes) =
            (own.replayed + later.replayed, own.waited + later.waited, own.pulled_bytes + later.pulled_bytes);
    }

    pub fn write(&self, place: &Place, tasks: u32, started: Instant) {
        let Settings { stats: path, summary: is_summed, .. } = settings();
        let is_sent = !self.usage.nodes.is_empty();
        if *is_summed && !is_sent {
            summary::add_on_host(place, started.elapsed().as_secs_f64());
        }
        if path.is_some() || *is_summed && is_sent {
            let line = self.line(place, tasks, started);
            path.iter().for_each(|path| stats::append(path, &line));
            if *is_summed && is_sent {
                summary::add_sent(place, &line);
            }
        }
    }

    fn pull(&self) -> Option<Pull> {
        let Interlude { pulled_bytes: bytes @ 1.., pulled_by, waited, .. } = self.interlude else {
            return None;
        };
        let (file, address) = symbols::place_in_file(pulled_by).unwrap_or((c"", pulled_by));
        let file = file.to_string_lossy();
        // The program's own name is the one that it was started by, which may be no path.
        let file = if symbols::is_in_program(pulled_by) {
            std::env::current_exe().unwrap_or_default()
        } else {
            (*file).into()
        };
        Some(Pull { bytes, seconds: waited.as_secs_f64(), file: file.to_string_lossy().into(), address })
    }

    fn line(&self, place: &Place, tasks: u32, started: Instant) -> Line {
        let (elapsed, mut timeline) = (started.elapsed(), lock(&self.on_host).clone());
        let start = SystemTime::now() - elapsed;
        timeline.append(self.usage.timeline.clone());
        let Usage { workers, bytes_in, bytes_out, retries, copies, slots, .. } = self.usage;
        let mut nodes = self.usage.nodes.clone();
        if self.host_tasks > 0 && !nodes.is_empty() {
            *nodes.entry(HOST.into()).or_default() += self.host_tasks;
        }
        Line {
            region: place.to_string(),
            engine: self.engine.name().into(),
            tasks: if self.engine == EngineName::Off { 0 } else { tasks },
            host_tasks: match self.engine {
                EngineName::Off => 0,
                EngineName::Threads if nodes.is_empty() => tasks,
                _ => self.host_tasks,
            },
            workers,
            variants: self.usage.variants.iter().map(|variant| variant.name().into()).collect(),
            bytes_in,
            bytes_out,
            bytes_between_nodes: self.usage.bytes_between_nodes,
            resident: self.is_step,
            replayed_entries: self.interlude.replayed,
            pulled_home: self.pull(),
            retries,
            copies,
            nodes: nodes.keys().cloned().collect(),
            task_counts: nodes.values().copied().collect(),
            seconds: elapsed.as_secs_f64(),
            fallback: self.fallback.as_ref().map(Reason::to_string),
            process: std::process::id(),
            start: start.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
            slots: timeline.machines.iter().map(|machine| machine.slots).fold(slots, u32::max),
            nodes_offered: self.usage.nodes_offered,
            spans: timeline.stretches.iter().map(|stretch| TimedSpan::new(stretch, start)).collect(),
            machines: timeline.machines,
        }
    }
}
