//! A data set's out-of-fold predictions, as an `.npz` file that is written a candidate at a time.

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};

use ndarray::{Array1, ArrayView, Dimension, aview1};
use ndarray_npy::{ReadNpyExt, ReadableElement, WritableElement, WriteNpyExt};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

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
    pub fn create(folder: &Folder, data: &DataSummary, layout: &Layout) -> Result<Self> {
        let zip = ZipWriter::new(BufWriter::new(folder.stage(&data.predictions)?));
        let mut file = Self { path: folder.path().join(&data.predictions), zip };
        file.put("row", aview1(&layout.rows))?;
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

/// The out-of-fold predictions that a run left for one data set.
#[derive(Debug)]
pub struct StoredPredictions {
    /// For each place: its row in the data's file from 0, and its repeat and its fold from 1.
    pub places: Vec<[u32; 3]>,
    path: PathBuf,
    zip: ZipArchive<BufReader<File>>,
    classes: Option<usize>,
}

impl StoredPredictions {
    /// Opens those of `data` in a results folder.
    pub fn open(folder: &Path, data: &DataSummary) -> Result<Self> {
        let path = folder.join(&data.predictions);
        let file = File::open(&path).map_err(|cause| Error::reading(&path, cause))?;
        let zip =
            ZipArchive::new(BufReader::new(file)).map_err(|cause| Error::reading(&path, cause))?;
        let classes = data.classes.as_ref().map(Vec::len);
        let mut stored = Self { places: Vec::new(), path, zip, classes };
        stored.places = stored.array::<Array1<u32>>("row")?.iter().map(|&row| [row; 3]).collect();
        for (part, name) in [(1, "repeat"), (2, "fold")] {
            let numbers = stored.column(name)?;
            stored.places.iter_mut().zip(numbers).for_each(|(place, number)| place[part] = number);
        }
        Ok(stored)
    }

    /// The true outcomes, in the form of a prediction.
    pub fn truth(&mut self) -> Result<Prediction> {
        self.outcomes("truth", "")
    }

    /// The answers of the candidate with this number.
    pub fn of(&mut self, candidate: usize) -> Result<Prediction> {
        self.outcomes(&format!("prediction_{candidate}"), &format!("probabilities_{candidate}"))
    }

    fn outcomes(&mut self, name: &str, probabilities: &str) -> Result<Prediction> {
        let Some(classes) = self.classes else { return self.column(name).map(Prediction::Values) };
        let labels: Vec<u32> = self.column(name)?;
        let has_probabilities = self.zip.index_for_name(&format!("{probabilities}.npy")).is_some();
        let probabilities = has_probabilities
            .then(|| self.array::<ndarray::Array2<f64>>(probabilities))
            .transpose()?;
        let is_sound = labels.iter().all(|&label| (label as usize) < classes)
            && probabilities.as_ref().is_none_or(|all| all.dim() == (labels.len(), classes));
        is_sound
            .then_some(Prediction::Classes { labels, probabilities })
            .ok_or_else(|| self.damaged(name))
    }

    fn column<T: ReadableElement + Clone>(&mut self, name: &str) -> Result<Vec<T>> {
        let values = self.array::<Array1<T>>(name)?.to_vec();
        (values.len() == self.places.len()).then_some(values).ok_or_else(|| self.damaged(name))
    }

    fn array<A: ReadNpyExt>(&mut self, name: &str) -> Result<A> {
        let entry = self.zip.by_name(&format!("{name}.npy")).ok();
        let array = entry.and_then(|entry| A::read_npy(entry).ok());
        array.ok_or_else(|| self.damaged(name))
    }

    fn damaged(&self, name: &str) -> Error {
        Error::reading(&self.path, format!("`{name}` is missing or damaged"))
    }
}
