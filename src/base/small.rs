//! Small functions that modules at every level need.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock in this crate guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The items of `all` at these `indices`.
pub(crate) fn picked<T: Copy, C: FromIterator<T>>(all: &[T], indices: &[u32]) -> C {
    indices.iter().map(|&index| all[index as usize]).collect()
}

/// `count` with its noun, as in `1 fold` or `2 folds`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
