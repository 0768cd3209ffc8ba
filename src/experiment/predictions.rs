//! A data set's out-of-fold predictions, as an `.npz` file that grows as candidates finish.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::PathBuf;

use ndarray::{ArrayView, Dimension, aview1};
use ndarray_npy::{WritableElement, WriteNpyExt};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::scoring::{Layout, Slot};
use super::{DataSummary, Folder};
use crate::base::{Error, Prediction, Result, Target};

/// A name for the file that is safe on every system, and differs from those `taken` in any case.
pub(super) fn file_name(data: &str, taken: &[&str]) -> String {
    let safe = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    let stem: String = data.chars().take(100).map(safe).collect();
    let numbered = (2..).map(|number| format!("predictions-{stem}-{number}.npz"));
    (std::iter::once(format!("predictions-{stem}.npz")).chain(numbered))
        .find(|name| !taken.iter().any(|other| other.eq_ignore_ascii_case(name)))
        .expect("some number is free")
}

pub(super) struct PredictionsFile {
    path: PathBuf,
    zip: ZipWriter<BufWriter<File>>,
}

impl PredictionsFile {
    /// Starts the file with the arrays that all candidates share.
    pub fn create(folder: &Folder, data: &DataSummary, layout: &Layout<'_>) -> Result<Self> {
        let zip = ZipWriter::new(BufWriter::new(folder.stage(&data.predictions)?));
        let mut file = Self { path: folder.path().join(&data.predictions), zip };
        let source_rows = layout.tested.source_rows.as_ref();
        let in_source = |&row: &u32| source_rows.map_or(row, |rows| rows[row as usize]);
        file.put("row", aview1(&layout.rows.iter().map(in_source).collect::<Vec<u32>>()))?;
        let numbers = |of: fn(&Slot) -> usize| -> Vec<u32> {
            let repeated = |slot| std::iter::repeat_n(of(slot) as u32 + 1, slot.span.len());
            layout.slots.iter().flat_map(repeated).collect()
        };
        file.put("repeat", aview1(&numbers(|slot| slot.repeat)))?;
        file.put("fold", aview1(&numbers(|slot| slot.fold)))?;
        match &layout.truth.y {
            Target::Classes { labels, .. } => file.put("truth", aview1(labels))?,
            Target::Values(values) => file.put("truth", aview1(values))?,
        }
        if let Some(weights) = &layout.truth.weights {
            file.put("weight", aview1(weights))?;
        }
        Ok(file)
    }

    /// Adds the answers of the candidate with this number.
    pub fn add(&mut self, candidate: usize, prediction: &Prediction) -> Result<()> {
        let name = format!("prediction_{candidate}");
        match prediction {
            Prediction::Values(values) => self.put(&name, aview1(values)),
            Prediction::Classes { labels, probabilities } => {
                self.put(&name, aview1(labels))?;
                let name = format!("probabilities_{candidate}");
                probabilities.iter().try_for_each(|array| self.put(&name, array.view()))
            }
        }
    }

    pub fn finish(self) -> Result<()> {
        let mut file = self.zip.finish().map_err(|cause| Error::writing(&self.path, cause))?;
        file.flush().map_err(|cause| Error::writing(&self.path, cause))
    }

    fn put<T: WritableElement, D: Dimension>(
        &mut self,
        name: &str,
        array: ArrayView<'_, T, D>,
    ) -> Result<()> {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(true);
        let started = self.zip.start_file(format!("{name}.npy"), options);
        started.map_err(|cause| Error::writing(&self.path, cause))?;
        array.write_npy(&mut self.zip).map_err(|cause| Error::writing(&self.path, cause))
    }
}
