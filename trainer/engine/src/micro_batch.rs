//! Deciding which rollouts an update computes, and which of them together.

use progrs_model::{Batch, Continuations, Generation, common_start};
use progrs_study::Config;

use crate::Result;
use crate::loss::Totals;
use crate::rollouts::{Episode, Rollouts};

/// What the loss needs to know of one completion token.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub advantage: f64,
    /// Its weight in the loss, all copies together.
    pub weight: f64,
    /// How many identical rollouts it stands for.
    pub copies: usize,
    /// The log-probability that the sampler gave it.
    pub sampled: f32,
}

pub(crate) struct MicroBatch {
    pub batch: Batch,
    /// In the order of the batch's completion tokens.
    pub tokens: Vec<Token>,
}

struct Rollout<'a> {
    generation: &'a Generation,
    advantage: f64,
    copies: usize,
}

/// An episode's rollouts that have a gradient, identical ones merged.
fn distinct(episode: &Episode, with_kl: bool) -> Vec<Rollout<'_>> {
    let mut distinct: Vec<Rollout> = Vec::new();
    for (generation, advantage) in episode.included().filter(|&(_, advantage)| advantage != 0.0 || with_kl) {
        match distinct
            .iter_mut()
            .find(|other| other.advantage == advantage && other.generation.tokens == generation.tokens)
        {
            Some(twin) => twin.copies += 1,
            None => distinct.push(Rollout { generation, advantage, copies: 1 }),
        }
    }
    distinct
}

/// Packs a step's rollouts into batches of up to `most_rows` rows, or one rollout if that is
/// more. A group is split only if it would not fit alone, because each part computes the prompt.
pub(crate) fn pack(rollouts: &Rollouts, config: &Config, most_rows: usize) -> Result<Vec<MicroBatch>> {
    let lengths =
        || rollouts.trained().flat_map(Episode::included).map(|(generation, _)| generation.tokens.len());
    let totals = Totals {
        rollouts: lengths().count(),
        tokens: lengths().sum(),
        max_new_tokens: config.rollout.max_new_tokens,
    };
    let common = common_start(rollouts.trained().map(|episode| &episode.prompt[..])).len();
    let budget = most_rows.saturating_sub(common);

    let mut plans: Vec<(Vec<Continuations>, Vec<Token>)> = Vec::new();
    let mut room = 0;
    for episode in rollouts.trained() {
        let (distinct, prompt) =
            (distinct(episode, config.loss.kl_weight > 0.0), episode.prompt.len() - common);
        let whole = prompt + distinct.iter().map(|rollout| rollout.generation.tokens.len()).sum::<usize>();
        for (index, Rollout { generation, advantage, copies }) in distinct.into_iter().enumerate() {
            let length = generation.tokens.len();
            let overflows = room < if index == 0 { whole } else { length };
            if overflows {
                plans.push(Default::default());
                room = budget;
            }
            let (groups, tokens) = plans.last_mut().expect("the first rollout overflows");
            if overflows || index == 0 {
                groups.push(Continuations { prompt: &episode.prompt, completions: Vec::new() });
                room = room.saturating_sub(prompt);
            }
            groups.last_mut().expect("one was pushed").completions.push(&generation.tokens);
            room = room.saturating_sub(length);
            let weight = copies as f64 * totals.weight(config.loss.average, length);
            tokens.extend(generation.log_probs.iter().map(|&sampled| Token {
                advantage,
                weight,
                copies,
                sampled,
            }));
        }
    }
    plans.into_iter().map(|(groups, tokens)| Ok(MicroBatch { batch: Batch::new(&groups)?, tokens })).collect()
}
