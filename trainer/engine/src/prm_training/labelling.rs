//! The stages before a PRM is fitted, each a run of its own: warming the policy up, and labelling its solutions.

use std::path::Path;
use std::time::Instant;

use progrs_core::{Pipeline, RewardConfig};
use progrs_study::Config;
use progrs_study::config::{DataConfig, ModelConfig, TrainConfig};
use progrs_study::eval::EvalConfig;
use progrs_study::prm::{LabelledGroup, PrmConfig, Solutions};
use progrs_study::problems::Problem;
use progrs_study::run::{Log, RunFolder};

use super::LabelMetrics;
use super::monte_carlo::Labeller;
use crate::course::{Course, follow};
use crate::{Ending, Event, Job, Monitor, Policy, Result, Stage, settle_precision};

/// About this many solutions are sampled in one call, and between two checkpoints.
const SOLUTIONS_PER_STEP: usize = 512;

/// The column of a held-out group that names its benchmark.
const BENCHMARK: &str = "benchmark";

/// The config less all that only the PRM depends on, so that a stage stands when that changes.
fn without_prm(config: &Config) -> Config {
    let RewardConfig { step_separator, on_error, verifier, .. } = config.reward.clone();
    Config {
        train: TrainConfig::default(),
        eval: EvalConfig::default(),
        prm: PrmConfig::default(),
        reward: RewardConfig {
            lambda_prm: 0.0,
            step_separator,
            on_error,
            verifier,
            ..RewardConfig::default()
        },
        ..config.clone()
    }
}

/// The config of the policy's warm-up.
pub(super) fn policy_config(config: &Config) -> Config {
    let TrainConfig { micro_batch_tokens, activation_gib, .. } = config.train;
    let PrmConfig { policy_steps: steps, policy_learning_rate: learning_rate, .. } = config.prm;
    let train =
        TrainConfig { steps, learning_rate, micro_batch_tokens, activation_gib, ..TrainConfig::default() };
    Config { train, ..without_prm(config) }
}

/// The config of the labelling, but for its number of steps. `policy` is the warmed-up model, if there is one.
pub(super) fn labels_config(config: &Config, policy: Option<&Path>) -> Config {
    let warmed = |dir: &Path| {
        let dir = dir.canonicalize().unwrap_or_else(|_| dir.into());
        ModelConfig { id: dir.to_string_lossy().into(), ..config.model.clone() }
    };
    let EvalConfig { benchmarks, limit, .. } = config.eval.clone();
    let labels = Config {
        model: policy.map_or_else(|| config.model.clone(), warmed),
        lora: Default::default(),
        train: TrainConfig { checkpoint_every: 1, ..TrainConfig::default() },
        eval: EvalConfig { benchmarks, limit, ..EvalConfig::default() },
        prm: PrmConfig { samples: config.prm.samples, ..PrmConfig::default() },
        ..without_prm(config)
    };
    match config.prm.train_file {
        Some(_) => Config { data: DataConfig::default(), ..labels.without_training_data() },
        None => labels,
    }
}

/// The problems in one step.
pub(super) fn problems_per_step(config: &Config) -> usize {
    SOLUTIONS_PER_STEP.div_ceil(config.rollout.group_size)
}

/// Labels a group for each of the job's problems, in `dir`. Those of its benchmarks go to `eval.jsonl`, and the
/// training problems' to `rollouts.jsonl`.
pub(super) fn label(mut job: Job, verifier: &Pipeline, dir: &Path, monitor: &dyn Monitor) -> Result<Ending> {
    let sets = job.benchmarks.iter().chain(&job.problems);
    job.config.train.steps =
        sets.map(|set| set.problems.len()).sum::<usize>().div_ceil(problems_per_step(&job.config));
    let run = RunFolder::open(dir, &settle_precision(&job.config, false)?, job.fingerprints()?)?;
    if run.checkpoint().is_some_and(|checkpoint| checkpoint.step == job.config.train.steps) {
        return Ok(Ending::AlreadyFinished);
    }
    let held_out = job.benchmarks.iter().flat_map(|set| set.problems.iter().map(|p| (Some(&*set.name), p)));
    let training = job.problems.iter().flat_map(|set| &set.problems).map(|problem| (None, problem));
    let labeller = Labeller { job: &job, policy: Policy::load(&job)?, verifier };
    follow(Labelling { labeller, problems: held_out.chain(training).collect() }, run, &job.config, monitor)
}

/// The held-out groups that [`label`] wrote in `dir`, by benchmark.
pub(super) fn held_out(dir: &Path, separator: &str) -> Result<Vec<Solutions>> {
    let groups = Solutions::read(&dir.join(Log::Eval.file_name()), separator)?.groups;
    let sets = groups.chunk_by(|a, b| a.group.columns.get(BENCHMARK) == b.group.columns.get(BENCHMARK));
    let set = |groups: &[LabelledGroup]| {
        let name = groups[0].group.columns.get(BENCHMARK).and_then(|name| name.as_str()).unwrap_or_default();
        Solutions { name: name.into(), groups: groups.into(), ..Solutions::default() }
    };
    Ok(sets.map(set).collect())
}

struct Labelling<'a> {
    labeller: Labeller<'a>,
    /// Each after the name of its benchmark, if it is held out.
    problems: Vec<(Option<&'a str>, &'a Problem)>,
}

impl Course for Labelling<'_> {
    const STAGE: Stage = Stage::Labels;

    fn step(&mut self, step: usize, drawn: usize, run: &RunFolder, monitor: &dyn Monitor) -> Result<usize> {
        let (start, count) = (Instant::now(), problems_per_step(&self.labeller.job.config));
        let problems: Vec<_> =
            self.problems.iter().map(|&(_, problem)| problem).enumerate().skip(drawn).take(count).collect();
        let (groups, metrics) = self.labeller.label(&problems, monitor)?;
        for (number, group) in groups {
            let (mut row, (benchmark, _)) = (group.record(), self.problems[number]);
            row.extend(benchmark.map(|name| (BENCHMARK.into(), name.into())));
            run.append(if benchmark.is_some() { Log::Eval } else { Log::Rollouts }, &row)?;
        }
        let metrics = LabelMetrics { step, step_seconds: start.elapsed().as_secs_f64(), ..metrics };
        run.append(Log::Metrics, &metrics)?;
        monitor.observe(Event::Labelled(&metrics));
        Ok(problems.len())
    }
}
