//! Runs benches/peers/peers.py on a prepared workload.

use std::fs::File;
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::workload::Workload;
use crate::{Fallible, Timing};

/// The peer's timing, or why there is none.
pub fn run(
    script: &Path,
    peer: &str,
    workload: &Workload,
    folder: &Path,
    limit: Duration,
) -> Fallible<Timing> {
    let [job, output, errors] = ["job.json", "output", "errors"].map(|name| folder.join(name));
    let description = serde_json::json!({
        "train": folder.join("train.npz"),
        "test": folder.join("test.npz"),
        "model": workload.model,
        "metric": workload.metric(),
        "device": "gpu",
    });
    std::fs::write(&job, description.to_string())?;
    let mut python = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()));
    python.arg("-B").arg(script).arg(peer);
    let mut child = python
        .stdin(File::open(&job)?)
        .stdout(File::create(&output)?)
        .stderr(File::create(&errors)?)
        .spawn()?;
    let start = Instant::now();
    while child.try_wait()?.is_none() {
        if start.elapsed() > limit {
            child.kill()?;
            child.wait()?;
            return Err(format!("stopped after {} s", limit.as_secs()).into());
        }
        std::thread::sleep(Duration::from_millis(20));
    }
    let last_line = |path| {
        std::fs::read_to_string(path).map(|text| text.lines().last().unwrap_or_default().to_owned())
    };
    let complaint = last_line(errors)?;
    serde_json::from_str(&last_line(output)?).map_err(|_| complaint.into())
}
