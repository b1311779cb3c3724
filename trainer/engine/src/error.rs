//! Why a job could not start or go on.

use progrs_core::PipelineError;
use progrs_study::problems::DataError;
use progrs_study::run::RunError;

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure to prepare, train or evaluate.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The model could not be loaded or run.
    #[error(transparent)]
    Model(#[from] progrs_model::Error),
    /// Problems could not be read.
    #[error(transparent)]
    Data(#[from] DataError),
    /// A file of solutions could not be read.
    #[error(transparent)]
    Row(#[from] progrs_study::rows::RowError),
    /// The run folder could not be opened or written.
    #[error(transparent)]
    Run(#[from] RunError),
    /// An evaluation's folder could not be opened or written.
    #[error(transparent)]
    Eval(#[from] progrs_study::eval::FolderError),
    /// A reward component failed.
    #[error(transparent)]
    Reward(#[from] PipelineError),
    /// Settings that are valid alone do not fit each other, the model or the data.
    #[error("{0}")]
    Invalid(String),
    /// Training diverged. Nothing of it was saved.
    #[error("{0} not finite, so nothing was updated or saved; a lower train.learning_rate may help")]
    NotFinite(&'static str),
    /// The run has taken all of its steps, and no rollout of any had an advantage. Its folder is finished.
    #[error(
        "nothing was trained: no rollout had an advantage up to step {steps}, so the model learnt nothing. `progrs show {dir}` \
         prints the rollouts, and `progrs report {dir}` repeats the warnings"
    )]
    NothingTrained {
        /// The run's folder.
        dir: std::path::PathBuf,
        /// All of its steps.
        steps: usize,
    },
    /// A GPU's memory is full. The run's last checkpoint is as it was.
    #[error(
        "the GPU ran out of memory while {doing}; any checkpoint is kept. {advice}. `progrs check` estimates the memory"
    )]
    OutOfMemory {
        /// What needed more.
        doing: &'static str,
        /// The settings that make it need less.
        advice: &'static str,
    },
    /// The [`Monitor`](crate::Monitor) asked to stop.
    #[error("interrupted")]
    Interrupted,
}
