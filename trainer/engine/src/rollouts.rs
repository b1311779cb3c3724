//! The first half of a step: drawing problems, sampling groups for them and rewarding those.

use std::time::Instant;

use progrs_core::{Group, Pipeline, ScoredGroup};
use progrs_model::{Generation, Request};
use progrs_study::config::RolloutConfig;
use progrs_study::monitors::Observed;
use progrs_study::problems::Problem;
use serde_json::{Value, json};

use crate::order::{Order, stream};
use crate::{Completion, Job, Monitor, Policy, Result};

/// One problem's rollouts, from tokens to advantages.
pub(crate) struct Episode {
    pub prompt: Vec<u32>,
    pub generations: Vec<Generation>,
    pub group: Group,
    pub scored: ScoredGroup,
    /// False if dynamic sampling dropped it.
    pub trained: bool,
}

impl Episode {
    /// The rollouts that no component failed on, each with its advantage.
    pub fn included(&self) -> impl Iterator<Item = (&Generation, f64)> {
        let scored = self.generations.iter().zip(&self.scored.rollouts);
        scored.filter_map(|(generation, scored)| Some((generation, scored.as_ref().ok()?.advantage.total)))
    }

    pub fn observed(&self) -> Vec<Observed> {
        Observed::group(&self.scored, self.generations.iter().map(|generation| generation.tokens.len()))
    }

    /// A line of `rollouts.jsonl`, which `progrs score` reads.
    pub fn record(&self, step: usize) -> Value {
        let Group { problem, answer, completions, cut_off, open_think, penalties, columns, .. } = &self.group;
        let mut line =
            json!({ "step": step, "problem": problem, "answer": answer, "completions": completions });
        let fields = line.as_object_mut().expect("it is an object");
        if let Value::Object(scored) = json!(self.scored) {
            fields.extend(scored);
        }
        let verdicts =
            || self.scored.rollouts.iter().map(|scored| Some(&scored.as_ref().ok()?.assessment.verdict));
        fields.insert("extracted".into(), verdicts().map(|verdict| verdict?.extracted.as_deref()).collect());
        fields.insert("reasons".into(), verdicts().map(|verdict| Some(&*verdict?.reason)).collect());
        fields.insert("cut_off".into(), json!(cut_off));
        fields.extend(open_think.then(|| ("open_think".into(), true.into())));
        fields.insert("tokens".into(), self.generations.iter().map(|g| g.tokens.len()).collect());
        fields.insert("trained".into(), self.trained.into());
        fields.extend((!penalties.is_empty()).then(|| ("penalties".into(), json!(penalties))));
        for (name, value) in columns.iter().filter(|(name, _)| *name != "penalties") {
            fields.entry(name).or_insert_with(|| value.clone());
        }
        line
    }
}

/// What one step sampled.
#[derive(Default)]
pub(crate) struct Rollouts {
    pub episodes: Vec<Episode>,
    /// Problems that were passed over because their prompts are too long.
    pub skipped: usize,
    /// Rollouts that the scorer could not read to their end.
    pub overlong: usize,
    pub sample_seconds: f64,
    pub reward_seconds: f64,
}

impl Rollouts {
    /// The problems that the step took from the order.
    pub fn drawn(&self) -> usize {
        self.episodes.len() + self.skipped
    }

    pub fn trained(&self) -> impl Iterator<Item = &Episode> {
        self.episodes.iter().filter(|episode| episode.trained)
    }
}

/// Where a run's rollouts come from.
pub(crate) struct Collector<'a> {
    job: &'a Job,
    problems: &'a [Problem],
    pipeline: &'a Pipeline,
    order: Order,
}

impl<'a> Collector<'a> {
    /// At least one of `problems` must [fit](Job::fits).
    pub fn new(job: &'a Job, problems: &'a [Problem], pipeline: &'a Pipeline) -> Self {
        Self {
            job,
            problems,
            pipeline,
            order: Order::new(problems.len(), job.config.data.shuffle.then_some(job.config.seed)),
        }
    }

    /// The rollouts of `step`, after earlier steps have taken `drawn` problems.
    pub fn collect(
        &mut self,
        policy: &Policy,
        step: usize,
        drawn: usize,
        monitor: &dyn Monitor,
    ) -> Result<Rollouts> {
        let Self { job, pipeline, .. } = *self;
        let RolloutConfig { prompts_per_step, group_size, resample_rounds, .. } = job.config.rollout;
        let mut rollouts = Rollouts::default();
        for _ in 0..=resample_rounds {
            let (start, wanted) = (Instant::now(), prompts_per_step - rollouts.trained().count());
            if wanted == 0 {
                break;
            }
            let mut prompts = Vec::new();
            while prompts.len() < wanted {
                let problem = &self.problems[self.order.at(drawn + rollouts.drawn() + prompts.len())];
                match job.prompter.prompt(problem)?.ids {
                    prompt if job.fits(&prompt) => prompts.push((problem, prompt)),
                    _ => rollouts.skipped += 1,
                }
            }
            let seeds = |slot| {
                (0..group_size)
                    .map(|sample| stream(job.config.seed, "rollout", &[step, slot, sample]))
                    .collect()
            };
            let requests = (rollouts.episodes.len()..)
                .zip(&prompts)
                .map(|(slot, (_, prompt))| Request { prompt, seeds: seeds(slot) });
            let completions = policy.sample(requests.collect(), job.sampling(), monitor)?;
            rollouts.sample_seconds += start.elapsed().as_secs_f64();

            let start = Instant::now();
            let groups: Vec<_> = prompts
                .iter()
                .zip(&completions)
                .map(|((problem, prompt), own)| self.group(problem, prompt, own))
                .collect();
            let (earlier, scored) = (pipeline.overlong(), pipeline.score_all(&groups)?);
            rollouts.overlong += pipeline.overlong() - earlier;
            for ((((_, prompt), completions), group), scored) in
                prompts.into_iter().zip(completions).zip(groups).zip(scored)
            {
                let has = |outcome| {
                    scored.included().any(|rollout| rollout.assessment.verdict.is_correct() == outcome)
                };
                let trained = resample_rounds == 0 || has(true) && has(false);
                let generations = completions.into_iter().map(|completion| completion.generation).collect();
                rollouts.episodes.push(Episode { prompt, generations, group, scored, trained });
            }
            rollouts.reward_seconds += start.elapsed().as_secs_f64();
        }
        Ok(rollouts)
    }

    fn group(&self, problem: &Problem, prompt: &[u32], completions: &[Completion]) -> Group {
        let RolloutConfig { length_penalty, max_new_tokens, .. } = self.job.config.rollout;
        let limit = max_new_tokens.min(self.job.architecture.max_positions - prompt.len());
        let penalty = |completion: &Completion| overlong_penalty(completion.generation.tokens.len(), limit);
        Group {
            penalties: if length_penalty { completions.iter().map(penalty).collect() } else { Vec::new() },
            ..self.job.group(problem, completions)
        }
    }
}

/// DAPO's penalty, which falls from 0 to −1 over the last fifth of the length limit.
fn overlong_penalty(tokens: usize, limit: usize) -> f64 {
    (4.0 - 5.0 * tokens as f64 / limit as f64).min(0.0)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_length_penalty_covers_the_last_fifth() {
        assert_eq!(
            [1, 80, 90, 100].map(|tokens| super::overlong_penalty(tokens, 100)),
            [0.0, 0.0, -0.5, -1.0]
        );
    }
}
