//! Handles the workers' reports and the hub's notices.

use std::time::{Duration, Instant};

use omr_abi::span::Span;
use omr_abi::variant::Variant;
use omr_dataset::are_sound;
use omr_memory::diff::{BlockChanges, MOST_ENCODED_BYTES};
use omr_protocol::hub::WorkerId;
use omr_protocol::worker::{Report, VERSION};
use omr_support::message::{Number, Reason};

use super::{LONGEST_STEP, Run};
use crate::link::MOST_SLOTS;
use crate::{Allocator, Event, Policy};

impl Run<'_, '_> {
    /// Waits for an event, and handles all that there are.
    pub(super) fn handle_events(&mut self, patience: Duration) -> Result<(), Reason> {
        let mut next = self.pool.next_event(patience);
        let now = Instant::now();
        self.board.now += (now - std::mem::replace(&mut self.clock_updated, now)).min(LONGEST_STEP);
        while let Some(event) = next {
            match event {
                Event::Joined(connection) => self.pool.admit(connection)?,
                Event::Gone(id) => self.lose(id)?,
                Event::Report(id, report, bytes) if self.pool.links.contains_key(&id) => {
                    self.usage.bytes_out += bytes;
                    if !self.handle(id, report)? {
                        self.lose(id)?;
                    }
                }
                Event::Report(..) | Event::Listening => {}
                Event::Notice(notice) => {
                    self.pool.note(&notice);
                    self.scheduler.on_notice(notice, &self.board);
                }
                Event::HubGone => self.replace_hub()?,
            }
            next = self.pool.next_event(Duration::ZERO);
        }
        Ok(())
    }

    /// Returns false if the report breaks the protocol, given the worker's state.
    fn handle(&mut self, id: WorkerId, report: Report) -> Result<bool, Reason> {
        let Some(link) = self.pool.links.get_mut(&id) else { return Ok(false) };
        let views = &self.job.surroundings.datasets.views;
        match (report, self.board.workers.get_mut(&id)) {
            (Report::Hello { version: VERSION, slots: slots @ 1..=MOST_SLOTS }, None) => {
                link.slots = slots;
                self.board.join(
                    id,
                    &link.node,
                    slots,
                    !self.pool.refusals.contains(self.job.program.key, &link.node),
                );
            }
            (Report::Refused(reason), _) if self.pool.policy == Policy::OneMachine => return Err(reason),
            (Report::Refused(reason), _) => {
                let reason = reason.on(&link.node);
                if reason.number != Number::NO_CODE {
                    return Err(reason);
                }
                self.usage
                    .warnings
                    .push(reason.number.because(format!("a node is left out: {}", reason.text)));
                self.pool.refusals.add(self.job.program.key, &link.node, reason);
                self.dismiss(id, &[])?;
            }
            (Report::Trapped { tasks, reason }, Some(state)) => {
                let holds = |span: &Span| {
                    span.first <= tasks.first && tasks.first < tasks.end && tasks.end <= span.end
                };
                let Some(span) = state.running.iter().map(|&(span, _)| span).find(holds) else {
                    return Ok(false);
                };
                self.send_home(id, span, tasks, reason)?;
            }
            (Report::Warning(reason), Some(_)) if !self.usage.warnings.contains(&reason) => {
                self.usage.warnings.push(reason)
            }
            (Report::Warning(_), Some(_)) => {}
            (Report::Errors(lines), Some(_)) => (self.job.show_errors)(id, lines),
            (Report::Gpu(name), Some(_)) => link.gpu = Some(name),
            (Report::Done { span, log, variant, computing }, Some(state)) if state.runs(span) => {
                self.recorder.finish_tasks(id, span, computing, variant);
                if let Some(staying) = &mut self.staying {
                    *staying.busy.entry(id).or_default() += computing / state.slots;
                }
                state.uses_gpu = variant == Variant::Nvptx64;
                self.board.finish(id, span);
                if !self.usage.variants.contains(&variant) {
                    self.usage.variants.push(variant);
                }
                let is_first = self.board.ledger.report(span);
                if self.job.entry.is_unrepeatable {
                    self.held_logs.add(id, span, log);
                } else if is_first {
                    (self.results)(span, log)?;
                }
            }
            (Report::Changes(mut changes), Some(state)) if state.sealing => {
                // This bounds what a worker can make the host keep. The merge checks each line.
                let is_plausible = |changes: &BlockChanges| {
                    changes.encoded.size() <= MOST_ENCODED_BYTES
                        && changes.block >> 47 == 0
                        && self.job.surroundings.map.pages(changes.block).writable != 0
                };
                let ascends =
                    state.changes.last().into_iter().chain(&changes).is_sorted_by(|a, b| a.block < b.block);
                if !(ascends && changes.iter().all(is_plausible)) {
                    return Ok(false);
                }
                changes.iter_mut().for_each(|changes| self.spool.keep(&mut changes.encoded));
                state.changes.extend(changes);
            }
            (Report::Filled(pieces), Some(state)) if state.sealing => {
                let fill = |allocator: &dyn Allocator| {
                    pieces.iter().all(|(address, bytes)| allocator.fill(*address, bytes))
                };
                return Ok(self.job.memory.allocator().is_some_and(fill));
            }
            (Report::Stayed(outlines), Some(state)) if state.sealing => {
                let Some(staying) = &mut self.staying else { return Ok(false) };
                staying.outlines.extend(outlines.into_iter().map(|outline| (id, outline)));
            }
            (Report::Exchanged(bytes), Some(_)) => self.usage.bytes_between_nodes += bytes,
            (Report::Allocated(allocations), Some(state)) if state.sealing => state.allocations = allocations,
            (Report::Reduced(log, writes), _)
                if self.reducing.worker == Some(id) && are_sound(&writes, views) =>
            {
                self.reducing.finish(writes);
                if !self.job.reduction.log.0.is_empty() {
                    (self.results)(self.job.division.left(), log)?;
                }
            }
            (Report::Sealed(writes), Some(state)) if state.sealing && are_sound(&writes, views) => {
                self.reducing.add(writes);
                self.recorder.close_batch(id, false);
                let changes = std::mem::take(&mut state.changes);
                if self.staying.is_none() {
                    link.served()
                        .held
                        .extend(changes.iter().map(|changes| (changes.block, changes.fingerprint)));
                    state.tainted.extend(changes.iter().map(|changes| changes.block));
                }
                self.batches.push(changes);
                if let Some(allocator) = self.job.memory.allocator() {
                    allocator.accept(std::mem::take(&mut state.allocations));
                }
                let (tasks, rivals) = self.board.accept(id);
                log::debug!("the batch of worker {id} is accepted, with {tasks} tasks");
                *self.usage.nodes.entry(link.node.clone()).or_default() += tasks;
                self.held_logs.take_batch(id).try_for_each(|(span, log)| (self.results)(span, log))?;
                rivals.into_iter().try_for_each(|rival| self.dismiss(rival, &[]))?;
            }
            (Report::Ended { .. }, Some(_)) if self.staying.is_some() => {
                return Err(Number::HOST_BOUND_STATE.because("a task ends the program"));
            }
            (Report::Ended { span, log, ending }, Some(state)) if state.runs(span) => {
                state.is_blocked = true;
                if self.board.ledger.end_at(span) {
                    self.ended = Some((span, log, ending));
                }
            }
            (Report::Crashed { tasks, signal }, Some(state)) => {
                state.crash = state.crash.or(Some((tasks, signal)))
            }
            (Report::Backtrace(frames), Some(state)) => state.backtrace = frames,
            (Report::Clash, Some(state)) => state.clashed = true,
            _ => return Ok(false),
        }
        Ok(true)
    }
}
