//! The agent's standard input and output, which lead to the hub or, on Spark, to the executor.
//!
//! In come `ticket HEX` and `claim ID JOB PARTITION`. Out go `omr: ready`, `omr: ticket?`, `omr: done ID`
//! and `omr: failed ID WHY`. The agent ends with its input.

use std::collections::BTreeSet;
use std::io::{self, Write};
use std::sync::{Arc, Mutex};

use omr_protocol::hub::Claim;
use omr_support::lock;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::cause::OWN_ERROR;
use crate::ticket::Ticket;
use crate::wire::ToHub;

pub struct LauncherPipe {
    tickets: UnboundedReceiver<Ticket>,
    unsent: UnboundedReceiver<ToHub>,
    unanswered: Arc<Mutex<BTreeSet<u64>>>,
    complaint: String,
}

fn say(text: &str) {
    let _ = writeln!(io::stdout(), "omr: {text}");
}

fn parse_claim(line: &str) -> Option<Claim> {
    let ["claim", id, job, partition] = *line.split_whitespace().collect::<Vec<_>>() else { return None };
    Some(Claim { id: id.parse().ok()?, job: job.parse().ok()?, partition: partition.parse().ok()? })
}

impl LauncherPipe {
    pub fn listen(before_exit: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        let ((new_ticket, tickets), (new_claim, unsent)) = (unbounded_channel(), unbounded_channel());
        let unanswered = Arc::<Mutex<BTreeSet<u64>>>::default();
        let pending = Arc::clone(&unanswered);
        std::thread::Builder::new().spawn(move || {
            for line in io::stdin().lines().map_while(Result::ok) {
                if let Some(claim) = parse_claim(&line) {
                    let mut pending = lock(&pending);
                    pending.insert(claim.id);
                    let _ = new_claim.send(ToHub::Claim(claim));
                } else if let Some(ticket) = Ticket::from_line(&line) {
                    let _ = new_ticket.send(ticket);
                }
            }
            before_exit();
            // The worker's parent-death signal then kills it.
            std::process::exit(0)
        })?;
        say("ready");
        Ok(Self { tickets, unsent, unanswered, complaint: String::new() })
    }

    pub async fn ticket(&mut self) -> io::Result<Ticket> {
        say("ticket?");
        self.tickets.recv().await.ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    /// Returns the queue of claims to send to the hub, and a function that tells Spark when one is answered.
    pub fn claims(&mut self) -> (&mut UnboundedReceiver<ToHub>, impl Fn(u64)) {
        let unanswered = &self.unanswered;
        (&mut self.unsent, move |claim| {
            if lock(unanswered).remove(&claim) {
                say(&format!("done {claim}"));
            }
        })
    }

    pub fn fail_claims(&mut self, why: &str) {
        let mut unanswered = lock(&self.unanswered);
        while self.unsent.try_recv().is_ok() {}
        for claim in std::mem::take(&mut *unanswered) {
            say(&format!("failed {claim} {why}"));
        }
    }

    /// Writes an error to the log, unless it repeats the previous one.
    pub fn complain(&mut self, text: &str) {
        if self.complaint != text {
            let _ = writeln!(io::stderr(), "{OWN_ERROR}{text}");
            text.clone_into(&mut self.complaint);
        }
    }
}
