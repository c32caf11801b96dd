//! Atomic updates, which tasks combine per address and the host applies.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Operator {
    Add,
    Multiply,
    And,
    Or,
    Xor,
    Max,
    Min,
    UnsignedMax,
    UnsignedMin,
    Store,
    FloatAdd,
    FloatMultiply,
    FloatMax,
    FloatMin,
}

impl Operator {
    const ALL: [Self; 14] = [
        Self::Add,
        Self::Multiply,
        Self::And,
        Self::Or,
        Self::Xor,
        Self::Max,
        Self::Min,
        Self::UnsignedMax,
        Self::UnsignedMin,
        Self::Store,
        Self::FloatAdd,
        Self::FloatMultiply,
        Self::FloatMax,
        Self::FloatMin,
    ];

    pub fn is_float(self) -> bool {
        self as u8 >= Self::FloatAdd as u8
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::Max | Self::Min)
    }

    /// Returns one operand with the effect of both. `None` if it would leave the range of a double, which the two
    /// updates in turn need not do: `1e-300` can be multiplied by `1e300` twice.
    #[inline]
    pub fn regroup(self, earlier: u64, later: u64) -> Option<u64> {
        let joined = self.combine(earlier, later);
        let [a, b, both] = [earlier, later, joined].map(f64::from_bits);
        let is_ordinary = |number: f64| number.is_finite() && number != 0.0;
        match self {
            Self::FloatAdd if !both.is_finite() && a.is_finite() && b.is_finite() => None,
            Self::FloatMultiply if !both.is_normal() && is_ordinary(a) && is_ordinary(b) => None,
            _ => Some(joined),
        }
    }

    /// Operands are widened: integers by their signedness, floats to the bits of a double.
    #[inline]
    fn combine(self, earlier: u64, later: u64) -> u64 {
        let float = |operation: fn(f64, f64) -> f64| {
            operation(f64::from_bits(earlier), f64::from_bits(later)).to_bits()
        };
        match self {
            Self::Add => earlier.wrapping_add(later),
            Self::Multiply => earlier.wrapping_mul(later),
            Self::And => earlier & later,
            Self::Or => earlier | later,
            Self::Xor => earlier ^ later,
            Self::Max => (earlier as i64).max(later as i64) as u64,
            Self::Min => (earlier as i64).min(later as i64) as u64,
            Self::UnsignedMax => earlier.max(later),
            Self::UnsignedMin => earlier.min(later),
            Self::Store => later,
            Self::FloatAdd => float(|a, b| a + b),
            Self::FloatMultiply => float(|a, b| a * b),
            Self::FloatMax => float(f64::max),
            Self::FloatMin => float(f64::min),
        }
    }
}

/// An operator, the size of its target, and the lock of its `critical` section, in the number that mappers pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct UpdateKind(pub u16);

/// `*address = *address OPERATOR operand`
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Update {
    pub address: u64,
    pub operand: u64,
    pub kind: UpdateKind,
}

impl Update {
    /// Logs hold millions, so they have a fixed layout that costs nothing to read.
    const PACKED_BYTES: usize = 18;

    pub fn target(self) -> std::ops::Range<u64> {
        self.address..self.address.saturating_add(self.kind.bytes() as u64)
    }

    #[inline]
    pub fn pack_into(self, packed: &mut Vec<u8>) {
        let mut bytes = [0; Self::PACKED_BYTES];
        bytes[..8].copy_from_slice(&self.address.to_le_bytes());
        bytes[8..16].copy_from_slice(&self.operand.to_le_bytes());
        bytes[16..].copy_from_slice(&self.kind.0.to_le_bytes());
        packed.extend_from_slice(&bytes);
    }

    pub fn unpack(packed: &[u8]) -> impl Iterator<Item = Self> + Clone {
        packed.as_chunks::<{ Self::PACKED_BYTES }>().0.iter().map(|bytes| {
            let [address, operand] = [0, 1].map(|index| u64::from_le_bytes(bytes.as_chunks().0[index]));
            Self { address, operand, kind: UpdateKind(u16::from_le_bytes([bytes[16], bytes[17]])) }
        })
    }
}

impl UpdateKind {
    /// `bytes` is 1, 2, 4 or 8, and `lock` an index into the region's locks, below 255.
    pub fn new(operator: Operator, bytes: u64, lock: Option<u8>) -> Self {
        let lock = lock.map_or(0, |lock| u16::from(lock) + 1);
        Self(lock << 8 | (operator as u16) << 2 | bytes.trailing_zeros() as u16)
    }

    #[inline]
    pub fn operator(self) -> Operator {
        Operator::ALL.get(usize::from(self.0 as u8 >> 2)).copied().unwrap_or(Operator::Store)
    }

    pub fn lock(self) -> Option<u8> {
        ((self.0 >> 8) as u8).checked_sub(1)
    }

    #[inline]
    pub fn bytes(self) -> usize {
        1 << (self.0 & 3)
    }

    /// Updates `target`, which has [`Self::bytes`] bytes.
    pub fn apply(self, target: &mut [u8], operand: u64) {
        let (operator, bytes) = (self.operator(), self.bytes());
        let mut raw = [0; 8];
        raw[..bytes].copy_from_slice(target);
        let (raw, unused_bits) = (u64::from_le_bytes(raw), 64 - 8 * bytes);
        let result = if operator.is_float() && bytes == 4 {
            let wide = operator.combine(f64::from(f32::from_bits(raw as u32)).to_bits(), operand);
            u64::from((f64::from_bits(wide) as f32).to_bits())
        } else if operator.is_signed() {
            operator.combine(((raw << unused_bits) as i64 >> unused_bits) as u64, operand)
        } else {
            operator.combine(raw, operand)
        };
        target.copy_from_slice(&result.to_le_bytes()[..bytes]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_keeps_its_operator_and_size() {
        for (operator, bytes) in Operator::ALL.into_iter().flat_map(|operator| [(operator, 1), (operator, 8)])
        {
            let kind = UpdateKind::new(operator, bytes, Some(254));
            assert_eq!((kind.operator(), kind.bytes() as u64, kind.lock()), (operator, bytes, Some(254)));
        }
    }

    #[test]
    fn operands_stay_apart_where_only_their_result_would_leave_the_range() {
        let regroup = |operator: Operator, a: f64, b: f64| {
            operator.regroup(a.to_bits(), b.to_bits()).map(f64::from_bits)
        };
        assert_eq!(regroup(Operator::FloatAdd, 1e308, 1e308), None);
        assert_eq!(regroup(Operator::FloatAdd, f64::INFINITY, 1.0), Some(f64::INFINITY));
        assert_eq!(
            [1e300, 1e-300, 0.0, 2.0].map(|x| regroup(Operator::FloatMultiply, x, x)),
            [None, None, Some(0.0), Some(4.0)]
        );
    }

    #[test]
    fn narrow_targets_keep_their_sign_and_precision() {
        let mut short = (-5i16).to_le_bytes();
        UpdateKind::new(Operator::Max, 2, None).apply(&mut short, -2i64 as u64);
        assert_eq!(i16::from_le_bytes(short), -2);
        let mut float = 1.5f32.to_le_bytes();
        UpdateKind::new(Operator::FloatAdd, 4, None).apply(&mut float, 2.25f64.to_bits());
        assert_eq!(f32::from_le_bytes(float), 3.75);
    }
}
