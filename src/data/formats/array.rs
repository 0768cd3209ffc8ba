//! Arrays of fixed-size elements, as NPY, NPZ and IDX hold them.

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use half::f16;

use super::bytes::{Input, Stream, display_name};
use super::span::Piece;
use crate::base::{Error, Result};
use crate::data::scan::{Block, Chunk, Declared, Field, Layout, Parse, Reader};
use crate::data::{ImageShape, limits};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
    /// Text in UTF-32, padded with zeros.
    Unicode,
    /// Text in bytes, padded with zeros.
    Bytes,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Element {
    pub kind: Kind,
    /// In bytes.
    pub size: usize,
    pub is_big_endian: bool,
}

impl Element {
    fn is_text(self) -> bool {
        matches!(self.kind, Kind::Unicode | Kind::Bytes)
    }

    /// Whether it is a whole number that may have more digits than f64 holds.
    fn is_long(self) -> bool {
        matches!(self.kind, Kind::Signed | Kind::Unsigned) && self.size == 8
    }

    fn little_endian(self, mut bytes: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
        let unit = match self.kind {
            Kind::Unicode => 4,
            Kind::Bytes => 1,
            _ => self.size,
        };
        if self.is_big_endian && unit > 1 {
            bytes.to_mut().chunks_exact_mut(unit).for_each(<[u8]>::reverse);
        }
        bytes
    }

    /// Whether its bytes are those of a table's cell.
    fn is_cell(self) -> bool {
        (self.kind, self.size, self.is_big_endian) == (Kind::Float, 4, cfg!(target_endian = "big"))
    }

    #[inline(always)]
    fn number(self, bytes: &[u8]) -> f64 {
        let mut wide = [0; 8];
        wide[..bytes.len()].copy_from_slice(bytes);
        let (bits, spare) = (u64::from_le_bytes(wide), 64 - 8 * bytes.len());
        match (self.kind, bytes.len()) {
            (Kind::Float, 2) => f16::from_bits(bits as u16).to_f64(),
            (Kind::Float, 4) => f32::from_bits(bits as u32).into(),
            (Kind::Float, _) => f64::from_bits(bits),
            (Kind::Signed, _) => ((bits << spare) as i64 >> spare) as f64,
            _ => bits as f64,
        }
    }

    fn numbers(self, bytes: &[u8]) -> Option<Vec<f64>> {
        matches!(self.kind, Kind::Signed | Kind::Unsigned | Kind::Float).then(|| match self.size {
            8 => bytes.as_chunks::<8>().0.iter().map(|cell| self.number(cell)).collect(),
            size => bytes.chunks_exact(size).map(|cell| self.number(cell)).collect(),
        })
    }

    fn put_matrix(self, bytes: &[u8], block: &mut Block) {
        match (self.kind, self.size) {
            (Kind::Float, 4) => block
                .narrow_matrix(bytes.as_chunks().0.iter().map(|&cell| f32::from_le_bytes(cell))),
            (Kind::Float, 8) => {
                block.matrix(bytes.as_chunks().0.iter().map(|&cell| f64::from_le_bytes(cell)))
            }
            (Kind::Unsigned | Kind::Bool, 1) => {
                block.narrow_matrix(bytes.iter().map(|&cell| cell.into()))
            }
            (_, 1) => block.matrix(bytes.as_chunks::<1>().0.iter().map(|cell| self.number(cell))),
            (_, 2) => block.matrix(bytes.as_chunks::<2>().0.iter().map(|cell| self.number(cell))),
            (_, 4) => block.matrix(bytes.as_chunks::<4>().0.iter().map(|cell| self.number(cell))),
            _ => block.matrix(bytes.as_chunks::<8>().0.iter().map(|cell| self.number(cell))),
        }
    }

    fn put_cell(self, bytes: &[u8], field: usize, block: &mut Block) {
        match self.kind {
            Kind::Bool => block.text(field, if bytes[0] == 0 { "False" } else { "True" }),
            Kind::Bytes => block.text(field, String::from_utf8_lossy(bytes).trim_end_matches('\0')),
            Kind::Unicode => {
                let letters = bytes
                    .as_chunks()
                    .0
                    .iter()
                    .map(|&code| char::from_u32(u32::from_le_bytes(code)));
                let text: String =
                    letters.map(|letter| letter.unwrap_or(char::REPLACEMENT_CHARACTER)).collect();
                block.text(field, text.trim_end_matches('\0'));
            }
            _ if self.is_long() && block.plan.parse(field) == Parse::Word => {
                let bits = u64::from_le_bytes(bytes.try_into().expect("it is long"));
                let code =
                    if self.kind == Kind::Signed { i128::from(bits as i64) } else { bits.into() };
                block.text(field, &code.to_string());
            }
            _ => block.number(field, self.number(bytes)),
        }
    }
}

/// An array whose header has been read.
pub(super) struct Array {
    pub element: Element,
    pub shape: Vec<usize>,
    /// Whether the first axis varies fastest.
    pub is_column_major: bool,
    pub stream: Stream,
    /// Whether its format uses it only for classes, when it is a target.
    pub holds_classes: bool,
}

impl Array {
    fn row_cells(&self) -> usize {
        self.shape.iter().skip(1).fold(1, |cells, &axis| cells.saturating_mul(axis))
    }

    fn take(&mut self, rows: usize) -> Result<Piece> {
        let count = rows.saturating_mul(self.row_cells()).saturating_mul(self.element.size);
        let could_be_there = self.stream.size.is_none_or(|size| count as u64 <= size);
        (could_be_there.then(|| self.stream.piece(count)).transpose()?)
            .filter(|piece| piece.len() == count)
            .ok_or_else(|| Error::input("it ends before all the values that its header promises"))
    }

    /// All `rows` rows, little-endian.
    fn whole(&mut self, rows: usize) -> Result<Vec<u8>> {
        let bytes = match self.take(rows)? {
            Piece::Held(bytes) => bytes,
            stored => stored.bytes()?.into_owned(),
        };
        Ok(self.element.little_endian(bytes.into()).into_owned())
    }

    /// For each cell of a row, how many columns come before its own in column-major order.
    fn column_order(&self) -> Vec<usize> {
        let (mut order, mut stride) = (vec![0], 1);
        for &axis in &self.shape[1..] {
            order = order
                .iter()
                .flat_map(|&before| (0..axis).map(move |index| before + index * stride))
                .collect();
            stride *= axis;
        }
        order
    }

    /// What it holds as a field beside `rows` rows.
    fn declared(&self, rows: usize) -> Declared {
        match self.element.kind {
            _ if self.shape.first() != Some(&rows) => {
                Declared::Unusable("another number of rows than `x`")
            }
            _ if self.row_cells() != 1 => Declared::Unusable("several values for each row"),
            Kind::Bool | Kind::Unicode | Kind::Bytes => Declared::Strings,
            _ => Declared::Numbers,
        }
    }
}

pub(super) fn open_with_labels(x: Array, labels: Option<&Path>) -> Result<Reader<'static>> {
    let open_labels = |path| {
        let mut stream = Input::open(path)?.stream()?;
        let y =
            super::open_array(&mut stream, None).map_err(|error| error.at(display_name(path)))?;
        let y = y.ok_or_else(|| {
            Error::input(format!("{} is neither NPY nor IDX", display_name(path)))
        })?;
        match (y.shape.first(), x.shape.first()) {
            (Some(labels), Some(rows)) if labels != rows => Err(Error::input(format!(
                "{} has {labels} labels for {rows} rows",
                display_name(path)
            ))),
            _ => Ok(("y".to_owned(), Ok(y))),
        }
    };
    let y = labels.map(open_labels).transpose().map_err(|error| error.at("`labels`"))?;
    open(x, Vec::from_iter(y))
}

/// `others` are named arrays with a value for each row of `x`, or what keeps one from being read.
pub(super) fn open(
    mut x: Array,
    others: Vec<(String, Result<Array, &'static str>)>,
) -> Result<Reader<'static>> {
    let image = match x.shape[..] {
        [_] | [_, _] => None,
        [_, height, width] => Some(ImageShape { height, width, channels: 1 }),
        [_, height, width, channels] => Some(ImageShape { height, width, channels }),
        _ => {
            return Err(Error::input(format!(
                "the array has {} axes, not two to four",
                x.shape.len()
            )));
        }
    };
    let (rows, columns, element) = (x.shape[0], x.row_cells(), x.element);
    limits::at_most(columns, limits::COLUMNS, "columns")?;
    if element.is_text() || columns == 0 {
        return Err(Error::input("the array of inputs holds no numbers"));
    }
    let row_bytes = columns * element.size;
    if x.stream.size.is_some_and(|size| rows.saturating_mul(row_bytes) as u64 > size) {
        x.take(rows)?;
    }
    let declared = |array: &Result<Array, _>| {
        array.as_ref().map_or_else(|&what| Declared::Unusable(what), |array| array.declared(rows))
    };
    let target = others.iter().position(|(name, _)| name.eq_ignore_ascii_case("y"));
    let layout = Layout {
        matrix: columns,
        named: others.iter().map(|(name, array)| Field::aside(name, declared(array))).collect(),
        image,
        target: target.map(|index| columns + index),
        has_classes: target
            .is_some_and(|index| others[index].1.as_ref().is_ok_and(|y| y.holds_classes)),
        expected_rows: if x.stream.size.is_some() { rows } else { 0 },
        ..Layout::default()
    };
    let mut others: Vec<(usize, Array)> = (columns..)
        .zip(others)
        .filter_map(|(field, (_, array))| Some((field, array.ok()?)))
        .collect();
    // No row of a column-major array is whole until its last column has been read.
    let whole = match x.is_column_major && columns > 1 {
        true => Some(Arc::new((x.whole(rows)?, x.column_order()))),
        false => None,
    };
    let mut next_row = 0;
    Ok(Reader::new(layout, move |plan| {
        let (first, count) = (next_row, Chunk::rows_of(columns).min(rows - next_row));
        if count == 0 {
            // A compressed stream checks its sum only at its end.
            return x.stream.append(1, &mut Vec::new()).map(|_| None);
        }
        next_row += count;
        let (cells, whole) = (x.take(if whole.is_some() { 0 } else { count })?, whole.clone());
        let beside = (others.iter_mut().filter(|(field, _)| plan.wants(*field)))
            .map(|(field, array)| Ok((*field, array.element, array.take(count)?)))
            .collect::<Result<Vec<_>>>()?;
        let has_codes =
            element.is_long() && (0..columns).any(|field| plan.parse(field) == Parse::Word);
        Ok(Some(Chunk::new(count, move |block| {
            let beside = (beside.iter())
                .map(|(field, element, piece)| {
                    Ok((*field, element, element.little_endian(piece.bytes()?)))
                })
                .collect::<Result<Vec<_>>>()?;
            let numbers =
                beside.iter().map(|(field, element, bytes)| (*field, element.numbers(bytes)));
            let fill = |room: &mut [f32]| cells.copy_to(bytemuck::cast_slice_mut(room));
            if element.is_cell()
                && whole.is_none()
                && block.narrow_rows(first as u64 + 1, fill, numbers)?
            {
                return Ok(());
            }
            let cells = element.little_endian(cells.bytes()?);
            let mut gathered = Vec::new();
            for row in 0..count {
                block.begin_row((first + row + 1) as u64);
                if let Some((bytes, order)) = whole.as_deref() {
                    gathered.clear();
                    for column in order {
                        gathered.extend_from_slice(
                            &bytes[(column * rows + first + row) * element.size..][..element.size],
                        );
                    }
                }
                let own = cells.get(row * row_bytes..(row + 1) * row_bytes).unwrap_or(&gathered);
                if has_codes {
                    for (field, cell) in own.chunks_exact(element.size).enumerate() {
                        element.put_cell(cell, field, block);
                    }
                } else {
                    element.put_matrix(own, block);
                }
                for (field, element, bytes) in &beside {
                    element.put_cell(&bytes[row * element.size..][..element.size], *field, block);
                }
                block.end_row()?;
            }
            Ok(())
        })))
    }))
}
