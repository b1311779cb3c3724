//! The time that a run has left: its steps at their recent pace, and the evaluations that are still to come.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

/// The steps that the pace is the mean of. Rollouts grow or shrink as a policy learns.
const RECENT: usize = 10;

pub struct Pace {
    done: usize,
    steps: usize,
    /// `eval.every`, if anything is evaluated.
    evaluates_every: Option<usize>,
    step_seconds: VecDeque<f64>,
    /// The longest time between two steps, which is that of an evaluation if there has been one.
    pause_seconds: f64,
    last_step: Instant,
}

impl Pace {
    pub fn new(done: usize, steps: usize, evaluates_every: Option<usize>) -> Self {
        Self {
            done,
            steps,
            evaluates_every,
            step_seconds: VecDeque::new(),
            pause_seconds: 0.0,
            last_step: Instant::now(),
        }
    }

    /// A step has just ended, which took so long itself.
    pub fn step(&mut self, seconds: f64) {
        let since = std::mem::replace(&mut self.last_step, Instant::now()).elapsed();
        self.add(seconds, since.as_secs_f64() - seconds);
    }

    fn add(&mut self, step_seconds: f64, pause_seconds: f64) {
        self.done += 1;
        self.pause_seconds = self.pause_seconds.max(pause_seconds);
        self.step_seconds.push_front(step_seconds);
        self.step_seconds.truncate(RECENT);
    }

    /// `None` before the first step, and after the last.
    pub fn left(&self) -> Option<Duration> {
        let mean = self.step_seconds.iter().sum::<f64>() / self.step_seconds.len() as f64;
        let steps = self.steps.checked_sub(self.done).filter(|&left| left > 0)?;
        let evaluations = match self.evaluates_every {
            None => 0,
            Some(0) => 1,
            Some(every) => 1 + (self.steps - 1) / every - (self.done.max(1) - 1) / every,
        };
        Duration::try_from_secs_f64(mean * steps as f64 + self.pause_seconds * evaluations as f64).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_evaluation_counts_once_for_each_that_is_to_come_and_not_for_each_step() {
        let left = |every| {
            let mut pace = Pace::new(0, 40, every);
            assert_eq!(pace.left(), None);
            pace.add(5.0, 60.0);
            pace.add(3.0, 0.0);
            pace.left().unwrap().as_secs()
        };
        assert_eq!([None, Some(0), Some(10)].map(left), [152, 152 + 60, 152 + 4 * 60]);
    }
}
