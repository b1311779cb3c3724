//! The PROGRS trainer: rollouts, loss, optimiser, checkpoints and evaluation.
