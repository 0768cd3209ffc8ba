//! `bakeoff submit`.

use std::ffi::OsString;
use std::num::NonZeroU32;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::compute::Compute;
use super::console;
use super::run::folder_for;
use crate::base::{Error, Result, ranges};
use crate::device::free_memory;
use crate::experiment::{Experiment, Folder, Plan, Shard, Submission};
use crate::report::{files, terminal};

#[derive(Args)]
pub struct Submit {
    /// The experiment file
    #[arg(value_name = "EXPERIMENT.toml")]
    experiment: PathBuf,
    /// How many jobs share the work
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(Shard::MOST)))]
    shards: u32,
    /// How many of them may run at the same time [default: all]
    #[arg(long, value_name = "N")]
    at_once: Option<NonZeroU32>,
    /// The folder for the results, which every node must reach [default: results/NAME, after the file]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Prints the plan and the job scripts, but submits and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// Options for sbatch, such as --partition=gpu --gres=gpu:1 --mem=16G. The merge asks for no GPU
    #[arg(last = true, value_name = "SBATCH_OPTIONS")]
    options: Vec<OsString>,
    #[command(flatten)]
    compute: Compute,
}

impl Submit {
    pub fn run(self) -> Result<ExitCode> {
        let mut experiment = Experiment::read(&self.experiment)?;
        experiment.device = self.compute.device.unwrap_or(experiment.device);
        let mut options = self.options.iter().map(|option| option.to_string_lossy());
        if options.any(|option| option.starts_with("--array") || option.starts_with("-a")) {
            return Err(Error::input(
                "the job array follows from --shards and --at-once, not from sbatch's --array",
            ));
        }
        let queue =
            Submission::queue().or_else(|error| self.dry_run.then(String::new).ok_or(error))?;
        let plan = Plan::new(&experiment, self.compute.memory.unwrap_or_else(free_memory))?;
        console::data_notices(&plan);
        let out = folder_for(self.out, self.experiment.file_stem().unwrap_or_default());
        match self.dry_run {
            true => console::print(&terminal::plan(&plan))?,
            false => Folder::check(&out, plan.files().chain(files::NAMES))?,
        }
        self.compute.memory.iter().try_for_each(|&memory| plan.need().check(memory))?;
        let submission = Submission::new(
            plan,
            NonZeroU32::new(self.shards).expect("the least is 1"),
            &out,
            &queue,
        )?;
        let program = std::env::current_exe()
            .map_err(|cause| Error::failed(format!("cannot find this program: {cause}")))?;
        let scripts = submission.scripts(&program, &self.compute.flags())?;
        let shards = ranges(&submission.shards);
        if self.dry_run {
            console::print(&format!(
                "\nShards to submit: {shards}\n\n{}\n{}",
                scripts[0], scripts[1]
            ))?;
            return Ok(ExitCode::SUCCESS);
        }

        let [array, merge] = submission.submit(&scripts, &self.options, self.at_once)?;
        let lines = [
            (!submission.under_way.is_empty()).then(|| {
                format!("Still queued or running: shard {}.", ranges(&submission.under_way))
            }),
            array.map(|job| format!("Job {job} runs shard {shards} of {}.", self.shards)),
            Some(merge.map_or("There is nothing to submit.".into(), |job| {
                format!("Job {job} merges the results.")
            })),
        ];
        console::print(&lines.into_iter().flatten().map(|line| line + "\n").collect::<String>())?;
        console::aside(&format!("The jobs' output goes to {}", submission.logs().display()));
        Ok(ExitCode::SUCCESS)
    }
}
