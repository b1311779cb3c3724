use std::io;
use std::path::{Path, PathBuf};

use super::FORMAT_VERSION;

/// Why a run folder cannot be opened or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum RunError {
    #[error("{dir} is not empty and is not a progrs run; choose another folder with --out")]
    NotARun { dir: PathBuf },
    #[error("another process is using the run in {dir}")]
    Locked { dir: PathBuf },
    #[error("the run in {dir} has format version {found}, and this progrs reads version {FORMAT_VERSION}")]
    Version { dir: PathBuf, found: u64 },
    #[error(
        "the run in {dir} was started with other settings or inputs:\n  {}\n\
         Change them back to resume it, or start a new run with --out",
        differences.join("\n  ")
    )]
    Changed { dir: PathBuf, differences: Vec<String> },
    #[error("the run in {dir} has already done {done} steps, so train.steps cannot be {steps}")]
    FewerSteps { dir: PathBuf, done: usize, steps: usize },
    #[error(
        "the run in {dir} finished at step {step}; raise train.steps to go on, or start a new run with --out"
    )]
    Finished { dir: PathBuf, step: usize },
    #[error("the run in {dir} finished at step {step}, and cannot go on without that step's checkpoint")]
    NoCheckpoint { dir: PathBuf, step: usize },
    #[error("{path} is damaged: {problem}")]
    Damaged { path: PathBuf, problem: String },
    #[error("could not save {path}: {cause}")]
    Save { path: PathBuf, cause: progrs_core::Error },
    #[error("{path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

/// Names the file of an I/O error.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, RunError>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T, RunError> {
        self.map_err(|cause| RunError::Io { path: path.into(), cause })
    }
}
