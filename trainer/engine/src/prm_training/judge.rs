//! Measuring a scorer on solutions, from a file or fresh from the policy.

use progrs_core::scorers::Recorded;
use progrs_core::{Component, ComponentConfig, Context, Pipeline, PipelineError, Registry, RewardConfig};
use progrs_study::Config;
use progrs_study::prm::{Calibration, Report, Solutions};

use super::labelling::{labels_config, problems_per_step};
use super::monte_carlo::Labeller;
use crate::monitor::proceed;
use crate::prm::{Checkpoint, Overlong, Prm, PrmParams, PrmScorer};
use crate::{Error, Job, Monitor, Policy, Result, Silent};

/// The solutions that are scored between two looks at the monitor.
const CHUNK: usize = 256;

/// A config's scorer, ready to be measured.
pub struct Judge<'a> {
    config: &'a Config,
    pipeline: Pipeline,
    /// A quantile PRM runs here, where all of its heads can be read, and the pipeline takes its scores as recorded.
    prm: Option<(Prm, Quantiles)>,
}

/// What a PRM's outputs stand for.
pub(super) struct Quantiles {
    pub levels: Vec<f64>,
    /// The one that is a step's score.
    pub column: usize,
}

fn pipeline(
    config: &Config,
    scorer: ComponentConfig,
    registry: &Registry,
) -> Result<Pipeline, PipelineError> {
    RewardConfig { scorer, monitor: true, ..config.reward.clone() }
        .build(registry, &Context { seed: config.seed })
}

/// The config's pipeline with the `recorded` scorer.
pub(super) fn recorded_pipeline(config: &Config, registry: &Registry) -> Result<Pipeline, PipelineError> {
    pipeline(config, ComponentConfig::named(Recorded::NAME), registry)
}

impl<'a> Judge<'a> {
    /// Builds the scorer, which may load a model.
    pub fn new(config: &'a Config, registry: &Registry) -> Result<Self> {
        let scorer = config.reward.scorer.clone();
        if scorer.name == PrmScorer::NAME {
            let params: PrmParams = serde_json::from_value(scorer.params.clone().into())
                .map_err(|cause| Error::Invalid(format!("reward.scorer: {cause}")))?;
            let checkpoint = Checkpoint::locate(&params.source)?;
            let quantiles = Quantiles {
                levels: checkpoint.quantiles.clone(),
                column: checkpoint.column(params.quantile)?,
            };
            if !quantiles.levels.is_empty() {
                let prm =
                    Prm { batch_tokens: params.batch_tokens(), ..checkpoint.load_on(params.placement())? };
                return Ok(Self {
                    config,
                    pipeline: recorded_pipeline(config, registry)?,
                    prm: Some((prm, quantiles)),
                });
            }
        }
        Ok(Self { config, pipeline: pipeline(config, scorer, registry)?, prm: None })
    }

    /// The scorer's figures on these solutions.
    pub fn report(&self, mut solutions: Solutions) -> Result<Report> {
        match &self.prm {
            Some((prm, quantiles)) => {
                quantiles.report(prm, &self.pipeline, &mut solutions, self.config, &Silent)
            }
            None => Ok(Report::of(&self.pipeline, &solutions, self.config)?),
        }
    }

    /// For each of `eval.benchmarks`, a group from the config's policy for each problem. The steps are labelled
    /// if there are quantiles to hold against the labels.
    pub fn sample(&self, monitor: &dyn Monitor) -> Result<Vec<Solutions>> {
        let mut config = labels_config(self.config, None).without_training_data();
        if self.config.reward.scorer.name == Recorded::NAME {
            let advice = "set reward.scorer.type (`progrs plugin list` shows the scorers)";
            return Err(Error::Invalid(format!("new solutions have no recorded scores: {advice}")));
        }
        if self.prm.is_none() {
            config.prm.samples = 1;
        }
        let job = Job::prepare(config)?;
        let labeller = Labeller { job: &job, policy: Policy::load(&job)?, verifier: &self.pipeline };
        let (mut all, mut numbers) = (Vec::new(), 0..);
        for set in &job.benchmarks {
            let problems: Vec<_> =
                set.problems.iter().zip(&mut numbers).map(|(p, number)| (number, p)).collect();
            let mut groups = Vec::new();
            for problems in problems.chunks(problems_per_step(&job.config)) {
                groups.extend(labeller.label(problems, monitor)?.0.into_iter().map(|(_, group)| group));
            }
            all.push(Solutions { name: set.name.clone(), groups, ..Solutions::default() });
        }
        Ok(all)
    }
}

impl Quantiles {
    /// Records the PRM's scores in `solutions`, for the pipeline `recorded` to take.
    pub fn report(
        &self,
        prm: &Prm,
        recorded: &Pipeline,
        solutions: &mut Solutions,
        config: &Config,
        monitor: &dyn Monitor,
    ) -> Result<Report> {
        let all = solutions.as_steps(&config.reward.step_separator);
        let encoded =
            all.iter().map(|s| prm.encoder.encode(&s.problem, &s.steps)).collect::<Result<Vec<_>>>()?;
        Overlong::default().count(&encoded, prm.encoder.context());
        let mut predicted = Vec::new();
        for chunk in encoded.chunks(CHUNK) {
            proceed(monitor)?;
            predicted.extend(prm.run(chunk)?);
        }
        solutions.record_scores(
            predicted.iter().map(|steps| steps.iter().map(|step| step[self.column]).collect()),
        );
        let labelled =
            all.iter().zip(&predicted).flat_map(|(solution, steps)| solution.labels.iter().zip(steps));
        let labelled: Vec<_> = labelled.map(|(&label, quantiles)| (label, &quantiles[..])).collect();
        Ok(Report {
            calibration: Calibration::of(&self.levels, &labelled),
            ..Report::of(recorded, solutions, config)?
        })
    }
}
