//! The headers of NumPy's `.npy` files.

use std::io::{self, Read, Write};

use npyz::{DType, NpyHeader, Order, WriteOptions, WriterBuilder};
use omr_dataset::{Element, Shape};

use super::byte_order::ByteOrder;

pub const MAGIC: &[u8] = b"\x93NUMPY";

/// A structured array becomes records without a type, with the fields and padding where NumPy has them.
fn element_of(dtype: &DType) -> Option<Element> {
    let bytes = dtype.num_bytes().filter(|&bytes| bytes > 0 && !dtype.uses_pickled_array())? as u64;
    let DType::Plain(plain) = dtype else { return Some(Element { bytes, ..Element::BYTE }) };
    let element = Element { kind: plain.type_char().to_str().as_bytes()[0], bytes };
    (!element.is_typed() || Element::all().any(|known| known == element)).then_some(element)
}

pub fn read_header(file: impl Read) -> Result<(Shape, ByteOrder), String> {
    let header = NpyHeader::from_reader(file)
        .map_err(|error| format!("has a malformed header ({error}); save it again"))?;
    let dtype = header.dtype();
    let element = element_of(&dtype).ok_or_else(|| {
        format!(
            "has the type {}, which is no plain number or record; convert it with astype()",
            dtype.descr()
        )
    })?;
    if header.order() == Order::Fortran && header.shape().iter().filter(|&&length| length > 1).count() > 1 {
        return Err("is in Fortran order; save numpy.ascontiguousarray() of the array".into());
    }
    Ok((Shape { element, lengths: header.shape().into() }, ByteOrder::of(&dtype)?))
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
                assert_eq!(read_header(&header[..]), Ok((shape, ByteOrder::Little)));
            }
        }
    }
}
