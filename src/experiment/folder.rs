//! The results folder, in which a run replaces or removes only what an earlier run made.
//!
//! `.bakeoff/made` lists the hash and name of each file that a run wrote, so that a file which the
//! user has added or edited is told from ours. New files are staged under `.bakeoff/staged` and
//! moved into place at the end, so a run that stops early leaves the last results whole.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::Pending;
use super::store::Store;
use crate::base::{Error, Result};

/// A results folder that this process holds until it is committed or dropped.
#[derive(Debug)]
pub struct Folder {
    path: PathBuf,
    /// The lines of `.bakeoff/made`.
    made: Vec<String>,
    _lock: Option<File>,
}

impl Folder {
    /// The experiment file that `compare` leaves. A later run may well be of this very file, so
    /// none removes it.
    pub(crate) const EXPERIMENT: &str = "experiment.toml";
    /// The experiment with everything written out.
    pub const RESOLVED: &str = "resolved.toml";

    /// Creates or opens the folder, and checks now, before any work, that `names` may be written.
    pub fn open<'a>(path: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let unusable = unusable(path);
        let own = path.join(".bakeoff");
        fs::create_dir_all(&own).map_err(unusable)?;
        let lock = File::options().append(true).create(true).open(own.join("lock"));
        let lock = lock.map_err(unusable)?;
        // Some network file systems have no locks. That is no reason to refuse them.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::failed(format!("another run is writing to {}", path.display())));
        }
        let folder = Self { _lock: Some(lock), ..Self::checked(path, names)? };
        // A killed run may have left some.
        let _ = fs::remove_dir_all(folder.staging());
        fs::create_dir(folder.staging()).map_err(unusable)?;
        Ok(folder)
    }

    /// Only checks that `names` may be written in the folder, which another process may hold.
    pub(crate) fn check<'a>(path: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<()> {
        Self::checked(path, names).map(drop)
    }

    /// Whether the folder still has every output that its last run could write again.
    pub(super) fn is_whole(path: &Path) -> bool {
        let is_there = |name: &str| name == Self::EXPERIMENT || path.join(name).exists();
        Self::checked(path, []).is_ok_and(|folder| folder.names().all(is_there))
    }

    fn checked<'a>(path: &Path, names: impl IntoIterator<Item = &'a str>) -> Result<Self> {
        let list = path.join(".bakeoff/made");
        let made = match fs::read_to_string(&list) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
            read => read.map_err(|cause| Error::reading(&list, cause))?,
        };
        let folder =
            Self { path: path.into(), made: made.lines().map(String::from).collect(), _lock: None };
        names.into_iter().try_for_each(|name| folder.check_free(name)).map(|()| folder)
    }

    /// Where it is.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Forgets the fits of earlier runs.
    pub fn clear_store(&self) -> Result<()> {
        Store::clear(&Self::store_in(&self.path))
    }

    /// Where the folder at `path` keeps finished fits. Writing there takes no lock.
    pub(super) fn store_in(path: &Path) -> PathBuf {
        path.join(".bakeoff/store")
    }

    /// A new file that [`Folder::commit`] will give the name `name`.
    pub(crate) fn stage(&self, name: &str) -> Result<File> {
        File::create_new(self.staging().join(name)).map_err(self.failure(name))
    }

    /// Stages a file with this content.
    pub(crate) fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        self.stage(name)?.write_all(content).map_err(self.failure(name))
    }

    /// Moves the staged files into place, and removes an earlier run's that they do not replace.
    pub fn commit(self) -> Result<()> {
        let (mut names, mut made) = (Vec::new(), Vec::new());
        for entry in fs::read_dir(self.staging()).map_err(self.failure(""))? {
            let name = entry.map_err(self.failure(""))?.file_name().to_string_lossy().into_owned();
            self.check_free(&name).map_err(|error| {
                Error::failed(format!("{error}. The results are in {}", self.staging().display()))
            })?;
            made.push(record(&self.staging(), &name).map_err(self.failure(&name))?);
            names.push(name);
        }
        // Listed before they move, so that a crash in between disowns neither old files nor new.
        self.list(self.made.iter().chain(&made))?;
        for name in self.names().filter(|name| !names.iter().any(|new| new == name)) {
            match self.is_ours(name) {
                true if name == Self::EXPERIMENT => made.extend(record(&self.path, name)),
                true => fs::remove_file(self.path.join(name)).map_err(self.failure(name))?,
                false => {}
            }
        }
        for name in &names {
            fs::rename(self.staging().join(name), self.path.join(name))
                .map_err(self.failure(name))?;
        }
        if !self.made.is_empty() {
            self.list(made.iter())?;
        }
        Pending::clear(&self.path);
        fs::remove_dir(self.staging()).map_err(self.failure(""))
    }

    /// Of the files that earlier runs made.
    fn names(&self) -> impl Iterator<Item = &str> {
        self.made.iter().filter_map(|line| Some(line.split_once(' ')?.1))
    }

    fn staging(&self) -> PathBuf {
        self.path.join(".bakeoff/staged")
    }

    fn list<'a>(&self, lines: impl Iterator<Item = &'a String>) -> Result<()> {
        let text: String = lines.map(|line| format!("{line}\n")).collect();
        let draft = self.staging().join(".made");
        let written = fs::write(&draft, text);
        written
            .and_then(|()| fs::rename(draft, self.path.join(".bakeoff/made")))
            .map_err(self.failure(".bakeoff/made"))
    }

    fn is_ours(&self, name: &str) -> bool {
        let is_plain_name = Path::new(name).file_name().is_some_and(|it| it == name);
        is_plain_name
            && self.path.join(name).symlink_metadata().is_ok_and(|it| it.is_file())
            && record(&self.path, name).is_ok_and(|line| self.made.contains(&line))
    }

    fn check_free(&self, name: &str) -> Result<()> {
        let path = self.path.join(name);
        if path.symlink_metadata().is_err() || self.is_ours(name) {
            return Ok(());
        }
        Err(Error::input(format!(
            "{} is in the way: no run wrote it, or it has been edited since. Move it, or choose \
             another folder with --out",
            path.display()
        )))
    }

    fn failure(&self, name: &str) -> impl Fn(io::Error) -> Error {
        let path = self.path.join(name);
        move |cause| Error::writing(&path, cause)
    }
}

/// The error of a folder that cannot be set up.
pub(super) fn unusable(path: &Path) -> impl Fn(io::Error) -> Error + Copy {
    move |cause| Error::input(format!("cannot use {} for results: {cause}", path.display()))
}

/// A file's line in `.bakeoff/made`.
fn record(folder: &Path, name: &str) -> io::Result<String> {
    let hash = blake3::Hasher::new().update_reader(File::open(folder.join(name))?)?.finalize();
    Ok(format!("{hash} {name}"))
}
