//! Finding a PRM, and telling from its files which kind it is.

use std::fmt;

use progrs_core::ParamError;
use progrs_model::{Architecture, Decoder, Matrices, ModelFiles, Precision, Splicer};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::encoder::Layout;
use super::head::{Reader, log_odds};
use super::{Encoder, Format, Head, Prm};
use crate::{Error, Placement, Result};

const QWEN_MARKER: &str = "<extra_0>";
const QWEN_SYSTEM: &str = r"Please reason step by step, and put your final answer within \boxed{}.";
/// The quantile adapters were trained with a slightly different prompt, and for these levels.
const ADAPTER_SYSTEM: &str = r"Please reason step by step, and put your final answer in \boxed{}.";
const ADAPTER_QUANTILES: [f64; 3] = [0.1, 0.5, 0.9];

/// A kind of PRM: a head, and a way to lay out the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Family {
    /// Qwen2.5-Math-PRM, alone or under a quantile adapter.
    Qwen,
    /// Skywork-o1-Open-PRM.
    Skywork,
    /// A token classifier: of two classes, or one that `progrs prm train` wrote.
    TokenClassifier,
    /// A language model that answers each step with + or -, as RLHFlow's do.
    PlusMinus,
}

impl Family {
    fn recognise(files: &ModelFiles) -> Result<Self> {
        #[derive(Deserialize)]
        struct Classes {
            architectures: Option<Vec<String>>,
        }
        let class = files.config::<Classes>()?.architectures.into_iter().flatten().next().unwrap_or_default();
        match class.split_once("For").map(|(_, task)| task) {
            Some("ProcessRewardModel") => Ok(Self::Qwen),
            Some("PrmModel") => Ok(Self::Skywork),
            Some("TokenClassification") => Ok(Self::TokenClassifier),
            task => {
                let advice = match task {
                    Some("CausalLM") => {
                        "if it was trained to answer steps with + or -, set `family` to plus-minus"
                    }
                    _ => "if it has the layout of qwen, skywork or token-classifier, set `family` to that",
                };
                let path = files.config_path();
                Err(Error::Invalid(format!(
                    "{}: the architecture `{class}` is no known PRM; {advice}",
                    path.display()
                )))
            }
        }
    }

    fn head_modules(self) -> &'static [&'static str] {
        match self {
            Self::Qwen => &["score.0", "score.2"],
            Self::Skywork => &["v_head.summary"],
            Self::TokenClassifier => &["score"],
            Self::PlusMinus => &[],
        }
    }
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Which PRM to use, and how it reads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// The PRM, or an adapter for one: a hub name or a folder.
    #[schemars(extend("format" = "model"))]
    pub model: String,
    /// The hub's branch, tag or commit.
    #[serde(default = "main_branch")]
    pub revision: String,
    /// The PRM that an adapter adapts, if not the one that the adapter names.
    #[schemars(extend("format" = "model"))]
    pub base: Option<String>,
    /// Its kind. By default it is recognised from config.json, which plus-minus cannot be.
    pub family: Option<Family>,
    /// What followed each step when a two-class token classifier was trained. By default a newline.
    pub separator: Option<String>,
    /// The most tokens that it reads; steps that end later score 0. By default its whole context.
    #[schemars(range(min = 1))]
    pub max_tokens: Option<usize>,
}

fn main_branch() -> String {
    "main".into()
}

impl Source {
    /// The hub name or folder `model`, with every other setting at its default.
    pub fn new(model: impl Into<String>) -> Self {
        let (model, revision) = (model.into(), main_branch());
        Self { model, revision, base: None, family: None, separator: None, max_tokens: None }
    }

    pub(super) fn check(&self) -> Result<(), ParamError> {
        match self {
            Self { model, .. } if model.is_empty() => Err(ParamError::new("model", "must name a PRM")),
            Self { max_tokens: Some(0), .. } => Err(ParamError::new("max_tokens", "must be at least 1")),
            _ => Ok(()),
        }
    }
}

/// A PRM of which all but the weights has been fetched and checked.
pub struct Checkpoint {
    /// Its files.
    pub files: ModelFiles,
    /// Its decoder's sizes.
    pub architecture: Architecture,
    /// Its kind.
    pub family: Family,
    /// Its description, if it is one of ours.
    pub format: Option<Format>,
    /// The level of each of its quantiles; empty if it gives one probability.
    pub quantiles: Vec<f64>,
    /// Its input.
    pub encoder: Encoder,
}

impl Checkpoint {
    /// Fetches and reads the config, the tokenizer and any adapter.
    pub fn locate(source: &Source) -> Result<Self> {
        let Source { model, revision, .. } = source;
        let files = match &source.base {
            Some(base) => ModelFiles::locate_adapter(model, revision, base)?,
            None => ModelFiles::locate(model, revision)?,
        };
        let family = source.family.map_or_else(|| Family::recognise(&files), Ok)?;
        let files = files.with_head(family.head_modules());
        let (architecture, adapter) = (files.architecture()?, files.adapter()?);
        let format = if family == Family::TokenClassifier { Format::read(&files)? } else { None };
        if source.separator.is_some() && (family != Family::TokenClassifier || format.is_some()) {
            return Err(Error::Invalid(format!(
                "{model} fixes what follows a step, so `separator` cannot be set"
            )));
        }
        let outputs =
            adapter.and_then(|(_, tensors)| tensors.shape("score.2.lora_B.weight")?.first().copied());
        let quantiles = match &format {
            Some(format) => format.quantiles.clone(),
            None if outputs == Some(ADAPTER_QUANTILES.len()) => ADAPTER_QUANTILES.into(),
            None => Vec::new(),
        };

        let mut splicer = Splicer::load(&files)?;
        let layout = match (family, &format) {
            (Family::Qwen, _) => Layout::Answer {
                system: if quantiles.is_empty() { QWEN_SYSTEM } else { ADAPTER_SYSTEM },
                marker: splicer.reserve(QWEN_MARKER)?,
            },
            (Family::Skywork, _) => Layout::Lines { bos: splicer.bos()?, newline: splicer.single("\n")? },
            (Family::PlusMinus, _) => Layout::Dialogue { plus: splicer.single("+")? },
            (_, Some(format)) => Layout::pieces(&splicer, &format.step_separator, true)?,
            (_, None) => Layout::pieces(&splicer, source.separator.as_deref().unwrap_or("\n"), false)?,
        };
        let context = source.max_tokens.unwrap_or(usize::MAX).min(architecture.max_positions);
        let encoder = Encoder::new(splicer, layout, context)?;
        Ok(Self { files, architecture, family, format, quantiles, encoder })
    }

    /// Which of a step's scores is the quantile `level`, by default the median.
    pub fn column(&self, level: Option<f64>) -> Result<usize> {
        let wanted = level.unwrap_or(0.5);
        match self.quantiles.iter().position(|&quantile| quantile == wanted) {
            Some(column) => Ok(column),
            None if !self.quantiles.is_empty() => {
                Err(Error::Invalid(format!("`quantile` is {wanted}, but the PRM has {:?}", self.quantiles)))
            }
            None if level.is_none() => Ok(0),
            None => Err(Error::Invalid(format!("`quantile` is {wanted}, but the PRM has no quantile heads"))),
        }
    }

    /// Reads the head, and refuses a tensor of it that is missing, misshapen or unknown. Downloads the
    /// weights if need be.
    pub fn head(&self) -> Result<Head> {
        let reader = Reader::open(&self.files, self.family.head_modules())?;
        let Architecture { hidden_size, vocab_size, .. } = self.architecture;
        let hidden =
            (self.family == Family::Qwen).then(|| reader.layer("score.0", hidden_size)).transpose()?;
        let output = match (self.family, self.quantiles.len()) {
            (Family::Qwen, 0) => log_odds(&reader.layer("score.2", 2)?, 1)?,
            (Family::Qwen, count) => {
                reader.adapt("score.2", log_odds(&reader.stored("score.2", 2)?, count)?)?
            }
            (Family::Skywork, _) => reader.layer("v_head.summary", 1)?,
            (Family::TokenClassifier, 0) => log_odds(&reader.layer("score", 2)?, 1)?,
            (Family::TokenClassifier, count) => reader.layer("score", count)?,
            (Family::PlusMinus, _) => {
                let table =
                    if self.files.is_untied()? { "lm_head.weight" } else { "model.embed_tokens.weight" };
                let splicer = self.encoder.splicer();
                log_odds(&reader.tokens(table, vocab_size, [splicer.single("-")?, splicer.single("+")?])?, 1)?
            }
        };
        Ok(Head { hidden, output })
    }

    /// Loads the weights on the CPU, frozen.
    pub fn load(self, precision: Precision) -> Result<Prm> {
        let head = self.head()?;
        Ok(Prm::new(self.encoder, Decoder::load(&self.files, precision)?, head))
    }

    /// As [`load`](Self::load), on any device. The head stays on the CPU.
    pub fn load_on(self, placement: Placement) -> Result<Prm> {
        let head = self.head()?;
        Ok(Prm::new(self.encoder, placement.load(&self.files, Matrices::Rounded)?, head))
    }
}
