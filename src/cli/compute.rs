//! The flags of every command that computes.

use bytesize::ByteSize;
use clap::Args;

use crate::base::{Error, Result};
use crate::device::{Choice, Device, granted_cores};

/// Where and with how much to compute.
#[derive(Args)]
#[command(next_help_heading = "Computing")]
pub struct Compute {
    /// Where to compute: auto, cpu, gpu or gpu:N [default: auto]
    #[arg(long)]
    pub device: Option<Choice>,
    /// How many CPU threads to use [default: one per core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=4096))]
    threads: Option<u16>,
    /// A bound on the memory for data and work, such as 512MB or 8GiB [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<u64>,
    /// A bound on the GPU's buffers. Larger data streams through [default: 4GiB, or --memory if less]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    gpu_memory: Option<u64>,
}

fn parse_memory(text: &str) -> Result<u64, String> {
    match text.parse::<ByteSize>()? {
        size if size < ByteSize::mb(1) => Err("the least is 1MB; give a unit, as in 8GB".into()),
        size => Ok(size.as_u64()),
    }
}

impl Compute {
    /// Starts the threads and opens the device: the flag's, or else `otherwise`.
    pub fn open(&self, otherwise: Choice) -> Result<Device> {
        if let Some(threads) = self.threads.map(usize::from).or_else(granted_cores) {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build_global();
            pool.map_err(|cause| {
                Error::failed(format!("cannot start {threads} threads: {cause}"))
            })?;
        }
        Device::open_with_gpu_memory(self.device.unwrap_or(otherwise), self.memory, self.gpu_memory)
    }

    /// The flags that were given, but for the device, as another command would take them.
    pub fn flags(&self) -> Vec<String> {
        let given = [
            ("threads", self.threads.map(u64::from)),
            ("memory", self.memory),
            ("gpu-memory", self.gpu_memory),
        ];
        given.into_iter().filter_map(|(flag, value)| Some(format!("--{flag}={}", value?))).collect()
    }
}
