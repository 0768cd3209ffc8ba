//! Runs a plan's shards as a Slurm job array, with a job after it that merges them.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Write;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use super::sbatch::without_gpus;
use super::store::Key;
use super::{Pending, Plan};
use crate::base::{Error, Result, ranges, replace_bytes};

/// What is still to be done for an experiment, and how Slurm is to be told.
#[derive(Debug)]
pub(crate) struct Submission {
    /// The unfinished shards that Slurm does not have yet.
    pub shards: Vec<u32>,
    /// The unfinished ones that it has queued or running.
    pub under_way: Vec<u32>,
    /// Whether a job is needed to merge them.
    pub needs_merge: bool,
    pending: Pending,
    out: PathBuf,
    /// The jobs' name, by which a later call knows them.
    name: String,
}

impl Submission {
    /// The user's jobs in Slurm's queue, for [`Submission::new`].
    pub fn queue() -> Result<String> {
        call("squeue", &["--me", "--noheader", "--array", "--format=%K %j"], "")
    }

    /// Compares `plan`, in `count` shards, with the folder `out` and with the `queue`. That was read
    /// first, so a shard that has ended since is in one or the other.
    pub fn new(plan: Plan<'_>, count: NonZeroU32, out: &Path, queue: &str) -> Result<Self> {
        let pending = Pending::new(&plan, Some(count))?;
        let out = settled(out)?;
        if out.to_string_lossy().contains('\\') {
            return Err(Error::input("Slurm cannot write logs under a name with a backslash")
                .at(out.display()));
        }
        let of_folder = format!("bakeoff-{}-", &Key::of(&out).hex()[..8]);
        let name = format!("{of_folder}{}", &Key::of((&pending.portable, count)).hex()[..8]);
        let jobs = queue.lines().filter_map(|line| line.split_once(' '));
        let jobs = jobs.filter(|(_, name)| name.starts_with(&of_folder));
        if let Some((_, other)) = jobs.clone().find(|job| job.1 != name) {
            return Err(Error::input(format!(
                "jobs for another version of the experiment, or another number of shards, are still \
                 working on {}; wait for them, or end them with `scancel --name {other}`",
                out.display()
            )));
        }
        let queued: Vec<Option<u32>> = jobs.map(|(task, _)| task.parse().ok()).collect();
        let unfinished: BTreeSet<u32> =
            plan.missing(&out, count)?.iter().filter_map(|it| Some(it.shard?.number)).collect();
        let (under_way, shards): (Vec<u32>, Vec<u32>) =
            unfinished.iter().partition(|&&it| queued.contains(&Some(it)));
        let is_merged = unfinished.is_empty()
            && Pending::due(&out)?.is_none()
            && Pending::finished(&out).is_some_and(|it| it.portable == pending.portable);
        let needs_merge = !shards.is_empty() || !is_merged && !queued.contains(&None);
        Ok(Self { shards, under_way, needs_merge, pending, out, name })
    }

    /// The scripts of the array's tasks and of the merge, which run `program`, the first with `flags`.
    pub fn scripts(&self, program: &Path, flags: &[String]) -> Result<[String; 2]> {
        let quoted = |path: &Path| {
            let text = path.to_str().and_then(|text| shlex::try_quote(text).ok());
            text.map(String::from)
                .ok_or_else(|| Error::input(format!("{} is not UTF-8", path.display())))
        };
        let (program, out, file) =
            (quoted(program)?, quoted(&self.out)?, quoted(&self.experiment_file())?);
        let flags: String = flags.iter().map(|flag| format!(" {flag}")).collect();
        let shard = format!("\"$SLURM_ARRAY_TASK_ID\"/{}", self.pending.count());
        let commands =
            [format!("run {file} --shard {shard} --out {out}{flags}"), format!("report {out}")];
        Ok(commands.map(|command| format!("#!/bin/sh\nexec {program} {command}\n")))
    }

    /// Submits those of the two [`scripts`](Self::scripts) that are needed, each with the user's
    /// `options` for `sbatch`, and returns their jobs' numbers. At most `at_once` shards run together.
    /// The merge asks for no GPU.
    pub fn submit(
        &self,
        [array, merge]: &[String; 2],
        options: &[OsString],
        at_once: Option<NonZeroU32>,
    ) -> Result<[Option<String>; 2]> {
        if !self.needs_merge {
            return Ok([None, None]);
        }
        // The jobs run from a copy, so that the user may edit the experiment file meanwhile.
        self.pending.write(&self.out)?;
        replace_bytes(&self.experiment_file(), self.pending.portable.as_bytes())?;
        fs::create_dir_all(self.logs()).map_err(|cause| Error::writing(&self.logs(), cause))?;

        let sbatch = |log: &str, options: &[OsString], own: &str, script: &str| {
            // Slurm expands `%` in this path.
            let logs = self.logs().to_string_lossy().replace('%', "%%");
            let mut arguments = vec![OsString::from(format!("--output={logs}/{log}.log"))];
            arguments.extend_from_slice(options);
            arguments.extend(
                ["--parsable", &format!("--job-name={}", self.name), own].map(OsString::from),
            );
            call("sbatch", &arguments, script)
                .map(|said| said.trim().split(';').next().unwrap_or_default().to_owned())
        };
        let throttle = at_once.map_or(String::new(), |most| format!("%{most}"));
        let array = (!self.shards.is_empty()).then(|| {
            sbatch(
                "shard-%a-%A",
                options,
                &format!("--array={}{throttle}", ranges(&self.shards)),
                array,
            )
        });
        let array = array.transpose()?;
        // `singleton` also waits for the jobs of earlier calls.
        let after = array.iter().map(|job| format!("afterany:{job},")).collect::<String>();
        let merge_with =
            |options| sbatch("merge-%j", options, &format!("--dependency={after}singleton"), merge);
        let fewer = without_gpus(options);
        let merge = match merge_with(&fewer) {
            // Some partitions refuse a job that asks for no GPU.
            Err(_) if fewer != options => merge_with(options),
            job => job,
        };
        Ok([array, Some(merge?)])
    }

    /// The folder of the jobs' output.
    pub fn logs(&self) -> PathBuf {
        self.out.join("logs")
    }

    fn experiment_file(&self) -> PathBuf {
        self.out.join(format!(".bakeoff/{}.toml", self.name))
    }
}

/// The one name of a folder that may not exist yet.
fn settled(folder: &Path) -> Result<PathBuf> {
    let whole = std::path::absolute(folder).map_err(|cause| Error::writing(folder, cause))?;
    let from = |base: &Path| Some(base.canonicalize().ok()?.join(whole.strip_prefix(base).ok()?));
    Ok(whole.ancestors().find_map(from).unwrap_or_else(|| whole.clone()).components().collect())
}

/// Runs one of Slurm's programs on `input`, and returns what it prints.
fn call(program: &str, arguments: &[impl AsRef<OsStr>], input: &str) -> Result<String> {
    let failed = |cause| Error::failed(format!("cannot run Slurm's {program}: {cause}"));
    let mut command = Command::new(program);
    command.args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().map_err(failed)?;
    // If it has ended already, its own message says more than a broken pipe would.
    let _ = child.stdin.take().map(|mut stdin| stdin.write_all(input.as_bytes()));
    let output = child.wait_with_output().map_err(failed)?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into()),
        false => Err(Error::failed(format!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        ))),
    }
}
