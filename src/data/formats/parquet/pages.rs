//! A column's pages, unpacked under the limit on expansion.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use ::parquet::basic::Compression;
use ::parquet::column::page::{Page, PageMetadata, PageReader};
use ::parquet::errors::{ParquetError, Result};
use ::parquet::file::metadata::ColumnChunkMetaData;
use ::parquet::file::reader::{ChunkReader, Length};
use ::parquet::file::serialized_reader::SerializedPageReader;
use bytes::Bytes;

use crate::data::formats::bytes::Cursor;

pub(super) fn open(
    file: &Cursor,
    column: &ColumnChunkMetaData,
    rows: usize,
) -> Result<Box<dyn PageReader>> {
    // Some writers understate a column's size, by leaving out its headers or its dictionary.
    let most_bytes = (column.uncompressed_size() as u64).saturating_add(16 << 20);
    let source = Arc::new(PageSource { file: file.clone(), most_bytes });
    if !matches!(column.compression(), Compression::BROTLI(_)) {
        return Ok(Box::new(SerializedPageReader::new(source, column, rows, None)?));
    }
    let as_stored =
        column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
    let stored = SerializedPageReader::new(source, &as_stored, rows, None)?;
    Ok(Box::new(BrotliPages { stored, most_bytes }))
}

/// A file in which no page may be far larger than the footer says that its whole column is.
pub(super) struct PageSource {
    pub file: Cursor,
    pub most_bytes: u64,
}

impl Length for PageSource {
    fn len(&self) -> u64 {
        self.file.size
    }
}

impl ChunkReader for PageSource {
    type T = BufReader<Cursor>;

    /// A page's header is read through this, and the size that it claims is then allocated.
    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut bytes = BufReader::with_capacity(512, self.file.at(start));
        match claimed_size(bytes.fill_buf()?).is_some_and(|size| size > self.most_bytes) {
            true => Err(too_large()),
            false => Ok(bytes),
        }
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        if start.saturating_add(length as u64) > self.file.size {
            return Err(ParquetError::EOF("a part lies past the end of the file".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.file.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

/// A page header's second field, in Thrift's compact protocol: a zigzag varint after the type.
fn claimed_size(header: &[u8]) -> Option<u64> {
    const NEXT_I32: u8 = 0x15;
    let [NEXT_I32, _, NEXT_I32, varint @ ..] = header else { return None };
    let last = varint.iter().take(5).position(|byte| byte & 0x80 == 0)?;
    Some(varint[..=last].iter().rfold(0, |size, byte| (size << 7) | u64::from(byte & 0x7f)) / 2)
}

fn too_large() -> ParquetError {
    ParquetError::General("a page is larger than the file says that its column is".to_owned())
}

/// The parquet crate lets a Brotli page expand without end, so these are unpacked here.
struct BrotliPages {
    stored: SerializedPageReader<PageSource>,
    most_bytes: u64,
}

impl BrotliPages {
    fn unpack(&self, mut page: Page) -> Result<Page> {
        let (buf, levels) = match &mut page {
            Page::DataPageV2 { is_compressed: false, .. } => return Ok(page),
            Page::DataPageV2 { buf, def_levels_byte_len, rep_levels_byte_len, .. } => {
                (buf, *def_levels_byte_len as usize + *rep_levels_byte_len as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        let (levels, packed) = buf.split_at_checked(levels).ok_or_else(too_large)?;
        let mut bytes = Vec::with_capacity(2 * buf.len());
        bytes.extend_from_slice(levels);
        if !packed.is_empty() {
            // The decoder drops to a much slower loop once it has had to wait for input.
            let unpacked = brotli::Decompressor::new(packed, packed.len());
            unpacked.take(self.most_bytes.saturating_add(1)).read_to_end(&mut bytes)?;
        }
        if bytes.len() as u64 > self.most_bytes {
            return Err(too_large());
        }
        // Every column holds a page at once.
        bytes.shrink_to_fit();
        *buf = bytes.into();
        Ok(page)
    }
}

impl Iterator for BrotliPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

impl PageReader for BrotliPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.stored.get_next_page()?.map(|page| self.unpack(page)).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}
