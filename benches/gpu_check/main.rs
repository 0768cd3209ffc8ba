//! The timing half of `benches/gpu-check`, which builds and runs it.

mod peer;
mod workload;

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use bakeoff::device::{Choice, Device, KernelTime, adapters};
use bakeoff::experiment::{Experiment, Folder, Plan};
use ndarray::Array2;
use serde::Deserialize;
use workload::Workload;

#[global_allocator]
static ALLOCATOR: bakeoff::HugePages = bakeoff::HugePages;

type Fallible<T> = Result<T, Box<dyn std::error::Error>>;

/// Peers share this much time, so that the whole check ends within eight minutes.
const PEERS_IN_ALL: Duration = Duration::from_secs(180);
const ONE_PEER: Duration = Duration::from_secs(25);
/// A large card is not held to the default bound on working memory.
const MEMORY: u64 = 16 << 30;

#[derive(Clone, Copy, Deserialize)]
struct Timing {
    fit: f64,
    predict: f64,
    score: f64,
}

fn main() -> Fallible<ExitCode> {
    let mut arguments = std::env::args().skip(1);
    let Some(bundle) = arguments.next().map(PathBuf::from).filter(|bundle| bundle.is_dir()) else {
        println!("Run this through benches/gpu-check.");
        return Ok(ExitCode::SUCCESS);
    };
    let (flags, names): (Vec<String>, Vec<String>) =
        arguments.partition(|argument| argument == "--small");
    let small = !flags.is_empty();
    let Some(adapter) = adapters().into_iter().find(|adapter| small || !adapter.is_software())
    else {
        eprintln!("No hardware GPU was found. With --small, a software adapter will do.");
        return Ok(ExitCode::from(2));
    };
    println!(
        "{} ({}, {}) beside {}",
        adapter.name,
        adapter.backend,
        adapter.driver,
        bakeoff::device::cpu_name()
    );
    if adapter.is_software() {
        println!("This adapter is software: its timings say nothing about a GPU.");
    }

    let gpu = Device::open(Choice::Gpu(None), Some(MEMORY))?;
    matrix_product(&gpu, if small { 256 } else { 8192 })?;
    let workloads: toml::Table = std::fs::read_to_string(bundle.join("workloads.toml"))?.parse()?;
    let mut check = Check { gpu, script: bundle.join("peers.py"), peer_time: PEERS_IN_ALL };
    let mut status = ExitCode::SUCCESS;
    for (name, workload) in workloads {
        if names.is_empty() || names.contains(&name) {
            println!("== {name}");
            let mut workload: Workload = workload.try_into()?;
            if small {
                workload.shrink();
            }
            if let Err(error) = check.workload(&workload) {
                println!("  FAILED: {error}");
                status = ExitCode::FAILURE;
            }
        }
    }
    Ok(status)
}

fn matrix_product(gpu: &Device, size: usize) -> Fallible<()> {
    let matrix = Array2::from_shape_fn((size, size), |(i, j)| {
        ((i * 31 + j * 17) % 101) as f32 / 101.0 - 0.5
    });
    for title in ["Choosing a tile".into(), format!("Matrix product, {size} cubed")] {
        println!("== {title}");
        let (product, kernels) =
            gpu.profile(|| bakeoff::ops::matmul(gpu, matrix.view(), matrix.view()));
        product?;
        print_kernels(&kernels);
    }
    Ok(())
}

struct Check {
    gpu: Device,
    script: PathBuf,
    peer_time: Duration,
}

impl Check {
    fn workload(&mut self, workload: &Workload) -> Fallible<()> {
        let folder = tempfile::tempdir()?;
        let experiment = Experiment::parse(
            &workload.prepare(folder.path())?,
            &folder.path().join("experiment.toml"),
        )?;
        // The profiled run also compiles and tunes, which leaves the timed one warm.
        let (first, kernels) = self.gpu.profile(|| run(&experiment, &self.gpu, folder.path()));
        first?;
        print_kernels(&kernels);
        let on_gpu = run(&experiment, &self.gpu, folder.path())?;
        let on_cpu = run(&experiment, &Device::open(Choice::Cpu, Some(MEMORY))?, folder.path())?;
        print_timing("bakeoff gpu", on_gpu, on_gpu);
        print_timing("bakeoff cpu", on_cpu, on_gpu);
        for peer in &workload.peers {
            let start = Instant::now();
            match peer::run(
                &self.script,
                peer,
                workload,
                folder.path(),
                self.peer_time.min(ONE_PEER),
            ) {
                Ok(timing) => print_timing(peer, timing, on_gpu),
                Err(reason) => println!("  {peer:12} skipped: {reason}"),
            }
            self.peer_time = self.peer_time.saturating_sub(start.elapsed());
        }
        if (on_gpu.score - on_cpu.score).abs() > workload.slack {
            return Err(
                format!("the GPU scores {}, but the CPU {}", on_gpu.score, on_cpu.score).into()
            );
        }
        Ok(())
    }
}

fn run(experiment: &Experiment, device: &Device, folder: &Path) -> Fallible<Timing> {
    let (plan, out) = (Plan::new(experiment, device.memory())?, tempfile::tempdir_in(folder)?);
    let out = Folder::open(out.path(), plan.files())?;
    let start = Instant::now();
    let summary = plan.run(device, &out, &())?;
    let whole = start.elapsed().as_secs_f64();
    if let Some(error) = summary
        .results
        .iter()
        .find_map(|entry| entry.error.clone().filter(|_| summary.has_failures()))
    {
        return Err(error.into());
    }
    let data = &summary.data[0];
    let score = summary
        .results
        .iter()
        .filter_map(|entry| entry.mean(data.metrics[0]))
        .fold(f64::MIN, f64::max);
    Ok(match &summary.results[..] {
        [only] => Timing { fit: only.seconds.fit, predict: only.seconds.predict, score },
        _ => Timing { fit: whole, predict: 0.0, score },
    })
}

fn print_timing(who: &str, Timing { fit, predict, score }: Timing, on_gpu: Timing) {
    let ratio = (fit + predict) / (on_gpu.fit + on_gpu.predict);
    println!(
        "  {who:12} fit {fit:8.3} s  predict {predict:8.3} s  score {score:.4}  {ratio:6.2}x the GPU's time"
    );
}

fn print_kernels(kernels: &[KernelTime]) {
    for KernelTime { name, launches, seconds, operations, bytes } in kernels {
        let giga = |count: &u64| *count as f64 / seconds / 1e9;
        println!(
            "  {name:52} {launches:6} launches {:10.2} ms {:10.1} GFLOP/s {:8.1} GB/s",
            seconds * 1e3,
            giga(operations),
            giga(bytes)
        );
    }
}
