//! Asks for blocks ahead of need, and takes them in.

use std::io;
use std::ops::Range;

use omr_memory::{BLOCK_BYTES, Pages, block_start, fingerprint};
use omr_paging::{Access, Window};
use omr_protocol::commons::Place;
use omr_protocol::hub::WorkerId;
use omr_protocol::memory_client::runs;
use omr_protocol::worker::{Block, MOST_BLOCKS_PER_REQUEST, Supplied};

use super::{Cached, Mirror, ZEROS, ranges};
use crate::channel::or_exit;
use crate::shelf::{self, shelf};

impl Mirror {
    /// The range to fetch, or open for writing, together with `block`. A run of prepared blocks on one side suggests a
    /// sequential sweep, so the longer it is, the further the range reaches on the other side.
    pub(super) fn ahead(&self, block: u64, least: u64, is_prepared: impl Fn(&Cached) -> bool) -> Range<u64> {
        let most = u64::from(MOST_BLOCKS_PER_REQUEST);
        let run = |direction: i64| {
            let neighbour =
                |distance: u64| self.blocks.get(&block.wrapping_add_signed(direction * distance as i64));
            (1..=2 * most).take_while(|&distance| neighbour(distance).is_some_and(&is_prepared)).count()
                as u64
                / 2
        };
        match (run(-1), run(1)) {
            (below, above) if above > below => (block + 1).saturating_sub(above)..block + 1,
            (below, _) => block..block + below.max(least),
        }
    }

    pub(super) fn fetch(&mut self, blocks: Range<u64>, for_writing: bool) -> io::Result<()> {
        if self.request(blocks, for_writing, None)? { self.receive(None) } else { Ok(()) }
    }

    /// Requests the absent blocks of the range without waiting, and returns whether it requested any. Blocks that the
    /// loop overwrites whole are opened blank instead.
    pub(super) fn request(
        &mut self,
        blocks: Range<u64>,
        for_writing: bool,
        needed: Option<u64>,
    ) -> io::Result<bool> {
        let is_missing = |&block: &u64| {
            !self.blocks.contains_key(&block)
                && self.map.pages(block).readable != 0
                && !self.awaited.iter().any(|(run, _)| run.contains(&block))
        };
        let (blank, missing): (Vec<u64>, Vec<u64>) =
            blocks.filter(is_missing).partition(|&block| self.is_overwritten(block));
        for run in runs(&missing) {
            or_exit(self.source.request(run, for_writing, needed));
            self.awaited.push_back((run[0]..run[0] + run.len() as u64, for_writing));
        }
        for &block in &blank {
            let pages = self.map.pages(block);
            self.blocks.insert(
                block,
                Cached {
                    pages,
                    is_zero: false,
                    is_blank: true,
                    comes_home: false,
                    version: 0,
                    twin: Some(Vec::new()),
                },
            );
        }
        self.written.extend(&blank);
        shelf().present.extend(&blank);
        self.window.allow(blank.iter().flat_map(|&block| ranges(block, u16::MAX)), Access::Write, true)?;
        Ok(!missing.is_empty())
    }

    pub(super) fn is_overwritten(&self, block: u64) -> bool {
        let covers =
            |whole: Range<u64>| whole.start <= block_start(block) && block_start(block + 1) <= whole.end;
        self.overwrites.iter().any(|array| covers(array.by(0..array.trip)))
            && self.map.pages(block).writable == u16::MAX
    }

    /// Receives all the requested runs, or only those up to the run that holds the block `until`.
    pub fn receive(&mut self, until: Option<u64>) -> io::Result<()> {
        while until.is_none_or(|block| self.awaited.iter().any(|(run, _)| run.contains(&block)))
            && let Some((run, for_writing)) = self.awaited.pop_front()
        {
            // Zeros are then written instead of punching a hole: the pages are about to be written, and may exist already.
            let writes_zeros = for_writing && run.end - run.start > 1;
            let (mut elsewhere, mut lent) = (Vec::new(), Vec::new());
            for block in run.clone() {
                match or_exit(self.source.receive()) {
                    Supplied::Withheld => {}
                    Supplied::Lent { plane, pages } => lent.push((Place { plane, block }, pages)),
                    Supplied::At { peer, pages, fingerprint } => {
                        elsewhere.push(Referral { block, peer, pages, fingerprint })
                    }
                    answer @ (Supplied::Block(Block { pages, bytes })
                    | Supplied::ComesHome(Block { pages, bytes })) => {
                        let comes_home = matches!(answer, Supplied::ComesHome(_));
                        let is_zero = fill(&self.window, block, bytes, writes_zeros)?;
                        self.add(block, pages, is_zero, comes_home);
                    }
                }
            }
            self.borrow(&Vec::from_iter(lent.iter().map(|&(place, _)| place)))?;
            lent.into_iter().for_each(|(place, pages)| self.add(place.block, pages, false, false));
            self.receive_from_peers(&elsewhere)?;
            let all_zero =
                run.clone().filter_map(|block| self.blocks.get(&block)).all(|cached| cached.is_zero);
            let readable = run.flat_map(|block| {
                ranges(block, self.blocks.get(&block).map_or(0, |cached| cached.pages.readable))
            });
            self.window.allow(readable, Access::Read, !all_zero)?;
        }
        Ok(())
    }

    fn add(&mut self, block: u64, pages: Pages, is_zero: bool, comes_home: bool) {
        let mapped = self.map.pages(block).readable;
        let pages = Pages { readable: pages.readable & mapped, writable: pages.writable & mapped };
        self.last_version += 1;
        let version = self.last_version;
        self.blocks
            .insert(block, Cached { pages, is_zero, is_blank: false, comes_home, version, twin: None });
        shelf().present.insert(block);
        shelf::announce();
    }

    /// Asks the host again for the blocks that do not come, or are not as the host's fingerprint says.
    fn receive_from_peers(&mut self, referrals: &[Referral]) -> io::Result<()> {
        let mut missing = Vec::new();
        for group in referrals.chunk_by(|a, b| a.peer == b.peer) {
            let blocks = group.iter().map(|referral| referral.block).collect();
            let is_asked = self.peers.request(group[0].peer, self.step, blocks);
            for &Referral { block, peer, pages, fingerprint: wanted } in group {
                let take = |bytes: &[u8]| {
                    let whole = if bytes.len() == BLOCK_BYTES { bytes } else { &ZEROS };
                    let is_right = wanted.is_none_or(|wanted| wanted == fingerprint(pages, whole));
                    is_right.then(|| fill(&self.window, block, bytes, false))
                };
                match is_asked.then(|| self.peers.receive(peer, take)?).flatten() {
                    Some(is_zero) => self.add(block, pages, is_zero?, false),
                    None => missing.push(block),
                }
            }
        }
        for run in runs(&missing) {
            or_exit(self.source.request_again(run));
            self.awaited.push_back((run[0]..run[0] + run.len() as u64, false));
        }
        Ok(())
    }
}

/// A block that the host has left to a peer.
struct Referral {
    block: u64,
    peer: WorkerId,
    pages: Pages,
    fingerprint: Option<u128>,
}

/// Returns whether the block is all zeros.
fn fill(window: &Window, block: u64, bytes: &[u8], writes_zeros: bool) -> io::Result<bool> {
    let is_zero = bytes.len() != BLOCK_BYTES;
    match is_zero {
        true if writes_zeros => window.fill(block_start(block), &ZEROS)?,
        true => window.zero(block_start(block)..block_start(block + 1))?,
        false => window.fill(block_start(block), bytes)?,
    }
    Ok(is_zero)
}
