//! The stated limits on input. Each lies far above real use, and `docs/data.md` lists them.

use crate::base::{Error, Result};

pub(super) const COLUMNS: usize = 1 << 24;
/// Columns with names and types of their own cost far more than those of a matrix.
pub(super) const NAMED_COLUMNS: usize = 1 << 20;
pub(super) const ROWS: usize = u32::MAX as usize - 1;
pub(super) const CELL_BYTES: usize = 1 << 20;
pub(super) const LINE_BYTES: usize = 128 << 20;
pub(super) const IMAGE_SIDE: u32 = 10_000;
pub(super) const CLASSES: usize = 100_000;
/// The different values that a nominal column may have, and their total length.
pub(super) const LEVELS: usize = 1 << 20;
/// Past this many, a column of an existing model takes no new ones.
pub(super) const LEARNED_LEVELS: usize = 1 << 16;
pub(super) const LEVEL_BYTES: usize = 64 << 20;
/// Squares and sums of numbers this large still fit in f64.
pub(super) const MAGNITUDE: f64 = 1e100;

const EXPANSION_RATIO: u64 = 500;
const EXPANSION_ALLOWANCE: u64 = 128 << 20;

pub(super) fn at_most(count: usize, limit: usize, what: &str) -> Result<()> {
    match count <= limit {
        true => Ok(()),
        false => Err(Error::input(format!("{count} {what} are more than the limit of {limit}"))),
    }
}

pub(super) fn check_expansion(packed: u64, unpacked: u64) -> Result<()> {
    if unpacked <= packed.saturating_mul(EXPANSION_RATIO).saturating_add(EXPANSION_ALLOWANCE) {
        return Ok(());
    }
    Err(Error::input(format!(
        "it expands past the limit of {EXPANSION_RATIO} times its size; \
         if it is sound, save it without compression"
    )))
}
