//! The readers, and the choice among them.

mod arff;
mod array;
mod bytes;
mod csv;
mod generate;
mod idx;
mod images;
mod libsvm;
mod lines;
mod npy;
mod parquet;
mod span;
mod xlsx;

use std::cell::Cell;
use std::panic::{self, AssertUnwindSafe};
use std::path::Path;
use std::sync::Once;

use self::bytes::{Input, Stream};
use self::lines::Lines;
use super::scan::Reader;
use super::{Format, Schema, Source};
use crate::base::{Error, Result, Task};

/// The extensions of compressed files.
const WRAPPERS: [&str; 4] = ["gz", "gzip", "zst", "zstd"];

/// Where a source's rows come from.
pub(super) struct Origin {
    source: Source,
    place: Place,
}

enum Place {
    Generator(generate::Generator),
    Folder,
    File(Input),
}

impl Origin {
    /// An origin that is opened once, so that a pipe can stream.
    pub fn once(source: &Source) -> Result<Self> {
        Self::new(source, None, 1)
    }

    /// An origin that can be opened many times. `task` and `seed` are for generated data.
    pub fn rereadable(source: &Source, task: Option<Task>, seed: u64) -> Result<Self> {
        let mut origin = Self::new(source, task, seed)?;
        if let Place::File(input) = &mut origin.place
            && let Err(error) = input.seekable()
        {
            return Err(origin.blame(error));
        }
        Ok(origin)
    }

    fn new(source: &Source, task: Option<Task>, seed: u64) -> Result<Self> {
        source.check()?;
        let place = match (&source.generate, &source.path) {
            (Some(size), _) => {
                Place::Generator(generate::Generator::new(size, source.task, task, seed)?)
            }
            (_, Some(path)) if !path.is_dir() => Place::File(Input::open(path)?),
            _ => Place::Folder,
        };
        Ok(Self { source: source.clone(), place })
    }

    /// Starts to read. A saved `schema` settles what a short file may leave open.
    pub fn open(&mut self, schema: Option<&Schema>) -> Result<Reader<'static>> {
        let path = self.source.path.as_deref().unwrap_or(Path::new(""));
        let mut reader = match &mut self.place {
            Place::Generator(generator) => generator.open(),
            Place::Folder => images::open(path, schema)?,
            Place::File(input) => open_file(input, path, &self.source, schema)?,
        };
        reader.most_bytes = self.source.most_bytes;
        Ok(reader)
    }

    /// Adds the file's name to an error. A key that the error starts with stays at the start.
    pub fn blame(&self, error: Error) -> Error {
        let name = match &self.source.path {
            Some(path) => bytes::display_name(path),
            None => return error,
        };
        match error.to_string().split_once("`: ").filter(|(key, _)| key.starts_with('`')) {
            Some((key, fault)) => Error::input(fault).at(name).at(format!("{key}`")),
            None => error.at(name),
        }
    }
}

fn open_file(
    input: &mut Input,
    path: &Path,
    source: &Source,
    schema: Option<&Schema>,
) -> Result<Reader<'static>> {
    let named = source.format.or_else(|| format_by_name(path));
    let by_magic = match input.magic() {
        [b'P', b'A', b'R', b'1', ..] => Some(Format::Parquet),
        [b'P', b'K', 3, 4, ..] if named.is_none() => Some(zip_format(input)?),
        [b'P', b'K', 3, 4, ..] if named != Some(Format::Npz) => Some(Format::Xlsx),
        [0x89, b'P', b'N', b'G', ..] | [0xff, 0xd8, 0xff, ..] => Some(Format::Images),
        [] => return Err(Error::input("it is empty, with no rows")),
        _ => None,
    };
    let format = source.format.or(by_magic).or(named);
    let refuse_labels = || match source.labels {
        Some(_) => Err(Error::input("`labels`: it applies only to IDX and NPY files")),
        None => Ok(()),
    };
    if !matches!(format, None | Some(Format::Npy | Format::Idx)) {
        refuse_labels()?;
    }
    let mut stream = match format {
        Some(Format::Parquet) => return parquet::open(input.seekable()?),
        Some(Format::Npz) => return npy::open_archive(input.seekable()?, source),
        Some(Format::Xlsx) => return xlsx::open(input.seekable()?, source, schema),
        Some(Format::Images) => return images::open(path, schema),
        _ => input.stream()?,
    };
    if let Some(x) = open_array(&mut stream, format)? {
        return array::open_with_labels(x, source.labels.as_deref());
    }
    refuse_labels()?;
    if let (None, Some(what)) = (source.format, foreign_format(stream.peek(64)?)) {
        return Err(Error::input(format!("it is {what}; save it as CSV, Parquet or xlsx")));
    }
    let lines = Lines::new(stream, source.encoding.as_deref())?;
    match format.unwrap_or_else(|| text_format(lines.head())) {
        Format::Arff => arff::open(lines),
        Format::Libsvm => {
            let indices = match schema {
                Some(schema) => libsvm::Indices::of_schema(schema),
                None => {
                    libsvm::Indices::scan(Lines::new(input.stream()?, source.encoding.as_deref())?)?
                }
            };
            libsvm::open(lines, indices, source)
        }
        format => csv::open(lines, source, format == Format::Tsv, schema),
    }
}

/// Takes the stream as an array, if it is one.
fn open_array(stream: &mut Stream, format: Option<Format>) -> Result<Option<array::Array>> {
    let format = match (format, stream.peek(6)?) {
        (None, [0x93, b'N', b'U', b'M', b'P', b'Y']) => Some(Format::Npy),
        (None, [0, 0, 8..=14, 1..=4, ..]) => Some(Format::Idx),
        (format, _) => format,
    };
    match format {
        Some(Format::Npy) => npy::array(stream.take_all()).map(Some),
        Some(Format::Idx) => idx::array(stream.take_all()).map(Some),
        _ => Ok(None),
    }
}

/// What a file is, if it starts as one that is not read. Some would pass for CSV.
fn foreign_format(start: &[u8]) -> Option<&'static str> {
    let bytes = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).iter();
    let packed: Vec<u8> =
        bytes.filter(|byte| !byte.is_ascii_whitespace()).map(u8::to_ascii_lowercase).collect();
    let formats: [(&[&[u8]], _); 7] = [
        (&[b"\xd0\xcf\x11\xe0"], "an old or encrypted Office file"),
        (&[b"{\"", b"[{", b"[["], "JSON"),
        (&[b"<?xml", b"<!doctype", b"<html", b"<table"], "HTML or XML"),
        (&[b"arrow1\0"], "an Arrow or Feather file"),
        (&[b"\x89hdf"], "an HDF5 file"),
        (&[b"sqliteformat"], "an SQLite database"),
        (&[b"\x80\x04\x95", b"\x80\x05\x95"], "a Python pickle"),
    ];
    let is_it = |starts: &[&[u8]]| starts.iter().any(|start| packed.starts_with(start));
    formats.into_iter().find(|(starts, _)| is_it(starts)).map(|(_, what)| what)
}

/// A file's `name` without the extensions that tell of its format and compression.
pub(super) fn stem(name: &str) -> &str {
    // Parquet writers put the codec before the format, as in `a.snappy.parquet`.
    let is_packing = |part: &str| WRAPPERS.contains(&part) || part == "snappy";
    let is_format = |part: &str| {
        format_of(part).is_some()
            || ["txt", "dat", "data"].contains(&part)
            || part.ends_with("-ubyte")
    };
    let steps: [&dyn Fn(&str) -> bool; 3] = [&is_packing, &is_format, &is_packing];
    steps.into_iter().fold(name, |name, is_known| match name.rsplit_once('.') {
        Some((stem, last)) if is_known(&last.to_ascii_lowercase()) => stem,
        _ => name,
    })
}

fn format_by_name(path: &Path) -> Option<Format> {
    let name = path.file_name()?.to_str()?.to_ascii_lowercase();
    format_of(name.split_once('.')?.1.rsplit('.').find(|part| !WRAPPERS.contains(part))?)
}

fn format_of(extension: &str) -> Option<Format> {
    Some(match extension {
        "csv" => Format::Csv,
        "tsv" | "tab" => Format::Tsv,
        "arff" => Format::Arff,
        "libsvm" | "svm" | "svmlight" => Format::Libsvm,
        "parquet" | "pq" => Format::Parquet,
        "xlsx" | "xlsm" => Format::Xlsx,
        "npy" => Format::Npy,
        "npz" => Format::Npz,
        "idx" => Format::Idx,
        _ => return None,
    })
}

fn zip_format(input: &mut Input) -> Result<Format> {
    let archive = zip::ZipArchive::new(input.seekable()?).map_err(Error::input)?;
    match archive.file_names_raw().any(|name| name.ends_with(b".npy")) {
        true => Ok(Format::Npz),
        false if archive.file_names_raw().any(|name| name.starts_with(b"xl/")) => Ok(Format::Xlsx),
        false => Err(Error::input("it is a zip archive; unpack it first")),
    }
}

fn text_format(head: &[u8]) -> Format {
    let head = String::from_utf8_lossy(head);
    let mut lines = head
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with(['%', '#']));
    match lines.clone().next() {
        Some(first)
            if first.get(..9).is_some_and(|word| word.eq_ignore_ascii_case("@relation")) =>
        {
            Format::Arff
        }
        _ if lines.clone().take(20).all(libsvm::could_be_row)
            && lines.any(|line| line.contains(':')) =>
        {
            Format::Libsvm
        }
        _ => Format::Csv,
    }
}

/// Runs a decoder from another crate, some of which panic on a damaged file.
fn guarded<T>(decode: impl FnOnce() -> Result<T>) -> Result<T> {
    thread_local!(static IS_GUARDED: Cell<bool> = const { Cell::new(false) });
    static QUIET_HOOK: Once = Once::new();
    QUIET_HOOK.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_GUARDED.get() {
                report(panic);
            }
        }));
    });
    IS_GUARDED.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(decode));
    IS_GUARDED.set(false);
    result.unwrap_or_else(|_| Err(Error::input("it is damaged")))
}
