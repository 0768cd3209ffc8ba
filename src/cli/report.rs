//! `bakeoff report`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::console;
use crate::base::Result;
use crate::experiment::Summary;
use crate::report::{predictions, terminal};

#[derive(Args)]
pub struct Report {
    /// The results folder
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Writes every out-of-fold prediction as CSV, in place of the ranking
    #[arg(long)]
    predictions: bool,
}

impl Report {
    pub fn run(self) -> Result<ExitCode> {
        let summary = Summary::read(&self.folder)?;
        match self.predictions {
            true => predictions::out_of_fold(&self.folder, &summary, console::print_bytes)?,
            false => console::print(&terminal::ranking(&summary))?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
