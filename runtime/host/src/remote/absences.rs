//! Tells the user of nodes that have not joined.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use omr_protocol::hub::Absence;
use omr_support::message::Number;

use crate::process::messages;

static IS_ENGINE_LOSS_REPORTED: AtomicBool = AtomicBool::new(false);

/// The message about a lost engine already says why no node has joined.
pub fn note_engine_loss() {
    IS_ENGINE_LOSS_REPORTED.store(true, Relaxed);
}

pub fn name(absence: Absence) {
    if !(absence.is_whole_cluster && IS_ENGINE_LOSS_REPORTED.load(Relaxed)) {
        let severity = if absence.has_failed { "warning" } else { "note" };
        messages::say(None, severity, &Number::ABSENT_NODE.because(absence.text));
    }
}
