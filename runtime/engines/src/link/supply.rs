//! Answers a worker's requests for blocks: with their bytes, with a place in the commons, or with a peer that has them.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Mutex;

use omr_memory::{BLOCK_BYTES, Pages, fingerprint, is_zero};
use omr_protocol::frame::FrameWriter;
use omr_protocol::hub::WorkerId;
use omr_protocol::peers::Wanted;
use omr_protocol::worker::{Block, Supplied};
use omr_support::lock;
use rustc_hash::FxHashMap;

use super::commons::Loan;
use super::remote::Remotes;
use super::{Served, refused};

/// For each block that the host has sent in this entry, its pages and fingerprint, and the last worker that asked for it.
///
/// The next to ask is referred to that worker. Nodes that all read one table so form a chain, in which each link carries it once.
pub type Chains = Mutex<FxHashMap<u64, (Pages, u128, WorkerId)>>;

pub struct Asked {
    pub worker: WorkerId,
    pub blocks: Range<u64>,
    pub for_writing: bool,
    pub needed: Option<u64>,
    pub is_repeated: bool,
    pub borrows: bool,
}

/// Where a block that a worker has asked for comes from.
pub enum Route {
    Withheld,
    /// The host reads and sends it.
    Host,
    /// A copy of a block whose changes come home.
    Shadow(Pages, Vec<u8>),
    /// Only workers have it, and this one has had it since before the step.
    Away(WorkerId),
}

/// What decides the routes while data stays on the nodes.
pub trait Router: Send + Sync {
    /// One for each block. `None` if the block that is needed cannot be had.
    fn route(&self, asked: &Asked) -> Option<Vec<Route>>;

    /// Reads a block whose route was [`Route::Host`].
    fn read(&self, block: u64, bytes: &mut [u8; BLOCK_BYTES]);
}

pub struct Supplier<'a> {
    pub served: &'a Mutex<Served>,
    pub remotes: &'a Remotes,
    pub answers: &'a mut FrameWriter<Box<dyn Write + Send>>,
    pub bytes: &'a mut [u8; BLOCK_BYTES],
}

impl Supplier<'_> {
    fn listens(&self, peer: WorkerId) -> bool {
        lock(self.remotes).get(&peer).is_some_and(|remote| remote.contact.get().is_some())
    }

    /// Returns the number of bytes sent.
    pub fn supply(&mut self, asked: &Asked) -> io::Result<u64> {
        let offer = lock(self.served).offer()?;
        let at_hand =
            |block| asked.needed.is_none_or(|needed| needed == block) || offer.source.is_at_hand(block);
        let routes = match &offer.router {
            Some(router) => {
                router.route(asked).ok_or_else(|| refused("a block that no worker was ever sent"))?
            }
            None => asked
                .blocks
                .clone()
                .map(|block| if at_hand(block) { Route::Host } else { Route::Withheld })
                .collect(),
        };
        let (mut sent, mut block) = (0, asked.blocks.start);
        let is_one_holders =
            |a: &Route, b: &Route| matches!((a, b), (Route::Away(a), Route::Away(b)) if a == b);
        for group in routes.chunk_by(is_one_holders) {
            let blocks = block..block + group.len() as u64;
            sent += match &group[0] {
                Route::Withheld => self.answers.send(&Supplied::Withheld)?,
                Route::Host => self.send_own(asked, block)?,
                Route::Shadow(pages, bytes) => {
                    self.answers.send(&Supplied::ComesHome(described(*pages, bytes)))?
                }
                &Route::Away(holder) => self.send_away(asked, holder, blocks.clone())?,
            };
            block = blocks.end;
        }
        Ok(sent)
    }

    fn send_own(&mut self, asked: &Asked, block: u64) -> io::Result<u64> {
        // The lock keeps the entry from ending during the read.
        let mut served = lock(self.served);
        let offer = served.offer()?;
        let chains = offer.chains.as_ref().filter(|_| !asked.for_writing && !asked.is_repeated);
        // It stays locked until the block is entered, so that of two workers that ask at once only one is sent it.
        let mut chains = chains.map(|chains| lock(chains));
        if let Some((pages, known, last)) = chains.as_mut().and_then(|chains| chains.get_mut(&block))
            && let peer = std::mem::replace(last, asked.worker)
            && peer != asked.worker
            && self.listens(peer)
        {
            served.held.extend(offer.router.is_none().then_some((block, *known)));
            let referral = Supplied::At { peer, pages: *pages, fingerprint: Some(*known) };
            drop((chains, served));
            return self.answers.send(&referral);
        }
        let read = |bytes: &mut [u8; BLOCK_BYTES]| match &offer.router {
            Some(router) => {
                router.read(block, bytes);
                Pages::ALL
            }
            None => {
                if asked.for_writing && asked.blocks.end - asked.blocks.start > 1 {
                    offer.source.expect_changes(block);
                }
                offer.source.read(block, bytes)
            }
        };
        let loan = match served.loans.as_mut().filter(|_| asked.borrows && !asked.for_writing) {
            Some(loans) => loans.borrow(block, offer.serial, self.bytes, read),
            None => Err(read(self.bytes)),
        };
        let pages = match loan {
            Ok(Loan { place, pages, fingerprint, is_copied }) => {
                served.held.extend(offer.router.is_none().then_some((block, fingerprint)));
                drop((chains, served));
                let copied = if is_copied { BLOCK_BYTES as u64 } else { 0 };
                return Ok(self.answers.send(&Supplied::Lent { plane: place.plane, pages })? + copied);
            }
            Err(pages) => pages,
        };
        let (answer, known) = (described(pages, self.bytes), fingerprint(pages, self.bytes));
        served.held.extend(offer.router.is_none().then_some((block, known)));
        if let Some(chains) = chains.as_mut().filter(|_| !answer.bytes.is_empty()) {
            chains.insert(block, (pages, known, asked.worker));
        }
        drop((chains, served));
        self.answers.send(&Supplied::Block(answer))
    }

    fn send_away(&mut self, asked: &Asked, peer: WorkerId, blocks: Range<u64>) -> io::Result<u64> {
        if !asked.is_repeated && self.listens(peer) && self.listens(asked.worker) {
            return blocks
                .map(|_| self.answers.send(&Supplied::At { peer, pages: Pages::ALL, fingerprint: None }))
                .sum();
        }
        let holder = lock(self.remotes).get(&peer).cloned();
        let relayed =
            holder.and_then(|holder| holder.ask(&Vec::from_iter(blocks), Wanted::Contents).wait(None));
        let relayed = relayed.ok_or_else(|| refused("a block whose holder is gone"))?;
        relayed
            .iter()
            .map(|bytes| self.answers.send(&Supplied::Block(described(Pages::ALL, &bytes.bytes()))))
            .sum()
    }
}

fn described(pages: Pages, bytes: &[u8]) -> Block<'_> {
    Block { pages, bytes: if is_zero(bytes) { &[] } else { bytes } }
}
