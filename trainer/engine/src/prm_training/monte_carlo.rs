//! Labelling each step with the share of completions from there that end in a right answer.
//!
//! A prefix is the policy's own tokens, up to the one that completes a step's separator. So every solution of
//! the group that starts with it is a fair sample from it, and only the samples that are missing are drawn.

use std::collections::BTreeSet;

use progrs_core::{Group, Pipeline, split_steps};
use progrs_model::{Generation, Request, Sampling};
use progrs_study::prm::LabelledGroup;
use progrs_study::problems::Problem;
use serde::Serialize;

use crate::order::stream;
use crate::{Completion, Job, Monitor, Policy, Result};

/// What one step of labelling did.
#[derive(Clone, Debug, Default, Serialize)]
pub struct LabelMetrics {
    /// From 1.
    pub step: usize,
    /// Its wall time.
    pub step_seconds: f64,
    /// The solutions that were labelled.
    pub solutions: usize,
    /// Those of them that are right.
    pub right: usize,
    /// Their different unfinished prefixes.
    pub prefixes: usize,
    /// The completions that were sampled from those.
    pub continuations: usize,
    /// The solutions and continuations that the verifier failed on, which are in no label.
    pub excluded: usize,
    /// The problems that were passed over because their prompts are too long.
    pub skipped_prompts: usize,
}

/// A policy, and the verifier that grades it.
pub(super) struct Labeller<'a> {
    pub job: &'a Job,
    pub policy: Policy<'a>,
    pub verifier: &'a Pipeline,
}

/// One problem's graded solutions.
struct Attempts<'a> {
    /// The problem's number, which selects its random streams.
    number: usize,
    problem: &'a Problem,
    prompt: Vec<u32>,
    solutions: Vec<Solution>,
}

struct Solution {
    text: String,
    tokens: Vec<u32>,
    right: bool,
    /// For each step, the length of its prefix. The last step's is the whole solution.
    ends: Vec<usize>,
}

/// An unfinished start of a solution, and the outcomes of the completions from it.
struct Prefix<'a> {
    /// The index of its [`Attempts`].
    owner: usize,
    tokens: &'a [u32],
    outcomes: Vec<bool>,
}

impl Labeller<'_> {
    /// Samples a group for each numbered problem that fits the model, and labels it. Returns each after its
    /// problem's number.
    pub fn label(
        &self,
        problems: &[(usize, &Problem)],
        monitor: &dyn Monitor,
    ) -> Result<(Vec<(usize, LabelledGroup)>, LabelMetrics)> {
        let mut metrics = LabelMetrics::default();
        let attempts = self.attempt(problems, &mut metrics, monitor)?;
        let mut prefixes: Vec<_> = attempts.iter().enumerate().flat_map(prefixes).collect();
        metrics.prefixes = prefixes.len();
        self.continue_from(&mut prefixes, &attempts, &mut metrics, monitor)?;

        let label = |owner, Solution { tokens, right, .. }: &Solution, end: usize| match prefixes
            .binary_search_by_key(&(owner, &tokens[..end]), |prefix| (prefix.owner, prefix.tokens))
        {
            Ok(at) => {
                let outcomes = &prefixes[at].outcomes;
                outcomes.iter().filter(|&&right| right).count() as f64 / outcomes.len() as f64
            }
            Err(_) => f64::from(*right),
        };
        let labelled = |(owner, Attempts { number, problem, solutions, .. }): (usize, &Attempts)| {
            let labels =
                solutions.iter().map(|s| s.ends.iter().map(|&end| label(owner, s, end)).collect()).collect();
            let group = problem.group(solutions.iter().map(|s| &s.text));
            (
                *number,
                LabelledGroup {
                    group: Group { open_think: self.job.prompter.opens_think(), ..group },
                    labels,
                },
            )
        };
        Ok((attempts.iter().enumerate().map(labelled).collect(), metrics))
    }

    fn attempt<'p>(
        &self,
        problems: &[(usize, &'p Problem)],
        metrics: &mut LabelMetrics,
        monitor: &dyn Monitor,
    ) -> Result<Vec<Attempts<'p>>> {
        let (job, mut all) = (self.job, Vec::new());
        for &(number, problem) in problems {
            match job.prompter.prompt(problem)?.ids {
                prompt if job.fits(&prompt) => {
                    all.push(Attempts { number, problem, prompt, solutions: Vec::new() })
                }
                _ => metrics.skipped_prompts += 1,
            }
        }
        if metrics.skipped_prompts > 0 {
            let (count, limit) = (metrics.skipped_prompts, job.max_prompt_tokens());
            tracing::warn!("{count} problems are left out, as their prompts have over {limit} tokens");
        }
        let requests = all.iter().map(|Attempts { number, prompt, .. }| {
            let seed = |sample| stream(job.config.seed, "solution", &[*number, sample]);
            Request { prompt, seeds: (0..job.config.rollout.group_size).map(seed).collect() }
        });
        let completions = self.policy.sample(requests.collect(), self.sampling(0), monitor)?;
        let groups: Vec<Group> =
            all.iter().zip(&completions).map(|(a, own)| job.group(a.problem, own)).collect();
        for ((attempts, completions), verdicts) in
            all.iter_mut().zip(completions).zip(self.verifier.verify(&groups)?)
        {
            for (Completion { text, generation }, verdict) in completions.into_iter().zip(verdicts) {
                let Ok(right) = verdict.map(|verdict| verdict.is_correct()) else {
                    metrics.excluded += 1;
                    continue;
                };
                metrics.solutions += 1;
                metrics.right += usize::from(right);
                let ends = self.step_ends(&text, &generation.tokens);
                attempts.solutions.push(Solution { text, tokens: generation.tokens, right, ends });
            }
        }
        Ok(all)
    }

    /// Gives each prefix that has fewer than `prm.samples` outcomes the rest.
    fn continue_from(
        &self,
        prefixes: &mut [Prefix],
        attempts: &[Attempts],
        metrics: &mut LabelMetrics,
        monitor: &dyn Monitor,
    ) -> Result<()> {
        let (config, prompter) = (&self.job.config, &self.job.prompter);
        let mut wanting: Vec<_> =
            prefixes.iter_mut().filter(|p| p.outcomes.len() < config.prm.samples).collect();
        let prompts: Vec<_> =
            wanting.iter().map(|p| [&attempts[p.owner].prompt, p.tokens].concat()).collect();
        let requests = wanting.iter().zip(&prompts).map(|(prefix, prompt)| {
            let mut position = vec![attempts[prefix.owner].number];
            position.extend(prefix.tokens.iter().map(|&token| token as usize));
            let seed = |sample| stream(config.seed, "continuation", &[&position[..], &[sample]].concat());
            Request { prompt, seeds: (prefix.outcomes.len()..config.prm.samples).map(seed).collect() }
        });
        let shortest = wanting.iter().map(|prefix| prefix.tokens.len()).min().unwrap_or(0);
        let completions = self.policy.sample(requests.collect(), self.sampling(shortest), monitor)?;

        let mut groups = Vec::new();
        for (prefix, completions) in wanting.iter().zip(&completions) {
            // It ends where a solution would: the limit counts the prefix, and a stop string may start in it.
            let whole = |Completion { generation, .. }: &Completion| {
                let tokens = [prefix.tokens, &generation.tokens].concat();
                let limit = tokens.len().min(config.rollout.max_new_tokens);
                let stop =
                    (prefix.tokens.len() + 1..limit).find(|&end| prompter.reaches_stop(&tokens[..end]));
                let cut_off = stop.is_none() && (generation.cut_off || limit < tokens.len());
                let text = prompter.text(&tokens[..stop.unwrap_or(limit)])?;
                Ok(Completion { text, generation: Generation { cut_off, ..Generation::default() } })
            };
            let wholes: Vec<_> = completions.iter().map(whole).collect::<Result<_>>()?;
            groups.push(self.job.group(attempts[prefix.owner].problem, &wholes));
        }
        for (prefix, verdicts) in wanting.iter_mut().zip(self.verifier.verify(&groups)?) {
            metrics.continuations += verdicts.len();
            metrics.excluded += verdicts.iter().filter(|verdict| verdict.is_err()).count();
            prefix.outcomes.extend(verdicts.iter().flatten().map(|verdict| verdict.is_correct()));
        }
        Ok(())
    }

    /// How to sample after a prefix of `written` tokens.
    fn sampling(&self, written: usize) -> Sampling {
        let sampling = self.job.sampling();
        Sampling { min_new_tokens: 0, max_new_tokens: sampling.max_new_tokens - written, ..sampling }
    }

    fn step_ends(&self, text: &str, tokens: &[u32]) -> Vec<usize> {
        let separator = &self.job.config.reward.step_separator;
        let closed_steps = |length: usize| {
            let text = self.job.prompter.text(&tokens[..length]).unwrap_or_default();
            text.rfind(separator).map_or(0, |end| split_steps(&text[..end], separator).len())
        };
        let (steps, lengths) = (split_steps(text, separator).len(), Vec::from_iter(0..tokens.len()));
        let end = |step| {
            if step == steps { tokens.len() } else { lengths.partition_point(|&n| closed_steps(n) < step) }
        };
        (1..=steps).map(end).collect()
    }
}

/// A group's different unfinished prefixes in order, each with the outcomes of the solutions through it.
fn prefixes<'a>((owner, attempts): (usize, &'a Attempts)) -> impl Iterator<Item = Prefix<'a>> {
    let solutions = &attempts.solutions;
    let unfinished = |Solution { tokens, ends, .. }: &'a Solution| {
        ends.iter().filter(|&&end| end < tokens.len()).map(|&end| &tokens[..end])
    };
    solutions.iter().flat_map(unfinished).collect::<BTreeSet<_>>().into_iter().map(move |tokens| {
        let outcomes = solutions.iter().filter(|s| s.tokens.starts_with(tokens)).map(|s| s.right).collect();
        Prefix { owner, tokens, outcomes }
    })
}
