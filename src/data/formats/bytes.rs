//! Files and pipes as streams of bytes, decompressed where need be.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::span::{Piece, Span};
use crate::base::{Error, Result};
use crate::data::limits;
use crate::data::source::is_stdin;

pub(super) fn display_name(path: &Path) -> String {
    if is_stdin(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// A position of its own in a file that others may be reading too.
#[derive(Clone)]
pub(super) struct Cursor {
    file: Arc<File>,
    position: u64,
    pub size: u64,
}

impl Cursor {
    fn new(file: File) -> io::Result<Self> {
        let size = file.metadata()?.len();
        Ok(Self { file: Arc::new(file), position: 0, size })
    }

    pub fn at(&self, position: u64) -> Self {
        Self { position, ..self.clone() }
    }

    pub fn advance(&mut self, count: u64) {
        self.position += count;
    }

    /// How many bytes lie ahead.
    pub fn left(&self) -> u64 {
        self.size.saturating_sub(self.position)
    }

    /// Reads without moving on.
    pub fn read_ahead(&self, buffer: &mut [u8]) -> io::Result<usize> {
        cfg_select! {
            windows => std::os::windows::fs::FileExt::seek_read(&*self.file, buffer, self.position),
            _ => std::os::unix::fs::FileExt::read_at(&*self.file, buffer, self.position),
        }
    }
}

impl Read for Cursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_ahead(buffer).inspect(|&count| self.advance(count as u64))
    }
}

impl Seek for Cursor {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.size.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// An open file or pipe.
pub(super) struct Input {
    magic: Vec<u8>,
    body: Body,
}

enum Body {
    File(Cursor),
    Pipe(Stream),
}

impl Input {
    pub fn open(path: &Path) -> Result<Self> {
        let failed = |cause| Error::reading(path, cause);
        let mut body = match is_stdin(path) {
            true => Body::Pipe(Stream::new(io::stdin(), None)),
            false => match File::open(path).map_err(failed)? {
                file if path.is_file() => Body::File(Cursor::new(file).map_err(failed)?),
                pipe => Body::Pipe(Stream::new(pipe, None)),
            },
        };
        let magic = match &mut body {
            Body::File(file) => Stream::new(file.clone(), None).peek(8).map(<[u8]>::to_vec),
            Body::Pipe(pipe) => pipe.peek(8).map(<[u8]>::to_vec),
        };
        Ok(Self { magic: magic.map_err(|error| error.at(display_name(path)))?, body })
    }

    /// The first few bytes, as they are stored.
    pub fn magic(&self) -> &[u8] {
        &self.magic
    }

    /// The bytes as a file. A pipe is first copied to a temporary one.
    pub fn seekable(&mut self) -> Result<Cursor> {
        let file = match &mut self.body {
            Body::File(file) => return Ok(file.clone()),
            Body::Pipe(pipe) => tempfile::tempfile()
                .and_then(|mut file| io::copy(pipe, &mut file).and_then(|_| Cursor::new(file)))
                .map_err(|cause| {
                    Error::failed(format!("cannot copy it to a temporary file: {cause}"))
                })?,
        };
        self.body = Body::File(file.clone());
        Ok(file)
    }

    /// The bytes from the start, decompressed. A pipe gives them only once.
    pub fn stream(&mut self) -> Result<Stream> {
        let stored = match &mut self.body {
            Body::File(file) => Stream::stored(Span::new(file.clone(), u64::MAX, None), file.size),
            Body::Pipe(pipe) => pipe.take_all(),
        };
        match self.magic[..] {
            [0x1f, 0x8b, ..] => {
                stored.unpacked(|packed| Ok(flate2::read::MultiGzDecoder::new(packed)))
            }
            [0x28, 0xb5, 0x2f, 0xfd, ..] => stored.unpacked(zstd::Decoder::new),
            [b'B', b'Z', b'h', b'1'..=b'9', b'1', b'A', b'Y', ..]
            | [0xfd, b'7', b'z', b'X', b'Z', ..] => Err(Error::input(
                "it is compressed with bzip2 or xz; unpack it, or use gzip or zstd",
            )),
            _ => Ok(stored),
        }
    }
}

/// Bytes that are read once, in order.
pub(super) struct Stream {
    peeked: io::Cursor<Vec<u8>>,
    rest: Rest,
    /// How many bytes there were at the start, if they are stored as they are.
    pub size: Option<u64>,
}

enum Rest {
    Stored(Span),
    Other(Box<dyn Read + Send>),
}

impl Read for Rest {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self {
            Self::Stored(span) => span.read(buffer),
            Self::Other(bytes) => bytes.read(buffer),
        }
    }
}

impl Stream {
    pub fn new(bytes: impl Read + Send + 'static, size: Option<u64>) -> Self {
        Self { peeked: io::Cursor::default(), rest: Rest::Other(Box::new(bytes)), size }
    }

    pub fn stored(span: Span, size: u64) -> Self {
        Self { peeked: io::Cursor::default(), rest: Rest::Stored(span), size: Some(size) }
    }

    /// Up to `count` bytes, which stay to be read. Only for a stream that has not been read.
    pub fn peek(&mut self, count: usize) -> Result<&[u8]> {
        let peeked = self.peeked.get_mut();
        let lacking = count.saturating_sub(peeked.len());
        self.rest.by_ref().take(lacking as u64).read_to_end(peeked).map_err(Error::input)?;
        Ok(&peeked[..count.min(peeked.len())])
    }

    /// Moves the stream out, and leaves an empty one.
    pub fn take_all(&mut self) -> Self {
        std::mem::replace(self, Self::new(io::empty(), None))
    }

    /// Appends up to `count` bytes, and says how many. Memory grows only as they arrive.
    pub fn append(&mut self, count: usize, bytes: &mut Vec<u8>) -> Result<usize> {
        const STEP: usize = 1 << 20;
        let (start, mut end) = (bytes.len(), bytes.len());
        while end - start < count {
            if end == bytes.len() {
                bytes.resize(end + STEP.min(count - (end - start)), 0);
            }
            match self.read(&mut bytes[end..]) {
                Ok(0) => break,
                Ok(read) => end += read,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::input(cause)),
            }
        }
        bytes.truncate(end);
        Ok(end - start)
    }

    /// Takes up to `count` bytes.
    pub fn piece(&mut self, count: usize) -> Result<Piece> {
        let is_past_peeked = self.peeked.position() == self.peeked.get_ref().len() as u64;
        if let (Rest::Stored(span), true) = (&mut self.rest, is_past_peeked) {
            return Ok(Piece::Stored(span.split_off(count)));
        }
        let mut bytes = Vec::new();
        self.append(count, &mut bytes).map(|_| Piece::Held(bytes))
    }

    /// The stream through a decompressor, under the limit on expansion.
    pub fn unpacked<D: Read + Send + 'static>(
        self,
        decompressor: impl FnOnce(Box<dyn Read + Send>) -> io::Result<D>,
    ) -> Result<Self> {
        let packed = Arc::new(AtomicU64::new(0));
        let counter = packed.clone();
        let counted = Watched(self, move |read: &[u8]| {
            counter.fetch_add(read.len() as u64, Ordering::Relaxed);
            Ok(())
        });
        let mut unpacked = 0;
        let limited = Watched(
            decompressor(Box::new(counted)).map_err(Error::input)?,
            move |read: &[u8]| {
                unpacked += read.len() as u64;
                limits::check_expansion(packed.load(Ordering::Relaxed), unpacked)
            },
        );
        Ok(Self::new(limited, None))
    }
}

impl Read for Stream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.peeked.read(buffer)? {
            0 => self.rest.read(buffer),
            count => Ok(count),
        }
    }
}

/// A reader, and a check on each run of bytes that it gives.
pub(super) struct Watched<R, F>(pub R, pub F);

impl<R: Read, F: FnMut(&[u8]) -> Result<()>> Read for Watched<R, F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.0.read(buffer)?;
        (self.1)(&buffer[..count]).map_err(io::Error::other)?;
        Ok(count)
    }
}
