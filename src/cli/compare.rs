//! `bakeoff compare`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use clap::builder::NonEmptyStringValueParser;

use super::compute::Compute;
use super::console;
use super::run::Results;
use crate::base::{Error, Result};
use crate::data::{self, Source};
use crate::device::Choice;
use crate::experiment::{Experiment, Folder, LineUp, Plan};

#[derive(Args)]
pub struct Compare {
    /// The data, or `-` for standard input
    data: PathBuf,
    /// The seed of every random choice
    // The experiment file holds it, and TOML's integers are signed.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u64).range(..=i64::MAX as u64))]
    seed: u64,
    /// The data set's name in results [default: the file's]
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    name: Option<String>,
    /// A file of test rows, in place of cross-validation
    #[arg(long, value_name = "FILE")]
    test: Option<PathBuf>,
    /// The file that holds the target of --test, for IDX and NPY
    #[arg(long, value_name = "FILE")]
    test_labels: Option<PathBuf>,
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    reading: Source,
    #[command(flatten)]
    compute: Compute,
}

impl Compare {
    pub fn run(self) -> Result<ExitCode> {
        let device = self.compute.open(Choice::Auto)?;
        let mut source = Source {
            path: Some(self.data),
            name: self.name,
            test: self.test,
            test_labels: self.test_labels,
            most_bytes: Some(device.memory()),
            ..self.reading
        };
        let started = std::time::Instant::now();
        let dataset = data::load(&source, None, self.seed)?;
        let read = started.elapsed();
        // The file is left in another folder, where relative paths would lead elsewhere.
        let Source { path, labels, test, test_labels, .. } = &mut source;
        for path in [path, labels, test, test_labels]
            .into_iter()
            .flatten()
            .filter(|it| *it != Path::new("-"))
        {
            *path = std::path::absolute(&path).map_err(|cause| Error::reading(path, cause))?;
        }
        let line_up = LineUp::new(&source, &dataset, self.seed)?;
        line_up.notice.iter().for_each(|text| console::notice(text));
        line_up.left_out.iter().for_each(|text| console::notice(&format!("left out {text}")));

        let mut experiment = Experiment::parse(&line_up.text, Path::new(Folder::EXPERIMENT))?;
        experiment.device = self.compute.device.unwrap_or_default();
        let plan = Plan::of_loaded(&experiment, dataset, read)?;
        self.results.run(plan, source.name().as_ref(), &device, Some(&line_up.text))
    }
}
