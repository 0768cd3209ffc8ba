//! `bakeoff inspect`.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::console;
use crate::base::{Error, Result};
use crate::data::{self, Source};
use crate::report;

#[derive(Args)]
pub struct Inspect {
    /// A file, a folder of images, or `-` for standard input
    data: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    reading: Source,
}

impl Inspect {
    pub fn run(self) -> Result<ExitCode> {
        let inspection = data::inspect(&Source { path: Some(self.data), ..self.reading })?;
        console::print(&match self.json {
            true => serde_json::to_string_pretty(&inspection).map_err(Error::failed)? + "\n",
            false => report::inspection::table(&inspection),
        })?;
        inspection.notices.iter().for_each(|text| console::notice(text));
        Ok(ExitCode::SUCCESS)
    }
}
