//! The worker's view of the program's datasets.

use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Stdio;

use omr_paging::{Budget, Client, Pager, Trouble, Window};
use omr_protocol::memory_client::MemoryClient;
use omr_protocol::store::{Datasets, Greeting};
use omr_protocol::worker::Report;
use omr_support::executables::{InMemory, STORE_HELPER};
use omr_support::machine::{self, Machine};

use crate::cache::cached_or;
use crate::channel::{self, or_exit, or_give_up, or_refuse, report_and_exit};

pub fn or_report<T>(result: Result<T, Trouble>) -> T {
    result.unwrap_or_else(|trouble| match trouble {
        Trouble::Dataset(reason) => report_and_exit(&Report::Refused(reason)),
        Trouble::Mapping(error) => or_give_up(Err(error)),
        // Exit, so that this worker is replaced by one with a new store helper.
        Trouble::HelperLost => channel::exit(),
    })
}

/// The store helper's executable, from the node's cache or else from the host.
pub fn fetch_helper(host: &mut MemoryClient, cache: Option<&Path>) -> Vec<u8> {
    let hash = or_refuse(or_exit(host.store_helper_hash(Machine::THIS)));
    cached_or(cache, "store-helper", hash, || or_refuse(or_exit(host.store_helper(Machine::THIS))))
}

/// Starts a store helper, which reads and fills `memory`, and ends when the returned socket closes.
fn start_helper(executable: &[u8], memory: File) -> io::Result<UnixStream> {
    let file = InMemory::new(STORE_HELPER, executable)?;
    let (socket, theirs) = UnixStream::pair()?;
    let mut command = file.command(machine::emulator().as_deref());
    // This waits only for the process's first fork.
    command.arg("store").stdin(OwnedFd::from(theirs)).stdout(memory).stderr(Stdio::null()).status()?;
    Ok(socket)
}

/// Shows the datasets of a new entry. The pager is made for the first entry that has any.
///
/// The store's settings change once, when the host learns the store's identity. `is_store_new` then restarts the store
/// helper, which needs that identity to tell the real store from a node's own folder at the same path.
pub fn begin(
    pager: &mut Option<Pager>,
    datasets: &Datasets,
    is_store_new: bool,
    slots: u32,
    fetch_helper: impl Fn() -> Vec<u8>,
) -> Result<(), Trouble> {
    let connect = |window: &Window| {
        let socket = start_helper(&fetch_helper(), window.file()?)?;
        let spare_bytes = Budget::new(datasets.most_bytes).spare_bytes;
        Client::new(
            Box::new(socket.try_clone()?),
            Box::new(socket),
            &Greeting { settings: datasets.store.clone(), spare_bytes },
        )
    };
    let pager = match pager {
        Some(pager) if is_store_new => {
            pager.client = connect(pager.window())?;
            pager
        }
        Some(pager) => pager,
        None if datasets.views.is_empty() => return Ok(()),
        None => {
            let window = Window::new()?;
            let client = connect(&window)?;
            pager.insert(Pager::new(window, client, Budget::new(datasets.most_bytes), slots))
        }
    };
    let mut new = datasets.views.iter().skip(pager.views().len());
    new.try_for_each(|view| pager.reserve(view))?;
    pager.change_views(|views| views.clone_from(&datasets.views))
}
