//! One entry of workloads.toml, written out as the files that both sides read.

use std::fs::File;
use std::ops::Range;
use std::path::Path;

use bakeoff::base::{Cells, Target};
use bakeoff::data::{Dataset, Generate, Source};
use ndarray::{Array1, ArrayViewD, aview1};
use ndarray_npy::WriteNpyExt;
use serde::Deserialize;
use toml::{Table, toml};
use zip::write::SimpleFileOptions;

use crate::Fallible;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Workload {
    generate: Generate,
    test_rows: usize,
    pub model: Table,
    pub peers: Vec<String>,
    small: Table,
    #[serde(default)]
    pub slack: f64,
}

impl Workload {
    pub fn shrink(&mut self) {
        if let Some(rows) = self.small.remove("rows").and_then(|rows| rows.as_integer()) {
            self.test_rows = self.test_rows * rows as usize / self.generate.rows;
            self.generate.rows = rows as usize;
        }
        self.model.extend(std::mem::take(&mut self.small));
    }

    pub fn metric(&self) -> &'static str {
        if self.generate.classes.is_some() { "accuracy" } else { "r2" }
    }

    /// Writes train.npz and test.npz, and returns the text of the experiment on them.
    pub fn prepare(&self, folder: &Path) -> Fallible<String> {
        let source = Source { generate: Some(self.generate.clone()), ..Source::default() };
        let data = bakeoff::data::load(&source, None, 1)?;
        let split = self.generate.rows - self.test_rows;
        write_npz(&folder.join("train.npz"), &data, 0..split)?;
        write_npz(&folder.join("test.npz"), &data, split..self.generate.rows)?;

        let (task, metric) = (data.rows.y.task().to_string(), self.metric());
        let mut source = toml! { path = "train.npz" task = task };
        source.extend(if self.model.contains_key("grid") {
            toml! { fold = "fold" }
        } else {
            toml! { test = "test.npz" }
        });
        let mut model = toml! { scale = "none" };
        model.extend(self.model.clone());
        Ok(toml! { data = [source] model = [model] [evaluation] metrics = [metric] }.to_string())
    }
}

fn write_npz(path: &Path, data: &Dataset, rows: Range<usize>) -> Fallible<()> {
    let (Cells::Dense(cells), columns) = (data.rows.x.cells(), data.rows.x.columns()) else {
        return Err("generated rows are dense".into());
    };
    let shape = match data.schema.image {
        Some(image) => vec![rows.len(), image.height, image.width, image.channels],
        None => vec![rows.len(), columns],
    };
    let stored = SimpleFileOptions::default()
        .compression_method(zip::CompressionMethod::Stored)
        .large_file(true);
    let mut zip = zip::ZipWriter::new(File::create(path)?);
    zip.start_file("x.npy", stored)?;
    ArrayViewD::from_shape(shape, &cells[rows.start * columns..rows.end * columns])?
        .write_npy(&mut zip)?;
    zip.start_file("fold.npy", stored)?;
    Array1::from_iter((0..rows.len() as i64).map(|row| row % 5)).write_npy(&mut zip)?;
    zip.start_file("y.npy", stored)?;
    match &data.rows.y {
        Target::Classes { labels, .. } => {
            aview1(&labels[rows]).mapv(i64::from).write_npy(&mut zip)?
        }
        Target::Values(values) => aview1(&values[rows]).write_npy(&mut zip)?,
    }
    zip.finish()?;
    Ok(())
}
