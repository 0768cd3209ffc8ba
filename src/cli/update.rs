//! `bakeoff update`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::compute::Compute;
use super::console;
use crate::base::{Error, Result, counted, hold_file};
use crate::data::{Batches, Source};
use crate::device::Choice;
use crate::learners::Context;
use crate::pipeline::TrainedModel;

#[derive(Args)]
pub struct Update {
    /// The model file, which is replaced
    model: PathBuf,
    /// The new rows with their targets, or `-` for standard input. Columns are matched by name
    data: PathBuf,
    #[command(flatten)]
    reading: Source,
    #[command(flatten)]
    compute: Compute,
}

impl Update {
    pub fn run(self) -> Result<ExitCode> {
        let context = Context::new(self.compute.open(Choice::Auto)?, 1);
        let _turn = hold_file(&self.model);
        let model = TrainedModel::load(&self.model)?;
        model.check_updatable().map_err(|error| error.at(self.model.display()))?;
        let source = Source { path: Some(self.data.clone()), ..self.reading };
        let mut batches = Batches::growing(&source, model.schema())?;
        let (model, update) = model.update(&mut batches, &context)?;
        batches.notices().iter().for_each(|text| console::notice(text));
        if update.rows == 0 {
            return Err(Error::input("it has no rows to learn from").at(self.data.display()));
        }
        model.save(&self.model)?;
        console::fallback(&context.device);
        let counts: String =
            update.counts.iter().map(|(count, fate)| format!(", {count} {fate}")).collect();
        console::aside(&format!(
            "Updated {}: {} given{counts}",
            self.model.display(),
            counted(update.rows, "row")
        ));
        Ok(ExitCode::SUCCESS)
    }
}
