//! What can go wrong while a model is loaded, run or saved.

use std::fmt::Display;
use std::io;
use std::path::{Path, PathBuf};

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to load, run or save a model. Each message is complete without its source.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model is neither in a folder, nor in the cache, nor to be had from the hub.
    #[error("cannot get the model `{id}`: {cause}")]
    Unavailable {
        /// The folder or hub name that was asked for.
        id: String,
        /// What was tried, and what came of it.
        cause: String,
    },
    /// A file could not be read or written.
    #[error("{}: {cause}", path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The operating system's reason.
        cause: io::Error,
    },
    /// A file of the model is damaged, or contradicts another.
    #[error("{}: {cause}", path.display())]
    Malformed {
        /// The file, or the folder if the fault lies between files.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// The model needs something that the decoder does not compute.
    #[error("{}: {feature} is not supported", path.display())]
    Unsupported {
        /// The file that asks for it.
        path: PathBuf,
        /// The feature, with the key that turns it on.
        feature: String,
    },
    /// An argument does not fit the model.
    #[error("{0}")]
    Invalid(String),
    /// The device is not there, or cannot be trusted.
    #[error("{0}")]
    Device(String),
    /// A GPU's memory is full.
    #[error("the GPU is out of memory")]
    OutOfMemory,
    /// A tensor operation failed.
    #[error(transparent)]
    Candle(candle_core::Error),
}

impl From<candle_core::Error> for Error {
    fn from(error: candle_core::Error) -> Self {
        // The driver's and cuBLAS's codes lie under several wrappers, whose types only a CUDA build has.
        let text = error.to_string();
        match ["CUDA_ERROR_OUT_OF_MEMORY", "CUBLAS_STATUS_ALLOC_FAILED"]
            .iter()
            .any(|code| text.contains(code))
        {
            true => Self::OutOfMemory,
            false => Self::Candle(error),
        }
    }
}

impl Error {
    pub(crate) fn io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Io { path: path.to_owned(), cause }
    }

    pub(crate) fn malformed(path: &Path, cause: impl Display) -> Self {
        Self::Malformed { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn unsupported(path: &Path, feature: impl Display) -> Self {
        Self::Unsupported { path: path.to_owned(), feature: feature.to_string() }
    }
}
