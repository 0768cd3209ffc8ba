//! The memory that a job needs, against that which it may take.

use std::fmt;

use bytesize::ByteSize;

use crate::base::{Error, Result};

/// An estimate of the least memory in which a job can run, with one fit at a time and no caches.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Need {
    /// For the loaded data.
    pub data: u64,
    /// For the largest step beside it.
    pub work: u64,
    /// That step, as in `one fit of forest`.
    pub step: String,
}

impl Need {
    /// All of it.
    pub fn total(&self) -> u64 {
        self.data.saturating_add(self.work)
    }

    /// Refuses a job that does not fit in `memory` bytes.
    pub fn check(&self, memory: u64) -> Result<()> {
        if self.total() <= memory {
            return Ok(());
        }
        Err(Error::input(format!(
            "the job needs {self}, but `--memory` allows {} (by default, what is free or what Slurm \
             grants). Raise that, or use fewer rows, fewer columns or a smaller model",
            ByteSize(memory)
        )))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [total, data, work] = [self.total(), self.data, self.work].map(ByteSize);
        write!(f, "about {total} ({data} for the data, and {work} for {})", self.step)
    }
}
