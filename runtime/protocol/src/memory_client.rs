//! The asking end of the channel on which a host serves its memory.

use std::io;
use std::os::unix::net::UnixStream;

use omr_support::machine::Machine;
use omr_support::message::Reason;
use serde::Deserialize;

use crate::commons::Place;
use crate::frame::{FrameReader, FrameWriter};
use crate::questions::{Answer, Question};
use crate::worker::{Layout, MOST_BLOCKS_PER_REQUEST, Request, Supplied};

pub struct MemoryClient {
    requests: FrameWriter<UnixStream>,
    answers: FrameReader<UnixStream>,
    /// Whether the host may answer with a place in the commons.
    pub borrows: bool,
}

/// Cuts ascending blocks into what one request can ask for.
pub fn runs(blocks: &[u64]) -> impl Iterator<Item = &[u64]> {
    blocks.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(MOST_BLOCKS_PER_REQUEST as usize))
}

impl MemoryClient {
    pub fn new(socket: UnixStream) -> io::Result<Self> {
        Ok(Self {
            requests: FrameWriter::new(socket.try_clone()?),
            answers: FrameReader::new(socket),
            borrows: false,
        })
    }

    /// Asks for one of the [`runs`] without waiting. Call [`Self::receive`] once for each of its blocks.
    pub fn request(&mut self, run: &[u64], for_writing: bool, needed: Option<u64>) -> io::Result<()> {
        self.request_blocks(run, for_writing, needed, false)
    }

    /// As [`Self::request`], for blocks that the peer which the host named did not give.
    pub fn request_again(&mut self, run: &[u64]) -> io::Result<()> {
        self.request_blocks(run, false, None, true)
    }

    fn request_blocks(
        &mut self,
        run: &[u64],
        for_writing: bool,
        needed: Option<u64>,
        is_repeated: bool,
    ) -> io::Result<()> {
        let (first, count) = (run[0], run.len() as u32);
        self.requests
            .send(&Request::Blocks { first, count, for_writing, needed, is_repeated, borrows: self.borrows })
            .map(drop)
    }

    pub fn release(&mut self, first: Place, count: u32) -> io::Result<()> {
        self.requests.send(&Request::Release(first, count)).map(drop)
    }

    /// The answer for the next of the requested blocks.
    pub fn receive(&mut self) -> io::Result<Supplied<'_>> {
        Ok(self.answers.receive()?.0)
    }

    pub fn bundle(&mut self) -> io::Result<Vec<u8>> {
        self.ask::<&[u8]>(&Request::Bundle).map(<[u8]>::to_vec)
    }

    pub fn store_helper(&mut self, machine: Machine) -> io::Result<Result<Vec<u8>, Reason>> {
        Ok(self.ask::<Result<&[u8], Reason>>(&Request::StoreHelper(machine))?.map(<[u8]>::to_vec))
    }

    pub fn store_helper_hash(&mut self, machine: Machine) -> io::Result<Result<u128, Reason>> {
        self.ask(&Request::StoreHelperHash(machine))
    }

    pub fn function_name(&mut self, address: u64) -> io::Result<Option<String>> {
        self.ask(&Request::FunctionName(address))
    }

    pub fn word(&mut self, address: u64) -> io::Result<Option<[u8; 8]>> {
        self.ask(&Request::Word(address))
    }

    pub fn lease(&mut self, layout: Layout, count: u32) -> io::Result<Vec<u64>> {
        self.ask(&Request::Lease(layout, count))
    }

    pub fn give_back(&mut self, address: u64) -> io::Result<()> {
        self.requests.send(&Request::GiveBack(address)).map(drop)
    }

    pub fn size_of(&mut self, address: u64) -> io::Result<u64> {
        self.ask(&Request::SizeOf(address))
    }

    pub fn question(&mut self, question: Question) -> io::Result<Answer> {
        self.ask(&Request::Question(question))
    }

    fn ask<'a, T: Deserialize<'a>>(&'a mut self, request: &Request) -> io::Result<T> {
        self.requests.send(request)?;
        Ok(self.answers.receive()?.0)
    }
}
