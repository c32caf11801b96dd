//! What a host and its hub say to each other, in packets on a socket that can carry descriptors too.
//!
//! The hub is the process that starts a cluster's workers and holds the connections to them.

use std::ffi::OsString;
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::ops::RangeInclusive;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::io::retry_on_intr;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::frame;

const MOST_PACKET_BYTES: usize = 64 << 10;

/// An id is never used twice, so that a late report cannot be taken for a newer worker's.
pub type WorkerId = u64;

/// The system that owns the nodes.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Manager {
    Spark { master: Option<String>, arguments: Vec<String> },
    Slurm(WorkerJobs),
    Mpi(Option<Hosts>),
    Ssh(Option<Hosts>),
}

/// The nodes that the user has named.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Hosts {
    /// With commas between the names.
    List(String),
    File(OsString),
}

/// Jobs of one node each, which are kept in Slurm's queue beside the program's own allocation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct WorkerJobs {
    pub count: u32,
    pub name: String,
    /// For `salloc`.
    pub options: Vec<String>,
}

/// Tells of nodes that have not joined.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Absence {
    /// Their names, the cause and the remedy.
    pub text: String,
    /// Otherwise they may only be slow.
    pub has_failed: bool,
    /// No node at all has joined.
    pub is_whole_cluster: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Timeouts {
    /// A node that is silent for so long is lost.
    pub node: Duration,
    /// A cluster that has no worker for so long is lost.
    pub cluster: Duration,
}

/// The host's first packet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    pub manager: Manager,
    pub program_name: String,
    pub most_nodes: Option<u32>,
    /// Where nodes find this machine.
    pub address: Option<String>,
    pub ports: Option<RangeInclusive<u16>>,
    pub log: Option<OsString>,
    pub timeouts: Timeouts,
    /// Workers' ids start above this.
    pub last_worker: WorkerId,
}

/// A Spark task, which asks for its partition to be run by the worker beside it.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Claim {
    /// Unique among the claims of one node.
    pub id: u64,
    pub job: u64,
    pub partition: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// Ends a worker. The agent on its node then starts another.
    EndWorker(WorkerId),
    /// Submits a Spark job. Each job has a higher number than the one before.
    Submit { job: u64, name: String, partitions: u32 },
    /// Lets the Spark task succeed.
    Answer { worker: WorkerId, claim: u64 },
    /// Sent when an entry ends, so that its Spark jobs end too. The hub itself then answers every claim of the jobs
    /// submitted so far, even one that arrives later, and their remaining Spark tasks succeed without running anything.
    Retire,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Notice {
    /// The path of the file that takes the manager's output.
    Log(String),
    /// How many nodes are being started.
    Nodes(u32),
    /// How many tasks Spark can run at once.
    Slots(u32),
    /// Comes with the worker's sockets for orders and for memory.
    Joined {
        worker: WorkerId,
        node: String,
    },
    Claimed {
        worker: WorkerId,
        claim: Claim,
    },
    JobEnded {
        job: u64,
        error: Option<String>,
    },
    /// For the user, at once.
    Absent(Absence),
    /// Spark adds executors only when tasks wait for them.
    Elastic,
    /// An error that may be temporary. The host quotes the latest one if the cluster times out.
    Trouble(String),
    /// No worker will come: the cause, then the remedy.
    Failed(String),
}

pub fn send(socket: BorrowedFd<'_>, message: &impl Serialize, sockets: &[BorrowedFd<'_>]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut attached = SendAncillaryBuffer::new(&mut space);
    if !sockets.is_empty() {
        attached.push(SendAncillaryMessage::ScmRights(sockets));
    }
    let packet = frame::encode(message);
    let packet = [IoSlice::new(&packet)];
    retry_on_intr(|| rustix::net::sendmsg(socket, &packet, &mut attached, SendFlags::NOSIGNAL))?;
    Ok(())
}

/// Receives a message and the descriptors sent with it. Some are missing if this process has too many open.
pub fn receive<T: DeserializeOwned>(socket: BorrowedFd<'_>) -> io::Result<(T, Vec<OwnedFd>)> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(2))];
    let mut attached = RecvAncillaryBuffer::new(&mut space);
    let mut packet = [0; MOST_PACKET_BYTES];
    let received = retry_on_intr(|| {
        rustix::net::recvmsg(
            socket,
            &mut [IoSliceMut::new(&mut packet)],
            &mut attached,
            RecvFlags::CMSG_CLOEXEC,
        )
    })?;
    let mut sockets = Vec::new();
    for message in attached.drain() {
        if let RecvAncillaryMessage::ScmRights(descriptors) = message {
            sockets.extend(descriptors);
        }
    }
    Ok((frame::decode(&packet[..received.bytes])?, sockets))
}
