/// Why a config cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{place}: {message}")]
pub struct ConfigError {
    /// Where the fault was written: `FILE:LINE`, `preset NAME:LINE` or `--set KEY=VALUE`.
    pub place: String,
    /// What is wrong, starting with the dotted key if there is one.
    pub message: String,
}

impl ConfigError {
    pub(super) fn new(place: impl Into<String>, message: impl Into<String>) -> Self {
        Self { place: place.into(), message: message.into() }
    }
}
