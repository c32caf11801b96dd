//! The worker's view of the program's datasets.

use omr_engines::Image;
use omr_paging::{Budget, Client, Pager, Trouble, Window};
use omr_protocol::store::{Datasets, Greeting};
use omr_protocol::worker::Report;

use crate::channel::{self, or_give_up, report_and_exit};

pub fn or_report<T>(result: Result<T, Trouble>) -> T {
    result.unwrap_or_else(|trouble| match trouble {
        Trouble::Dataset(reason) => report_and_exit(&Report::Refused(reason)),
        Trouble::Mapping(error) => or_give_up(Err(error)),
        // The next worker has a new one.
        Trouble::HelperLost => channel::exit(),
    })
}

/// Starts an entry. The pager is made for the first that has datasets.
///
/// The store's settings change once, when the host has seen its marker. Only a helper that knows that can tell a node's
/// own folder from the store.
pub fn begin(
    pager: &mut Option<Pager>,
    datasets: &Datasets,
    is_store_new: bool,
    slots: u32,
) -> Result<(), Trouble> {
    let connect = |window: &Window| {
        let channel = Image::Own.start_store_helper(window.file()?)?;
        let spare_bytes = Budget::new(datasets.most_bytes).spare_bytes;
        Client::new(
            channel.reader,
            channel.writer,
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
