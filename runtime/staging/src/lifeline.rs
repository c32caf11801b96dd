//! Lets a step show that it lives, and ends it when it fails or its entry is gone.

use std::io::{self, Write};
use std::time::Duration;

use omr_cluster::cause::OWN_ERROR;
use omr_store::StoreError;

use crate::job::{self, Message, Record};
use crate::vault::Vault;

const HEARTBEAT: Duration = Duration::from_secs(2);

pub fn fail(error: &StoreError) -> ! {
    let _ = writeln!(io::stderr(), "{OWN_ERROR}{error}");
    std::process::exit(1)
}

/// Ends the step with an error, so that the cluster's manager runs it again, unless the entry is already over.
pub fn give_up(vault: &Vault, entry: u64, error: &StoreError) -> ! {
    end_if_unwanted(vault, entry);
    fail(error)
}

/// Ends the step if its entry is over, after removing what the step has written since the stager cleaned up.
pub fn end_if_unwanted(vault: &Vault, entry: u64) {
    if vault.wait(vault.store.get(&vault.path(&job::lifeline(entry)))) == Ok(None) {
        vault.remove_folder(&vault.path(&entry.to_string()));
        vault.store.file(&vault.folder()).inspect(|run| drop(std::fs::remove_dir(run)));
        std::process::exit(0);
    }
}

pub fn start_heartbeat(
    vault: Vault,
    &Record { entry, partition, .. }: &Record,
    is_hadoop: bool,
) -> io::Result<()> {
    let beat = move || {
        end_if_unwanted(&vault, entry);
        let _ = vault.touch(&Message::Alive(partition).object(entry));
        if is_hadoop {
            let _ = writeln!(io::stderr(), "reporter:status:running");
        }
    };
    beat();
    let heartbeat = move || loop {
        std::thread::sleep(HEARTBEAT);
        beat();
    };
    std::thread::Builder::new().spawn(heartbeat).map(drop)
}
