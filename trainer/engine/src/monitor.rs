//! Watching a job from outside.

use crate::{Error, Metrics, Result};

/// Something that a job has done.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Event<'a> {
    /// Training starts or resumes, with this many steps behind it.
    Started(usize),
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
    /// A step is complete.
    Step(&'a Metrics),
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
