//! The PRMs that progrs trains: token classifiers whose outputs are the logits of quantiles.

use std::path::Path;

use progrs_model::{Decoder, Dense, ModelFiles};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::{Error, Result};

/// The key of a [`Format`] in `config.json`.
const KEY: &str = "progrs_prm";
const VERSION: u64 = 1;

/// What `config.json` says of one of our PRMs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Format {
    /// The level of each output, ascending and strictly between 0 and 1.
    pub quantiles: Vec<f64>,
    /// What follows the problem and each step.
    pub step_separator: String,
}

impl Format {
    /// `None` if the model is not one of ours.
    pub fn read(files: &ModelFiles) -> Result<Option<Self>> {
        let Some(object) = files.config::<Map<String, Value>>()?.remove(KEY) else { return Ok(None) };
        let refuse = |cause| Error::Invalid(format!("{}: `{KEY}`: {cause}", files.config_path().display()));
        if object["version"] != VERSION {
            return Err(refuse(format!(
                "the version is {}, and this progrs reads {VERSION}",
                object["version"]
            )));
        }
        let format: Self = serde_json::from_value(object).map_err(|cause| refuse(cause.to_string()))?;
        format.check().map_err(refuse)?;
        Ok(Some(format))
    }

    fn check(&self) -> Result<(), String> {
        let levels = [&[0.0], &self.quantiles[..], &[1.0]].concat();
        match !self.quantiles.is_empty() && levels.is_sorted_by(|a, b| a < b) {
            true => Ok(()),
            false => Err(format!("`quantiles` is {:?}, but must ascend between 0 and 1", self.quantiles)),
        }
    }
}

/// Writes a PRM that was trained from `base`, with any LoRA merged, as a folder that the `prm` scorer and
/// transformers' `AutoModelForTokenClassification` load. `score` has a row for each quantile.
pub fn save(dir: &Path, base: &ModelFiles, format: &Format, decoder: &Decoder, score: &Dense) -> Result<()> {
    format.check().map_err(Error::Invalid)?;
    let mut config: Map<String, Value> = base.config()?;
    let mut class = config.get("model_type").and_then(Value::as_str).unwrap_or_default().to_owned();
    class.get_mut(..1).into_iter().for_each(str::make_ascii_uppercase);
    let labels =
        format.quantiles.iter().enumerate().map(|(row, level)| (row.to_string(), format!("q{level}").into()));
    for stale in ["auto_map", "label2id", "num_labels", "token_classification_bias"] {
        config.shift_remove(stale);
    }
    config.insert("architectures".into(), json!([class + "ForTokenClassification"]));
    config.insert("id2label".into(), Value::Object(labels.collect()));
    let Format { quantiles, step_separator } = format;
    config.insert(
        KEY.into(),
        json!({"version": VERSION, "quantiles": quantiles, "step_separator": step_separator}),
    );

    let mut tensors = decoder.merged_tensors()?;
    tensors.retain(|(name, _)| name != "lm_head.weight");
    tensors
        .extend([("score.weight".into(), score.weight.clone()), ("score.bias".into(), score.bias.clone())]);
    Ok(base.save_model_as(dir, config, &tensors)?)
}
