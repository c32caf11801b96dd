//! Messages on a byte stream: length (u64), checksum (u64), then postcard's encoding.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

const HEADER_BYTES: usize = 16;
/// The buffer grows with what really arrives, so a false length cannot exhaust memory.
const GROWTH_BYTES: usize = 16 << 20;

/// Reuses its buffer, since fresh pages cost more than the copy.
pub struct FrameWriter<W> {
    stream: W,
    buffer: Vec<u8>,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(stream: W) -> Self {
        Self { stream, buffer: Vec::new() }
    }

    /// Returns the number of bytes written.
    pub fn send(&mut self, message: &impl Serialize) -> io::Result<u64> {
        self.buffer.clear();
        self.buffer.resize(HEADER_BYTES, 0);
        crate::encode_into(message, &mut self.buffer);
        let (header, body) = self.buffer.split_at_mut(HEADER_BYTES);
        header[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
        header[8..].copy_from_slice(&XxHash3_64::oneshot(body).to_le_bytes());
        self.stream.write_all(&self.buffer)?;
        self.stream.flush()?;
        Ok(self.buffer.len() as u64)
    }
}

pub struct FrameReader<R> {
    stream: io::BufReader<R>,
    buffer: Vec<u8>,
}

impl<R: Read> FrameReader<R> {
    pub fn new(stream: R) -> Self {
        Self { stream: io::BufReader::new(stream), buffer: Vec::new() }
    }

    /// Returns the message and the number of bytes read.
    pub fn receive<'a, T: Deserialize<'a>>(&'a mut self) -> io::Result<(T, u64)> {
        let mut header = [[0; 8]; 2];
        self.stream.read_exact(header.as_flattened_mut())?;
        let [length, checksum] = header.map(u64::from_le_bytes);
        let mut filled = 0;
        while filled < length as usize {
            let end = (length as usize).min(filled + GROWTH_BYTES);
            if self.buffer.len() < end {
                self.buffer.resize(end, 0);
            }
            self.stream.read_exact(&mut self.buffer[filled..end])?;
            filled = end;
        }
        let body = &self.buffer[..filled];
        if XxHash3_64::oneshot(body) != checksum {
            return Err(io::Error::new(io::ErrorKind::InvalidData, "a message has a wrong checksum"));
        }
        let message =
            postcard::from_bytes(body).map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok((message, length + HEADER_BYTES as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_is_caught() {
        let mut bytes = Vec::new();
        FrameWriter::new(&mut bytes).send(&"some text").unwrap();
        assert_eq!(FrameReader::new(bytes.as_slice()).receive::<&str>().unwrap().0, "some text");
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            assert!(FrameReader::new(damaged.as_slice()).receive::<&str>().is_err(), "bit {bit}");
        }
    }
}
