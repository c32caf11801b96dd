//! The memory that a loop's iterations touch, as far as the pass can tell. A [`Footprint`] alone is a hint, and may be
//! wrong either way. Results rest on an [`ExactAccess`].

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// A number that depends on the entry, and may take a range of values during it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Term {
    Constant(i64),
    Argument(u32),
    /// The address of a variable of the program.
    Symbol(String),
    /// Counts from zero, whatever the loop's own bounds.
    Iteration,
    /// The counter of an inner loop, from the first term to the second.
    Between(Box<[Term; 2]>),
    Sum(Box<[Term; 2]>),
    Product(Box<[Term; 2]>),
    /// Rounded towards zero.
    Quotient(Box<[Term; 2]>),
    /// One of the two.
    Either(Box<[Term; 2]>),
    /// The signed number in a term's lowest bytes.
    Narrowed(Box<Term>, u8),
    /// The signed number of so many bytes at an address.
    Loaded(Box<Term>, u8),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Footprint {
    pub address: Term,
    pub bytes: u64,
}

/// An access that a task makes to shared memory. Unlike other footprints, this one is certain to cover the access.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExactAccess {
    pub footprint: Footprint,
    pub writes: bool,
    /// Every iteration writes, at an address that is linear in the iteration's number.
    pub always_writes: bool,
}

/// What terms are evaluated in.
pub struct Values<'a> {
    pub arguments: &'a [u64],
    pub iterations: Range<u64>,
    pub symbol: &'a dyn Fn(&str) -> Option<u64>,
    /// Fills a buffer from an address, and tells whether it could.
    pub read: &'a dyn Fn(u64, &mut [u8]) -> bool,
}

impl Term {
    /// Whether this term or any part of it passes the test.
    pub fn has(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self)
            || match self {
                Self::Between(parts)
                | Self::Sum(parts)
                | Self::Product(parts)
                | Self::Quotient(parts)
                | Self::Either(parts) => parts.iter().any(|part| part.has(test)),
                Self::Narrowed(part, _) | Self::Loaded(part, _) => part.has(test),
                _ => false,
            }
    }

    /// Whether it is the same in every iteration.
    pub fn is_fixed(&self) -> bool {
        !self.has(&|term| matches!(term, Self::Iteration | Self::Between(_) | Self::Either(_)))
    }

    /// The term's value, or `None` unless it has exactly one.
    pub fn value(&self, values: &Values<'_>) -> Option<u64> {
        self.bounds(values).filter(|(least, greatest)| least == greatest).map(|(only, _)| only as u64)
    }

    /// The least and the greatest value.
    fn bounds(&self, values: &Values<'_>) -> Option<(i64, i64)> {
        let one = |word: u64| (word as i64, word as i64);
        let both = |parts: &[Self; 2]| parts[0].bounds(values).zip(parts[1].bounds(values));
        let corners = |parts: &[Self; 2], apply: fn(i64, i64) -> Option<i64>| {
            let (a, b) = both(parts)?;
            let corners = [apply(a.0, b.0)?, apply(a.0, b.1)?, apply(a.1, b.0)?, apply(a.1, b.1)?];
            corners.into_iter().min().zip(corners.into_iter().max())
        };
        match self {
            &Self::Constant(number) => Some((number, number)),
            &Self::Argument(index) => values.arguments.get(index as usize).copied().map(one),
            Self::Symbol(name) => (values.symbol)(name).map(one),
            Self::Iteration => Some((values.iterations.start as i64, values.iterations.end as i64 - 1)),
            Self::Between(parts) => both(parts).map(|(first, last)| (first.0, last.1)),
            Self::Sum(parts) => both(parts).and_then(|(a, b)| a.0.checked_add(b.0).zip(a.1.checked_add(b.1))),
            Self::Product(parts) => corners(parts, i64::checked_mul),
            Self::Quotient(parts) => corners(parts, i64::checked_div),
            Self::Either(parts) => both(parts).map(|(a, b)| (a.0.min(b.0), a.1.max(b.1))),
            Self::Narrowed(part, bytes) => {
                let (least, greatest) = part.bounds(values)?;
                let narrowed = (narrow(least, *bytes), narrow(greatest, *bytes));
                Some(narrowed).filter(|&narrowed| least == greatest || narrowed == (least, greatest))
            }
            Self::Loaded(address, bytes) => {
                let mut word = [0; 8];
                (values.read)(address.value(values)?, word.get_mut(..usize::from(*bytes))?)
                    .then(|| one(narrow(i64::from_le_bytes(word), *bytes) as u64))
            }
        }
        .filter(|(least, greatest)| least <= greatest)
    }
}

fn narrow(number: i64, bytes: u8) -> i64 {
    let unused = 64 - 8 * u32::from(bytes).clamp(1, 8);
    number << unused >> unused
}

impl Footprint {
    /// The addresses touched, as start and end. `None` if they cannot be known, or nothing is touched.
    pub fn range(&self, values: &Values<'_>) -> Option<(u64, u64)> {
        let (least, greatest) = self.address.bounds(values)?;
        Some((least.try_into().ok()?, (greatest as u64).checked_add(self.bytes)?))
    }
}
