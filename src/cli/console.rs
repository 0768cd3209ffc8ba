//! Results go to standard output; notices and errors go to standard error.

use std::io::{self, Write};
use std::path::Path;

use indicatif::ProgressBar;

use crate::base::{Error, Result};
use crate::device::Device;
use crate::experiment::Plan;
use crate::report::text::printable;
use crate::solvers::Watcher;

/// Writes a result. A reader that has gone away, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    print_bytes(text.as_bytes()).map(drop)
}

/// Writes part of a result, and tells whether anyone is still reading.
pub fn print_bytes(bytes: &[u8]) -> Result<bool> {
    let mut out = io::stdout().lock();
    match out.write_all(bytes).and_then(|()| out.flush()) {
        Ok(()) => Ok(true),
        Err(cause) if cause.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        Err(cause) => Err(Error::writing(Path::new("standard output"), cause)),
    }
}

/// Tells the user something that is not a result.
pub fn notice(text: &str) {
    aside(&format!("note: {text}"));
}

/// Tells the user how each of a plan's data sets was read.
pub fn data_notices(plan: &Plan<'_>) {
    for data in plan.data.iter().map(|data| &data.summary) {
        data.notices.iter().for_each(|text| notice(&format!("{}: {text}", data.name)));
    }
}

/// Says so if `auto` had to give up the GPU.
pub fn fallback(device: &Device) {
    if let Some(reason) = device.fallback_reason() {
        notice(&format!("the work was finished on the CPU: {reason}"));
    }
}

/// Shows the latest epoch and its losses as the message of `bar`.
pub fn epochs_on(bar: &ProgressBar) -> Watcher {
    if bar.is_hidden() {
        return Watcher::default();
    }
    let bar = bar.clone();
    Watcher::new(move |epoch| bar.set_message(epoch.to_string()))
}

/// Reports the error that ends a command.
pub fn error(error: &Error) {
    format!("error: {error}").lines().for_each(aside);
}

/// Writes one line to standard error.
pub fn aside(line: &str) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{}", printable(line));
}
