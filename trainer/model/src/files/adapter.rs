//! LoRA adapters in PEFT's layout.

use std::collections::BTreeSet;
use std::path::Path;

use candle_core::Tensor;
use serde::Deserialize;

use super::folder::Folder;
use super::{ADAPTER_CONFIG, ADAPTER_WEIGHTS, ModelFiles, TensorFiles, json, write_tensors};
use crate::ops::cpu::linear;
use crate::{Error, Precision, Result};

/// What PEFT puts before the model's own tensor names.
const PREFIX: &str = "base_model.model.";

/// The modules of a layer that an adapter may change, each after its block.
const MODULES: [(&str, &str); 7] = [
    ("self_attn", "q_proj"),
    ("self_attn", "k_proj"),
    ("self_attn", "v_proj"),
    ("self_attn", "o_proj"),
    ("mlp", "gate_proj"),
    ("mlp", "up_proj"),
    ("mlp", "down_proj"),
];

/// Whether an option of PEFT's `LoraConfig` makes an adapter something other than `W + scale · B · A`.
///
/// Each release adds variants, named `use_…` or `…_config`.
fn is_variant(key: &str) -> bool {
    let named = [
        "rank_pattern",
        "alpha_pattern",
        "lora_bias",
        "modules_to_save",
        "layer_replication",
        "trainable_token_indices",
        "target_parameters",
        "alora_invocation_tokens",
    ];
    let harmless = ["use_rslora", "eva_config"];
    named.contains(&key)
        || ((key.starts_with("use_") || key.ends_with("_config")) && !harmless.contains(&key))
}

/// The shape of a LoRA adapter: each target's weight becomes `W + alpha / rank · B · A`.
#[derive(Debug, Clone, PartialEq)]
pub struct LoraSpec {
    /// The rows of A and the columns of B.
    pub rank: usize,
    /// The update's scale, before it is divided by the rank.
    pub alpha: f64,
    /// The modules adapted, such as `q_proj`.
    pub targets: Vec<String>,
}

impl LoraSpec {
    /// Adds to `weight`, in place, the update that the adapter's `tensors` have for `module`, if any.
    pub fn merge(&self, tensors: &TensorFiles, module: &str, weight: &Tensor) -> Result<()> {
        let [a, b] = ["A", "B"].map(|half| format!("{module}.lora_{half}.weight"));
        if tensors.shape(&a).or(tensors.shape(&b)).is_none() {
            return Ok(());
        }
        let (outputs, inputs) = weight.dims2()?;
        let (a, b) = (tensors.read(&a, &[self.rank, inputs])?, tensors.read(&b, &[outputs, self.rank])?);
        add_update(weight, &a, &b, self.alpha / self.rank as f64)
    }
}

/// weight += scale · b · a
pub(crate) fn add_update(weight: &Tensor, a: &Tensor, b: &Tensor, scale: f64) -> Result<()> {
    linear::input_grad(&(b * scale)?, a, Some(weight.clone()), Precision::F32)?;
    Ok(())
}

#[derive(Deserialize)]
struct AdapterConfig {
    base_model_name_or_path: String,
    revision: Option<String>,
    r: std::num::NonZeroUsize,
    lora_alpha: f64,
    #[serde(default)]
    use_rslora: bool,
}

impl AdapterConfig {
    fn read(path: &Path) -> Result<Self> {
        let object = json::read(path)?;
        let text = |key: &str| object.get(key).and_then(|value| value.as_str());
        // The other initialisations (PiSSA, OLoRA, LoftQ…) also change the base model's weights.
        let plain: [(&str, &[&str]); 3] = [
            ("peft_type", &["LORA"]),
            ("bias", &["none"]),
            ("init_lora_weights", &["gaussian", "eva", "orthogonal"]),
        ];
        for (key, allowed) in plain {
            if let Some(value) = text(key).filter(|value| !allowed.contains(value)) {
                return Err(Error::unsupported(path, format!("an adapter with `{key}` = \"{value}\"")));
            }
        }
        if let Some(key) = object.keys().find(|key| is_variant(key) && json::is_set(&object, key)) {
            return Err(Error::unsupported(path, format!("an adapter with `{key}`")));
        }
        json::typed(path, &object)
    }
}

/// Opens the model that the adapter config at `path` names.
pub(super) fn open_base(path: &Path) -> Result<Folder> {
    let config = AdapterConfig::read(path)?;
    Folder::open(&config.base_model_name_or_path, config.revision.as_deref().unwrap_or("main"))
        .map_err(|cause| Error::malformed(path, format!("base_model_name_or_path: {cause}")))
}

/// The module that a tensor such as `model.layers.0.mlp.up_proj.lora_A.weight` adapts.
fn target_of<'a>(name: &'a str, layers: usize, head: &[&str]) -> Option<&'a str> {
    let path = name.strip_suffix(".lora_A.weight").or(name.strip_suffix(".lora_B.weight"))?;
    match path.split('.').collect::<Vec<_>>()[..] {
        _ if head.contains(&path) => Some(path),
        ["model", "layers", layer, block, module]
            if (0..layers).any(|index| index.to_string() == layer) && MODULES.contains(&(block, module)) =>
        {
            Some(module)
        }
        _ => None,
    }
}

impl ModelFiles {
    /// The adapter, if the model was located through one.
    ///
    /// Its tensors are named like `model.layers.0.self_attn.q_proj.lora_A.weight`.
    pub fn adapter(&self) -> Result<Option<(LoraSpec, TensorFiles)>> {
        let Some(folder) = &self.adapter else { return Ok(None) };
        let config = AdapterConfig::read(&folder.path.join(ADAPTER_CONFIG))?;
        let path = folder.require(ADAPTER_WEIGHTS)?;
        let tensors = TensorFiles::open(std::slice::from_ref(&path))?.without_prefix(PREFIX);
        let layers = self.architecture()?.layers;
        // `target_modules` may be a pattern, so the tensors say what it matched.
        let mut targets = BTreeSet::new();
        for name in tensors.names() {
            let unknown = || Error::unsupported(&path, format!("the adapter tensor `{name}`"));
            targets.insert(
                target_of(name, layers, self.head.unwrap_or_default()).ok_or_else(unknown)?.to_owned(),
            );
        }
        if targets.is_empty() {
            return Err(Error::malformed(&path, "the adapter has no tensors"));
        }
        let rank = config.r.get();
        // Rank-stabilised LoRA divides by the root of the rank.
        let alpha = config.lora_alpha * if config.use_rslora { (rank as f64).sqrt() } else { 1.0 };
        Ok(Some((LoraSpec { rank, alpha, targets: targets.into_iter().collect() }, tensors)))
    }

    /// Writes an adapter for this model's own [weights](Self::weights), as a folder that PEFT loads.
    ///
    /// `tensors` are named as [`adapter`](Self::adapter) names them.
    pub fn save_adapter(&self, dir: &Path, spec: &LoraSpec, tensors: &[(String, Tensor)]) -> Result<()> {
        self.save_prompt_files(dir)?;
        let (base, revision) = match &self.base.repository {
            Some(repository) => (repository.id.clone(), Some(&repository.revision)),
            None => (self.base.path.display().to_string(), None),
        };
        let config = serde_json::json!({
            "peft_type": "LORA",
            "task_type": "CAUSAL_LM",
            "base_model_name_or_path": base,
            "revision": revision,
            "r": spec.rank,
            "lora_alpha": spec.alpha,
            "lora_dropout": 0.0,
            "target_modules": spec.targets,
            "bias": "none",
            "inference_mode": true,
        });
        json::write(&dir.join(ADAPTER_CONFIG), &config)?;
        let prefixed: Vec<_> =
            tensors.iter().map(|(name, tensor)| (format!("{PREFIX}{name}"), tensor.clone())).collect();
        write_tensors(&dir.join(ADAPTER_WEIGHTS), &prefixed)
    }
}
