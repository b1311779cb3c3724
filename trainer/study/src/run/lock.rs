//! One writer at a time.

use std::fs::{File, TryLockError};
use std::io::ErrorKind;
use std::path::Path;

use super::RunError;
use super::error::At;

pub(crate) const FILE: &str = ".progrs.lock";

/// An advisory lock, which the system drops when the process dies. Its file stays, and means nothing alone.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    pub fn take(dir: &Path) -> Result<Self, RunError> {
        let path = dir.join(FILE);
        let file = File::options().append(true).create(true).open(&path).at(&path)?;
        match file.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(RunError::Locked { dir: dir.into() }),
            // Some cluster file systems are mounted without locks.
            Err(TryLockError::Error(error)) if error.kind() == ErrorKind::Unsupported => {
                tracing::warn!(
                    "{} has no file locks, so nothing keeps a second process out of it",
                    dir.display()
                );
            }
            Err(TryLockError::Error(error)) => return Err(error).at(&path),
        }
        Ok(Self(file))
    }

    pub fn share(&self) -> std::io::Result<File> {
        self.0.try_clone()
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while another thread is between a fork and its exec.
        let _ = self.0.unlock();
    }
}
