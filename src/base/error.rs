//! The crate's one error type.

use std::fmt;
use std::path::Path;

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Whose move it is after an error.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The command, experiment file, data or model file is at fault.
    Input,
    /// The input was sound, but the work could not be done.
    Failed,
    /// The GPU was lost or ran out of memory. The CPU could still do the work.
    Gpu,
    /// A [`Stop`](super::Stop) ended the work.
    Stopped,
}

/// A message for the user that names what went wrong and where.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

impl Error {
    /// An error of kind [`ErrorKind::Input`].
    pub fn input(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Input, message)
    }

    /// An error of kind [`ErrorKind::Failed`].
    pub fn failed(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Failed, message)
    }

    /// An error of kind [`ErrorKind::Gpu`].
    pub fn gpu(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Gpu, message)
    }

    /// An error of kind [`ErrorKind::Stopped`].
    pub fn stopped(message: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Stopped, message)
    }

    /// A file of the user's could not be read.
    pub fn reading(path: &Path, cause: impl fmt::Display) -> Self {
        Self::input(format!("cannot read {}: {cause}", path.display()))
    }

    /// A file of ours could not be written.
    pub(crate) fn writing(path: &Path, cause: impl fmt::Display) -> Self {
        Self::failed(format!("cannot write {}: {cause}", path.display()))
    }

    fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let message = message.to_string();
        Self { kind, message }
    }

    /// Puts the place in front of the message, as `place: message`.
    #[must_use]
    pub fn at(self, place: impl fmt::Display) -> Self {
        Self::new(self.kind, format!("{place}: {}", self.message))
    }

    /// Whose move it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
