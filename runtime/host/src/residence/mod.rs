//! Leaves the data of a time loop on the nodes. A *residence* is a time during which it stays there, and a *step* an entry during one.
//! `runtime/engines/src/residence/README.md` has the model.
//!
//! - [`guard`]: traps the program's accesses and system calls. [`arming`] sets that up, and the [`gate`] lets calls through.
//! - [`steward`]: the thread that they wait for. [`keeper`] is its work, and [`memory`] its view of the program.
//! - [`patience`]: when to try again after a residence that did not last.
//!
//! **Invariant.** A residence begins only outside any `parallel`, with no other thread of the program at work. Any entry that is no
//! step calls [`end`] before it uses the engine.

mod arming;
mod gate;
mod guard;
mod keeper;
mod memory;
mod patience;
mod steward;

use std::sync::{Arc, Mutex, Once};

use omr_abi::bundle::Place;
use omr_engines::residence::step::{Done, Region, Step};
use omr_engines::{Division, Usage, heap};
use omr_memory::MemoryMap;
use omr_protocol::worker::{Entry, Surroundings};
use omr_support::lock;
use omr_support::message::{Number, Reason};

pub use self::keeper::{Cause, Interlude};
use self::patience::Patience;
use crate::process::messages;
use crate::region::Loaded;

/// After the program has unmapped so many arrays that were away, `malloc` is told to keep freed memory.
const MOST_DISCARDS: u32 = 3;

/// Only the thread that enters regions outside any `parallel` takes this.
static PATIENCE: Mutex<Patience> = Mutex::new(Patience::new());

pub fn is_on() -> bool {
    heap::is_guarded()
}

/// The steward reads its request from the caller's stack, which must therefore not be guarded.
pub fn admits_caller() -> bool {
    !is_on() || arming::is_on_first_stack()
}

fn say_why_not(place: &Place, why: &str) {
    if lock(&PATIENCE).is_news() {
        let text = format!("all that the regions change comes home after each entry, since {why}");
        messages::say(Some(place), "note", &Number::DATA_COMES_HOME.because(text));
    }
}

/// Returns whether data now stays on the nodes. `bytes` is what the region's last entry moved.
pub fn begin(place: &Place, bytes: u64) -> bool {
    extern "C" fn before_fork() {
        // The C library is about to take `malloc`'s locks, which starting a new worker would need.
        end(Cause::Fork);
    }
    static FIRST: Once = Once::new();
    // SAFETY: the C library drops the handler if this code is unloaded.
    FIRST.call_once(|| _ = unsafe { libc::pthread_atfork(Some(before_fork), None, None) });

    if !lock(&PATIENCE).is_over(bytes) {
        return false;
    }
    let begun = guard::arm().and_then(|pinned| {
        steward::start().map_err(keeper::no_thread)?;
        let pinned = heap::privately(|| [pinned, memory::runtime_variables()].concat());
        gate::undisturbed(|| steward::ask(move |keeper| keeper.begin(&pinned))).unwrap_or(Ok(false))
    });
    if begun != Ok(true) {
        lock(&PATIENCE).wait_longer();
    }
    begun.unwrap_or_else(|why| {
        log::debug!("data cannot stay on the nodes: {why}");
        say_why_not(place, &why);
        false
    })
}

pub fn end(cause: Cause) {
    if is_on() {
        gate::undisturbed(|| steward::ask(|keeper| keeper.end(cause)));
    }
}

/// What has happened to the nodes' data since the last call.
pub fn take_interlude(place: &Place) -> Interlude {
    let interlude = steward::ask(|keeper| std::mem::take(&mut keeper.interlude)).unwrap_or_default();
    learn(place, interlude)
}

fn learn(place: &Place, interlude: Interlude) -> Interlude {
    let (discards, complaint) = lock(&PATIENCE).learn(&interlude);
    if interlude.discards > 0 && discards >= MOST_DISCARDS {
        // An array that is freed and allocated again then keeps its address, and its blocks stay with their owners.
        // SAFETY: these only set limits of the C library's allocator.
        unsafe {
            libc::mallopt(libc::M_MMAP_MAX, 0);
            libc::mallopt(libc::M_TRIM_THRESHOLD, -1);
        }
    }
    complaint.inspect(|why| say_why_not(place, why));
    interlude
}

pub struct Request<'a> {
    pub place: &'a Place,
    pub loaded: &'static Loaded,
    pub entry: &'a Entry,
    /// Without the map.
    pub surroundings: &'a Surroundings,
    pub division: Division,
}

/// Runs an entry as a step. After an error, the residence has ended and the program's memory is as before.
pub fn run(request: Request<'_>) -> (Result<(Done, MemoryMap), Reason>, Usage, Interlude) {
    static REGIONS: Mutex<Vec<Arc<Region>>> = Mutex::new(Vec::new());
    let Request { place, loaded, entry, surroundings, division } = request;
    // The steward may read nothing from the program's heap, so it gets copies.
    let step = gate::undisturbed(|| {
        heap::privately(|| {
            let mut regions = lock(&REGIONS);
            let index = regions
                .iter()
                .position(|region| region.program.key == loaded.program.key)
                .unwrap_or_else(|| {
                    let (program, traits) = (loaded.program.clone(), loaded.code.traits.clone());
                    regions.push(Arc::new(Region {
                        name: place.to_string(),
                        program,
                        bundle: loaded.bundle,
                        traits,
                    }));
                    regions.len() - 1
                });
            let (region, check) = (Arc::clone(&regions[index]), crate::commit::check_step);
            Step { region, entry: entry.clone(), surroundings: surroundings.clone(), division, check }
        })
    });
    let stack = &raw const division as u64;
    let answer = steward::ask(move |keeper| {
        let mut usage = Usage::default();
        (keeper.run(step, stack, &mut usage), usage, std::mem::take(&mut keeper.interlude))
    });
    let (outcome, usage, interlude) = answer.expect("a residence has outlasted its steward");
    lock(&PATIENCE).count_step();
    (outcome, usage, learn(place, interlude))
}

/// Leaves nothing that leads into the runtime.
pub fn unload() {
    end(Cause::Choice);
    steward::stop();
    arming::remove_handlers();
}
