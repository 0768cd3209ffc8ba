//! `bakeoff run`.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::Args;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::compute::Compute;
use super::console;
use crate::base::{Result, counted};
use crate::device::Device;
use crate::experiment::{Experiment, Folder, Pending, Plan, Progress, Shard, Summary};
use crate::report::text::printable;
use crate::report::{files, terminal};
use crate::solvers::Watcher;

/// The exit status of a run that finished although some candidates failed.
const SOME_FAILED: u8 = 3;

#[derive(Args)]
pub struct Run {
    /// The experiment file
    #[arg(value_name = "EXPERIMENT.toml")]
    experiment: PathBuf,
    /// Does only share I of N, counted from 1. `bakeoff report DIR` then merges the shares
    #[arg(long, value_name = "I/N", conflicts_with = "fresh")]
    shard: Option<Shard>,
    #[command(flatten)]
    results: Results,
    #[command(flatten)]
    compute: Compute,
}

impl Run {
    pub fn run(self) -> Result<ExitCode> {
        let mut experiment = Experiment::read(&self.experiment)?;
        experiment.device = self.compute.device.unwrap_or(experiment.device);
        let device = self.compute.open(experiment.device)?;
        let plan = Plan::new(&experiment, device.memory())?;
        let name = self.experiment.file_stem().unwrap_or_default();
        match self.shard {
            Some(shard) => self.results.run_shard(plan, shard, name, &device),
            None => self.results.run(plan, name, &device, None),
        }
    }
}

/// The flags of the commands that fill a results folder.
#[derive(Args)]
pub struct Results {
    /// The folder for the results [default: results/NAME, after the file]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Checks everything and prints the plan, but fits and writes nothing
    #[arg(long)]
    dry_run: bool,
    /// Does every fit again, in place of taking finished ones from an earlier run in DIR
    #[arg(long)]
    fresh: bool,
}

impl Results {
    /// Runs `plan`. An experiment file that was `made` for it is left with the results.
    pub fn run(
        self,
        plan: Plan<'_>,
        name: &OsStr,
        device: &Device,
        made: Option<&str>,
    ) -> Result<ExitCode> {
        if !self.announce(&plan, device)? {
            return Ok(ExitCode::SUCCESS);
        }
        let (pending, out) = (Pending::new(&plan, None)?, folder_for(self.out, name));
        let names = plan.files().chain(files::NAMES).chain(made.map(|_| Folder::EXPERIMENT));
        let folder = Folder::open(&out, names)?;
        if self.fresh {
            folder.clear_store()?;
        }
        // `report` could not read piped data again.
        if !plan.experiment.is_piped() {
            pending.write(&out)?;
        }
        let bar = Bar::new(plan.work());
        let summary = plan.run(device, &folder, &bar)?;
        drop(bar);
        console::fallback(device);
        if summary.reused > 0 {
            let fits = counted(summary.reused, "fit");
            console::notice(&format!("{fits} came from an earlier run; --fresh does them again"));
        }
        publish(folder, &summary, &pending.resolved, made)
    }

    fn run_shard(
        self,
        plan: Plan<'_>,
        shard: Shard,
        name: &OsStr,
        device: &Device,
    ) -> Result<ExitCode> {
        let share = counted(plan.share_of(shard), "fit");
        if !self.announce(&plan, device)? {
            return console::print(&format!("Shard {shard} has {share}.\n"))
                .map(|()| ExitCode::SUCCESS);
        }
        let (out, bar, start) = (folder_for(self.out, name), Bar::new(plan.work()), Instant::now());
        Folder::check(&out, plan.files().chain(files::NAMES))?;
        let failures = plan.run_shard(shard, device, &out, &bar)?;
        drop(bar);
        console::fallback(device);
        failures.iter().for_each(|failure| console::notice(&format!("failed: {failure}")));
        let (seconds, place) = (start.elapsed().as_secs_f64(), device.used().name);
        console::aside(&format!(
            "Shard {shard}, of {share}, took {seconds:.2} s on {place}. `bakeoff report` merges the shards in {}",
            out.display()
        ));
        Ok(status(!failures.is_empty()))
    }

    /// Gives the data's notices, refuses a plan that does not fit, and says whether to run it.
    fn announce(&self, plan: &Plan<'_>, device: &Device) -> Result<bool> {
        console::data_notices(plan);
        if self.dry_run {
            console::print(&terminal::plan(plan))?;
        }
        plan.need().check(device.memory()).map(|()| !self.dry_run)
    }
}

/// The results folder: the one that was `given`, or else the usual one for this `name`.
pub fn folder_for(given: Option<PathBuf>, name: &OsStr) -> PathBuf {
    given.unwrap_or_else(|| Path::new("results").join(name))
}

/// Writes the outputs, with any experiment file that was `made` for the run, and prints the ranking.
pub fn publish(
    folder: Folder,
    summary: &Summary,
    resolved: &str,
    made: Option<&str>,
) -> Result<ExitCode> {
    let report = folder.path().join(files::REPORT);
    let written = (made.map_or(Ok(()), |text| folder.write(Folder::EXPERIMENT, text.as_bytes())))
        .and_then(|()| files::write(&folder, summary, resolved))
        .and_then(|()| folder.commit());
    // The ranking is shown even if the disk has turned out to be full.
    console::print(&terminal::ranking(summary))?;
    written?;
    let (seconds, place) = (summary.seconds.total, &summary.device.name);
    console::aside(&format!("Took {seconds:.2} s on {place}. The report is {}", report.display()));
    Ok(status(summary.has_failures()))
}

/// The exit status of a finished run.
pub fn status(has_failures: bool) -> ExitCode {
    if has_failures { ExitCode::from(SOME_FAILED) } else { ExitCode::SUCCESS }
}

/// A progress bar on standard error, if that is a terminal.
struct Bar(ProgressBar);

impl Bar {
    fn new(work: u64) -> Self {
        let style = ProgressStyle::with_template(
            "{bar:30} {percent:>3}% {elapsed}, {eta} left  {prefix}  {wide_msg}",
        );
        let bar = ProgressBar::new(work)
            .with_style(style.expect("the template is sound"))
            .with_finish(ProgressFinish::AndClear);
        if !bar.is_hidden() {
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self(bar)
    }
}

impl Progress for Bar {
    fn start(&self, data: &str, model: &str) {
        self.0.set_prefix(printable(&format!("{data}: {model}")).into_owned());
        self.0.set_message("");
    }

    fn advance(&self, work: u64) {
        self.0.inc(work);
    }

    fn watcher(&self) -> Watcher {
        console::epochs_on(&self.0)
    }

    fn notice(&self, data: &str, text: &str) {
        self.0.suspend(|| console::notice(&format!("{data}: {text}")));
    }
}
