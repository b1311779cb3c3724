//! The decoder that a `config.json` describes.
//!
//! Keys and defaults are those of transformers' `LlamaConfig`, `Qwen2Config` and `Qwen3Config`, in the
//! spellings of both version 4 and version 5.

use std::f64::consts::TAU;
use std::path::Path;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::files::json::{self, Object};
use crate::{Error, Result};

/// The sizes and options of a Llama, Qwen2 or Qwen3 decoder.
#[derive(Debug, Clone, PartialEq)]
pub struct Architecture {
    /// The width of the residual stream.
    pub hidden_size: usize,
    /// The width inside each MLP.
    pub intermediate_size: usize,
    /// The number of decoder layers.
    pub layers: usize,
    /// The number of query heads: a multiple of `kv_heads`.
    pub heads: usize,
    /// The number of key and value heads.
    pub kv_heads: usize,
    /// The width of each head: even, and not always `hidden_size / heads`.
    pub head_dim: usize,
    /// The rows of the embedding, which may outnumber the tokenizer's tokens.
    pub vocab_size: usize,
    /// The longest sequence that the model was made for.
    pub max_positions: usize,
    /// What each RMS norm adds to the mean square.
    pub rms_norm_eps: f64,
    /// Whether the embedding is also the output layer.
    pub tied_embeddings: bool,
    /// Whether `q_proj`, `k_proj` and `v_proj` have a bias.
    pub qkv_bias: bool,
    /// Whether `o_proj` has a bias.
    pub output_bias: bool,
    /// Whether the MLP's three projections have a bias.
    pub mlp_bias: bool,
    /// Whether each query and key head is RMS-normalised before it is rotated.
    pub qk_norm: bool,
    /// The token whose embedding gets no gradient from being an input: PyTorch's `padding_idx`.
    pub padding_id: Option<u32>,
    /// The angle per position of each of the `head_dim / 2` rotated pairs, with any scaling applied.
    pub rope_frequencies: Vec<f32>,
}

#[derive(Clone, Copy, PartialEq)]
enum Family {
    Llama,
    Qwen2,
    Qwen3,
}

#[derive(Deserialize)]
struct Config {
    architectures: Option<Vec<String>>,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    vocab_size: usize,
    pad_token_id: Option<i32>,
    max_position_embeddings: usize,
    rms_norm_eps: f64,
    hidden_act: String,
    tie_word_embeddings: bool,
    attention_bias: bool,
    mlp_bias: bool,
    use_sliding_window: bool,
    sliding_window: Option<usize>,
    max_window_layers: usize,
    layer_types: Option<Vec<String>>,
    rope_theta: f64,
    partial_rotary_factor: Option<f64>,
    rope_scaling: Option<Rope>,
    rope_parameters: Option<Rope>,
}

#[derive(Deserialize, Default, PartialEq)]
struct Rope {
    rope_type: Option<String>,
    /// The older name of `rope_type`; some files have both.
    r#type: Option<String>,
    rope_theta: Option<f64>,
    partial_rotary_factor: Option<f64>,
    factor: Option<f64>,
    low_freq_factor: Option<f64>,
    high_freq_factor: Option<f64>,
    original_max_position_embeddings: Option<f64>,
    /// Present when the parameters are given per layer type.
    full_attention: Option<Value>,
}

impl Family {
    fn of(path: &Path, config: &Object) -> Result<Self> {
        match config.get("model_type").and_then(Value::as_str) {
            Some("llama") => Ok(Self::Llama),
            Some("qwen2") => Ok(Self::Qwen2),
            Some("qwen3") => Ok(Self::Qwen3),
            Some(other) => {
                Err(Error::unsupported(path, format!("`model_type` \"{other}\" (not llama, qwen2 or qwen3)")))
            }
            None => Err(Error::malformed(path, "`model_type` is missing")),
        }
    }

    /// Adds the value that transformers gives to each key that a file leaves out.
    fn fill_defaults(self, config: &mut Object) {
        let llama = self == Self::Llama;
        let defaults = [
            ("hidden_size", json!(4096)),
            ("intermediate_size", json!(if llama { 11008 } else { 22016 })),
            ("num_hidden_layers", json!(32)),
            ("num_attention_heads", json!(32)),
            ("num_key_value_heads", json!((!llama).then_some(32))),
            ("head_dim", json!((self == Self::Qwen3).then_some(128))),
            ("vocab_size", json!(if llama { 32000 } else { 151936 })),
            ("max_position_embeddings", json!(if llama { 2048 } else { 32768 })),
            ("rms_norm_eps", json!(1e-6)),
            ("hidden_act", json!("silu")),
            ("tie_word_embeddings", json!(false)),
            ("attention_bias", json!(false)),
            ("mlp_bias", json!(false)),
            ("use_sliding_window", json!(false)),
            ("sliding_window", json!(4096)),
            ("max_window_layers", json!(28)),
            ("rope_theta", json!(10000.0)),
        ];
        for (key, value) in defaults {
            config.entry(key).or_insert(value);
        }
    }
}

impl Architecture {
    /// Reads a `config.json`, which must be a language model's unless the caller brings its `own_head`.
    pub(crate) fn read(path: &Path, own_head: bool) -> Result<Self> {
        let mut object = json::read(path)?;
        let family = Family::of(path, &object)?;
        family.fill_defaults(&mut object);
        let config: Config = json::typed(path, &object)?;
        if let Some(feature) = config.unsupported_feature(family, &object, own_head) {
            return Err(Error::unsupported(path, feature));
        }
        if json::is_set(&object, "attention_dropout") {
            tracing::warn!(
                "{}: attention_dropout is not applied, in sampling or in training",
                path.display()
            );
        }

        let heads = config.num_attention_heads;
        let mut architecture = Self {
            hidden_size: config.hidden_size,
            intermediate_size: config.intermediate_size,
            layers: config.num_hidden_layers,
            heads,
            kv_heads: config.num_key_value_heads.unwrap_or(heads),
            head_dim: config.head_dim.unwrap_or(config.hidden_size / heads.max(1)),
            vocab_size: config.vocab_size,
            max_positions: config.max_position_embeddings,
            rms_norm_eps: config.rms_norm_eps,
            tied_embeddings: config.tie_word_embeddings,
            qkv_bias: family == Family::Qwen2 || config.attention_bias,
            output_bias: family != Family::Qwen2 && config.attention_bias,
            mlp_bias: family == Family::Llama && config.mlp_bias,
            qk_norm: family == Family::Qwen3,
            // A negative id counts from the end.
            padding_id: config
                .pad_token_id
                .and_then(|id| u32::try_from(id).ok().or((config.vocab_size as u32).checked_add_signed(id))),
            rope_frequencies: Vec::new(),
        };
        architecture.check_sizes().map_err(|cause| Error::malformed(path, cause))?;
        architecture.rope_frequencies = config.rope_frequencies(path, architecture.head_dim)?;
        Ok(architecture)
    }

    /// The limits are several times any published model's, and keep products of sizes from overflowing.
    fn check_sizes(&self) -> Result<(), String> {
        let limits = [
            ("hidden_size", self.hidden_size, 1 << 16),
            ("intermediate_size", self.intermediate_size, 1 << 20),
            ("num_hidden_layers", self.layers, 1 << 10),
            ("num_attention_heads", self.heads, 1 << 10),
            ("num_key_value_heads", self.kv_heads, 1 << 10),
            ("head_dim", self.head_dim, 1 << 10),
            ("vocab_size", self.vocab_size, 1 << 22),
            ("max_position_embeddings", self.max_positions, 1 << 26),
        ];
        for (key, size, limit) in limits {
            if !(1..=limit).contains(&size) {
                return Err(format!("`{key}` is {size}, but must be from 1 to {limit}"));
            }
        }
        let Self { heads, kv_heads, head_dim, rms_norm_eps, .. } = *self;
        if !heads.is_multiple_of(kv_heads) {
            Err(format!(
                "`num_attention_heads` ({heads}) is not a multiple of `num_key_value_heads` ({kv_heads})"
            ))
        } else if !head_dim.is_multiple_of(2) {
            Err(format!("`head_dim` is {head_dim}, but rotary embeddings need it even"))
        } else if !(0.0..=1.0).contains(&rms_norm_eps) {
            Err(format!("`rms_norm_eps` is {rms_norm_eps}, but must be from 0 to 1"))
        } else {
            Ok(())
        }
    }
}

impl Config {
    fn unsupported_feature(&self, family: Family, object: &Object, own_head: bool) -> Option<String> {
        let switches = [
            ("quantization_config", "quantisation"),
            ("num_experts", "a mixture of experts"),
            ("num_local_experts", "a mixture of experts"),
        ];
        if let Some((key, feature)) = switches.iter().find(|(key, _)| json::is_set(object, key)) {
            return Some(format!("{feature} (`{key}`)"));
        }
        let other_class = self.architectures.iter().flatten().find(|name| !name.ends_with("ForCausalLM"));
        if let Some(class) = other_class.filter(|_| !own_head) {
            return Some(format!("the architecture `{class}`, which is no causal language model,"));
        }
        if object.get("is_causal") == Some(&Value::Bool(false)) {
            return Some("bidirectional attention (`is_causal` = false)".to_owned());
        }
        if !["silu", "swish"].contains(&self.hidden_act.as_str()) {
            return Some(format!("the activation \"{}\" (`hidden_act`)", self.hidden_act));
        }
        if let Some(types) = &self.layer_types {
            let other = types.iter().find(|layer| *layer != "full_attention");
            return other.map(|layer| format!("\"{layer}\" in `layer_types`"));
        }
        let slides = family != Family::Llama
            && self.use_sliding_window
            && self.sliding_window.is_some()
            && self.max_window_layers < self.num_hidden_layers;
        slides.then(|| "sliding-window attention (`use_sliding_window`)".to_owned())
    }

    /// transformers' `inv_freq`, with its f32 rounding.
    fn rope_frequencies(&self, path: &Path, head_dim: usize) -> Result<Vec<f32>> {
        let unscaled = Rope::default();
        let given = [&self.rope_scaling, &self.rope_parameters];
        let rope = given.into_iter().flatten().find(|rope| **rope != unscaled).unwrap_or(&unscaled);
        if rope.full_attention.is_some() {
            return Err(Error::unsupported(path, "`rope_parameters` per layer type"));
        }
        if rope.partial_rotary_factor.or(self.partial_rotary_factor).is_some_and(|factor| factor != 1.0) {
            return Err(Error::unsupported(path, "rotating part of each head (`partial_rotary_factor`)"));
        }
        let positive = |key: &str, value: Option<f64>| {
            let fault =
                || Error::malformed(path, format!("the rope parameter `{key}` must be a positive number"));
            value.filter(|value| *value > 0.0 && (*value as f32).is_normal()).ok_or_else(fault)
        };

        let theta = positive("rope_theta", rope.rope_theta.or(Some(self.rope_theta)))? as f32;
        let plain = (0..head_dim / 2).map(|pair| 1.0 / theta.powf((2 * pair) as f32 / head_dim as f32));
        match rope.rope_type.as_deref().or(rope.r#type.as_deref()).unwrap_or("default") {
            "default" => Ok(plain.collect()),
            "linear" => {
                let factor = positive("factor", rope.factor)? as f32;
                Ok(plain.map(|frequency| frequency / factor).collect())
            }
            "llama3" => {
                let factor = positive("factor", rope.factor)?;
                let low = positive("low_freq_factor", rope.low_freq_factor)?;
                let high = positive("high_freq_factor", rope.high_freq_factor)?;
                let context =
                    rope.original_max_position_embeddings.or(Some(self.max_position_embeddings as f64));
                let context = positive("original_max_position_embeddings", context)?;
                // Pairs that turn fewer than `low` times over the original context are slowed by `factor`,
                // those that turn more than `high` times are kept, and those between are blended.
                let scale = |frequency: f64| {
                    let turns = context * frequency / TAU;
                    let kept =
                        if turns <= low { 0.0 } else { ((turns - low) / (high - low).max(0.0)).min(1.0) };
                    frequency * (kept + (1.0 - kept) / factor)
                };
                Ok(plain.map(|frequency| scale(frequency.into()) as f32).collect())
            }
            other => Err(Error::unsupported(path, format!("the `rope_type` \"{other}\""))),
        }
    }
}
