//! IDX, the format of MNIST: a type, big-endian sizes, then the values.

use super::array::{Array, Element, Kind};
use super::bytes::Stream;
use crate::base::{Error, Result};

pub(super) fn array(mut stream: Stream) -> Result<Array> {
    let mut header = Vec::new();
    stream.append(4, &mut header)?;
    let (kind, size) = match header[..] {
        [0, 0, 0x08, _] => (Kind::Unsigned, 1),
        [0, 0, 0x09, _] => (Kind::Signed, 1),
        [0, 0, 0x0b, _] => (Kind::Signed, 2),
        [0, 0, 0x0c, _] => (Kind::Signed, 4),
        [0, 0, 0x0d, _] => (Kind::Float, 4),
        [0, 0, 0x0e, _] => (Kind::Float, 8),
        _ => return Err(Error::input("it does not start as an IDX file does")),
    };
    let shape_bytes = 4 * usize::from(header[3]);
    if stream.append(shape_bytes, &mut header)? < shape_bytes {
        return Err(Error::input("it ends inside its header"));
    }
    Ok(Array {
        element: Element { kind, size, is_big_endian: true },
        shape: header[4..]
            .as_chunks()
            .0
            .iter()
            .map(|&axis| u32::from_be_bytes(axis) as usize)
            .collect(),
        is_column_major: false,
        stream,
        holds_classes: size == 1,
    })
}
