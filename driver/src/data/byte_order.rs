//! Makes the numbers in the elements of a NumPy array little-endian.

use npyz::{DType, Endianness, TypeChar};

#[derive(Debug, PartialEq)]
pub enum ByteOrder {
    Little,
    /// Big-endian numbers of this size.
    Big(usize),
    /// Records with a big-endian number somewhere. Each field comes with its size.
    Mixed(Vec<(usize, ByteOrder)>),
}

impl ByteOrder {
    /// The type must have a size.
    pub fn of(dtype: &DType) -> Result<Self, String> {
        let size = |dtype: &DType| dtype.num_bytes().unwrap_or(0);
        Ok(match dtype {
            _ if size(dtype) == 0 => Self::Little,
            DType::Plain(plain) if plain.endianness() != Endianness::Big => Self::Little,
            DType::Plain(plain) => match (plain.type_char(), size(dtype)) {
                (TypeChar::ByteStr | TypeChar::RawData, _) => Self::Little,
                (TypeChar::Float, 16) | (TypeChar::Complex, 32) => {
                    return Err("has big-endian long doubles; convert them with astype()".into());
                }
                (TypeChar::UnicodeStr, _) => Self::Big(size_of::<char>()),
                (TypeChar::Complex, bytes) => Self::Big(bytes / 2),
                (_, bytes) => Self::Big(bytes),
            },
            DType::Array(_, element) => Self::of(element)?,
            DType::Record(fields) => {
                let fields = fields.iter().map(|field| Ok((size(&field.dtype), Self::of(&field.dtype)?)));
                let fields = fields.collect::<Result<Vec<_>, String>>()?;
                if fields.iter().all(|(_, order)| *order == Self::Little) {
                    Self::Little
                } else {
                    Self::Mixed(fields)
                }
            }
        })
    }

    /// What can be converted by itself.
    pub fn unit_bytes(&self) -> usize {
        match self {
            Self::Little => 1,
            Self::Big(bytes) => *bytes,
            Self::Mixed(fields) => fields.iter().map(|(bytes, _)| bytes).sum(),
        }
    }

    pub fn make_little(&self, bytes: &mut [u8]) {
        let units = bytes.chunks_exact_mut(self.unit_bytes());
        match self {
            Self::Little => {}
            Self::Big(_) => units.for_each(<[u8]>::reverse),
            Self::Mixed(fields) => units.for_each(|mut record| {
                for (bytes, order) in fields {
                    order.make_little(record.split_off_mut(..*bytes).unwrap_or_default());
                }
            }),
        }
    }
}
