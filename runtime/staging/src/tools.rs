//! What the stager sets up at the first entry: its folders here and in the store, and its way to submit.

use std::collections::BTreeMap;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use omr_cluster::folder::RunFolder;
use omr_cluster::workers::NodeFiles;
use omr_protocol::staging::StagingSetup;
use omr_store::StoreError;
use omr_support::executables::{Executable, from_own_file, pack};

use crate::launch::JobLauncher;
use crate::shell::Shell;
use crate::vault::{Result, Vault};

/// What a machine that died has left in the store is removed at this age.
const ABANDONED: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Tools {
    pub vault: Vault,
    pub launcher: Arc<JobLauncher>,
    pub folder: RunFolder,
    pub log: String,
}

impl Tools {
    pub fn new(setup: &StagingSetup) -> Result<Self> {
        let failed = |error: io::Error| StoreError(error.to_string());
        let vault = Vault::create(setup.store.clone())?;
        remove_abandoned(&vault);
        let folder = RunFolder::create().map_err(failed)?;
        let prepare = || {
            let log = folder.open_log(setup.log.as_deref(), &setup.program_name)?.display().to_string();
            // A node runs the store helper as its step, and that starts the worker.
            let step = |machine| {
                pack(from_own_file, &[Executable::StoreHelper(machine), Executable::Worker(machine)])
            };
            let (archive, workers) = NodeFiles::new(step)?.archive();
            std::fs::write(folder.path.join("worker"), archive)?;
            if let Some(path) = vault.store.file(&vault.folder()) {
                path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
                std::fs::DirBuilder::new().mode(0o700).create(path)?;
            }
            let shell = Shell { gateway: setup.gateway.clone(), folder: folder.path.clone() };
            Ok((log, JobLauncher { shell, setup: setup.clone(), workers }))
        };
        let (log, launcher) = prepare().map_err(failed).inspect_err(|_| folder.remove())?;
        Ok(Self { vault, launcher: Arc::new(launcher), folder, log })
    }
}

fn remove_abandoned(vault: &Vault) {
    let mut newest = BTreeMap::<String, SystemTime>::new();
    for listed in vault.wait(vault.store.list("staging")).unwrap_or_default() {
        let run = listed.name.split('/').next().unwrap_or_default().to_owned();
        newest.entry(run).and_modify(|time| *time = listed.modified.max(*time)).or_insert(listed.modified);
    }
    for (run, _) in newest.iter().filter(|(_, time)| time.elapsed().is_ok_and(|age| age > ABANDONED)) {
        vault.remove_folder(&format!("staging/{run}"));
    }
}
