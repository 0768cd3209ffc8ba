//! NumPy's NPY arrays, and NPZ archives of them.

use std::io::BufReader;

use ndarray_npy::npy::header::Header;
use zip::{CompressionMethod, ZipArchive};

use super::array::{self, Array, Element, Kind};
use super::bytes::{Cursor, Stream, Watched};
use super::span::{Checksum, Span};
use crate::base::{Error, Result};
use crate::data::scan::Reader;
use crate::data::spelling::{listed, quoted};
use crate::data::{Source, limits};

/// NumPy's own limit is 10,000 bytes.
const HEADER_BYTES: usize = 10_000;

pub(super) fn array(stream: Stream) -> Result<Array> {
    typed_array(stream)?.map_err(|what| {
        Error::input(format!("the array holds {what}; save it as numbers or strings"))
    })
}

/// An array, or else what it holds that cannot be read.
fn typed_array(mut stream: Stream) -> Result<Result<Array, &'static str>> {
    let damaged =
        |cause: &dyn std::fmt::Display| Error::input(format!("its NPY header is damaged: {cause}"));
    let (start, length) = match *stream.peek(12)? {
        [0x93, _, _, _, _, _, 1, _, a, b, ..] => (10, u16::from_le_bytes([a, b]).into()),
        [0x93, _, _, _, _, _, _, _, a, b, c, d] => (12, u32::from_le_bytes([a, b, c, d]) as usize),
        _ => return Err(Error::input("it does not start as an NPY file does")),
    };
    limits::at_most(length, HEADER_BYTES, "bytes of header")?;
    // A plain array's header nests no deeper, and the parser's time doubles with each level.
    let brackets =
        stream.peek(start + length)?[start..].iter().filter(|byte| b"([{".contains(byte)).count();
    if brackets > 2 {
        return Ok(Err("records"));
    }
    let header = Header::from_reader(&mut stream)
        .map_err(|_| damaged(&"it is not the dictionary that NumPy writes"))?;
    let descriptor = header.type_descriptor.as_string().map_or("", String::as_str);
    let (order, rest) = descriptor.split_at_checked(1).unwrap_or_default();
    let (code, size) = rest.split_at_checked(1).unwrap_or_default();
    let (kind, size) = match (code, size.parse::<usize>().unwrap_or(0)) {
        ("b", size @ 1) => (Kind::Bool, size),
        ("i", size @ (1 | 2 | 4 | 8)) => (Kind::Signed, size),
        ("u", size @ (1 | 2 | 4 | 8)) => (Kind::Unsigned, size),
        ("f", size @ (2 | 4 | 8)) => (Kind::Float, size),
        ("U", letters @ 1..=limits::CELL_BYTES) => (Kind::Unicode, 4 * letters),
        ("S", size @ 1..=limits::CELL_BYTES) => (Kind::Bytes, size),
        ("O", _) => return Ok(Err("pickled Python objects")),
        ("c", _) => return Ok(Err("complex numbers")),
        _ => return Ok(Err("values of an unusual dtype")),
    };
    Ok(Ok(Array {
        element: Element { kind, size, is_big_endian: order == ">" },
        is_column_major: header.layout.is_fortran(),
        shape: header.shape,
        stream,
        holds_classes: false,
    }))
}

pub(super) fn open_archive(file: Cursor, source: &Source) -> Result<Reader<'static>> {
    let mut archive = ZipArchive::new(BufReader::new(file.clone())).map_err(Error::input)?;
    let names: Vec<String> = (archive.file_names_raw())
        .map(|name| {
            String::from_utf8_lossy(name.strip_suffix(b".npy").unwrap_or(name)).into_owned()
        })
        .collect();
    let x = names.iter().position(|name| name.eq_ignore_ascii_case("x")).ok_or_else(|| {
        Error::input(format!(
            "it has no array named x, only {}; save it with savez(file, x=..., y=...)",
            listed(&names)
        ))
    })?;
    let mut open = |index: usize| {
        let array = member(&mut archive, &file, index).and_then(typed_array);
        array.map_err(|error| error.at(format!("array {}", quoted(&names[index]))))
    };
    let x_array = open(x)?
        .map_err(|what| Error::input(format!("array x holds {what}; save it as numbers")))?;
    let keys = [&source.target, &source.weight, &source.group, &source.fold];
    // An archive may hold any number of arrays, and each open one costs a decompressor.
    let is_wanted = |&index: &usize| {
        let is_it = |name: &str| name.eq_ignore_ascii_case(&names[index]);
        index != x && (index < 16 || is_it("y") || keys.into_iter().flatten().any(|key| is_it(key)))
    };
    let others =
        (0..names.len()).filter(is_wanted).map(|index| Ok((names[index].clone(), open(index)?)));
    let mut reader = array::open(x_array, others.collect::<Result<_>>()?)?;
    reader.layout.needs_named_target = true;
    Ok(reader)
}

/// One member's bytes. The archive's own reader would borrow it, but several are read at once.
fn member(
    archive: &mut ZipArchive<BufReader<Cursor>>,
    file: &Cursor,
    index: usize,
) -> Result<Stream> {
    let entry = archive.by_index_raw(index).map_err(Error::input)?;
    let (start, size) = (entry.data_start().unwrap_or(file.size), entry.compressed_size());
    let size = size.min(file.size);
    let stored = |checksum| Stream::stored(Span::new(file.at(start), size, checksum), size);
    let checksum = Checksum::new(entry.crc32(), entry.size());
    match entry.compression() {
        CompressionMethod::Stored => Ok(stored(Some(checksum))),
        CompressionMethod::Deflated => {
            let bytes = stored(None).unpacked(|it| Ok(flate2::read::DeflateDecoder::new(it)))?;
            let mut end = 0;
            let check = move |read: &[u8]| {
                end += read.len() as u64;
                checksum.add(end - read.len() as u64, read)
            };
            Ok(Stream::new(Watched(bytes, check), None))
        }
        other => Err(Error::input(format!("its compression, {other}, is not supported"))),
    }
}
