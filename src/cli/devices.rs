//! `bakeoff devices`.

use std::process::ExitCode;

use super::console;
use crate::base::Result;
use crate::{device, report};

pub fn run() -> Result<ExitCode> {
    console::print(&report::devices::list(&device::adapters()))?;
    Ok(ExitCode::SUCCESS)
}
