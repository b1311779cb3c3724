//! Measuring a policy on held-out problems: on its own, and during training. Both sample and grade alike.

use std::collections::HashSet;

use progrs_core::{Context, Pipeline, PipelineError, Registry, RewardConfig};
use progrs_model::{Request, Sampling};
use progrs_study::Config;
use progrs_study::eval::{Completion, Conditions, EvalFolder, Scores, grade};
use progrs_study::problems::{Problem, ProblemSet};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{Error, Job, Monitor, Placement, Policy, Result};

/// The config's verifier alone. Evaluation needs no scorer, and building one may load a model.
pub fn verifier(config: &Config, registry: &Registry) -> Result<Pipeline, PipelineError> {
    let reward = RewardConfig { lambda_prm: 0.0, monitor: false, ..config.reward.clone() };
    reward.build(registry, &Context { seed: config.seed })
}

/// What the job's completions depend on. Hashes the model's files, which it downloads if need be.
pub fn conditions(job: &Job) -> Result<Conditions> {
    let Placement { gpu, precision, .. } = job.placement();
    let precision = format!("{precision}{}", if gpu.is_some() { " on a GPU" } else { "" });
    Ok(Conditions::new(&job.config, &job.files.fingerprint()?, &precision)
        .with_examples(job.prompter.examples.hash()))
}

/// Samples what `folder` lacks, and grades every benchmark. The folder must have been opened with the job's
/// [`conditions`]. If it lacks nothing, the weights are not loaded.
pub fn evaluate(
    job: &Job,
    pipeline: &Pipeline,
    folder: &mut EvalFolder,
    monitor: &dyn Monitor,
) -> Result<Vec<Scores>> {
    let samples = 0..job.config.eval.samples;
    let mut seen = HashSet::new();
    let mut wanted = everything(job);
    wanted.retain_mut(|Wanted { problem, samples, .. }| {
        samples.retain(|&sample| folder.get(problem, sample).is_none());
        !samples.is_empty() && seen.insert(folder.key(problem))
    });
    if wanted.is_empty() {
        tracing::info!("every completion is stored already, so none is sampled");
    } else {
        let policy = Policy::load(job)?;
        sample(job, &policy, &wanted, monitor, |index, sample, completion| {
            Ok(folder.add(&wanted[index].set.name, wanted[index].problem, sample, completion)?)
        })?;
    }
    // The first release did not store whether the prompt opened `<think>`.
    let marked =
        |stored: &Completion| Completion { open_think: job.prompter.opens_think(), ..stored.clone() };
    let stored =
        |problem| samples.clone().flat_map(|sample| folder.get(problem, sample).map(marked)).collect();
    let problems = job.benchmarks.iter().flat_map(|set| &set.problems);
    let all = grade_all(job, pipeline, &problems.map(stored).collect::<Vec<_>>())?;
    match all.iter().find(|scores| scores.problems == 0) {
        Some(ungraded) => Err(Error::Invalid(no_score(ungraded))),
        None => Ok(all),
    }
}

fn no_score(Scores { benchmark, .. }: &Scores) -> String {
    format!(
        "{benchmark} has no score, as the verifier failed on every completion; with reward.on_error = \"stop\" it says why"
    )
}

/// The lines of `eval.jsonl` for the policy after `step`, one per benchmark that could be graded.
pub(crate) fn during_training(
    job: &Job,
    policy: &Policy,
    pipeline: &Pipeline,
    step: usize,
    monitor: &dyn Monitor,
) -> Result<Vec<Value>> {
    let wanted = everything(job);
    let mut completions = vec![vec![Completion::default(); job.config.eval.samples]; wanted.len()];
    sample(job, policy, &wanted, monitor, |index, sample, completion| {
        completions[index][sample] = completion;
        Ok(())
    })?;
    let line = |scores: Scores| {
        tracing::info!("step {step}: pass@1 on {} is {:.1}%", scores.benchmark, 100.0 * scores.pass_at_1);
        json!(Line { step, scores })
    };
    let (graded, ungraded): (Vec<_>, _) =
        grade_all(job, pipeline, &completions)?.into_iter().partition(|scores| scores.problems > 0);
    ungraded.iter().for_each(|scores| tracing::warn!("step {step}: {}", no_score(scores)));
    Ok(graded.into_iter().map(line).collect())
}

#[derive(serde::Serialize)]
struct Line {
    step: usize,
    #[serde(flatten)]
    scores: Scores,
}

/// The samples to draw for one problem, by their numbers.
struct Wanted<'a> {
    set: &'a ProblemSet,
    problem: &'a Problem,
    samples: Vec<usize>,
}

fn everything(job: &Job) -> Vec<Wanted<'_>> {
    let problems =
        job.benchmarks.iter().flat_map(|set| set.problems.iter().map(move |problem| (set, problem)));
    problems
        .map(|(set, problem)| Wanted { set, problem, samples: (0..job.config.eval.samples).collect() })
        .collect()
}

/// Whether the model has room to answer. `rollout.max_prompt_tokens` does not apply: leaving out a
/// benchmark's long problems would change the benchmark.
pub(crate) fn fits(job: &Job, prompt_tokens: usize) -> bool {
    (1..job.architecture.max_positions).contains(&prompt_tokens)
}

pub(crate) fn sampling(job: &Job) -> Sampling {
    let Config { eval, rollout, .. } = &job.config;
    Sampling {
        temperature: eval.temperature as f32,
        top_p: eval.top_p as f32,
        min_new_tokens: 0,
        max_new_tokens: eval.max_new_tokens.unwrap_or(rollout.max_new_tokens),
        ..job.sampling()
    }
}

/// Hands `receive` each completion as it ends, after its index in `wanted` and its sample's number. A problem
/// that does not fit in the model gets completions that are empty and cut off.
fn sample(
    job: &Job,
    policy: &Policy,
    wanted: &[Wanted],
    monitor: &dyn Monitor,
    mut receive: impl FnMut(usize, usize, Completion) -> Result<()>,
) -> Result<()> {
    let mut prompts = Vec::new();
    for (index, Wanted { problem, samples, .. }) in wanted.iter().enumerate() {
        let ids = job.prompter.prompt(problem)?.ids;
        if fits(job, ids.len()) {
            prompts.push((index, ids));
        } else {
            let nothing = || Completion { cut_off: true, ..Completion::default() };
            samples.iter().try_for_each(|&sample| receive(index, sample, nothing()))?;
        }
    }
    if prompts.len() < wanted.len() {
        let (count, positions) = (wanted.len() - prompts.len(), job.architecture.max_positions);
        tracing::warn!(
            "{count} of the prompts do not fit in the model's {positions} positions, and count as wrong"
        );
    }
    let requests = prompts.iter().map(|(index, prompt)| {
        let Wanted { problem, samples, .. } = &wanted[*index];
        Request {
            prompt,
            seeds: samples.iter().map(|&sample| seed(job.config.seed, problem, sample)).collect(),
        }
    });
    policy.sample_each(
        requests.collect(),
        sampling(job),
        monitor,
        |crate::Completion { text, generation }| {
            let index = prompts[generation.request].0;
            let completion = Completion {
                text,
                tokens: generation.tokens.len(),
                cut_off: generation.cut_off,
                open_think: job.prompter.opens_think(),
            };
            receive(index, wanted[index].samples[generation.sample], completion)
        },
    )
}

/// It follows the problem's text and not its place, so a completion outlasts any change to the benchmarks.
fn seed(run: u64, problem: &Problem, sample: usize) -> [u8; 32] {
    let numbers = [run, sample as u64].map(u64::to_le_bytes).concat();
    Sha256::new().chain_update(numbers).chain_update(&problem.problem).finalize().into()
}

/// `completions` has a list for each problem of each benchmark, in order.
fn grade_all(job: &Job, pipeline: &Pipeline, mut completions: &[Vec<Completion>]) -> Result<Vec<Scores>> {
    let mut all = Vec::new();
    for set in &job.benchmarks {
        let own;
        (own, completions) = completions.split_at(set.problems.len());
        let scores = grade(pipeline, set, own, &job.config.eval.ks())?;
        if scores.excluded > 0 {
            tracing::warn!(
                "{}: the verifier failed on {} completions, which are left out",
                set.name,
                scores.excluded
            );
        }
        if scores.bad_golds > 0 {
            tracing::warn!(
                "{}: {} golds cannot be read, and their problems count as wrong",
                set.name,
                scores.bad_golds
            );
        }
        all.push(scores);
    }
    Ok(all)
}
