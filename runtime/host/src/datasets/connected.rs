//! The host's connection to the store, which it opens when a dataset is first needed.

use omr_dataset::{Manifest, Shape, fault};
use omr_paging::{Budget, Client, Pager, Trouble, Window};
use omr_protocol::store::{Greeting, StoreAnswer, StoreRequest, StoreSettings};
use omr_support::message::{Number, Reason};

use crate::settings::settings;

/// The host's store helper serves only the host's own accesses, so it needs little spare memory.
const MOST_SPARE_BYTES: u64 = 16 << 20;

pub struct Connected {
    /// Has a view for each dataset, at the same index.
    pub pager: Pager,
    pub store: StoreSettings,
    /// The id of the process that connected. A forked child cannot use the connection.
    pub owner: u32,
}

pub fn explain(trouble: Trouble) -> Reason {
    match trouble {
        Trouble::Dataset(reason) => reason,
        Trouble::Mapping(error) => Number::DATASET
            .because(format!("datasets cannot be mapped: {error}; check the free memory, `ulimit -v` and `ulimit -f`")),
        Trouble::HelperLost => Number::DATASET.because(
            "the process that reaches the store has ended; check the free memory, and close no descriptors but your own",
        ),
    }
}

impl Connected {
    pub fn new() -> Result<Self, Trouble> {
        let store = StoreSettings::from_environment().map_err(Trouble::Dataset)?;
        let (window, budget) = (Window::new()?, Budget::new(settings().worker_memory));
        let channel = crate::process::embedded::spawner().start_store_helper(window.file()?)?;
        let greeting =
            Greeting { settings: store.clone(), spare_bytes: budget.spare_bytes.min(MOST_SPARE_BYTES) };
        let client = Client::new(channel.reader, channel.writer, &greeting)?;
        let cores = omr_engines::cores::usable();
        Ok(Self { pager: Pager::new(window, client, budget, cores), store, owner: std::process::id() })
    }

    pub fn latest(&mut self, name: &str, is_replaced: bool) -> Result<Manifest, Trouble> {
        match self.pager.client.ask(&StoreRequest::Latest { name: name.into(), is_replaced })? {
            StoreAnswer::Manifest(manifest) => Ok(manifest),
            _ => Err(Trouble::HelperLost),
        }
    }

    pub fn missing(&self, name: &str) -> Reason {
        let remedy = format!("add it with `omr data put {name} FILE`, or declare it with `create`");
        fault(name, format_args!("it is not in the store {}; {remedy}", self.store.place))
    }

    /// Checks what is stored against a declaration, and makes the store if it is new.
    pub fn open(&mut self, name: &str, declared: &Shape, is_created: bool) -> Result<Manifest, Trouble> {
        let manifest = self.latest(name, is_created)?;
        match &manifest.shape {
            None if !is_created => return Err(Trouble::Dataset(self.missing(name))),
            Some(stored) if !stored.fits(declared) => {
                let text = format!("it holds {stored}, but the program declares {declared}; make them agree");
                return Err(Trouble::Dataset(fault(name, text)));
            }
            _ => {}
        }
        if self.store.identity.is_none()
            && let StoreAnswer::Settings(store) =
                self.pager.client.ask(&StoreRequest::Prepare { name: name.into() })?
        {
            self.store = store;
        }
        Ok(manifest)
    }
}
