//! Writes a file so that readers see either all of it or what was there before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{Error, Result};

/// Replaces the file at `path` with what `fill` writes, or leaves it alone if `fill` fails.
///
/// A link is followed and the old file's permissions are kept. A device or a pipe is written to
/// directly, as it cannot be replaced.
pub(crate) fn replace_file(
    path: &Path,
    fill: impl FnOnce(&mut Draft<'_>) -> Result<()>,
) -> Result<()> {
    let failed = |cause: io::Error| Error::writing(path, cause);
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&mut Draft::of(&File::create(path).map_err(failed)?));
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    // Unlike a private temporary file, this one gets the permissions of any new file.
    let draft = (tempfile::Builder::new().prefix(".bakeoff-"))
        .make_in(target.parent().unwrap_or(&target), |path| File::create_new(path))
        .map_err(failed)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions()).map_err(failed)?;
    }
    fill(&mut Draft::of(draft.as_file()))?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&target).map(drop).map_err(|error| failed(error.error))
}

/// A new file that sends its bytes on to the disk as they come, so that few are left to wait for.
pub(crate) struct Draft<'a> {
    file: &'a File,
    unsent: usize,
}

impl<'a> Draft<'a> {
    const STEP_BYTES: usize = 1 << 20;

    fn of(file: &'a File) -> Self {
        Self { file, unsent: 0 }
    }
}

impl Write for Draft<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.file.write(&bytes[..bytes.len().min(Self::STEP_BYTES - self.unsent)])?;
        self.unsent = (self.unsent + count) % Self::STEP_BYTES;
        #[cfg(target_os = "linux")]
        if self.unsent == 0 {
            let descriptor = std::os::fd::AsRawFd::as_raw_fd(self.file);
            // SAFETY: the call touches no memory. Any failure shows again when the file is synced.
            unsafe { libc::sync_file_range(descriptor, 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
        }
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// [`replace_file`] with content that is at hand.
pub(crate) fn replace_bytes(path: &Path, bytes: &[u8]) -> Result<()> {
    replace_file(path, |file| file.write_all(bytes).map_err(|cause| Error::writing(path, cause)))
}

/// Waits until no other process holds the file at `path`, and holds it while the result lives, so
/// that each of two who read and replace it builds on the other's work.
///
/// It gives `None` where there are no advisory locks: on Windows, and on some network file systems.
pub(crate) fn hold_file(path: &Path) -> Option<File> {
    #[cfg(unix)]
    while path.is_file() {
        use std::os::unix::fs::MetadataExt;
        let file = File::options().read(true).write(true).open(path).ok()?;
        file.lock().ok()?;
        // The last holder may have put a new file in its place.
        if file.metadata().ok()?.ino() == fs::metadata(path).ok()?.ino() {
            return Some(file);
        }
    }
    #[cfg(not(unix))]
    let _ = path;
    None
}
