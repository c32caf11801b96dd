//! The two processes between a program and its workers on a cluster.
//!
//! The hub runs beside the program. It has the cluster's manager start an agent on each node, and hands the
//! program a pair of plain sockets for each worker. The agent keeps one worker running. TLS and the managers'
//! processes thus stay out of the program, whose signals, descriptors and children are its own.

pub mod cause;
pub mod folder;
pub mod hub;
mod networks;
pub mod node;
pub mod peers;
pub mod site;
mod ticket;
mod tls;
mod wire;
pub mod workers;

use std::future::Future;
use std::io;
use std::time::Duration;

fn block_on<T>(work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let result = runtime.block_on(work);
    // A name look-up may still be waiting.
    runtime.shutdown_background();
    result
}

async fn within<T>(patience: Duration, work: impl Future<Output = io::Result<T>>) -> io::Result<T> {
    tokio::time::timeout(patience, work).await?
}

/// Pauses between attempts, ever longer while they fail quickly.
#[derive(Default)]
struct Backoff(Duration);

impl Backoff {
    const LONGEST: Duration = Duration::from_secs(5);

    fn next(&mut self, attempt_lasted: Duration) -> Duration {
        if attempt_lasted > Self::LONGEST {
            self.0 = Duration::ZERO;
        }
        let longer = (self.0 * 2).clamp(Duration::from_millis(50), Self::LONGEST);
        std::mem::replace(&mut self.0, longer)
    }

    async fn pause(&mut self, attempt_lasted: Duration) {
        tokio::time::sleep(self.next(attempt_lasted)).await;
    }
}
