//! The commands. They call the library and hold no logic.

mod compare;
mod compute;
mod console;
mod devices;
mod inspect;
mod learners;
mod models;
mod report;
mod run;
mod show;
mod submit;
mod train;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};

use crate::base::{ErrorKind, Result};
use crate::experiment::json_schema;

/// Finds out which model is best for your data, on any GPU or on the CPU.
#[derive(Parser)]
#[command(name = "bakeoff", version, max_term_width = 100)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Runs an experiment: fits and scores every model on every data set
    Run(run::Run),
    /// Compares a line-up of models that suits one data set, with no experiment file
    Compare(compare::Compare),
    /// Runs an experiment as a Slurm job array, or submits again what is unfinished
    Submit(submit::Submit),
    /// Merges the finished work in a results folder, and prints its verdict or its predictions
    Report(report::Report),
    /// Fits one learner, or an experiment's winner, on all rows and saves the model
    Train(train::Train),
    /// Writes a saved model's prediction for each row, as CSV
    Predict(models::Predict),
    /// Scores a saved model on rows whose target is known
    Evaluate(models::Evaluate),
    /// Prints what a saved model has learned
    Show(show::Show),
    /// Replaces a saved model with one that has learned further rows, if its learner is incremental
    Update(models::Update),
    /// Shows how a file is read: each column's type, role and values
    Inspect(inspect::Inspect),
    /// Lists the learners, or one learner's settings with their defaults
    Learners(learners::Learners),
    /// Lists the CPU and the GPUs, with their limits
    Devices,
    /// Prints the JSON Schema of the experiment file, for editors
    Schema,
    /// Prints a shell's completion script
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
}

impl Command {
    fn run(self) -> Result<ExitCode> {
        match self {
            Self::Run(command) => command.run(),
            Self::Compare(command) => command.run(),
            Self::Submit(command) => command.run(),
            Self::Report(command) => command.run(),
            Self::Train(command) => command.run(),
            Self::Predict(command) => command.run(),
            Self::Evaluate(command) => command.run(),
            Self::Show(command) => command.run(),
            Self::Update(command) => command.run(),
            Self::Inspect(command) => command.run(),
            Self::Learners(command) => command.run(),
            Self::Devices => devices::run(),
            Self::Schema => {
                console::print(&format!("{:#}\n", json_schema())).map(|()| ExitCode::SUCCESS)
            }
            Self::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::command(), "bakeoff", &mut script);
                console::print_bytes(&script).map(|_| ExitCode::SUCCESS)
            }
        }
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
            ErrorKind::Failed | ErrorKind::Gpu | ErrorKind::Stopped => ExitCode::FAILURE,
        }
    })
}
