//! Writes a file so that readers see either all of it or what was there before.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

use super::{Error, Result};

/// Replaces the file at `path` with what `fill` writes, or leaves it alone if `fill` fails.
///
/// A link is followed and the old file's permissions are kept. A device or a pipe is written to
/// directly, as it cannot be replaced.
pub(crate) fn replace_file(path: &Path, fill: impl FnOnce(&mut File) -> Result<()>) -> Result<()> {
    let failed = |cause: io::Error| Error::writing(path, cause);
    let old = fs::metadata(path).ok();
    if old.as_ref().is_some_and(|old| !old.is_file()) {
        return fill(&mut File::create(path).map_err(failed)?);
    }
    let target = fs::canonicalize(path).or_else(|_| std::path::absolute(path)).map_err(failed)?;
    // Unlike a private temporary file, this one gets the permissions of any new file.
    let mut draft = (tempfile::Builder::new().prefix(".bakeoff-"))
        .make_in(target.parent().unwrap_or(&target), |path| File::create_new(path))
        .map_err(failed)?;
    if let Some(old) = old {
        draft.as_file().set_permissions(old.permissions()).map_err(failed)?;
    }
    fill(draft.as_file_mut())?;
    draft.as_file().sync_all().map_err(failed)?;
    draft.persist(&target).map(drop).map_err(|error| failed(error.error))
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
