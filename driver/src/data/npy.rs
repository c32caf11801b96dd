//! The headers of NumPy's `.npy` files.

use std::io::{self, Read, Write};

use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use omr_format::dataset::{Element, Shape};

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// Returns the shape, and the size of the numbers whose bytes must be reversed: 1 if none.
pub fn read_header(file: impl Read) -> Result<(Shape, usize), String> {
    let header = NpyHeader::from_reader(file)
        .map_err(|error| format!("has a malformed header ({error}); save it again"))?;
    let unsupported = || {
        format!("has the type {}, which is no plain number; convert it with astype()", header.dtype().descr())
    };
    let DType::Plain(plain) = header.dtype() else { return Err(unsupported()) };
    let description = plain.to_string();
    let element = description
        .get(2..)
        .and_then(|bytes| Some(Element { kind: description.as_bytes()[1], bytes: bytes.parse().ok()? }));
    let is_known = |element: &Element| {
        Element::all().any(|known| known == *element) || !element.is_typed() && element.bytes > 0
    };
    let element = element.filter(is_known).ok_or_else(unsupported)?;
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&length| length > 1).count() > 1 {
        return Err("is in Fortran order; save numpy.ascontiguousarray() of the array".into());
    }
    let swapped = match (description.starts_with('>'), element.kind) {
        (false, _) | (_, b'V') => 1,
        (true, b'f') if element.bytes == 16 => {
            return Err("has big-endian long doubles; convert them with astype()".into());
        }
        (true, b'c') => element.bytes / 2,
        (true, _) => element.bytes,
    };
    Ok((Shape { element, lengths: header.shape().into() }, swapped as usize))
}

pub fn write_header(shape: &Shape, file: impl Write) -> io::Result<()> {
    let Element { kind, bytes } =
        if shape.element == Element::BYTE { Element { kind: b'u', bytes: 1 } } else { shape.element };
    let kind = if kind == b'x' { b'V' } else { kind };
    let order = if bytes == 1 || kind == b'V' { '|' } else { '<' };
    let plain = format!("{order}{}{bytes}", char::from(kind)).parse().map_err(io::Error::other)?;
    let options = WriteOptions::new_header_only().dtype(DType::Plain(plain)).shape(&shape.lengths);
    options.writer(file).write_header_only().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_header_is_read_back() {
        for element in Element::all() {
            for lengths in [vec![], vec![0], vec![3, 1 << 20]] {
                let shape = Shape { element, lengths };
                let mut header = Vec::new();
                write_header(&shape, &mut header).unwrap();
                assert_eq!(header.len() % 16, 0);
                assert_eq!(read_header(&header[..]), Ok((shape, 1)));
            }
        }
    }
}
