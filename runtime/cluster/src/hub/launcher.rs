//! A running `srun`, `mpirun`, `ssh` or `spark-submit`, and the lines that pass through it.
//!
//! Lines of its output that contain `omr: ` are for the hub. All others go to the log.

use std::borrow::Cow;
use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use omr_protocol::hub::Notice;
use omr_support::lock;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWriteExt, BufReader};
use tokio::process::{Child, Command};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use super::Hub;
use crate::cause::{Cause, OWN_ERROR, quote};
use crate::folder::log;

/// How long the process gets to end after its input closes, and again after SIGTERM.
const TIME_TO_END: Duration = Duration::from_secs(3);

pub struct LaunchProcess {
    hub: Arc<Hub>,
    child: Child,
    input: UnboundedSender<Cow<'static, [u8]>>,
    writer: JoinHandle<io::Result<()>>,
    messages: UnboundedReceiver<String>,
    complaints: JoinHandle<()>,
    cause: Arc<Mutex<Cause>>,
}

async fn for_each_line(output: Option<impl AsyncRead + Unpin>, mut handle: impl FnMut(&str)) {
    let Some(mut lines) = output.map(|output| BufReader::new(output).split(b'\n')) else { return };
    while let Ok(Some(line)) = lines.next_segment().await {
        handle(String::from_utf8_lossy(&line).trim_end());
    }
}

impl LaunchProcess {
    /// Starts the command. Its lines in the log are prefixed with `label`.
    pub fn start(hub: &Arc<Hub>, mut command: Command, label: &str) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn()?;
        let ((input, mut unwritten), (message, messages)) =
            (unbounded_channel::<Cow<'static, [u8]>>(), unbounded_channel());

        let mut stdin = child.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let writer = tokio::spawn(async move {
            while let Some(input) = unwritten.recv().await {
                stdin.write_all(&input).await?;
            }
            Ok(())
        });
        let own_label = label.to_owned();
        tokio::spawn(for_each_line(child.stdout.take(), move |line| match line.split_once("omr: ") {
            Some((_, text)) => drop(message.send(text.to_owned())),
            None => log(&format!("{own_label}: {line}")),
        }));
        let cause = Arc::<Mutex<Cause>>::default();
        let (label, noted, host) = (label.to_owned(), Arc::clone(&cause), hub.host.clone());
        let complaints = tokio::spawn(for_each_line(child.stderr.take(), move |line| {
            log(&format!("{label}: {line}"));
            lock(&noted).consider(line);
            if let Some((_, text)) = line.split_once(OWN_ERROR) {
                host.tell(Notice::Trouble(quote(text)));
            }
        }));
        Ok(Self { hub: Arc::clone(hub), child, input, writer, messages, complaints, cause })
    }

    pub fn write(&self, line: String) {
        let _ = self.input.send(line.into_bytes().into());
    }

    /// Its most telling error message so far, which changes as it prints.
    pub fn cause(&self) -> Arc<Mutex<Cause>> {
        Arc::clone(&self.cause)
    }

    /// Answers requests for the worker and the ticket. Returns the next other message, or `None` at the end.
    pub async fn message(&mut self) -> Option<String> {
        loop {
            let message = tokio::select! {
                biased;
                message = self.messages.recv() => message?,
                _ = self.child.wait() => return None,
            };
            match message.as_str() {
                _ if let Some(bytes) = self.hub.workers.answer(&message) => {
                    drop(self.input.send(bytes.into()))
                }
                "ticket?" => match self.hub.listener.ticket(&self.hub.setup).await {
                    Ok(ticket) => self.write(ticket.to_line()),
                    Err(error) => self.hub.host.tell(Notice::Failed(error.to_string())),
                },
                _ => return Some(message),
            }
        }
    }

    /// Closes the process's input, which ends the agent or Spark's driver, and sends signals if that is not enough.
    /// A process that has not arrived on its node may not read its input for long, and is hardly waited for.
    /// Returns its most telling error message, or else its exit status.
    pub async fn end(mut self, has_arrived: bool) -> Cause {
        self.writer.abort();
        let first_patience = if has_arrived { TIME_TO_END } else { TIME_TO_END / 10 };
        for (signal, patience) in [(Signal::TERM, first_patience), (Signal::KILL, TIME_TO_END)] {
            if timeout(patience, self.child.wait()).await.is_err()
                && let Some(group) = self.child.id().and_then(|id| Pid::from_raw(id as i32))
            {
                let _ = kill_process_group(group, signal);
            }
        }
        let status = self.child.wait().await;
        let _ = timeout(Duration::from_millis(200), self.complaints).await;
        let cause = lock(&self.cause).clone();
        if cause.line.is_empty() {
            Cause::of(&status.map_or_else(|error| error.to_string(), |status| status.to_string()))
        } else {
            cause
        }
    }
}
