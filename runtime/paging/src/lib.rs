//! Shows datasets as memory, on the host and on workers alike. Of stores it knows only how to map a local folder's
//! packs.

mod client;
mod pack_folder;
mod pager;
mod window;

use std::io;

use omr_support::message::Reason;

pub use client::Client;
pub use pack_folder::{Checked, Forecast};
pub use pager::{Budget, LEAST_BYTES, Pager};
pub use window::{Access, Window};

pub enum Trouble {
    Dataset(Reason),
    Mapping(io::Error),
    HelperLost,
}

impl From<io::Error> for Trouble {
    fn from(error: io::Error) -> Self {
        Self::Mapping(error)
    }
}
