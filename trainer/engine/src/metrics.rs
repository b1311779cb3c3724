//! A line of `metrics.jsonl`.

use progrs_core::Outcome;
use progrs_study::monitors::Monitors;
use serde::Serialize;

use crate::learner::UpdateMetrics;
use crate::rollouts::{Episode, Rollouts};

/// What one step did. A mean over no rollouts is `None`.
#[derive(Clone, Debug, Serialize)]
pub struct Metrics {
    /// From 1.
    pub step: usize,
    /// The wall time of sampling, reward and update together.
    pub step_seconds: f64,
    /// The completion tokens with a non-zero advantage.
    pub trained_tokens: usize,
    /// The share of rollouts that are right.
    pub accuracy: Option<f64>,
    /// The mean number of tokens in a completion.
    pub mean_length: Option<f64>,
    /// The share of rollouts that hit the length limit.
    pub cut_off: Option<f64>,
    /// The share of rollouts in which the verifier found no answer.
    pub no_answer: Option<f64>,
    /// The policy's mean entropy per sampled token, in nats.
    pub entropy: Option<f64>,
    /// Signs of reward hacking.
    #[serde(flatten)]
    pub monitors: Monitors,
    /// The rollouts that were sampled.
    pub rollouts: usize,
    /// Their tokens.
    pub sampled_tokens: usize,
    /// The rollouts that a component failed on. They are in none of the means.
    pub excluded: usize,
    /// The rollouts whose gold the verifier could not read.
    pub bad_gold: usize,
    /// The groups that dynamic sampling dropped.
    pub dropped_groups: usize,
    /// The problems that were passed over because their prompts are too long.
    pub skipped_prompts: usize,
    /// The rollouts that were longer than the PRM's context, and whose steps past it scored 0.
    pub prm_overlong: usize,
    /// What the updates did.
    #[serde(flatten)]
    pub update: UpdateMetrics,
    /// Time spent sampling.
    pub sample_seconds: f64,
    /// Time in the reward pipeline.
    pub reward_seconds: f64,
}

impl Metrics {
    pub(crate) fn new(step: usize, step_seconds: f64, rollouts: &Rollouts, update: UpdateMetrics) -> Self {
        let sampled = || rollouts.episodes.iter().flat_map(|episode| &episode.generations);
        let included =
            || rollouts.episodes.iter().flat_map(Episode::included).map(|(generation, _)| generation);
        let scored = || rollouts.episodes.iter().flat_map(|episode| episode.scored.included());
        let with = |outcome| scored().filter(|s| s.assessment.verdict.outcome == outcome).count();
        let share = |count: usize, of: usize| (of > 0).then(|| count as f64 / of as f64);
        let (count, tokens) =
            (included().count(), included().map(|generation| generation.tokens.len()).sum());
        let trained =
            rollouts.trained().flat_map(Episode::included).filter(|&(_, advantage)| advantage != 0.0);
        Self {
            step,
            step_seconds,
            trained_tokens: trained.map(|(generation, _)| generation.tokens.len()).sum(),
            accuracy: share(with(Outcome::Correct), count),
            mean_length: share(tokens, count),
            cut_off: share(included().filter(|generation| generation.cut_off).count(), count),
            no_answer: share(with(Outcome::NoAnswer), count),
            entropy: (tokens > 0)
                .then(|| included().map(|generation| generation.entropy).sum::<f64>() / tokens as f64),
            monitors: Monitors::of(&rollouts.episodes.iter().map(Episode::observed).collect::<Vec<_>>()),
            rollouts: sampled().count(),
            sampled_tokens: sampled().map(|generation| generation.tokens.len()).sum(),
            excluded: sampled().count() - count,
            bad_gold: with(Outcome::BadGold),
            dropped_groups: rollouts.episodes.len() - rollouts.trained().count(),
            skipped_prompts: rollouts.skipped,
            prm_overlong: rollouts.overlong,
            update,
            sample_seconds: rollouts.sample_seconds,
            reward_seconds: rollouts.reward_seconds,
        }
    }
}
