//! Reads the numbers in a reduction's partial results, for `OMR_CHECK`.

use omr_abi::bundle::{ReductionItem, Scalar, Site, SiteKind};
use omr_task::effects::record::Record;

pub fn float(scalar: Scalar, bytes: &[u8]) -> Option<(f64, f64)> {
    match scalar {
        Scalar::Float => Some((f32::from_ne_bytes(*bytes.first_chunk()?).into(), f32::EPSILON.into())),
        Scalar::Double => Some((f64::from_ne_bytes(*bytes.first_chunk()?), f64::EPSILON)),
        Scalar::LongDouble => {
            let top = u16::from_ne_bytes(*bytes.get(8..)?.first_chunk()?);
            let magnitude = u64::from_ne_bytes(*bytes.first_chunk()?) as f64
                * f64::from(i32::from(top & 0x7fff) - 16_383 - 63).exp2();
            Some((if top >> 15 == 0 { magnitude } else { -magnitude }, f64::EPSILON))
        }
        Scalar::Exact { .. } | Scalar::Pointer => None,
    }
}

/// The offsets of an item's scalars.
pub fn scalars(item: &ReductionItem, bytes: usize) -> impl Iterator<Item = (usize, Scalar)> {
    let elements = (0..bytes).step_by(item.stride.max(1) as usize);
    elements.flat_map(|element| {
        item.fields.iter().map(move |&(offset, scalar)| (element + offset as usize, scalar))
    })
}

pub fn items(site: &Site) -> &[ReductionItem] {
    if let SiteKind::Reduction(items) = &site.kind { items } else { &[] }
}

pub fn magnitudes(site: &Site, record: &Record) -> Vec<f64> {
    let largest = |(item, bytes): (&ReductionItem, &[u8])| {
        let values =
            scalars(item, bytes.len()).filter_map(|(offset, scalar)| float(scalar, &bytes[offset..]));
        // The identities of `min` and `max` say nothing of the data.
        values
            .map(|(value, _)| value.abs())
            .filter(|&magnitude| magnitude < f32::MAX.into())
            .fold(0.0, f64::max)
    };
    items(site).iter().zip(record.partials()).map(largest).collect()
}
