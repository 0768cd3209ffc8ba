//! One Parquet column's values, as numbers or text.

use ::parquet::basic::{ConvertedType, LogicalType, TimeUnit, Type};
use ::parquet::column::page::PageReader;
use ::parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use ::parquet::data_type::DataType;
use ::parquet::schema::types::{ColumnDescPtr, ColumnDescriptor};
use half::f16;

use crate::base::{Error, Result};
use crate::data::limits;
use crate::data::scan::Declared;

/// What a column's stored values stand for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Meaning {
    /// A number, once divided by this.
    Number(f64),
    /// A whole number that names something, and may have more digits than f64 holds.
    Code {
        signed: bool,
    },
    Unsigned,
    Half,
    /// Seconds since 1970, once divided by this.
    Moment(f64),
    Days,
    Boolean,
    Text,
    Binary,
    Unusable(&'static str),
}

impl Meaning {
    pub fn of(column: &ColumnDescriptor) -> Self {
        use ConvertedType::*;
        let per_second = |unit: &TimeUnit| match unit {
            TimeUnit::MILLIS => 1e3,
            TimeUnit::MICROS => 1e6,
            TimeUnit::NANOS => 1e9,
        };
        match (column.logical_type_ref(), column.converted_type(), column.physical_type()) {
            _ if column.max_rep_level() > 0 => Self::Unusable("lists"),
            (Some(LogicalType::Timestamp(time) | LogicalType::Time(time)), ..) => {
                Self::Moment(per_second(&time.unit))
            }
            (Some(LogicalType::Float16), ..) => Self::Half,
            (_, DECIMAL, _) => Self::Number(10_f64.powi(column.type_scale())),
            (_, DATE, _) => Self::Days,
            (_, TIMESTAMP_MILLIS | TIME_MILLIS, _) => Self::Moment(1e3),
            (_, TIMESTAMP_MICROS | TIME_MICROS, _) | (.., Type::INT96) => Self::Moment(1e6),
            (_, UINT_32 | UINT_64, _) => Self::Unsigned,
            (_, INTERVAL, _) => Self::Unusable("intervals"),
            (.., Type::BOOLEAN) => Self::Boolean,
            (.., Type::BYTE_ARRAY) => Self::Text,
            (.., Type::FIXED_LEN_BYTE_ARRAY) => Self::Binary,
            _ => Self::Number(1.0),
        }
    }

    pub fn declared(self) -> Declared {
        match self {
            Self::Number(_) | Self::Code { .. } | Self::Unsigned | Self::Half => Declared::Numbers,
            Self::Moment(_) | Self::Days => Declared::Dates,
            Self::Boolean | Self::Text | Self::Binary => Declared::Strings,
            Self::Unusable(what) => Declared::Unusable(what),
        }
    }

    /// The number that an integer stands for. `mask` has a one for each of its stored bits.
    #[inline]
    fn of_integer(self, value: i64, mask: u64) -> f64 {
        match self {
            Self::Number(divisor) | Self::Moment(divisor) => value as f64 / divisor,
            Self::Days => value as f64 * 86_400.0,
            _ => (value as u64 & mask) as f64,
        }
    }

    fn of_bytes(self, bytes: &[u8]) -> f64 {
        match (self, bytes) {
            (Self::Half, &[low, high]) => f16::from_le_bytes([low, high]).to_f64(),
            (Self::Number(divisor), [first, ..]) => {
                // Two's complement, of any length, with the most significant byte first.
                let flip = if *first >= 0x80 { 0xff } else { 0 };
                let size =
                    bytes.iter().fold(0.0, |size, byte| size * 256.0 + f64::from(byte ^ flip));
                (if flip == 0 { size } else { -size - 1.0 }) / divisor
            }
            _ => f64::NAN,
        }
    }
}

/// Some rows of a column. A missing cell is NaN, or empty.
pub(super) enum Cells {
    Numbers(Vec<f64>),
    Texts { text: String, ends: Vec<usize> },
}

pub(super) struct Column {
    reader: ColumnReader,
    meaning: Meaning,
    presence: Presence,
}

/// Which rows of the last read have a value.
struct Presence {
    levels: Vec<i16>,
    /// The definition level of a row that has one.
    full: i16,
}

impl Column {
    pub fn new(descriptor: ColumnDescPtr, pages: Box<dyn PageReader>, meaning: Meaning) -> Self {
        let presence = Presence { levels: Vec::new(), full: descriptor.max_def_level() };
        Self { reader: get_column_reader(descriptor, pages), meaning, presence }
    }

    pub fn read(&mut self, rows: usize) -> Result<Cells> {
        let Self { reader, meaning, presence } = self;
        let meaning = *meaning;
        match reader {
            ColumnReader::BoolColumnReader(reader) => {
                let values = presence.read(reader, rows)?;
                presence.texts(
                    values.iter().map(|&value| if value { &b"true"[..] } else { b"false" }),
                    meaning,
                    rows,
                )
            }
            ColumnReader::Int32ColumnReader(reader) => presence
                .numbers(reader, rows, |value| meaning.of_integer(value.into(), u32::MAX.into())),
            ColumnReader::Int64ColumnReader(reader) if let Meaning::Code { signed } = meaning => {
                let spell =
                    |&it: &i64| if signed { it.to_string() } else { (it as u64).to_string() };
                let codes: Vec<_> = presence.read(reader, rows)?.iter().map(spell).collect();
                presence.texts(codes.iter().map(String::as_bytes), meaning, rows)
            }
            ColumnReader::Int64ColumnReader(reader) => {
                presence.numbers(reader, rows, |value| meaning.of_integer(value, u64::MAX))
            }
            ColumnReader::Int96ColumnReader(reader) => {
                presence.numbers(reader, rows, |value| value.to_micros() as f64 / 1e6)
            }
            ColumnReader::FloatColumnReader(reader) => presence.numbers(reader, rows, f64::from),
            ColumnReader::DoubleColumnReader(reader) => {
                presence.numbers(reader, rows, |value| value)
            }
            ColumnReader::ByteArrayColumnReader(reader) => {
                presence.bytes(reader, rows, meaning, |value| value.data())
            }
            ColumnReader::FixedLenByteArrayColumnReader(reader) => {
                presence.bytes(reader, rows, meaning, |value| value.data())
            }
        }
    }
}

impl Presence {
    /// The values that are present in the next rows.
    fn read<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
    ) -> Result<Vec<T::T>> {
        let mut values = Vec::with_capacity(rows);
        self.levels.clear();
        match reader
            .read_records(rows, Some(&mut self.levels), None, &mut values)
            .map_err(Error::input)?
        {
            (read, ..) if read == rows => Ok(values),
            _ => Err(Error::input("it ends before all the rows that the file promises")),
        }
    }

    /// The present values in their rows, with `None` in the others.
    fn spread<V>(
        &self,
        mut values: impl Iterator<Item = V>,
        rows: usize,
    ) -> impl Iterator<Item = Option<V>> {
        (0..rows).map(move |row| {
            if self.levels.get(row).is_none_or(|&level| level == self.full) {
                values.next()
            } else {
                None
            }
        })
    }

    fn numbers<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        number: impl Fn(T::T) -> f64,
    ) -> Result<Cells> {
        let numbers = self.read(reader, rows)?.into_iter().map(number);
        Ok(Cells::Numbers(match numbers.len() == rows {
            true => numbers.collect(),
            false => self.spread(numbers, rows).map(|number| number.unwrap_or(f64::NAN)).collect(),
        }))
    }

    fn bytes<T: DataType>(
        &mut self,
        reader: &mut ColumnReaderImpl<T>,
        rows: usize,
        meaning: Meaning,
        bytes: fn(&T::T) -> &[u8],
    ) -> Result<Cells> {
        if meaning.declared() != Declared::Strings {
            return self.numbers(reader, rows, |value| meaning.of_bytes(bytes(&value)));
        }
        let values = self.read(reader, rows)?;
        self.texts(values.iter().map(bytes), meaning, rows)
    }

    fn texts<'v>(
        &self,
        values: impl Iterator<Item = &'v [u8]>,
        meaning: Meaning,
        rows: usize,
    ) -> Result<Cells> {
        let (mut text, mut ends) = (String::new(), vec![0]);
        for bytes in self.spread(values, rows).map(Option::unwrap_or_default) {
            limits::at_most(bytes.len(), limits::CELL_BYTES, "bytes in one cell")?;
            // A dictionary can repeat one long value in every row.
            limits::at_most(text.len(), 8 * limits::LINE_BYTES, "bytes in a few rows")?;
            match str::from_utf8(bytes) {
                Ok(cell) if meaning != Meaning::Binary => text += cell,
                _ => text.extend(bytes.escape_ascii().map(char::from)),
            }
            ends.push(text.len());
        }
        Ok(Cells::Texts { text, ends })
    }
}
