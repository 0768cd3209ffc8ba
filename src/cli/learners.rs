//! `bakeoff learners`.

use std::process::ExitCode;

use clap::Args;

use super::console;
use crate::base::Result;
use crate::pipeline::registry;
use crate::report;

#[derive(Args)]
pub struct Learners {
    /// The learner whose settings to show
    learner: Option<String>,
}

impl Learners {
    pub fn run(self) -> Result<ExitCode> {
        console::print(&match self.learner {
            Some(name) => report::learners::help(registry::find(&name)?),
            None => report::learners::list(),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
