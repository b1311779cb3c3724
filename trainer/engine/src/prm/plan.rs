//! What can be known of a config's PRM without loading it.

use progrs_core::{Component, RewardConfig};
use serde::de::DeserializeOwned;

use super::{Checkpoint, HttpParams, HttpScorer, PrmParams, PrmScorer};
use crate::{Error, Placement, Result, memory};

/// The tokens of the longest solution that memory is estimated for, where a context would allow more.
const LONG_SOLUTION: usize = 4096;

/// The PRM that a config's scorer will use.
pub struct Plan {
    /// The hub name or folder.
    pub model: String,
    /// Its files.
    pub checkpoint: Checkpoint,
    /// The quantile that is read, if it has quantile heads.
    pub quantile: Option<f64>,
    /// The bytes that it needs; `None` if a server runs it.
    pub memory: Option<usize>,
    /// Where it needs them.
    pub placement: Option<Placement>,
}

impl Plan {
    /// Checks all of the PRM that needs no large download and no server. `None` if the config runs neither
    /// the `prm` scorer nor the `http` scorer.
    pub fn of(reward: &RewardConfig) -> Result<Option<Self>> {
        let plan = match &*reward.scorer.name {
            PrmScorer::NAME if reward.runs_scorer() => params(reward).and_then(Self::local),
            HttpScorer::NAME if reward.runs_scorer() => params(reward).and_then(Self::served),
            _ => return Ok(None),
        };
        plan.map(Some).map_err(|cause| Error::Invalid(format!("reward.scorer: {cause}")))
    }

    /// What its user should know, if the PRM was trained on other steps than it will be given.
    pub fn warning(&self, reward: &RewardConfig) -> Option<String> {
        let (trained, used) = (&self.checkpoint.format.as_ref()?.step_separator, &reward.step_separator);
        (trained != used).then(|| {
            format!("the PRM was trained on steps cut at {trained:?}, but reward.step_separator is {used:?}")
        })
    }

    /// Its [`placement`](Self::placement), without reading any file.
    pub(crate) fn placement_of(reward: &RewardConfig) -> Result<Option<Placement>> {
        Ok(local_params(reward)?.map(|params| params.placement()))
    }

    /// The plan of a PRM that this process loads onto a GPU.
    pub(crate) fn on_gpu(reward: &RewardConfig) -> Result<Option<Self>> {
        local_params(reward)?.filter(|params| params.placement().gpu.is_some()).map(Self::local).transpose()
    }

    fn local(params: PrmParams) -> Result<Self> {
        let checkpoint = Checkpoint::locate(&params.source)?;
        let quantile = checkpoint.quantiles.get(checkpoint.column(params.quantile)?).copied();
        if checkpoint.files.has_weights() {
            checkpoint.head()?;
        }
        let rows = params.batch_tokens().max(checkpoint.encoder.context().min(LONG_SOLUTION));
        let memory = Some(memory::of_prm(&checkpoint.architecture, rows, params.placement()));
        Ok(Self {
            placement: Some(params.placement()),
            model: params.source.model,
            checkpoint,
            quantile,
            memory,
        })
    }

    fn served(params: HttpParams) -> Result<Self> {
        params.check_key()?;
        Ok(Self {
            checkpoint: params.locate()?,
            model: params.source.model,
            quantile: None,
            memory: None,
            placement: None,
        })
    }

    /// The name and hash of its files, as an input of a run, unless a server has them. Downloads the weights
    /// if need be.
    pub(crate) fn fingerprint(&self) -> Result<Option<(String, String)>> {
        self.memory.map(|_| Ok(("scorer model".into(), self.checkpoint.files.fingerprint()?))).transpose()
    }
}

/// The parameters of the `prm` scorer, if the config runs that.
pub(crate) fn local_params(reward: &RewardConfig) -> Result<Option<PrmParams>> {
    let is_local = reward.scorer.name == PrmScorer::NAME && reward.runs_scorer();
    is_local.then(|| params(reward)).transpose()
}

fn params<T: DeserializeOwned>(reward: &RewardConfig) -> Result<T> {
    serde_json::from_value(reward.scorer.params.clone().into())
        .map_err(|cause| Error::Invalid(cause.to_string()))
}
