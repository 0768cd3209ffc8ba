//! Runs of a file's bytes that any thread may read, and the checksum that they add up to.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use flate2::Crc;

use super::bytes::Cursor;
use crate::base::{Error, Result, lock};

/// Consecutive bytes of a file.
#[derive(Clone)]
pub(super) struct Span {
    file: Cursor,
    /// How many bytes of the whole come before these.
    offset: u64,
    len: u64,
    checksum: Option<Arc<Checksum>>,
}

impl Span {
    /// Up to `len` bytes from the cursor on.
    pub fn new(file: Cursor, len: u64, checksum: Option<Checksum>) -> Self {
        Self { file, offset: 0, len, checksum: checksum.map(Arc::new) }
    }

    /// Takes up to `count` bytes off the front, unread.
    pub fn split_off(&mut self, count: usize) -> Self {
        let front = Self { len: self.len.min(self.file.left()).min(count as u64), ..self.clone() };
        self.advance(front.len);
        front
    }

    fn advance(&mut self, count: u64) {
        self.file.advance(count);
        (self.offset, self.len) = (self.offset + count, self.len - count);
    }

    fn count(&self, bytes: &[u8]) -> Result<()> {
        self.checksum.as_ref().map_or(Ok(()), |checksum| checksum.add(self.offset, bytes))
    }
}

impl Read for Span {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.len.min(buffer.len() as u64) as usize;
        let count = self.file.read_ahead(&mut buffer[..most])?;
        self.count(&buffer[..count]).map_err(io::Error::other)?;
        self.advance(count as u64);
        Ok(count)
    }
}

/// Bytes that were taken from a stream. Those of a plain file are read only when they are wanted,
/// by the thread that wants them.
pub(super) enum Piece {
    Held(Vec<u8>),
    Stored(Span),
}

impl Piece {
    pub fn len(&self) -> usize {
        match self {
            Self::Held(bytes) => bytes.len(),
            Self::Stored(span) => span.len as usize,
        }
    }

    /// Fills `room`, which is as long as the piece.
    pub fn copy_to(&self, room: &mut [u8]) -> Result<()> {
        match self {
            Self::Held(bytes) => room.copy_from_slice(bytes),
            Self::Stored(span) => {
                span.file.clone().read_exact(room).map_err(Error::input)?;
                span.count(room)?;
            }
        }
        Ok(())
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>> {
        if let Self::Held(bytes) = self {
            return Ok(bytes.into());
        }
        let mut bytes = vec![0; self.len()];
        self.copy_to(&mut bytes).map(|()| bytes.into())
    }
}

/// The CRC-32 of a whole whose parts come in any order.
pub(super) struct Checksum {
    expected: u32,
    len: u64,
    sums: Mutex<Sums>,
}

#[derive(Default)]
struct Sums {
    /// The sum of the bytes before `reached`.
    leading: Crc,
    reached: u64,
    /// The parts beyond, by where they start, each with its end.
    waiting: BTreeMap<u64, (Crc, u64)>,
}

impl Checksum {
    pub fn new(expected: u32, len: u64) -> Self {
        Self { expected, len, sums: Mutex::default() }
    }

    /// Counts a part, unless it has been counted. The one that completes a damaged whole fails.
    pub fn add(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut own = Crc::new();
        own.update(bytes);
        let Sums { leading, reached, waiting } = &mut *lock(&self.sums);
        if offset >= *reached && !bytes.is_empty() {
            waiting.insert(offset, (own, offset + bytes.len() as u64));
        }
        while let Some((next, end)) = waiting.remove(reached) {
            leading.combine(&next);
            *reached = end;
        }
        match *reached >= self.len && leading.sum() != self.expected {
            true => Err(Error::input("it is damaged: a checksum does not match")),
            false => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The check value that catalogues of CRCs give for `123456789`.
    const OF_DIGITS: u32 = 0xcbf4_3926;

    #[test]
    fn parts_add_up_in_any_order_and_count_once() {
        for (last, is_sound) in [(b"456", true), (b"457", false)] {
            let checksum = Checksum::new(OF_DIGITS, 9);
            for (offset, part) in [(6, b"789"), (0, b"123"), (6, b"789"), (0, b"123")] {
                checksum.add(offset, part).unwrap();
            }
            assert_eq!(checksum.add(3, last).is_ok(), is_sound);
        }
    }
}
