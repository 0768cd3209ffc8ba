//! Results go to standard output; notices and errors go to standard error.

use std::io::{self, Write};
use std::path::Path;

use crate::base::{Error, Result};
use crate::report::text::printable;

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
    aside(&format!("note: {}", printable(text)));
}

/// Reports the error that ends a command.
pub fn error(error: &Error) {
    let lines: Vec<_> =
        error.to_string().lines().map(|line| printable(line).into_owned()).collect();
    aside(&format!("error: {}", lines.join("\n")));
}

fn aside(line: &str) {
    // With standard error gone there is nobody left to tell.
    let _ = writeln!(io::stderr(), "{line}");
}
