//! The `atomic` updates of all tasks so far, combined per address in task order.
//!
//! A histogram may have millions of bins, so the operands are kept in dense tables, each of which mirrors one block of
//! memory for one kind of update. An update that cannot be combined with the last one of the same bytes *pushes out*
//! that one, into a list that is applied first.
//!
//! **Invariant.** No two operands in the tables have overlapping targets. Their order therefore does not matter, once
//! the list has been applied in its own.

use std::ops::Range;

use omr_abi::update::{Update, UpdateKind};
use rustc_hash::FxHashMap;

use crate::cpu;
use crate::effects::operands::Operands;

/// Large enough that the index of a big histogram's tables stays in the cache.
const BLOCK: u64 = 64 << 10;
const WIDEST_TARGET: u64 = 8;
/// How many updates ahead an operand is fetched.
const LOOKAHEAD: usize = 16;

/// The operands of one kind of update whose targets start in one block, a whole number of targets apart.
struct Table {
    first: u64,
    kind: UpdateKind,
    /// The index of its first operand.
    start: usize,
    /// One bit for each operand that has a value.
    present: Box<[u64]>,
}

impl Table {
    #[inline]
    fn has(&self, slot: usize) -> bool {
        self.present[slot / 64] >> (slot % 64) & 1 != 0
    }

    #[inline]
    fn update(&self, operands: &Operands, slot: usize) -> Option<Update> {
        self.has(slot).then(|| Update {
            address: self.first + (slot * self.kind.bytes()) as u64,
            // SAFETY: it has a value.
            operand: unsafe { operands.get(self.start + slot).assume_init() },
            kind: self.kind,
        })
    }

    fn updates<'a>(&'a self, operands: &'a Operands) -> impl Iterator<Item = Update> + Clone {
        let words = self.present.iter().enumerate().filter(|(_, bits)| **bits != 0);
        words.flat_map(|(word, _)| word * 64..(word + 1) * 64).filter_map(|slot| self.update(operands, slot))
    }

    /// Moves the updates whose targets overlap a range to the end of `earlier`.
    fn push_out(&mut self, range: &Range<u64>, operands: &Operands, earlier: &mut Vec<Update>) {
        for slot in self.slots(range) {
            earlier.extend(self.update(operands, slot));
            self.present[slot / 64] &= !(1 << (slot % 64));
        }
    }

    /// The slots whose targets overlap a range.
    fn slots(&self, range: &Range<u64>) -> Range<usize> {
        let (bytes, offset) = (self.kind.bytes() as u64, |address: u64| address.saturating_sub(self.first));
        (offset(range.start) / bytes) as usize..offset(range.end).div_ceil(bytes).min(BLOCK / bytes) as usize
    }
}

#[derive(Default)]
pub struct Totals {
    earlier: Vec<Update>,
    /// By the number of the block.
    tables: FxHashMap<u64, Vec<Table>>,
    operands: Operands,
}

impl Clone for Totals {
    fn clone(&self) -> Self {
        let mut copy = Self { earlier: self.earlier.clone(), ..Self::default() };
        self.tables.values().flatten().for_each(|table| copy.add_all(table.updates(&self.operands)));
        copy
    }
}

impl Totals {
    /// Adds updates in order. Scattered targets would each miss the cache, so the operands of later ones are
    /// prefetched.
    pub fn add_all(&mut self, updates: impl Iterator<Item = Update> + Clone) {
        let mut coming = updates.clone().skip(LOOKAHEAD);
        for update in updates {
            if let Some(Update { address, kind, .. }) = coming.next()
                && let Some([table]) = self.tables.get(&(address / BLOCK)).map(Vec::as_slice)
                && table.kind == kind
            {
                let slot = (address % BLOCK) as usize >> kind.bytes().trailing_zeros();
                cpu::prefetch(self.operands.get(table.start + slot).as_ptr().cast());
                cpu::prefetch(table.present.as_ptr().wrapping_add(slot / 64).cast());
            }
            self.add(update);
        }
    }

    #[inline]
    fn add(&mut self, update: Update) {
        let Update { address, operand, kind } = update;
        let shift = kind.bytes().trailing_zeros();
        let (first, slot) = (address & !(BLOCK - (1 << shift)), (address % BLOCK) as usize >> shift);
        if address.wrapping_add(WIDEST_TARGET) % BLOCK < 2 * WIDEST_TARGET {
            self.make_room_across_boundary(update);
        }
        let table = match self.tables.get_mut(&(address / BLOCK)).map(Vec::as_mut_slice) {
            Some([only]) if (only.first, only.kind) == (first, kind) => only,
            _ => {
                let own = self.make_room(first, update);
                &mut self.tables.entry(address / BLOCK).or_default()[own]
            }
        };
        let known = table.update(&self.operands, slot);
        let both = known.and_then(|known| kind.operator().regroup(known.operand, operand));
        if let Some(known) = known.filter(|_| both.is_none()) {
            self.earlier.push(known);
        }
        self.operands.set(table.start + slot, both.unwrap_or(operand));
        table.present[slot / 64] |= 1 << (slot % 64);
    }

    /// An unaligned target, such as a field of a packed structure, can reach from one block into the next.
    #[cold]
    fn make_room_across_boundary(&mut self, update: Update) {
        let own = update.address / BLOCK;
        let neighbour = if update.address % BLOCK < WIDEST_TARGET { own.wrapping_sub(1) } else { own + 1 };
        for table in self.tables.get_mut(&neighbour).into_iter().flatten() {
            table.push_out(&update.target(), &self.operands, &mut self.earlier);
        }
    }

    /// Pushes out the other kinds of update of the same bytes, and returns the index of the update's own table.
    #[cold]
    fn make_room(&mut self, first: u64, update: Update) -> usize {
        let tables = self.tables.entry(update.address / BLOCK).or_default();
        let is_own = |table: &Table| (table.first, table.kind) == (first, update.kind);
        for other in tables.iter_mut().filter(|table| !is_own(table)) {
            other.push_out(&update.target(), &self.operands, &mut self.earlier);
        }
        tables.iter().position(is_own).unwrap_or_else(|| {
            let slots = BLOCK as usize / update.kind.bytes();
            let (start, present) = (self.operands.reserve(slots), vec![0; slots / 64].into());
            tables.push(Table { first, kind: update.kind, start, present });
            tables.len() - 1
        })
    }

    /// All the updates, in an order in which they can be applied. Those in the tables are grouped by lock, so that each
    /// lock is taken once for them.
    pub fn iter(&self) -> impl Iterator<Item = Update> {
        let mut tables: Vec<&Table> = self.tables.values().flatten().collect();
        tables.sort_unstable_by_key(|table| (table.kind.lock(), table.first, table.kind));
        let latest = tables.into_iter().flat_map(|table| table.updates(&self.operands));
        self.earlier.iter().copied().chain(latest)
    }

    /// Whether some address has more than one operand.
    pub fn is_partial(&self) -> bool {
        !self.earlier.is_empty()
    }

    /// A range that covers all targets.
    pub fn bounds(&self) -> Range<u64> {
        let blocks = || self.tables.keys().copied();
        blocks()
            .min()
            .zip(blocks().max())
            .map_or(0..0, |(first, last)| first * BLOCK..((last + 1) * BLOCK).saturating_add(8))
    }

    /// Whether any target overlaps `range`. Only the tables are searched, since an update is pushed out only by a later
    /// one that overlaps it.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        let meets = |table: &Table| table.slots(range).any(|slot| table.has(slot));
        let blocks = range.start.saturating_sub(7) / BLOCK..=range.end / BLOCK;
        if blocks.end() - blocks.start() > self.tables.len() as u64 {
            self.tables.values().flatten().any(meets)
        } else {
            blocks.filter_map(|block| self.tables.get(&block)).flatten().any(meets)
        }
    }
}

#[cfg(test)]
mod tests {
    use omr_abi::update::Operator;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::effects::pending::Pending;

    /// The targets lie on both sides of a block's end.
    const START: u64 = BLOCK - 12;

    fn apply(memory: &mut [u8], updates: impl Iterator<Item = Update>) {
        for Update { address, operand, kind } in updates {
            kind.apply(&mut memory[(address - START) as usize..][..kind.bytes()], operand);
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn updates_of_any_kind_and_size_keep_their_effect(
            all in prop::collection::vec((0..24u64, 0..4usize, 0..4u32, 0..9u64), 0..60),
        ) {
            let operators = [Operator::Add, Operator::Multiply, Operator::Xor, Operator::Store];
            let updates = all.iter().map(|&(address, operator, size, operand)| Update {
                address: START + address,
                operand,
                kind: UpdateKind::new(operators[operator], 1 << size, None),
            });
            let (mut totals, mut pending) = (Totals::default(), Pending::default());
            let [mut wanted, mut in_totals, mut in_task] = [[3; 32]; 3];
            updates.clone().for_each(|update| totals.add(update));
            updates.clone().for_each(|update| pending.add(update));
            apply(&mut wanted, updates);
            apply(&mut in_totals, totals.iter());
            apply(&mut in_task, pending.take_updates().into_iter());
            prop_assert_eq!([in_totals, in_task], [wanted; 2]);
        }
    }

    #[test]
    fn a_neighbour_of_a_target_does_not_overlap() {
        let mut totals = Totals::default();
        totals.add(Update { address: 0x5008, operand: 1, kind: UpdateKind::new(Operator::Add, 4, None) });
        let ranges = [0x5000..0x5008, 0x500b..0x500c, 0x500c..0x6000, 0..u64::MAX];
        assert_eq!(ranges.map(|range| totals.overlaps(&range)), [false, true, false, true]);
    }
}
