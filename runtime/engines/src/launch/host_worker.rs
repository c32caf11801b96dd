//! A worker on the host, which takes tasks beside a cluster's.

use std::sync::mpsc::Sender;

use omr_protocol::hub::WorkerId;

use crate::launch::processes::Processes;
use crate::{Connection, Event, Supply};

/// Above the ids that hubs give.
const FIRST_ID: WorkerId = 1 << 62;

pub fn is_helper(id: WorkerId) -> bool {
    id >= FIRST_ID
}

/// The cluster does without one that cannot start.
pub fn start(processes: &mut Processes, inbox: &Sender<Event>) -> Option<Connection> {
    let connection = processes.fill(0, inbox).ok()?.pop()?;
    Some(Connection { id: FIRST_ID + connection.id, node: "host".into(), ..connection })
}

/// Whether a node of the cluster has the host's cores already. Spark adds its executor to the name.
pub fn is_host(node: &str) -> bool {
    let own = rustix::system::uname();
    let short = |name: &str| name.split([' ', '.']).next().map(str::to_owned);
    [short("localhost"), short(&own.nodename().to_string_lossy())].contains(&short(node))
}
