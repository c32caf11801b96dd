//! Lends the node's GPUs to the slots, one to each span.
//!
//! **Invariant.** No task runs on the CPU while a GPU is lent to another slot, since the GPU's results are written back in
//! larger pieces than were changed. So a region's first span, which runs a sample on the CPU, has the GPUs to itself. And
//! when a region is given up, on any one GPU, its spans go to the CPU only after all GPUs are back.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};

use omr_abi::kernel::Kernel;
use omr_gpu::{Device, Kernels, Trouble};
use omr_protocol::worker::Report;
use omr_support::lock;
use omr_support::machine::Share;
use rustc_hash::FxHashMap;

use crate::channel::report;

struct Card {
    device: Device,
    /// By the region's key.
    kernels: FxHashMap<u64, Kernels>,
}

#[derive(Clone, Copy, PartialEq)]
enum Standing {
    Unsampled,
    Sampling,
    Trusted,
    GivenUp,
}

#[derive(Default)]
struct State {
    free: Vec<Card>,
    lent: usize,
    /// `None` until a region first wants a GPU. An error keeps every region on the CPU.
    opened: Option<Result<(), Trouble>>,
    regions: FxHashMap<u64, Standing>,
}

#[derive(Default)]
pub struct Cards {
    state: Mutex<State>,
    changed: Condvar,
}

/// Workers on one machine deal out its GPUs. If there are more workers, some have one in common.
fn open_own() -> Result<Vec<Card>, Trouble> {
    let (count, share) = (omr_gpu::device_count()?, Share::own());
    let own = (share.index % count..count).step_by(share.workers as usize);
    let devices = own.map(Device::open).collect::<Result<Vec<_>, _>>()?;
    report(&Report::Gpu(Vec::from_iter(devices.iter().map(Device::name)).join(", ")));
    Ok(devices.into_iter().map(|device| Card { device, kernels: FxHashMap::default() }).collect())
}

impl Cards {
    /// Returns whether the region can run on the GPUs. `complain` is told why not, the first time. Call it between batches.
    pub fn load(&self, region: u64, ptx: &[u8], kernel: &Kernel, complain: impl FnOnce(&Trouble)) -> bool {
        let State { free, opened, regions, .. } = &mut *lock(&self.state);
        let standing = *regions.entry(region).or_insert_with(|| {
            let opened = opened.get_or_insert_with(|| open_own().map(|cards| *free = cards)).clone();
            let load = |card: &mut Card| {
                card.device.load(ptx, kernel).map(|loaded| card.kernels.extend([(region, loaded)]))
            };
            let loaded = opened.and_then(|()| free.iter_mut().try_for_each(load));
            loaded.inspect_err(complain).map_or(Standing::GivenUp, |()| Standing::Unsampled)
        });
        standing != Standing::GivenUp && *opened == Some(Ok(()))
    }

    fn wait_until(&self, is_over: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        self.changed
            .wait_while(lock(&self.state), |state| !is_over(state))
            .unwrap_or_else(PoisonError::into_inner)
    }

    fn change(&self, change: impl FnOnce(&mut State)) {
        change(&mut lock(&self.state));
        self.changed.notify_all();
    }

    /// Waits for a GPU. `None` means that the region is given up, and that the CPU may be used.
    pub fn take(&self, region: u64) -> Option<Turn<'_>> {
        let mut state = self.wait_until(|state| match state.regions[&region] {
            Standing::Unsampled | Standing::Trusted => !state.free.is_empty(),
            Standing::Sampling => false,
            Standing::GivenUp => state.lent == 0,
        });
        let is_first = match state.regions.get_mut(&region)? {
            Standing::GivenUp => return None,
            standing @ Standing::Unsampled => {
                *standing = Standing::Sampling;
                true
            }
            _ => false,
        };
        state.lent += 1;
        let card = state.free.pop();
        Some(Turn { cards: self, region, card, is_first, is_only: state.lent + state.free.len() == 1 })
    }
}

/// One GPU, until this is dropped.
pub struct Turn<'a> {
    cards: &'a Cards,
    region: u64,
    card: Option<Card>,
    /// The holder must run the sample. No other slot gets a GPU until it calls [`Turn::admit_others`].
    pub is_first: bool,
    /// The worker has no other GPU.
    pub is_only: bool,
}

impl Turn<'_> {
    pub fn card(&mut self) -> (&mut Device, &mut Kernels) {
        let Card { device, kernels } = self.card.as_mut().expect("a turn has its card until it is dropped");
        (device, kernels.get_mut(&self.region).expect("a region is loaded on every card"))
    }

    pub fn admit_others(&self) {
        self.cards.change(|state| state.regions.extend([(self.region, Standing::Trusted)]));
    }

    /// Returns once the CPU may be used.
    pub fn give_up(self, trouble: Trouble) {
        let cards = self.cards;
        cards.change(|state| {
            state.regions.insert(self.region, Standing::GivenUp);
            if trouble.spoils_device() {
                state.opened = Some(Err(trouble));
            }
        });
        drop(self);
        drop(cards.wait_until(|state| state.lent == 0));
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.cards.change(|state| {
            state.free.extend(self.card.take());
            state.lent -= 1;
            state.regions.entry(self.region).and_modify(|standing| {
                if self.is_first && *standing == Standing::Sampling {
                    *standing = Standing::Unsampled;
                }
            });
        });
    }
}
