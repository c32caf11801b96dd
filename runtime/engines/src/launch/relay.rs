//! Passes what a local worker writes to its standard error on to the program's.
//!
//! The worker cannot simply inherit that descriptor. It would keep the file open after the program has closed it, and so
//! hold a lock, or keep the reader of a pipe waiting.

use std::io::{self, Read};

use rustix::io::{Errno, ioctl_fionread};

use crate::launch::socket::Socket;

/// Reads a worker's reports, and meanwhile relays its text. Text that precedes a report is written before that report is
/// read, so an entry's text is out when the entry ends.
pub(crate) struct Relay {
    pub reports: Socket,
    /// The worker's standard error. `None` once the worker has closed it.
    pub text: Option<Socket>,
}

/// Writes the text that has arrived, without waiting for more. Returns whether there was any.
fn pass_on(text: &mut Socket) -> io::Result<bool> {
    let mut bytes = vec![0; ioctl_fionread(text.borrow()?)? as usize];
    text.read_exact(&mut bytes)?;
    let mut left = bytes.as_slice();
    while !left.is_empty() {
        // Rust's own `stderr` has a lock, which a forked child might inherit while this thread holds it.
        match rustix::io::write(rustix::stdio::stderr(), left) {
            Ok(written @ 1..) => left = &left[written..],
            Err(Errno::INTR) => {}
            _ => break,
        }
    }
    Ok(!bytes.is_empty())
}

impl Read for Relay {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        while let Some(text) = &mut self.text
            && !self.reports.is_readable_before(text)?
        {
            if !pass_on(text)? {
                self.text = None;
            }
        }
        let count = self.reports.read(bytes);
        self.text.as_mut().map(pass_on).transpose()?;
        count
    }
}
