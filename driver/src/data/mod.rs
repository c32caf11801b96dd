//! `omr data`: datasets in and out of the store.

mod byte_order;
mod mistakes;
mod npy;
mod transfer;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::HumanBytes;
use omr_dataset::{Element, Manifest, Shape, check_name, fault};
use omr_protocol::store::StoreSettings;
use omr_store::Store;
use omr_support::message::{Number, Reason};

use crate::terminal::print;

/// What to do in the store that `OMR_STORE` names.
#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a raw binary or NumPy .npy file as a dataset, replacing any of that name
    Put {
        name: String,
        /// `-` for standard input
        file: PathBuf,
        /// The type of a raw file's elements, such as int32 or float64
        #[arg(long = "type", value_name = "TYPE", value_parser = parse_type)]
        element: Option<Element>,
        /// A raw file's lengths, such as 100,200
        #[arg(long, value_delimiter = ',', requires = "element")]
        shape: Option<Vec<u64>>,
    },
    /// Write a dataset to a file: as NumPy's if that ends in .npy, and otherwise raw
    Get {
        name: String,
        /// `-` for standard output
        file: PathBuf,
    },
    /// List the datasets
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove a dataset
    Rm { name: String },
}

fn parse_type(text: &str) -> Result<Element, String> {
    let names = || Element::all().map(|element| element.to_string()).collect::<Vec<_>>().join(", ");
    Element::all()
        .find(|element| element.to_string() == text)
        .ok_or_else(|| format!("choose among {}", names()))
}

/// Runs the command.
pub fn main(command: Command) -> ExitCode {
    let run = || {
        let settings = StoreSettings::from_environment()?;
        let runtime =
            omr_store::runtime(&settings).map_err(|error| Number::DATASET.because(error.to_string()))?;
        runtime.block_on(run(command, settings))
    };
    run().map(|()| ExitCode::SUCCESS).unwrap_or_else(|reason| {
        let _ = writeln!(std::io::stderr(), "omr: error: {reason}");
        ExitCode::FAILURE
    })
}

async fn run(command: Command, settings: StoreSettings) -> Result<(), Reason> {
    let open = async |name: &str| {
        check_name(name)?;
        Store::open(settings.clone()).await.map_err(|error| fault(name, error))
    };
    let missing = |store: &Store, name| {
        fault(name, format_args!("it is not in the store {}; `omr data ls` shows what is", store.place()))
    };
    match &command {
        Command::Put { name, file, element, shape } => {
            transfer::put(&open(name).await?, name, file, *element, shape.clone()).await
        }
        Command::Get { name, file } => {
            let store = open(name).await?;
            let Manifest { shape, extents, .. } = store.latest(name).await?;
            transfer::get(&store, name, &shape.ok_or_else(|| missing(&store, name))?, &extents, file).await
        }
        Command::Rm { name } => {
            let store = open(name).await?;
            // One that is damaged can be removed too.
            if store.latest(name).await.is_ok_and(|latest| latest.shape.is_none()) {
                return Err(missing(&store, name));
            }
            store
                .commit(
                    name,
                    &Manifest { version: store.latest_version(name).await? + 1, ..Manifest::default() },
                )
                .await
        }
        Command::Ls { json } => list(settings.clone(), *json).await,
    }
}

/// A damaged dataset does not hide the others.
async fn list(settings: StoreSettings, json: bool) -> Result<(), Reason> {
    let failed = |error| Number::DATASET.because(format!("{error}"));
    let store = Store::open(settings).await.map_err(failed)?;
    let (mut found, mut outcome) = (Vec::<(String, Shape, u64)>::new(), Ok(()));
    for name in store.dataset_names().await.map_err(failed)? {
        match store.latest(&name).await {
            Ok(Manifest { shape, version, .. }) => found.extend(shape.map(|shape| (name, shape, version))),
            Err(reason) => outcome = outcome.and(Err(reason)),
        }
    }
    let width = found.iter().map(|(name, ..)| name.len()).max().unwrap_or(0);
    let line = |(name, shape, _): &(String, Shape, u64)| {
        format!("{name:width$}  {:>11}  {shape}\n", HumanBytes(shape.bytes().unwrap_or(0)).to_string())
    };
    let object = |(name, shape, version): &(String, Shape, u64)| serde_json::json!({"name": name, "type": shape.element.to_string(), "shape": shape.lengths, "bytes": shape.bytes(), "version": version});
    let text = if json {
        format!("{}\n", found.iter().map(object).collect::<serde_json::Value>())
    } else {
        found.iter().map(line).collect()
    };
    outcome.and(print(text).map_err(|error| Number::DATASET.because(error.text)))
}
