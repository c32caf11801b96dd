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

    /// Operands are widened: integers by their signedness, floats to the bits of a double.
    #[inline]
    pub fn combine(self, earlier: u64, later: u64) -> u64 {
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

/// An operator and the size of its target, in the byte that mappers pass.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct UpdateKind(pub u8);

impl UpdateKind {
    /// `bytes` is 1, 2, 4 or 8.
    pub fn new(operator: Operator, bytes: u64) -> Self {
        Self((operator as u8) << 2 | bytes.trailing_zeros() as u8)
    }

    #[inline]
    pub fn operator(self) -> Operator {
        Operator::ALL.get(usize::from(self.0 >> 2)).copied().unwrap_or(Operator::Store)
    }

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
            let kind = UpdateKind::new(operator, bytes);
            assert_eq!((kind.operator(), kind.bytes() as u64), (operator, bytes));
        }
    }

    #[test]
    fn narrow_targets_keep_their_sign_and_precision() {
        let mut short = (-5i16).to_le_bytes();
        UpdateKind::new(Operator::Max, 2).apply(&mut short, -2i64 as u64);
        assert_eq!(i16::from_le_bytes(short), -2);
        let mut float = 1.5f32.to_le_bytes();
        UpdateKind::new(Operator::FloatAdd, 4).apply(&mut float, 2.25f64.to_bits());
        assert_eq!(f32::from_le_bytes(float), 3.75);
    }
}
