//! The experiment that is under way in a results folder, from which `report` can finish it.

use std::fs;
use std::io::ErrorKind;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::folder::unusable;
use super::{Experiment, Folder, Plan};
use crate::base::{Error, Result, replace_bytes};

const FINISHED: &str = ".bakeoff/finished.json";

/// A run whose outputs have not been written yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Pending {
    /// How many shards it is cut into, if it is.
    pub shards: Option<NonZeroU32>,
    /// The text of [`Plan::resolved`].
    pub resolved: String,
    /// The file that shards and the merge read.
    pub(super) portable: String,
}

impl Pending {
    /// The run of `plan`.
    pub fn new(plan: &Plan<'_>, shards: Option<NonZeroU32>) -> Result<Self> {
        let experiment = plan.experiment;
        if shards.is_some() && experiment.is_piped() {
            return Err(Error::input("shards cannot share standard input; give a file"));
        }
        Ok(Self { shards, resolved: plan.resolved()?, portable: experiment.portable()? })
    }

    /// How many processes share it.
    pub(super) fn count(&self) -> NonZeroU32 {
        self.shards.unwrap_or(NonZeroU32::MIN)
    }

    /// Notes it in the folder. Each shard does so with the same bytes, and atomically.
    pub fn write(&self, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder.join(".bakeoff")).map_err(unusable(folder))?;
        replace_bytes(&Self::path(folder), &serde_json::to_vec(self).expect("it is JSON"))
    }

    /// That of the folder, if it has one.
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        Self::read_file(&Self::path(folder))
    }

    /// That of the folder, or else its last run if some output of that has been deleted.
    pub fn due(folder: &Path) -> Result<Option<Self>> {
        let damaged = || Self::finished(folder).filter(|_| !Folder::is_whole(folder));
        Ok(Self::read(folder)?.or_else(damaged))
    }

    /// The run whose outputs the folder has.
    pub(super) fn finished(folder: &Path) -> Option<Self> {
        let last = Self::read_file(&folder.join(FINISHED)).ok()??;
        (fs::read_to_string(folder.join(Folder::RESOLVED)).ok()? == last.resolved).then_some(last)
    }

    fn read_file(path: &Path) -> Result<Option<Self>> {
        match fs::read(path) {
            Err(cause)
                if matches!(cause.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                Ok(None)
            }
            Err(cause) => Err(Error::reading(path, cause)),
            Ok(json) => serde_json::from_slice(&json).map_err(|cause| Error::reading(path, cause)),
        }
    }

    /// The experiment.
    pub fn experiment(&self, folder: &Path) -> Result<Experiment> {
        Experiment::parse(&self.portable, &folder.join(Folder::RESOLVED))
    }

    /// Marks the folder's run as finished. If that fails, the next `report` merely does its work again.
    pub(super) fn clear(folder: &Path) {
        let _ = fs::rename(Self::path(folder), folder.join(FINISHED));
    }

    fn path(folder: &Path) -> PathBuf {
        folder.join(".bakeoff/pending.json")
    }
}
