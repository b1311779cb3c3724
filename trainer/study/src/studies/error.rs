use std::path::PathBuf;

use super::FORMAT_VERSION;
use crate::run::RunError;

/// Why a study's folder cannot be opened or written.
#[derive(Debug, thiserror::Error)]
#[allow(missing_docs, reason = "the messages say what each field is")]
pub enum StudyError {
    #[error("{dir} is not empty and is not a progrs study; choose another folder with --out")]
    NotAStudy { dir: PathBuf },
    #[error("another process is running the study in {dir}")]
    Locked { dir: PathBuf },
    #[error("the study in {dir} has format version {found}, and this progrs reads version {FORMAT_VERSION}")]
    Version { dir: PathBuf, found: u64 },
    #[error(transparent)]
    Files(#[from] RunError),
}
