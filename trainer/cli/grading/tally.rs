//! The counts that end a `score` or `verify`.

use progrs::Outcome;

const KINDS: [(Option<Outcome>, &str); 6] = [
    (Some(Outcome::Correct), "correct"),
    (Some(Outcome::Wrong), "wrong"),
    (Some(Outcome::NoAnswer), "no_answer"),
    (Some(Outcome::Undecided), "undecided"),
    (Some(Outcome::BadGold), "bad_gold"),
    (None, "excluded because a component failed"),
];

/// How many rollouts came to each of [`KINDS`].
#[derive(Default)]
pub struct Tally([u64; KINDS.len()]);

impl Tally {
    pub fn add(&mut self, outcome: Option<Outcome>) {
        self.0.iter_mut().zip(KINDS).for_each(|(count, (kind, _))| *count += u64::from(kind == outcome));
    }

    pub fn absorb(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(count, more)| *count += more);
    }

    pub fn log(&self) {
        let seen = self.0.iter().zip(KINDS).filter(|(count, _)| **count > 0);
        let parts: Vec<String> = seen.map(|(count, (_, name))| format!("{count} {name}")).collect();
        match self.0.iter().sum::<u64>() {
            0 => tracing::warn!("there was nothing to grade"),
            total => tracing::info!("{total} graded: {}", parts.join(", ")),
        }
    }
}
