//! `bakeoff show`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::console;
use crate::base::Result;
use crate::pipeline::TrainedModel;
use crate::report::explanation;

#[derive(Args)]
pub struct Show {
    /// The model file
    model: PathBuf,
}

impl Show {
    pub fn run(self) -> Result<ExitCode> {
        console::print(&explanation::model(&TrainedModel::load(&self.model)?))?;
        Ok(ExitCode::SUCCESS)
    }
}
