//! Small functions that modules at every level need.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No lock in this crate guards anything that a panic could leave half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Does `work` on one of the pool's threads. Any other thread would sleep through each parallel
/// step in it, and have to be woken after.
pub(crate) fn on_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    rayon::scope(|_| work())
}

/// The items of `all` at these `indices`.
pub(crate) fn picked<T: Copy, C: FromIterator<T>>(all: &[T], indices: &[u32]) -> C {
    indices.iter().map(|&index| all[index as usize]).collect()
}

/// `count` with its noun, as in `1 fold` or `2 folds`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Says that `given` is no known `noun`, and offers the nearest name, or else the choices.
pub(crate) fn unknown<'a>(
    noun: &str,
    given: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> String {
    const LIKE_ENOUGH: f64 = 0.8;
    const MOST_LISTED: usize = 24;
    let known: Vec<&str> = known.into_iter().collect();
    let likeness = |name: &str| {
        let (given, name) = (given.to_lowercase(), name.to_lowercase());
        let is_one_slip = strsim::osa_distance(&given, &name) == 1 && name.len() > 1;
        strsim::jaro_winkler(&given, &name).max(if is_one_slip { LIKE_ENOUGH } else { 0.0 })
    };
    let scored = known.iter().rev().map(|&name| (likeness(name), name));
    match scored.max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((likeness, name)) if likeness >= LIKE_ENOUGH => {
            format!("unknown {noun} `{given}`; did you mean `{name}`?")
        }
        _ => {
            let listed = known[..known.len().min(MOST_LISTED)].join("`, `");
            let more = if known.len() > MOST_LISTED { ", ..." } else { "" };
            format!("unknown {noun} `{given}`; the choices are `{listed}`{more}")
        }
    }
}

/// `number` to six significant digits, without trailing zeros.
pub(crate) fn six_digits(number: f64) -> String {
    let rounded: f64 = format!("{number:.5e}").parse().unwrap_or(number);
    match rounded.abs() {
        0.0 => "0".into(),
        1e-4..1e6 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}

/// Ascending numbers as in `1-3,7`.
pub(crate) fn ranges(numbers: &[u32]) -> String {
    let runs = numbers.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    });
    runs.collect::<Vec<_>>().join(",")
}
