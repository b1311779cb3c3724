//! The `prm` scorer.

use std::sync::atomic::{AtomicUsize, Ordering};

use progrs_core::{Component, Context, Item, ParamError, ProcessScorer, Rollout, register};
use progrs_study::config::{Device, Precision};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{BATCH_TOKENS, Checkpoint, Encoded, Prm, Source};
use crate::Placement;

/// Enough to keep a GPU busy. The activations are then a seventh of the size of a 7B model's weights.
const GPU_BATCH_TOKENS: usize = 8192;

/// The parameters of [`PrmScorer`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PrmParams {
    /// Which PRM.
    #[serde(flatten)]
    pub source: Source,
    /// The quantile that is a step's score, for a PRM that has quantile heads. By default the median, 0.5.
    #[schemars(range(min = 0, max = 1))]
    pub quantile: Option<f64>,
    /// Where it runs, apart from the policy: `auto`, `cpu`, `cuda` or `cuda:N`.
    #[serde(default)]
    pub device: Device,
    /// The number format of its matrix products, apart from the policy's.
    #[serde(default)]
    pub precision: Precision,
    /// The most tokens in one forward pass: by default 1,024 on the CPU, where it changes no score, and 8,192 on a GPU.
    #[schemars(range(min = 1))]
    pub batch_tokens: Option<usize>,
}

impl PrmParams {
    /// What `device` and `precision` mean on this machine.
    pub fn placement(&self) -> Placement {
        Placement::new("reward.scorer.device", self.device, self.precision)
    }

    /// `batch_tokens`, or its default for the device.
    pub(crate) fn batch_tokens(&self) -> usize {
        self.batch_tokens.unwrap_or(if self.placement().gpu.is_some() {
            GPU_BATCH_TOKENS
        } else {
            BATCH_TOKENS
        })
    }
}

/// A frozen neural PRM in this process.
pub struct PrmScorer {
    prm: Prm,
    column: usize,
    overlong: Overlong,
}

impl ProcessScorer for PrmScorer {
    fn score(&self, rollouts: &[Rollout]) -> progrs_core::Result<Vec<Item<Vec<f64>>>> {
        let solutions = self.prm.encoder.encode_all(rollouts)?;
        let scores = self.prm.run(&solutions)?;
        self.overlong.count(&solutions, self.prm.encoder.context());
        Ok(scores.iter().map(|steps| Ok(steps.iter().map(|step| step[self.column]).collect())).collect())
    }

    fn overlong(&self) -> usize {
        self.overlong.total()
    }
}

impl Component for PrmScorer {
    const NAME: &'static str = "prm";
    const SUMMARY: &'static str = "A frozen neural process reward model, run in this process";
    type Params = PrmParams;

    fn check(params: &PrmParams) -> Result<(), ParamError> {
        params.source.check()
    }

    fn build(params: PrmParams, _: &Context) -> progrs_core::Result<Self> {
        let checkpoint = Checkpoint::locate(&params.source)?;
        let column = checkpoint.column(params.quantile)?;
        let prm = Prm { batch_tokens: params.batch_tokens(), ..checkpoint.load_on(params.placement())? };
        Ok(Self { prm, column, overlong: Overlong::default() })
    }
}

register!(scorer: PrmScorer);

/// Counts the rollouts that a PRM could not read to their end.
#[derive(Default)]
pub(crate) struct Overlong(AtomicUsize);

impl Overlong {
    pub fn count(&self, solutions: &[Encoded], context: usize) {
        let count = solutions.iter().filter(|solution| solution.unread > 0).count();
        if count > 0 {
            let (total, of) = (count + self.0.fetch_add(count, Ordering::Relaxed), solutions.len());
            tracing::warn!(
                "{count} of {of} rollouts are longer than the PRM's {context} tokens, and their steps past that \
                 score 0 ({total} so far)"
            );
        }
    }

    pub fn total(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}
