//! `bakeoff report`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::compute::Compute;
use super::console;
use super::run::{publish, status};
use crate::base::{Error, Result};
use crate::device::Choice;
use crate::experiment::{Folder, Pending, Plan, Summary};
use crate::report::{files, predictions, terminal};

#[derive(Args)]
pub struct Report {
    /// The results folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Writes every out-of-fold prediction of the last outputs as CSV, and merges nothing
    #[arg(long)]
    predictions: bool,
    #[command(flatten)]
    compute: Compute,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        if self.predictions {
            if !self.folder.join(Summary::FILE).exists() && Pending::read(&self.folder)?.is_some() {
                let message = "its fits are not merged yet; run `bakeoff report` on it first";
                return Err(Error::input(message).at(self.folder.display()));
            }
            predictions::out_of_fold(
                &self.folder,
                &Summary::read(&self.folder)?,
                &mut console::print_bytes,
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        let Some(pending) = Pending::due(&self.folder)? else {
            let summary = Summary::read(&self.folder)?;
            console::print(&terminal::ranking(&summary))?;
            return Ok(status(summary.has_failures()));
        };
        let (experiment, device) =
            (pending.experiment(&self.folder)?, self.compute.open(Choice::Cpu)?);
        let plan = Plan::new(&experiment, device.memory())?;
        let folder = Folder::open(&self.folder, plan.files().chain(files::NAMES))?;
        let summary = plan.merge(&folder, &pending)?;
        publish(folder, &summary, &pending.resolved, None)
    }
}
