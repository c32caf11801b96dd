//! The *host worker*: a worker process on the host's machine, which takes tasks beside a cluster's workers.

use std::sync::mpsc::Sender;

use omr_protocol::hub::WorkerId;

use crate::launch::processes::Processes;
use crate::{Connection, Event, Supply};

/// Host workers' ids start here, above any id that a hub gives.
const FIRST_ID: WorkerId = 1 << 62;

pub fn is_host_worker(id: WorkerId) -> bool {
    id >= FIRST_ID
}

/// Returns `None` if the worker cannot start. That is not an error, since the cluster can run every task.
pub fn start(processes: &mut Processes, inbox: &Sender<Event>) -> Option<Connection> {
    let connection = processes.fill(0, inbox).ok()?.pop()?;
    Some(Connection { id: FIRST_ID + connection.id, node: "host".into(), ..connection })
}

/// Whether `node` is the host's own machine. Only the first word counts, since Spark appends an executor's name.
pub fn is_host(node: &str) -> bool {
    let own = rustix::system::uname();
    let short = |name: &str| name.split([' ', '.']).next().map(str::to_owned);
    [short("localhost"), short(&own.nodename().to_string_lossy())].contains(&short(node))
}
