//! Training a quantile PRM, and judging any scorer.
//!
//! [`train`] goes through up to three stages, each a run that stops and resumes as any other does:
//!
//! 1. `policy/`: the policy is warmed up on outcomes alone, if `prm.policy_steps` asks for that.
//! 2. `labels/`: it writes solutions, and each step is labelled with the success rate from there.
//! 3. The folder itself: the PRM is fitted to those labels or to `prm.train_file`, and saved in `model/`.

mod batch;
mod fit;
mod judge;
mod labelling;
mod monte_carlo;
mod objective;
mod probe;
mod ranking;

use std::path::Path;

pub use fit::FitMetrics;
pub use judge::Judge;
pub use monte_carlo::LabelMetrics;
pub use objective::Objective;
use progrs_core::Registry;
use progrs_model::ModelFiles;
use progrs_study::Config;
use progrs_study::prm::{Solutions, Stepwise};
use progrs_study::run::{Log, RunFolder, stored_config};

use self::fit::Fit;
use self::objective::Start;
use crate::course::follow;
use crate::out_of_memory::Phase;
use crate::{Ending, Error, Job, Monitor, Result, eval, settle_precision};

const POLICY: &str = "policy";
const LABELS: &str = "labels";

/// What a PRM is made from.
struct Sources {
    train_file: Option<Solutions>,
    eval_file: Option<Solutions>,
    /// The groups of `train_file`.
    given: Option<Vec<Vec<Stepwise>>>,
    base: ModelFiles,
    /// Whether the policy has to write solutions.
    samples: bool,
}

impl Sources {
    fn read(job: &Job) -> Result<Self> {
        let Config { prm, reward, .. } = &job.config;
        let separator = &reward.step_separator;
        let read =
            |path: &Option<_>| path.as_deref().map(|path| Solutions::read(path, separator)).transpose();
        let (train_file, eval_file) = (read(&prm.train_file)?, read(&prm.eval_file)?);
        if train_file.is_none() && job.problems.is_none() {
            let advice =
                "set data.train to problems for the policy to solve, or prm.train_file to labelled solutions";
            return Err(Error::Invalid(format!("there is nothing to train on: {advice}")));
        }
        let given = train_file.as_ref().map(|solutions| fit::groups(solutions, &job.config)).transpose()?;
        let base = match &prm.model {
            Some(id) => ModelFiles::locate(id, &prm.revision)?,
            None => job.files.clone(),
        };
        // This refuses what is no language model before hours of labelling.
        base.architecture()?;

        let samples = train_file.is_none() || !job.benchmarks.is_empty();
        if prm.from_policy && (prm.model.is_some() || prm.policy_steps == 0 || !samples) {
            let needs = "prm.policy_steps, solutions to sample, and no prm.model";
            return Err(Error::Invalid(format!("prm.from_policy needs a warmed-up policy: {needs}")));
        }
        if prm.policy_steps > 0 && samples && job.config.rollout.group_size == 1 {
            return Err(Error::Invalid(
                "prm.policy_steps can give no gradient, as rollout.group_size is 1".into(),
            ));
        }
        Ok(Self { train_file, eval_file, given, base, samples })
    }
}

/// Finds what would stop [`train`] before it loads weights.
pub fn check(job: &Job) -> Result<()> {
    Sources::read(job).map(drop)
}

/// Trains the PRM that the job's config describes in the folder `dir`, or resumes the run that is there.
/// `registry` has the config's verifier and coherence policy.
pub fn train(job: &Job, registry: &Registry, dir: &Path, monitor: &dyn Monitor) -> Result<Ending> {
    let Config { prm, reward, .. } = &job.config;
    let separator = &reward.step_separator;
    let Sources { train_file, eval_file, given, base, samples } = Sources::read(job)?;
    job.placement().device()?;
    let mut inputs = if samples { job.fingerprints()? } else { job.inputs.clone() };
    inputs.insert("prm.model".into(), base.fingerprint()?);
    for (key, file) in [("prm.train_file", train_file), ("prm.eval_file", eval_file.clone())] {
        inputs.extend(file.map(|file| (key.into(), file.hash)));
    }
    let earlier = stored_config(dir);
    let run = RunFolder::open(dir, &settle_precision(&job.config, false)?, inputs)?;
    if run.finished_at() == Some(job.config.train.steps) {
        return Ok(Ending::AlreadyFinished);
    }
    let recorded = judge::recorded_pipeline(&job.config, registry)?;
    if samples && let stopped @ Ending::Stopped(_) = make_labels(job, registry, dir, monitor)? {
        return Ok(stopped);
    }

    let warmed = prm
        .from_policy
        .then(|| ModelFiles::locate(&dir.join(POLICY).join("model").to_string_lossy(), "main"));
    let (base, labels) = (warmed.transpose()?.unwrap_or(base), dir.join(LABELS));
    let sampled =
        || fit::groups(&Solutions::read(&labels.join(Log::Rollouts.file_name()), separator)?, &job.config);
    let groups = given.map_or_else(sampled, Ok)?;
    let mut held_out =
        if job.benchmarks.is_empty() { Vec::new() } else { labelling::held_out(&labels, separator)? };
    held_out.extend(eval_file);
    let start = Start::of(&job.config, run.checkpoint(), earlier)?;
    match Fit::new(job, base, groups, held_out, recorded, start, monitor) {
        Err(Error::Interrupted) => Ok(Ending::Stopped(0)),
        fit => follow(fit.map_err(|error| Phase::Loading.blame(error))?, run, &job.config, monitor),
    }
}

/// The first two stages.
fn make_labels(job: &Job, registry: &Registry, dir: &Path, monitor: &dyn Monitor) -> Result<Ending> {
    let prepare = |config| -> Result<Job> { Ok(Job { inputs: job.inputs.clone(), ..Job::prepare(config)? }) };
    let verifier = || eval::verifier(&job.config, registry);
    let mut policy = None;
    if job.config.prm.policy_steps > 0 {
        let (warm_up, dir) = (prepare(labelling::policy_config(&job.config))?, dir.join(POLICY));
        if let stopped @ Ending::Stopped(_) = crate::train(&warm_up, verifier, &dir, monitor)? {
            return Ok(stopped);
        }
        policy = Some(dir.join("model"));
    }
    let labels = prepare(labelling::labels_config(&job.config, policy.as_deref()))?;
    if labels.problems.is_some() {
        labels.trainable()?;
    }
    labelling::label(labels, &verifier()?, &dir.join(LABELS), monitor)
}
