//! Loads a data set.

use super::{Dataset, Source};
use crate::base::{Error, Result, Task};

/// Reads a data set. `hint` settles the task when the target holds whole numbers.
pub fn load(source: &Source, _hint: Option<Task>, _seed: u64) -> Result<Dataset> {
    source.check()?;
    Err(Error::failed("no reader is built yet"))
}
