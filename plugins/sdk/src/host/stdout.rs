//! Keeps what plugins print out of a program's output.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::OnceLock;

use super::child::succeeded;

static RESERVED: OnceLock<File> = OnceLock::new();

/// The real standard output, which the program should write its data to from now on.
///
/// If a library is later loaded in process, descriptor 1 is joined to standard error for good, so that
/// nothing which the library prints, from any thread at any time, lands among that data.
pub fn reserve_stdout() -> io::Result<&'static File> {
    if let Some(reserved) = RESERVED.get() {
        return Ok(reserved);
    }
    #[allow(clippy::disallowed_methods, reason = "this is the one way to it")]
    let real = io::stdout().as_fd().try_clone_to_owned()?;
    Ok(RESERVED.get_or_init(|| real.into()))
}

/// Joins descriptor 1 to standard error, if the program has reserved its standard output.
pub fn divert() -> io::Result<()> {
    if RESERVED.get().is_none() {
        return Ok(());
    }
    // SAFETY: descriptor 1 stays open, so whatever holds it can still write to it.
    succeeded(unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) })
}
