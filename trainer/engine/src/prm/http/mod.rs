//! The `http` scorer: a PRM that vLLM serves.
//!
//! Solutions are encoded here and sent as token ids, so that markers go in by id just as they do for the
//! `prm` scorer. Every failure is one of the whole call, as a server that is down or set up wrongly is no
//! fault of any one rollout.

mod client;
mod pooling;

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use progrs_core::{Component, Context, Item, ParamError, ProcessScorer, Result, Rollout, register};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::client::Client;
use super::model::distinct;
use super::scorer::Overlong;
use super::{Checkpoint, Encoder, Family, Source};
use crate::Error;

/// vLLM refuses a request with more.
const MOST_PROMPTS: usize = 1024;

/// The parameters of [`HttpScorer`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct HttpParams {
    /// The server, such as http://gpu-box:8000.
    pub url: String,
    /// Which PRM it serves. Only the config and the tokenizer are read.
    #[serde(flatten)]
    pub source: Source,
    /// The server's name for the PRM. By default `model`, unless that is a folder.
    pub served_model: Option<String>,
    /// The environment variable that holds the key. By default VLLM_API_KEY, if it is set.
    pub api_key_env: Option<String>,
    /// The most rollouts in a request. None has more than 1,024, which is what vLLM takes.
    #[serde(default = "default::<32>")]
    #[schemars(range(min = 1, max = 4096))]
    pub batch_size: usize,
    /// How long one request may take, its whole answer included.
    #[serde(default = "timeout_seconds")]
    #[schemars(range(min = 0.001, max = 86400))]
    pub timeout_seconds: f64,
    /// How often a request is repeated after a time-out, a lost connection, or the status 408, 429 or 5xx.
    #[serde(default = "default::<5>")]
    #[schemars(range(max = 100))]
    pub retries: usize,
}

fn default<const N: usize>() -> usize {
    N
}

fn timeout_seconds() -> f64 {
    120.0
}

impl HttpParams {
    pub(super) fn check_key(&self) -> crate::Result<()> {
        client::key(self.api_key_env.as_deref()).map(drop).map_err(Error::Invalid)
    }

    /// The PRM's files, if it is one that vLLM's pooling can serve.
    pub(super) fn locate(&self) -> crate::Result<Checkpoint> {
        let checkpoint = Checkpoint::locate(&self.source)?;
        let what = match checkpoint.family {
            _ if !checkpoint.quantiles.is_empty() => "has quantile heads".to_owned(),
            _ if checkpoint.files.adapter()?.is_some() => "is an adapter".to_owned(),
            Family::Qwen | Family::TokenClassifier => return Ok(checkpoint),
            family => format!("is of the family {family}"),
        };
        let model = &self.source.model;
        Err(Error::Invalid(format!(
            "{model} {what}, and the `http` scorer reads only whole PRMs with a head of two classes; use the `prm` scorer"
        )))
    }
}

/// A PRM of two classes behind vLLM's `/pooling` route. Its calls block, so they must not be made from
/// within an async runtime.
pub struct HttpScorer {
    client: Client,
    encoder: Encoder,
    served_model: Option<String>,
    batch_size: usize,
    overlong: Overlong,
}

impl ProcessScorer for HttpScorer {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        let solutions = self.encoder.encode_all(rollouts)?;
        let mut scores = BTreeMap::new();
        for batch in distinct(&solutions).chunks(self.batch_size) {
            let request = pooling::request(self.served_model.as_deref(), batch);
            let read = self
                .client
                .post(&request, pooling::most_bytes(batch), |body| pooling::scores(body, batch))?;
            scores.extend(batch.iter().copied().zip(read));
        }
        self.overlong.count(&solutions, self.encoder.context());
        Ok(solutions.iter().map(|solution| Ok(solution.completed(scores.get(solution), 0.0))).collect())
    }

    fn overlong(&self) -> usize {
        self.overlong.total()
    }
}

impl Component for HttpScorer {
    const NAME: &'static str = "http";
    const SUMMARY: &'static str = "A process reward model that vLLM serves";
    type Params = HttpParams;

    fn check(params: &HttpParams) -> Result<(), ParamError> {
        client::endpoint(&params.url).map_err(|cause| ParamError::new("url", cause))?;
        let is_name =
            |name: &str| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_');
        let require =
            |holds: bool, key, message| if holds { Ok(()) } else { Err(ParamError::new(key, message)) };
        let misnamed = "must be the name of an environment variable, in capitals, and not the key itself";
        require(params.api_key_env.as_deref().is_none_or(is_name), "api_key_env", misnamed)?;
        require(params.batch_size > 0, "batch_size", "must be at least 1")?;
        params.source.check()
    }

    fn build(params: HttpParams, _: &Context) -> Result<Self> {
        let timeout = Duration::try_from_secs_f64(params.timeout_seconds)?;
        let client = Client::new(&params.url, params.api_key_env.as_deref(), timeout, params.retries)?;
        let encoder = params.locate()?.encoder;
        let hub_name = Some(params.source.model).filter(|model| !Path::new(model).is_dir());
        let served_model = params.served_model.or(hub_name);
        Ok(Self {
            client,
            encoder,
            served_model,
            batch_size: params.batch_size.min(MOST_PROMPTS),
            overlong: Overlong::default(),
        })
    }
}

register!(scorer: HttpScorer);
