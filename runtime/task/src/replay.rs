//! Runs the reducer on the host: combines partial results, and replays deferred code.

use std::sync::atomic::{self, Ordering::SeqCst};

use omr_format::bundle::SiteKind;
use omr_format::log::{Event, Log};
use omr_format::message::{Number, Reason};
use omr_format::protocol::{Entry, Span};
use omr_format::update::UpdateKind;

use crate::guard::Guard;
pub use crate::guard::Touched;
use crate::module::{Mapper, Reducer};
use crate::node::Node;
use crate::record::Record;
use crate::task::{Task, refuse, with_task};

/// `__omr_replay_access`: precedes each access of the reducer, in checked regions.
pub(crate) unsafe extern "C" fn access(address: u64, bytes: u64, writes: bool) {
    let frame = &raw const address as u64;
    let checked = with_task(|task| {
        let stack = frame..task.stack_top();
        let Some(guard) = &mut task.guard else { return Ok(()) };
        // SAFETY: `Replay::run` keeps the record alive while it is set.
        let is_recorded = guard.record.is_some_and(|record| unsafe { &*record }.contains(address));
        if bytes == 0 || is_recorded || stack.contains(&address) || task.heap.find(address).is_some() {
            return Ok(());
        }
        guard.check(task.mapper, &(address..address + bytes), writes)?;
        if writes {
            // SAFETY: the reducer is about to write there, and frees wait for the commit.
            unsafe { guard.undo.save(address as usize, bytes as usize) };
        }
        Ok(())
    });
    checked.unwrap_or_else(|reason| refuse(reason));
}

/// Folds one task's partial results into those of the tasks before it.
pub fn combine(
    node: &dyn Node,
    modules: (&Mapper, &Reducer),
    entry: &Entry,
    site: usize,
    into: &mut Record,
    from: &Record,
) -> Result<(), Reason> {
    let (mapper, reducer) = modules;
    let function = reducer.sites[site].1.filter(|_| into.has_shape_of(from));
    let function = function.ok_or_else(|| {
        Number::OVERLAP
            .because("tasks disagree on the size of a reduction; give every thread the same section")
    })?;
    Task::new(node, mapper, entry).enter(|| {
        // SAFETY: clang's reduction function takes two lists, and these have one shape.
        unsafe {
            std::mem::transmute::<usize, unsafe extern "C" fn(usize, usize)>(function)(
                into.list(),
                from.list(),
            )
        }
    });
    Ok(())
}

/// Other threads of the program may be updating the same location.
///
/// # Safety
/// The address must be writable.
unsafe fn apply_atomically(address: u64, kind: UpdateKind, operand: u64) {
    macro_rules! apply {
        ($atomic:ident, $integer:ident) => {{
            let updated = |old: $integer| {
                let mut bytes = old.to_ne_bytes();
                kind.apply(&mut bytes, operand);
                Some($integer::from_ne_bytes(bytes))
            };
            // SAFETY: by the contract above; the match has checked the alignment.
            let target = unsafe { atomic::$atomic::from_ptr(address as *mut _) };
            let _ = target.fetch_update(SeqCst, SeqCst, updated);
        }};
    }
    match kind.bytes() {
        bytes if !address.is_multiple_of(bytes as u64) => {
            // SAFETY: by the contract above. It is a field of a packed structure, in a `critical` block.
            kind.apply(unsafe { std::slice::from_raw_parts_mut(address as *mut u8, bytes) }, operand)
        }
        1 => apply!(AtomicU8, u8),
        2 => apply!(AtomicU16, u16),
        4 => apply!(AtomicU32, u32),
        _ => apply!(AtomicU64, u64),
    }
}

/// Applies deferred effects to the host's memory. In a checked region, dropping it takes them back.
pub struct Replay<'a> {
    task: Task<'a>,
    reducer: &'a Reducer,
    last_updates: Vec<(u64, UpdateKind, u64)>,
}

impl<'a> Replay<'a> {
    pub fn new(node: &'a dyn Node, (mapper, reducer): (&'a Mapper, &'a Reducer), entry: &'a Entry) -> Self {
        let mut task = Task::new(node, mapper, entry);
        task.guard = mapper.traits.is_checked().then(Guard::default);
        Self { task, reducer, last_updates: Vec::new() }
    }

    /// Sets what the following effects must not overlap.
    pub fn avoid(&mut self, touched: Touched) {
        if let Some(guard) = &mut self.task.guard {
            (guard.touched, guard.updated) = (touched, Vec::new());
        }
    }

    /// The last phase's updates wait for the commit: taking one back could lose another thread's.
    ///
    /// # Safety
    /// Every address must be writable memory of the program. They ascend.
    pub unsafe fn update(
        &mut self,
        updates: Vec<(u64, UpdateKind, u64)>,
        is_last_phase: bool,
    ) -> Result<(), Reason> {
        let Some(guard) = &mut self.task.guard else { return Ok(()) };
        for &(address, kind, operand) in &updates {
            let range = address..address + kind.bytes() as u64;
            guard.check(self.task.mapper, &range, true)?;
            guard.updated.push(range);
            if !is_last_phase {
                // SAFETY: by the contract above.
                unsafe {
                    guard.undo.save(address as usize, kind.bytes());
                    apply_atomically(address, kind, operand);
                }
            }
        }
        self.last_updates = if is_last_phase { updates } else { Vec::new() };
        Ok(())
    }

    /// Runs a site's code on behalf of task `number`.
    pub fn run(&mut self, number: u32, site: usize, record: &Record) -> Result<(), Reason> {
        let task = &mut self.task;
        let allocations = || record.objects.iter().filter(|object| object.on_heap);
        for object in allocations() {
            task.heap.insert(object.start as *mut _, object.bytes);
        }
        if let Some(guard) = &mut task.guard {
            guard.record = Some(record);
        }
        task.start(Span { first: number, end: number + 1 });
        task.call(self.reducer.sites[site].0, record.inputs())?;
        task.ostreams.finish(&mut task.log);
        if !matches!(task.mapper.traits.sites[site].kind, SiteKind::Critical { keeps_heap: true, .. }) {
            for object in allocations().filter(|object| task.heap.remove(object.start).is_some()) {
                // SAFETY: `Record::rebuild` allocated it, and the block neither freed nor kept it.
                unsafe { libc::free(object.start as *mut _) };
            }
        }
        Ok(())
    }

    /// Adds a task's output, in its place among the output of replayed code.
    pub fn print(&mut self, event: &Event<'_>) {
        self.task.log.push(event);
    }

    /// Lets the effects stand, and returns the output.
    pub fn commit(mut self) -> Log {
        for &(address, kind, operand) in &self.last_updates {
            // SAFETY: the caller of `update` vouched for it, and no block frees what an update uses.
            unsafe { apply_atomically(address, kind, operand) };
        }
        for start in self.task.guard.take().into_iter().flat_map(|guard| guard.frees) {
            // SAFETY: the program's own call, made late.
            unsafe { libc::free(start as *mut _) };
        }
        std::mem::take(&mut self.task.log)
    }
}

impl Drop for Replay<'_> {
    fn drop(&mut self) {
        if let Some(guard) = self.task.guard.take() {
            guard.undo.apply();
            for start in self.task.heap.starts() {
                // SAFETY: the replay allocated it, and every pointer to it has just been taken back.
                unsafe { libc::free(start as *mut _) };
            }
        }
    }
}
