//! Finished work, kept under the hash of all that it depends on.
//!
//! The store is a folder of logs. A process appends to one new log of its own and changes no other,
//! so any number may write at once without locks. A log is a series of frames: a length, a checksum
//! and some records. A frame that a crash or a full disk has cut short fails its check, and is
//! passed over as work that was never done.

mod key;
mod record;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

pub(super) use key::Key;
pub(super) use record::{Json, Reader, Record, Writer};

use crate::base::{Error, Result, lock};

/// The number is that of the layout of frames and records. Logs of another are not read.
const SUFFIX: &str = ".log1";
/// A frame's length and checksum.
const FRAME_HEAD: usize = 8 + size_of::<Key>();

/// The records that were there when it was opened, and those that it has added.
#[derive(Debug)]
pub(super) struct Store {
    folder: PathBuf,
    /// Begins the name of this process's log, which so sorts after those that it has read.
    sequence: u64,
    own: Mutex<Option<Log>>,
    index: Mutex<HashMap<Key, Place>>,
}

#[derive(Debug)]
struct Log {
    path: Arc<Path>,
    file: File,
    length: u64,
}

#[derive(Clone, Debug)]
struct Place {
    log: Arc<Path>,
    start: u64,
    length: usize,
    is_provisional: bool,
}

/// Records that are stored together or not at all.
pub(super) struct Frame(Vec<u8>);

impl Frame {
    pub fn new() -> Self {
        Self(vec![0; FRAME_HEAD])
    }

    pub fn add(&mut self, key: Key, record: &impl Record) {
        self.0.extend(key.0.into_iter().chain([record.is_provisional().into()]).chain([0; 8]));
        let start = self.0.len();
        record.write(&mut Writer(&mut self.0));
        let length = (self.0.len() - start) as u64;
        self.0[start - 8..start].copy_from_slice(&length.to_le_bytes());
    }

    fn sealed(mut self) -> Vec<u8> {
        let (head, body) = self.0.split_at_mut(FRAME_HEAD);
        head[..8].copy_from_slice(&(body.len() as u64).to_le_bytes());
        head[8..].copy_from_slice(&Key::from(blake3::hash(body)).0);
        self.0
    }
}

impl Store {
    /// Reads and checks the logs in `folder`, which need not exist yet.
    pub fn open(folder: &Path) -> Result<Self> {
        let logs = logs(folder)?;
        let sequence = logs.last().map_or(1, |(last, _)| last.saturating_add(1));
        let store =
            Self { folder: folder.into(), sequence, own: None.into(), index: Mutex::default() };
        for (_, path) in logs {
            store.scan(&path.as_path().into()).map_err(|cause| unreadable(&path, cause))?;
        }
        Ok(store)
    }

    /// Removes the logs in `folder`, and nothing else.
    pub fn clear(folder: &Path) -> Result<()> {
        let remove = |(_, path): &(u64, PathBuf)| {
            fs::remove_file(path).map_err(|cause| Error::writing(path, cause))
        };
        logs(folder)?.iter().try_for_each(remove)
    }

    /// Whether there is a record under `key` that is not provisional.
    pub fn has(&self, key: Key) -> bool {
        self.rank(key) == Some(true)
    }

    /// Higher for a lasting record under `key` than for a provisional one, and lowest for none.
    pub fn rank(&self, key: Key) -> Option<bool> {
        lock(&self.index).get(&key).map(|place| !place.is_provisional)
    }

    pub fn get<T: Record>(&self, key: Key) -> Result<Option<T>> {
        let Some(Place { log, start, length, .. }) = lock(&self.index).get(&key).cloned() else {
            return Ok(None);
        };
        let read = || {
            let (mut file, mut bytes) = (File::open(&log)?, vec![0; length]);
            file.seek(SeekFrom::Start(start))?;
            file.read_exact(&mut bytes)?;
            T::read(&mut Reader(&bytes)).ok_or(io::Error::from(ErrorKind::InvalidData))
        };
        read().map(Some).map_err(|cause| unreadable(&log, cause))
    }

    pub fn put(&self, key: Key, record: &impl Record) -> Result<()> {
        let mut frame = Frame::new();
        frame.add(key, record);
        self.append(frame)
    }

    /// Hands the frame to the system, after which no end of this process can lose it.
    pub fn append(&self, frame: Frame) -> Result<()> {
        let bytes = frame.sealed();
        let mut own = lock(&self.own);
        // A log whose write fails is not put back, as nothing after a torn frame is read.
        let log = own.take().map_or_else(|| self.start_log(), Ok);
        let mut log = log.map_err(|cause| Error::writing(&self.folder, cause))?;
        log.file.write_all(&bytes).map_err(|cause| Error::writing(&log.path, cause))?;
        self.note(&log.path, log.length + FRAME_HEAD as u64, &bytes[FRAME_HEAD..]);
        log.length += bytes.len() as u64;
        *own = Some(log);
        Ok(())
    }

    fn start_log(&self) -> io::Result<Log> {
        fs::create_dir_all(&self.folder)?;
        let prefix = format!("{}-", self.sequence);
        let (file, path) = (tempfile::Builder::new().prefix(&prefix).rand_bytes(12).suffix(SUFFIX))
            .make_in(&self.folder, |path| File::create_new(path))?
            .keep()?;
        Ok(Log { path: path.into(), file, length: 0 })
    }

    fn scan(&self, log: &Arc<Path>) -> io::Result<()> {
        let file = File::open(log)?;
        let end = file.metadata()?.len();
        let (mut file, mut start, mut body) = (BufReader::new(file), FRAME_HEAD as u64, Vec::new());
        while start <= end {
            let (mut length, mut checksum) = ([0; 8], Key::default());
            file.read_exact(&mut length)?;
            file.read_exact(&mut checksum.0)?;
            let length = u64::from_le_bytes(length);
            if length > end - start {
                break;
            }
            body.resize(length as usize, 0);
            file.read_exact(&mut body)?;
            if Key::from(blake3::hash(&body)) == checksum {
                self.note(log, start, &body);
            }
            start += length + FRAME_HEAD as u64;
        }
        Ok(())
    }

    /// Indexes the records of a frame whose `body` begins at `start`. The later of two wins, unless
    /// only it is provisional.
    fn note(&self, log: &Arc<Path>, start: u64, body: &[u8]) {
        let (mut index, mut rest) = (lock(&self.index), Reader(body));
        while let (Some(key), Some([flag]), Some(record)) =
            (rest.fixed().map(Key), rest.fixed(), rest.bytes())
        {
            let (length, is_provisional) = (record.len(), flag == 1);
            let start = start + (body.len() - rest.0.len() - length) as u64;
            if !is_provisional || index.get(&key).is_none_or(|earlier| earlier.is_provisional) {
                index.insert(key, Place { log: log.clone(), start, length, is_provisional });
            }
        }
    }
}

/// The logs with their sequence numbers, oldest first.
fn logs(folder: &Path) -> Result<Vec<(u64, PathBuf)>> {
    let entries = match fs::read_dir(folder) {
        Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries.and_then(Iterator::collect::<io::Result<Vec<_>>>),
    };
    let numbered = |entry: &fs::DirEntry| {
        let name = entry.file_name();
        let (sequence, _) = name.to_str()?.strip_suffix(SUFFIX)?.split_once('-')?;
        Some((sequence.parse().ok()?, entry.path()))
    };
    let entries = entries.map_err(|cause| unreadable(folder, cause))?;
    let mut logs: Vec<_> = entries.iter().filter_map(numbered).collect();
    logs.sort();
    Ok(logs)
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    Error::failed(format!("cannot read {}: {cause}; `run --fresh` starts over", path.display()))
}
