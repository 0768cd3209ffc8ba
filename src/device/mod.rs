//! The CPU or one GPU: typed buffers, queued work, reads, pipelines and counters.
//! The only user of wgpu.

mod adapters;
mod allowance;
mod choice;
mod commands;
mod gpu;
mod remembered;
mod resident;
mod speeds;

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use crate::base::{Error, ErrorKind, Result, Stop, lock};
pub use adapters::{Adapter, adapters};
pub(crate) use allowance::{free_memory, granted_cores};
pub use choice::Choice;
pub use commands::KernelTime;
pub(crate) use commands::{Bound, Commands, Cost, Launch, MOST_WORKGROUPS};
pub use gpu::Counters;
pub(crate) use gpu::{Buffer, Gpu, Kernel};
use speeds::Speeds;

/// The bound where nothing better is known. No graphics API says how much of a card is free.
const USUAL_MEMORY: u64 = 4 << 30;

/// Under `auto`, work that the CPU would finish sooner than this does not pay for looking for a GPU.
const WORTH_STARTING_SECONDS: f64 = 0.3;
/// The same for sending one op to it.
const WORTH_SENDING_SECONDS: f64 = 0.01;

/// The device that did some work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// `cpu` or `gpu`.
    pub kind: String,
    /// The adapter's name, or the CPU's architecture and thread count.
    pub name: String,
}

/// Where ops run. Cloning shares the device.
#[derive(Clone, Debug)]
pub struct Device {
    shared: Arc<Shared>,
    job: Arc<Job>,
    stop: Stop,
    memory: u64,
    group: Option<Group>,
}

#[derive(Clone, Copy, Debug)]
struct Group {
    fits: usize,
    finds_gpu_running: bool,
}

#[derive(Debug)]
struct Shared {
    /// Whether each op chooses by its size, and a failed GPU hands over to the CPU.
    automatic: bool,
    gpu_memory: u64,
    /// What `auto` may use, once an op has been large enough to look.
    hardware: OnceLock<Option<(Adapter, Speeds)>>,
    /// Under `auto` this stays unset until an op is large enough.
    gpu: OnceLock<Option<Gpu>>,
    fallback_reason: OnceLock<String>,
}

#[derive(Debug, Default)]
struct Job {
    used_gpu: AtomicBool,
    parent: Option<Arc<Job>>,
}

impl Device {
    /// The CPU alone, with 4 GiB for working buffers.
    pub fn cpu() -> Self {
        Self::new(false, USUAL_MEMORY, 0, None.into())
    }

    /// Opens the chosen device. `memory` bounds the bytes that work may take, and defaults to those
    /// that are free. A GPU gets up to 4 GiB of them.
    pub fn open(choice: Choice, memory: Option<u64>) -> Result<Self> {
        Self::open_with_gpu_memory(choice, memory, None)
    }

    /// The same with a bound of its own on the GPU's buffers.
    pub fn open_with_gpu_memory(
        choice: Choice,
        memory: Option<u64>,
        on_gpu: Option<u64>,
    ) -> Result<Self> {
        let memory = memory.unwrap_or_else(free_memory);
        let on_gpu = on_gpu.unwrap_or(memory.min(USUAL_MEMORY));
        let gpu = match choice {
            Choice::Auto => OnceLock::new(),
            Choice::Cpu => None.into(),
            Choice::Gpu(number) => Some(Gpu::open(&adapters::numbered(number)?, on_gpu)?).into(),
        };
        Ok(Self::new(choice == Choice::Auto, memory, on_gpu, gpu))
    }

    fn new(automatic: bool, memory: u64, gpu_memory: u64, gpu: OnceLock<Option<Gpu>>) -> Self {
        let (hardware, fallback_reason) = Default::default();
        let shared = Arc::new(Shared { automatic, gpu_memory, hardware, gpu, fallback_reason });
        Self { shared, job: Arc::default(), stop: Stop::default(), memory, group: None }
    }

    /// The same device, on which work may take only `memory` bytes of the host.
    #[must_use]
    pub fn within(&self, memory: u64) -> Self {
        Self { memory, ..self.clone() }
    }

    /// The same device for a group of so many like `fits`. Under `auto` they pay for starting the GPU
    /// together, and all of them choose alike.
    #[must_use]
    pub(crate) fn for_group(&self, fits: usize) -> Self {
        Self {
            group: Some(Group { fits, finds_gpu_running: self.running_gpu().is_some() }),
            ..self.clone()
        }
    }

    /// Whether ops that would take the CPU so many `seconds` are likely to run on a GPU.
    pub(crate) fn expects_gpu(&self, seconds: f64) -> bool {
        if self.shared.automatic {
            self.is_worthwhile(seconds)
        } else {
            self.running_gpu().is_some()
        }
    }

    /// The same device with a record of its own, so that [`Device::used`] speaks of one job.
    #[must_use]
    pub(crate) fn for_job(&self) -> Self {
        let job = Job { used_gpu: AtomicBool::new(false), parent: Some(self.job.clone()) };
        Self { job: Arc::new(job), ..self.clone() }
    }

    /// The same device, on which work ends with an error once `stop` fires.
    #[must_use]
    pub fn until(&self, stop: &Stop) -> Self {
        Self { stop: stop.clone(), ..self.clone() }
    }

    /// What every loop that can run for long polls, as in `device.stop().check()?`.
    pub fn stop(&self) -> &Stop {
        &self.stop
    }

    /// The GPU if an op ran on it through this handle or a job made from it, and otherwise the CPU.
    pub fn used(&self) -> Description {
        match self.running_gpu().filter(|_| self.job.used_gpu.load(Ordering::Relaxed)) {
            Some(gpu) => Description { kind: "gpu".into(), name: gpu.adapter().name.clone() },
            None => Description { kind: "cpu".into(), name: cpu_name() },
        }
    }

    /// The bytes of the host that work on it may take.
    pub fn memory(&self) -> u64 {
        self.memory
    }

    /// What has been asked of the GPU so far.
    pub fn counters(&self) -> Counters {
        self.running_gpu().map(Gpu::counters).unwrap_or_default()
    }

    /// Why `auto` gave up the GPU and went on with the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<String> {
        self.shared.fallback_reason.get().cloned()
    }

    /// Runs `work`, timing each kernel that it launches on the GPU's own clock. The list is empty
    /// without a running GPU that has one.
    pub fn profile<T>(&self, work: impl FnOnce() -> T) -> (T, Vec<KernelTime>) {
        let Some(gpu) = self.running_gpu() else { return (work(), Vec::new()) };
        *lock(&gpu.profile) = Some(Vec::new());
        (work(), lock(&gpu.profile).take().unwrap_or_default())
    }

    /// Runs an op's GPU body, unless the op should run on the CPU, which `None` tells it to do.
    /// The body may decline in the same way. `saving` is the op's guess at the CPU seconds that a
    /// GPU would save.
    pub(crate) fn offload<T>(
        &self,
        saving: f64,
        body: impl FnOnce(&Gpu) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        self.stop.check()?;
        let Some(gpu) = self.gpu_for(saving) else { return Ok(None) };
        let outcome = gpu.guarded(|| body(gpu));
        match outcome {
            Ok(Some(_)) => std::iter::successors(Some(&self.job), |job| job.parent.as_ref())
                .for_each(|job| job.used_gpu.store(true, Ordering::Relaxed)),
            Err(error) if self.shared.automatic && error.kind() == ErrorKind::Gpu => {
                self.give_up(&error);
                return Ok(None);
            }
            _ => {}
        }
        outcome
    }

    fn gpu_for(&self, saving: f64) -> Option<&Gpu> {
        if self.shared.automatic && self.is_worthwhile(saving) {
            return self.started(&self.hardware()?.0);
        }
        self.running_gpu().filter(|_| !self.shared.automatic)
    }

    /// Whether `auto` takes the GPU for an op that states this `saving`.
    fn is_worthwhile(&self, saving: f64) -> bool {
        let Group { fits, finds_gpu_running } = self
            .group
            .unwrap_or(Group { fits: 1, finds_gpu_running: self.running_gpu().is_some() });
        let repays = |each: f64, start: f64| finds_gpu_running || each * fits as f64 > start;
        self.shared.fallback_reason.get().is_none()
            && saving >= WORTH_SENDING_SECONDS
            && repays(saving, WORTH_STARTING_SECONDS)
            && self.hardware().is_some_and(|(_, speeds)| {
                let gain = speeds.gain(saving, rayon::current_num_threads());
                gain > 0.0 && repays(gain, speeds.start_seconds)
            })
    }

    /// The best hardware adapter. It is opened only if it has never been measured.
    fn hardware(&self) -> Option<&(Adapter, Speeds)> {
        const QUESTION: &str = "speeds";
        let find = || {
            let (adapter, start) = (adapters::hardware()?, Instant::now());
            let speeds = adapter.recalled(QUESTION).or_else(|| {
                let gpu = self.started(&adapter)?;
                let measure =
                    || gpu.guarded(|| Speeds::measure(gpu, start.elapsed().as_secs_f64()));
                gpu.remembered(QUESTION, measure).inspect_err(|error| self.give_up(error)).ok()
            })?;
            Some((adapter, speeds))
        };
        self.shared.hardware.get_or_init(find).as_ref()
    }

    fn started(&self, adapter: &Adapter) -> Option<&Gpu> {
        let open =
            || Gpu::open(adapter, self.shared.gpu_memory).inspect_err(|it| self.give_up(it)).ok();
        self.shared.gpu.get_or_init(open).as_ref()
    }

    fn give_up(&self, error: &Error) {
        self.shared.fallback_reason.get_or_init(|| error.to_string());
    }

    fn running_gpu(&self) -> Option<&Gpu> {
        self.shared.gpu.get()?.as_ref()
    }
}

/// The CPU as results and `bakeoff devices` name it.
pub fn cpu_name() -> String {
    match rayon::current_num_threads() {
        1 => format!("{}, 1 thread", std::env::consts::ARCH),
        threads => format!("{}, {threads} threads", std::env::consts::ARCH),
    }
}

/// A GPU for a test. Without an adapter it says that the test is skipped, or panics if
/// `BAKEOFF_REQUIRE_GPU=1`.
#[doc(hidden)]
pub fn for_tests() -> Option<Device> {
    for_tests_within(USUAL_MEMORY)
}

/// [`for_tests`] under a memory bound, which makes ops work in chunks.
#[doc(hidden)]
pub fn for_tests_within(memory: u64) -> Option<Device> {
    use std::io::Write;
    let skip = |error: &Error| {
        let required = std::env::var_os("BAKEOFF_REQUIRE_GPU").is_some_and(|value| value == "1");
        assert!(!required, "BAKEOFF_REQUIRE_GPU=1, but {error}");
        // The test harness would swallow `eprintln!`.
        let test = std::thread::current();
        let _ = writeln!(
            std::io::stderr(),
            "skipped the GPU in {}: {error}",
            test.name().unwrap_or("a test")
        );
    };
    Device::open(Choice::Gpu(None), Some(memory)).inspect_err(skip).ok()
}

#[cfg(test)]
mod tests;
