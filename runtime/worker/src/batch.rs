//! The spans that a worker runs between two seals.

use std::ffi::c_char;
use std::sync::Arc;

use omr_paging::Pager;
use omr_protocol::worker::{Allocations, Report};

use crate::channel::{or_give_up, or_refuse, report, report_together};
use crate::escapes::OwnMemory;
use crate::job::Job;
use crate::leases::leases;
use crate::{early_errors, peers};

const CHANGES_PER_REPORT_BYTES: usize = 256 << 10;

unsafe extern "C" {
    static mut environ: *mut *mut c_char;
}

pub struct Batch {
    job: Arc<Job>,
    /// The worker's own `environ`. Tasks see the host's.
    own_environment: usize,
}

impl Batch {
    /// No task may run.
    pub fn open(job: Arc<Job>, host_environment: u64) -> Self {
        or_give_up(job.host_memory.mirror().begin_batch());
        job.host_memory.with_pager(|pager| pager.change_views(|_| {}));
        // SAFETY: no task runs. The host's strings are fetched when they are read.
        let own_environment = unsafe { (&raw mut environ).replace(host_environment as *mut _) } as usize;
        Self { job, own_environment }
    }

    /// Sends what the batch has changed. No task may run.
    pub fn seal(self) {
        log::debug!("seals its batch");
        early_errors::end_batch();
        // SAFETY: no task runs.
        unsafe { environ = self.own_environment as *mut _ };
        let (host_memory, own_memory) = (self.job.host_memory, OwnMemory::at_seal(&self.job.mapper.traits));
        let inspect = |content: &[u8], before: &[u8]| or_refuse(own_memory.check(content, before));
        let allocations = leases().seal(host_memory, |content| inspect(content, &[]));
        if allocations != Allocations::default() {
            report(&Report::Allocated(allocations));
        }
        let inspect = (!own_memory.is_empty()).then_some(inspect);
        or_give_up(host_memory.mirror().receive(None));
        let outlines = or_give_up(host_memory.mirror().seal_staying(inspect));
        let mut last = Vec::from_iter((!outlines.is_empty()).then_some(Report::Stayed(outlines)));
        let (mut group, mut bytes) = (Vec::new(), 0);
        or_give_up(host_memory.mirror().seal(inspect, |changes| {
            bytes += changes.encoded.size();
            group.push(changes);
            if bytes >= CHANGES_PER_REPORT_BYTES {
                report(&Report::Changes(std::mem::take(&mut group)));
                bytes = 0;
            }
        }));
        if !group.is_empty() {
            last.push(Report::Changes(group));
        }
        if let exchanged @ 1.. = peers::take_bytes() {
            last.push(Report::Exchanged(exchanged));
        }
        last.push(Report::Sealed(host_memory.with_pager(Pager::seal)));
        report_together(&last);
    }
}
