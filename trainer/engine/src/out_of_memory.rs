//! What to lower when a GPU has too little memory.

use crate::Error;

/// What a GPU can run out of memory in.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Loading,
    Sampling,
    Updating,
    Scoring,
}

impl Phase {
    /// The error, with the settings to lower if it is a lack of memory.
    pub fn blame(self, error: impl Into<Error>) -> Error {
        let (doing, advice) = match self {
            Self::Loading => (
                "loading a model",
                "Train adapters with lora.rank, give a PRM another reward.scorer.device, or free the card of other programs",
            ),
            Self::Sampling => ("sampling", "Lower rollout.batch_size; a run still resumes"),
            Self::Updating => (
                "updating the weights",
                "Lower train.activation_gib, or train.micro_batch_tokens; a run still resumes",
            ),
            Self::Scoring => (
                "the PRM was scoring",
                "Lower reward.scorer.batch_tokens, or choose another reward.scorer.device; a run still resumes",
            ),
        };
        match error.into() {
            Error::Model(progrs_model::Error::OutOfMemory) => Error::OutOfMemory { doing, advice },
            error => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_memory_names_the_setting_to_lower() {
        let message = |phase: Phase, cause: &'static str| {
            phase
                .blame(progrs_model::Error::from(candle_core::Error::msg(cause).context("swiglu")))
                .to_string()
        };
        let full = r#"DriverError(CUDA_ERROR_OUT_OF_MEMORY, "out of memory")"#;
        assert!(message(Phase::Sampling, full).contains("Lower rollout.batch_size"));
        assert!(
            message(Phase::Updating, "CublasError(CUBLAS_STATUS_ALLOC_FAILED)")
                .contains("Lower train.activation_gib")
        );
        assert!(!message(Phase::Updating, "DriverError(CUDA_ERROR_ILLEGAL_ADDRESS)").contains("Lower"));
    }
}
