//! Messages on a byte stream: length, the body's checksum and a checksum of those two (each u64), then
//! postcard's encoding.

use std::io::{self, Read, Write};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

pub const HEADER_BYTES: usize = 24;
/// The buffer grows with what really arrives, so a false length cannot exhaust memory.
const GROWTH_BYTES: usize = 16 << 20;

fn invalid(why: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why)
}

fn encode_into(message: &impl Serialize, frame: &mut Vec<u8>) {
    frame.clear();
    frame.resize(HEADER_BYTES, 0);
    omr_support::encode_into(message, frame);
    let (header, body) = frame.split_at_mut(HEADER_BYTES);
    header[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
    header[8..16].copy_from_slice(&XxHash3_64::oneshot(body).to_le_bytes());
    let header_checksum = XxHash3_64::oneshot(&header[..16]);
    header[16..].copy_from_slice(&header_checksum.to_le_bytes());
}

pub fn encode(message: &impl Serialize) -> Vec<u8> {
    let mut frame = Vec::new();
    encode_into(message, &mut frame);
    frame
}

/// Decodes exactly one frame.
pub fn decode<'a, T: Deserialize<'a>>(frame: &'a [u8]) -> io::Result<T> {
    let (header, body) = frame.split_first_chunk().ok_or_else(|| invalid("a message is cut short"))?;
    Header::parse(header, body.len())?.decode(body)
}

/// A frame's header. It has its own checksum, since a reader with a damaged length would wait for bytes that never
/// come.
pub struct Header {
    pub length: usize,
    checksum: u64,
}

impl Header {
    pub fn parse(bytes: &[u8; HEADER_BYTES], most_bytes: usize) -> io::Result<Self> {
        let [length, checksum, header_checksum] =
            [0, 1, 2].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
        if XxHash3_64::oneshot(&bytes[..16]) != header_checksum {
            Err(invalid("a message's header has a wrong checksum"))
        } else if length > most_bytes as u64 {
            Err(invalid("a message is too long"))
        } else {
            Ok(Self { length: length as usize, checksum })
        }
    }

    pub fn decode<'a, T: Deserialize<'a>>(&self, body: &'a [u8]) -> io::Result<T> {
        if XxHash3_64::oneshot(body) != self.checksum {
            return Err(invalid("a message has a wrong checksum"));
        }
        postcard::from_bytes(body).map_err(invalid)
    }
}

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
        encode_into(message, &mut self.buffer);
        self.stream.write_all(&self.buffer)?;
        self.stream.flush()?;
        Ok(self.buffer.len() as u64)
    }

    pub fn send_together(&mut self, messages: &[impl Serialize]) -> io::Result<()> {
        self.stream.write_all(&Vec::from_iter(messages.iter().map(encode)).concat())?;
        self.stream.flush()
    }
}

pub struct FrameReader<R> {
    stream: io::BufReader<R>,
    buffer: Vec<u8>,
    most_bytes: usize,
}

impl<R: Read> FrameReader<R> {
    pub fn new(stream: R) -> Self {
        Self::with_limit(stream, usize::MAX)
    }

    pub fn with_limit(stream: R, most_bytes: usize) -> Self {
        Self { stream: io::BufReader::new(stream), buffer: Vec::new(), most_bytes }
    }

    /// For writing to a stream that cannot be split.
    pub fn stream(&mut self) -> &mut R {
        self.stream.get_mut()
    }

    /// Returns the message and the number of bytes read.
    pub fn receive<'a, T: Deserialize<'a>>(&'a mut self) -> io::Result<(T, u64)> {
        let mut header = [0; HEADER_BYTES];
        self.stream.read_exact(&mut header)?;
        let header = Header::parse(&header, self.most_bytes)?;
        let mut filled = 0;
        while filled < header.length {
            let end = header.length.min(filled + GROWTH_BYTES);
            if self.buffer.len() < end {
                self.buffer.resize(end, 0);
            }
            self.stream.read_exact(&mut self.buffer[filled..end])?;
            filled = end;
        }
        Ok((header.decode(&self.buffer[..filled])?, (HEADER_BYTES + filled) as u64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_flipped_bit_is_caught_without_waiting_for_more() {
        let bytes = encode(&"some text");
        assert_eq!(FrameReader::new(bytes.as_slice()).receive::<&str>().unwrap().0, "some text");
        for bit in 0..bytes.len() * 8 {
            let mut damaged = bytes.clone();
            damaged[bit / 8] ^= 1 << (bit % 8);
            let error = FrameReader::new(damaged.as_slice()).receive::<&str>().unwrap_err();
            assert_eq!(error.kind(), io::ErrorKind::InvalidData, "bit {bit}");
        }
    }

    #[test]
    fn an_oversized_message_is_refused_by_its_header() {
        let bytes = encode(&"some text");
        let error = FrameReader::with_limit(&bytes[..HEADER_BYTES], 9).receive::<&str>().unwrap_err();
        assert_eq!(error.to_string(), "a message is too long");
    }
}
