//! The CPU or one GPU. The only user of wgpu.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::base::{Error, Result};

/// Which device the user asked for: `auto`, `cpu`, `gpu` or `gpu:N`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Choice {
    /// A hardware GPU where a job is large enough to gain, and otherwise the CPU.
    #[default]
    Auto,
    /// The CPU alone.
    Cpu,
    /// The adapter with this number in `bakeoff devices`, or the best one. It may be software.
    Gpu(Option<usize>),
}

impl FromStr for Choice {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let numbered = text.strip_prefix("gpu:").and_then(|number| number.parse().ok());
        match text {
            "auto" => Ok(Self::Auto),
            "cpu" => Ok(Self::Cpu),
            "gpu" => Ok(Self::Gpu(None)),
            _ if numbered.is_some() => Ok(Self::Gpu(numbered)),
            _ => Err(Error::input(format!(
                "unknown device `{text}`; expected `auto`, `cpu`, `gpu` or `gpu:N`"
            ))),
        }
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Auto => f.write_str("auto"),
            Self::Cpu => f.write_str("cpu"),
            Self::Gpu(None) => f.write_str("gpu"),
            Self::Gpu(Some(number)) => write!(f, "gpu:{number}"),
        }
    }
}

impl TryFrom<String> for Choice {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Choice> for String {
    fn from(choice: Choice) -> Self {
        choice.to_string()
    }
}

/// What has been asked of the GPU so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counters {
    /// Kernel launches.
    pub dispatches: u64,
    /// Batches of launches handed to the driver.
    pub submits: u64,
    /// Waits for results.
    pub readbacks: u64,
    /// Bytes sent to the GPU.
    pub bytes_uploaded: u64,
    /// Bytes read from it.
    pub bytes_read: u64,
}

/// The device that did some work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Description {
    /// `cpu` or `gpu`.
    pub kind: String,
    /// The adapter's name, or the CPU's instruction set and thread count.
    pub name: String,
}

/// Where ops run. Cloning shares the device.
#[derive(Clone, Debug)]
pub struct Device {}

impl Device {
    /// The CPU alone.
    pub fn cpu() -> Self {
        Self {}
    }

    /// Opens the chosen device. `memory` bounds, in bytes, the working buffers of an op.
    pub fn open(_choice: Choice, _memory: Option<u64>) -> Result<Self> {
        Ok(Self {})
    }

    /// The same device with a record of its own, so that [`Device::used`] speaks of one job.
    #[must_use]
    pub fn for_job(&self) -> Self {
        Self {}
    }

    /// The GPU if an op ran on it through this handle or a job made from it, and otherwise the CPU.
    pub fn used(&self) -> Description {
        Description { kind: "cpu".into(), name: "cpu".into() }
    }

    /// The bytes that working buffers may take.
    pub fn memory(&self) -> u64 {
        1 << 30
    }

    /// What has been asked of the GPU so far.
    pub fn counters(&self) -> Counters {
        Counters::default()
    }

    /// Why `auto` gave up the GPU and went on with the CPU, if it did.
    pub fn fallback_reason(&self) -> Option<String> {
        None
    }
}
