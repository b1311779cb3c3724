//! Watching a job from outside.

use std::path::Path;

use crate::prm_training::{FitMetrics, LabelMetrics};
use crate::{Error, Metrics, Result};

/// What the steps of a run do. Training a PRM may go through all three, in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// They train a policy.
    Policy,
    /// They sample solutions and label their steps.
    Labels,
    /// They fit a PRM to labelled steps.
    Prm,
}

/// Something that a job has done.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// A stage starts or resumes.
    Started {
        /// Which one.
        stage: Stage,
        /// Its run folder.
        dir: &'a Path,
        /// The steps behind it.
        done: usize,
        /// All of its steps.
        steps: usize,
    },
    /// So many of the rollouts now being sampled have ended.
    Sampled {
        /// Ended so far.
        done: usize,
        /// Asked for.
        total: usize,
    },
    /// So many of an update's micro-batches are done.
    Updated {
        /// Done so far.
        done: usize,
        /// In this update.
        total: usize,
    },
    /// A step of [`Stage::Policy`] is complete.
    Step(&'a Metrics),
    /// A step of [`Stage::Labels`] is complete.
    Labelled(&'a LabelMetrics),
    /// A step of [`Stage::Prm`] is complete.
    Fitted(&'a FitMetrics),
}

/// Follows a job's progress, and can stop it.
pub trait Monitor: Sync {
    /// Called as things happen.
    fn observe(&self, _event: Event) {}

    /// Asked after every token and micro-batch. Training then saves its last whole step and returns.
    fn should_stop(&self) -> bool {
        false
    }
}

/// Shows nothing and never stops.
#[derive(Clone, Copy, Debug, Default)]
pub struct Silent;

impl Monitor for Silent {}

pub(crate) fn proceed(monitor: &dyn Monitor) -> Result<()> {
    if monitor.should_stop() { Err(Error::Interrupted) } else { Ok(()) }
}
