//! Measurements of an adapter, kept between runs.

use std::io::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Adapter, Gpu, lock};
use crate::base::Result;

impl Gpu {
    /// What `measure` gave for this question on this adapter, driver and release. It runs if there
    /// is no readable record. The records are only a cache, so failing to write one is no error.
    pub fn remembered<T: Serialize + DeserializeOwned>(
        &self,
        question: &str,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.remembered_in(cache_folder().as_deref(), question, measure)
    }

    pub(super) fn remembered_in<T: Serialize + DeserializeOwned>(
        &self,
        folder: Option<&Path>,
        question: &str,
        measure: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        // The lock is held throughout, so that no two measurements disturb each other.
        let mut known = lock(&self.remembered);
        let path = folder.map(|folder| folder.join(self.adapter().record_name(question)));
        let on_disk = || read_record(path.as_ref()?);
        if let Some(record) = known.get(question).cloned().or_else(on_disk)
            && let Ok(answer) = T::deserialize(&record)
        {
            known.insert(question.into(), record);
            return Ok(answer);
        }
        let answer = measure()?;
        let record = serde_json::to_value(&answer).unwrap_or_default();
        if let (Some(folder), Some(path)) = (folder, &path) {
            let _ = write_record(folder, path, &record);
        }
        known.insert(question.into(), record);
        Ok(answer)
    }
}

impl Adapter {
    /// The record of [`Gpu::remembered`], if there is one, without the cost of opening the adapter.
    pub(super) fn recalled<T: DeserializeOwned>(&self, question: &str) -> Option<T> {
        read_record(&cache_folder()?.join(self.record_name(question)))
    }

    fn record_name(&self, question: &str) -> String {
        let identity = [env!("CARGO_PKG_VERSION"), &self.name, self.backend, &self.driver];
        format!("{question}-{}.json", &blake3::hash(identity.join("\n").as_bytes()).to_hex()[..16])
    }
}

fn cache_folder() -> Option<PathBuf> {
    let chosen = std::env::var_os("BAKEOFF_CACHE_DIR").map(PathBuf::from);
    chosen.or_else(|| Some(dirs::cache_dir()?.join("bakeoff")))
}

fn read_record<T: DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

fn write_record(folder: &Path, path: &Path, record: &serde_json::Value) -> std::io::Result<()> {
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    writeln!(file, "{record}")?;
    file.persist(path)?;
    Ok(())
}
