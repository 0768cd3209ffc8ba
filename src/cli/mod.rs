//! The commands. They call the library and hold no logic.

mod compute;
mod console;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::base::{ErrorKind, Result};

/// Finds out which model is best for your data, on any GPU or on the CPU.
#[derive(Parser)]
#[command(name = "bakeoff", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {}
    }
}

/// The exit status for bad usage or input, which is also clap's.
const BAD_INPUT: u8 = 2;

/// Runs the command that the process's arguments name.
pub fn main() -> ExitCode {
    Arguments::parse().command.run().unwrap_or_else(|error| {
        console::error(&error);
        match error.kind() {
            ErrorKind::Input => ExitCode::from(BAD_INPUT),
            ErrorKind::Failed | ErrorKind::Gpu => ExitCode::FAILURE,
        }
    })
}
