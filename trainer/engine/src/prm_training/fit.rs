//! Fitting a PRM to labelled steps.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::time::Instant;

use candle_core::{Device, Tensor};
use progrs_core::Pipeline;
use progrs_model::{Decoder, Dense, Matrices, ModelFiles};
use progrs_study::Config;
use progrs_study::prm::{Report, Solutions, Stepwise};
use progrs_study::run::{Log, RunFolder};
use serde::Serialize;
use serde_json::{Value, json};

use super::Objective;
use super::batch::{Labelled, each_states};
use super::judge::Quantiles;
use super::objective::Start;
use super::probe::Probe;
use crate::course::Course;
use crate::memory::{Footprint, MicroBatching};
use crate::monitor::proceed;
use crate::optimizer::{Optimizer, check_finite, learning_rate};
use crate::order::Order;
use crate::out_of_memory::Phase;
use crate::prm::{self, Encoder, Format, Head, Prm};
use crate::{Error, Event, Job, Monitor, Result, Stage};

const HEAD: &str = "score";

/// What one update of a PRM did.
#[derive(Clone, Debug, Serialize)]
pub struct FitMetrics {
    /// From 1.
    pub step: usize,
    /// Its wall time.
    pub step_seconds: f64,
    /// Which loss it used.
    pub objective: Objective,
    /// The mean over the labels and the heads.
    pub loss: f64,
    /// The gradient's norm before clipping.
    pub grad_norm: f64,
    /// The learning rate of all but the heads.
    pub learning_rate: f64,
    /// The passes over the data so far.
    pub epochs: f64,
    /// The labelled steps that were trained on.
    pub labels: usize,
    /// Those that were not, because they end past the PRM's context.
    pub unread_labels: usize,
    /// The tokens that were computed.
    pub tokens: usize,
}

/// The solutions that have labels, in groups of one problem and up to `rollout.group_size` solutions. There is
/// at least one.
pub(super) fn groups(solutions: &Solutions, config: &Config) -> Result<Vec<Vec<Stepwise>>> {
    let (mut groups, mut open) = (Vec::<Vec<Stepwise>>::new(), BTreeMap::new());
    let all = solutions.as_steps(&config.reward.step_separator);
    let unlabelled =
        all.iter().filter(|solution| solution.labels.is_empty() && !solution.steps.is_empty()).count();
    for solution in all.into_iter().filter(|solution| !solution.labels.is_empty()) {
        match open.get(&solution.problem).and_then(|&at: &usize| groups.get_mut(at)) {
            Some(group) if group.len() < config.rollout.group_size => group.push(solution),
            _ => {
                open.insert(solution.problem.clone(), groups.len());
                groups.push(vec![solution]);
            }
        }
    }
    if groups.is_empty() {
        return Err(Error::Invalid(format!(
            "{}: no step has a label, so there is nothing to train on",
            solutions.name
        )));
    }
    if unlabelled > 0 {
        tracing::warn!("{}: {unlabelled} solutions have no `labels`, and are left out", solutions.name);
    }
    Ok(groups)
}

/// A PRM, and all that changes and judges it.
pub(super) struct Fit<'a> {
    config: &'a Config,
    base: ModelFiles,
    prm: Prm,
    head_gradient: Dense,
    optimizer: Optimizer,
    micro_batching: MicroBatching,
    /// It turns to the pinball loss once, and never back.
    objective: Objective,
    groups: Vec<Vec<Stepwise>>,
    order: Order,
    held_out: Vec<Solutions>,
    /// The config's pipeline with the `recorded` scorer.
    recorded: Pipeline,
}

fn format(config: &Config) -> Format {
    Format { quantiles: config.prm.quantiles.clone(), step_separator: config.reward.step_separator.clone() }
}

/// The heads that best read the labels of `batch` from the states of `decoder` as it is.
fn first_heads(
    decoder: &Decoder,
    batch: &Labelled,
    most_rows: usize,
    config: &Config,
    monitor: &dyn Monitor,
) -> Result<Dense> {
    let mut labels = &batch.labels[..];
    if !labels.is_empty() {
        tracing::info!("fitting the heads to {} labelled steps", labels.len());
    }
    let mut probe = Probe::new(decoder.architecture().hidden_size)?;
    each_states(decoder, &batch.passes(most_rows)?, monitor, |states| {
        let own;
        (own, labels) = labels.split_at(states.dim(0)?);
        probe.add(states, own)
    })?;
    Ok(probe.heads(config.prm.quantiles.len())?)
}

/// Moves heads that all give a label's mean p towards their `levels`, which small updates would take thousands of
/// steps to do. The τ-quantile of a label that is 0 or 1 turns to 1 where p passes 1 − τ.
fn spread(heads: &Dense, levels: &[f64]) -> progrs_model::Result<()> {
    let shifts = levels.iter().map(|level| (level / (1.0 - level)).ln() as f32);
    let shifted = (&heads.bias + Tensor::from_iter(shifts, heads.bias.device())?)?;
    Ok(heads.bias.slice_set(&shifted, 0, 0)?)
}

impl<'a> Fit<'a> {
    /// Starts from the language model `base` under heads that are fitted to its states, or from a checkpoint.
    pub fn new(
        job: &'a Job,
        base: ModelFiles,
        groups: Vec<Vec<Stepwise>>,
        held_out: Vec<Solutions>,
        recorded: Pipeline,
        Start { checkpoint, objective }: Start,
        monitor: &dyn Monitor,
    ) -> Result<Self> {
        let (config, base) = (&job.config, base.with_head(&[]));
        let trained: HashSet<_> = groups.iter().map(|group| &group[0].problem).collect();
        for Solutions { name, groups, stepwise, .. } in &held_out {
            let mut problems =
                groups.iter().map(|g| &g.group.problem).chain(stepwise.iter().map(|s| &s.problem));
            if problems.any(|problem| trained.contains(problem)) {
                tracing::warn!(
                    "{name} has problems that the PRM is trained on, so its figures will be too good"
                );
            }
        }
        let mut decoder = job.placement().load(&base, Matrices::Exact)?;
        match job.lora() {
            Some(spec) => decoder.add_lora(&spec, config.seed)?,
            None => decoder.train_all()?,
        }
        let encoder = Encoder::for_format(&base, &format(config), decoder.architecture().max_positions)?;
        let mut order = Order::new(groups.len(), config.data.shuffle.then_some(config.seed));
        // A checkpoint has heads of its own.
        let count = if checkpoint.is_some() { 0 } else { config.prm.probe_groups.min(groups.len()) };
        let first: Vec<_> = (0..count).map(|at| &groups[order.at(at)]).collect();
        let footprint = Footprint::frozen(config, decoder.architecture(), job.placement()).trained(0);
        let micro_batching = footprint.micro_batching();
        let output =
            first_heads(&decoder, &Labelled::new(&encoder, first)?, micro_batching.tokens, config, monitor)?;
        let head_gradient = decoder.attach(HEAD, &output)?;
        let optimizer = Optimizer::new(&mut decoder, checkpoint, 1)?;
        let prm = Prm::new(encoder, decoder, Head { hidden: None, output });
        Ok(Self {
            config,
            base,
            prm,
            head_gradient,
            optimizer,
            micro_batching,
            objective,
            groups,
            order,
            held_out,
            recorded,
        })
    }

    /// Spreads the heads, if `step` is the first with the pinball loss.
    fn ready_for(&mut self, step: usize) -> Result<()> {
        if self.objective == Objective::CrossEntropy && Objective::at(self.config, step) == Objective::Pinball
        {
            spread(&self.prm.head.output, &self.config.prm.quantiles)?;
            self.objective = Objective::Pinball;
        }
        Ok(())
    }

    /// Gathers the gradient of the mean loss over the steps of `batch` that are read, and fills in `metrics`.
    fn backward(&mut self, batch: &Labelled, metrics: &mut FitMetrics, monitor: &dyn Monitor) -> Result<()> {
        let Self { config, prm: Prm { decoder, head, .. }, head_gradient, micro_batching, .. } = self;
        (metrics.labels, metrics.unread_labels) = (batch.labels.len(), batch.unread);
        let (passes, objective) = (batch.passes(micro_batching.tokens)?, metrics.objective);
        // A pair of steps may lie in two passes, so with several the loss needs a forward pass of its own.
        let mut slopes = None;
        if passes.len() > 1 {
            let mut logits = Vec::new();
            each_states(decoder, &passes, monitor, |states| {
                logits.extend(head.output.forward(states)?.to_vec2::<f32>()?);
                Ok(())
            })?;
            let (loss, rows) = batch.loss(config, objective, &logits);
            (metrics.loss, slopes) = (loss, Some(rows.into_iter()));
        }
        for (done, pass) in passes.iter().enumerate() {
            monitor.observe(Event::Updated { done, total: passes.len() });
            proceed(monitor)?;
            metrics.tokens += pass.rows();
            decoder.backward_states(pass, micro_batching.activation_bytes, |states| {
                let own = match &mut slopes {
                    Some(rows) => rows.take(states.dim(0)?).collect(),
                    None => {
                        let rows;
                        (metrics.loss, rows) =
                            batch.loss(config, objective, &head.output.forward(states)?.to_vec2()?);
                        rows
                    }
                };
                head.output.backward(states, &Tensor::new(own, &Device::Cpu)?, head_gradient)
            })?;
        }
        Ok(())
    }
}

impl Course for Fit<'_> {
    const STAGE: Stage = Stage::Prm;

    fn step(&mut self, step: usize, drawn: usize, run: &RunFolder, monitor: &dyn Monitor) -> Result<usize> {
        let (config, start) = (self.config, Instant::now());
        self.ready_for(step)?;
        let count = config.prm.batch_size;
        let batch = Labelled::new(
            &self.prm.encoder,
            (drawn..drawn + count).map(|at| &self.groups[self.order.at(at)]),
        )?;
        let mut metrics = FitMetrics {
            step,
            step_seconds: 0.0,
            objective: self.objective,
            loss: 0.0,
            grad_norm: 0.0,
            learning_rate: learning_rate(&config.train, config.train.learning_rate, step),
            epochs: (drawn + count) as f64 / self.groups.len() as f64,
            labels: 0,
            unread_labels: 0,
            tokens: 0,
        };
        self.backward(&batch, &mut metrics, monitor).map_err(|error| Phase::Updating.blame(error))?;
        let decoder = &mut self.prm.decoder;
        for parameter in decoder.trained().into_iter().filter(|parameter| parameter.name.starts_with(HEAD)) {
            parameter.learning_rate = Some(learning_rate(&config.train, config.prm.head_learning_rate, step));
        }
        metrics.grad_norm =
            self.optimizer.step(decoder, &config.train, metrics.learning_rate, metrics.loss)?;
        self.ready_for(config.train.steps.min(step + 1))?;
        metrics.step_seconds = start.elapsed().as_secs_f64();
        run.append(Log::Metrics, &metrics)?;
        monitor.observe(Event::Fitted(&metrics));
        Ok(count)
    }

    fn evaluate(&mut self, step: usize, monitor: &dyn Monitor) -> Result<Vec<Value>> {
        #[derive(Serialize)]
        struct Line {
            step: usize,
            #[serde(flatten)]
            report: Report,
        }
        let levels = &self.config.prm.quantiles;
        let quantiles =
            Quantiles { levels: levels.clone(), column: levels.partition_point(|&level| level < 0.5) };
        let line = |solutions: &mut Solutions| {
            let report = quantiles.report(&self.prm, &self.recorded, solutions, self.config, monitor)?;
            tracing::info!("step {step}: {report}");
            Ok(json!(Line { step, report }))
        };
        self.held_out.iter_mut().map(line).collect()
    }

    fn check(&mut self) -> Result<()> {
        check_finite(&mut self.prm.decoder)
    }

    fn save_state(&mut self, dir: &Path) -> Result<()> {
        self.objective.save(dir)?;
        self.optimizer.save(&mut self.prm.decoder, dir)
    }

    fn finish(&mut self, step: usize, run: &mut RunFolder) -> Result<()> {
        let Self { config, base, prm: Prm { decoder, head, .. }, .. } = self;
        Ok(run.save_model(step, |dir| Ok(prm::save(dir, base, &format(config), decoder, &head.output)?))?)
    }
}
