//! Tries the store, from this machine and from the nodes.

use super::Finding;
use super::job::Job;
use omr_protocol::store::StoreSettings;
use omr_store::Store;

type OpenStore = (tokio::runtime::Runtime, Store);

pub fn open() -> Finding<OpenStore> {
    let settings = StoreSettings::from_environment().map_err(|reason| reason.to_string())?;
    let runtime =
        omr_store::runtime(&settings).map_err(|error| format!("{error}; check the limit on processes"))?;
    let store = runtime.block_on(async {
        let store = Store::open(settings).await?;
        store.prepare().await.map(|_| store)
    });
    Ok((runtime, store.map_err(|error| error.to_string())?))
}

/// The job ends first, since it commits its dataset once more then.
pub fn write_from_tasks(mut job: Job, (runtime, store): OpenStore) -> Finding<((), String)> {
    let name = format!("omr-doctor-{:016x}", u64::from_le_bytes(omr_store::random()));
    let entered = job.enter(&name);
    drop(job);
    runtime.block_on(store.remove_folder(&format!("datasets/{name}")));
    entered
        .map(|_| ((), format!("tasks wrote a dataset to {}, and this machine read it back", store.place())))
}
