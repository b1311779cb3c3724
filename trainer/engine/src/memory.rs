//! How much memory a job needs, from sizes alone, and the batch sizes that follow.

use progrs_model::{Architecture, Device, GPU_LOGIT_CHUNK, LOGIT_CHUNK, Precision};
use progrs_study::Config;

use crate::Placement;

const F32: usize = size_of::<f32>();
const GIB: usize = 1 << 30;
/// What a GPU holds for each model besides tensors, by a guess, and the scores of one block of attention.
const GPU_OVERHEAD: usize = 3 * GIB / 2;
/// The share of a card that batches are sized to fill. The rest is for what the estimate misses.
const CARD_SHARE: f64 = 0.85;
/// The memory of a GPU that is not here.
const ASSUMED_CARD: usize = 80_000_000_000;

/// The most rollouts that are decoded at once by default. Past these, a token's step is bound by arithmetic.
const CPU_ROLLOUTS: usize = 64;
const GPU_ROLLOUTS: usize = 512;
/// The default KV cache on the CPU.
const CPU_CACHE: usize = 4 * GIB;
/// The default micro-batch on the CPU.
const CPU_MICRO_BATCH: MicroBatching = MicroBatching { tokens: 1536, activation_bytes: 3 * GIB / 2 };
/// The range of its tokens on a GPU. Smaller products leave the card idle, and larger ones are no faster.
const GPU_MICRO_BATCH_TOKENS: [usize; 2] = [2048, 16384];

/// Bytes, by what holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// The weights, and the start model's copy if the loss has a KL term. On a GPU also their bf16 copy, and
    /// CUDA's own needs.
    pub weights: usize,
    /// Gradients and the optimiser's two moments.
    pub optimizer: usize,
    /// The KV cache at its fullest, and on the CPU in bf16 the sampler's copy of the weights.
    pub sampling: usize,
    /// The activations and logits of one micro-batch.
    pub update: usize,
    /// A PRM on the policy's device.
    pub prm: usize,
}

/// The name, inputs and outputs of each of a layer's matrices.
fn projections(model: &Architecture) -> [(&'static str, usize, usize); 7] {
    let Architecture { hidden_size: hidden, intermediate_size: mlp, .. } = *model;
    let (q, kv) = (model.heads * model.head_dim, model.kv_heads * model.head_dim);
    [
        ("q_proj", hidden, q),
        ("k_proj", hidden, kv),
        ("v_proj", hidden, kv),
        ("o_proj", q, hidden),
        ("gate_proj", hidden, mlp),
        ("up_proj", hidden, mlp),
        ("down_proj", mlp, hidden),
    ]
}

/// The weights of the embedding and the layers.
fn body_weights(model: &Architecture) -> usize {
    let layer: usize = projections(model).iter().map(|(_, inputs, outputs)| inputs * outputs).sum();
    model.vocab_size * model.hidden_size + model.layers * layer
}

fn all_weights(model: &Architecture) -> usize {
    body_weights(model) + if model.tied_embeddings { 0 } else { model.vocab_size * model.hidden_size }
}

/// The bytes of a frozen weight or a cached value, and those that the device needs whatever it holds.
fn value_and_overhead(placement: Placement) -> (usize, usize) {
    match (placement.gpu, placement.precision) {
        (None, _) => (F32, 0),
        (Some(_), Precision::F32) => (F32, GPU_OVERHEAD),
        (Some(_), Precision::Bf16) => (2, GPU_OVERHEAD),
    }
}

/// The bytes for a frozen PRM, and for its forward pass over `rows` tokens.
pub(crate) fn of_prm(model: &Architecture, rows: usize, placement: Placement) -> usize {
    let (value, overhead) = value_and_overhead(placement);
    overhead + value * body_weights(model) + 2 * rows * model.activation_bytes()
}

impl Estimate {
    /// The peak of training, in which sampling and updating take turns.
    pub fn training(self) -> usize {
        self.weights + self.prm + self.optimizer + self.sampling.max(self.update)
    }
}

/// How an update is cut up: `train.micro_batch_tokens`, and `train.activation_gib` in bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct MicroBatching {
    pub tokens: usize,
    pub activation_bytes: usize,
}

/// What is sampled in one go.
#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub prompts: usize,
    /// Of all prompts together.
    pub rollouts: usize,
    /// The most in a prompt, and after it.
    pub prompt_tokens: usize,
    pub new_tokens: usize,
}

impl Workload {
    /// A training step whose longest prompt has `prompt_tokens`.
    pub fn step(config: &Config, prompt_tokens: usize) -> Self {
        let rollout = &config.rollout;
        Self {
            prompts: rollout.prompts_per_step,
            rollouts: rollout.prompts_per_step * rollout.group_size,
            prompt_tokens,
            new_tokens: rollout.max_new_tokens,
        }
    }
}

/// What a model always holds on its device, and so how large its batches can be.
///
/// Sizes follow from all of a card's memory and not from what is free, so that a run repeats exactly.
pub(crate) struct Footprint<'a> {
    config: &'a Config,
    model: Architecture,
    placement: Placement,
    /// All of the card's bytes; `None` on the CPU.
    card: Option<usize>,
    /// The numbers of weights.
    trained: usize,
    frozen: usize,
    /// The bytes of a PRM on the same device.
    prm: usize,
}

impl<'a> Footprint<'a> {
    /// A model that is only sampled from.
    pub fn frozen(config: &'a Config, model: &Architecture, placement: Placement) -> Self {
        let card = placement.gpu.map(|_| match placement.device() {
            Ok(Device::Cuda(card)) => card.memory,
            _ => ASSUMED_CARD,
        });
        Self { config, model: model.clone(), placement, card, trained: 0, frozen: all_weights(model), prm: 0 }
    }

    /// The same model as the config trains it, beside a PRM of `prm` bytes.
    pub fn trained(self, prm: usize) -> Self {
        let Config { lora, loss, .. } = self.config;
        let adapted = projections(&self.model)
            .into_iter()
            .filter(|(name, ..)| lora.targets.iter().any(|target| target == name))
            .map(|(_, inputs, outputs)| inputs + outputs);
        let adapters = self.model.layers * lora.rank * adapted.sum::<usize>();
        let all = all_weights(&self.model);
        Self {
            trained: if adapters > 0 { adapters } else { all },
            frozen: if adapters > 0 || loss.kl_weight > 0.0 { all } else { 0 },
            prm,
            ..self
        }
    }

    /// `rollout.batch_size`, or else the most rollouts of `workload` that fit.
    pub fn batch_size(&self, workload: Workload) -> usize {
        self.config.rollout.batch_size.unwrap_or_else(|| {
            let (most, room) = match self.room() {
                Some(room) => (GPU_ROLLOUTS, room),
                None => (CPU_ROLLOUTS, CPU_CACHE),
            };
            (1..=most).rfind(|&size| self.decoding(workload, size) <= room).unwrap_or(1)
        })
    }

    /// The config's micro-batches. On a GPU they are by default the largest of which no layer is computed twice.
    pub fn micro_batching(&self) -> MicroBatching {
        let Config { train, rollout, .. } = self.config;
        let activation_bytes = train.activation_gib.map(|gib| (gib * GIB as f64) as usize);
        let Some(room) = self.room() else {
            return MicroBatching {
                tokens: train.micro_batch_tokens.unwrap_or(CPU_MICRO_BATCH.tokens),
                activation_bytes: activation_bytes.unwrap_or(CPU_MICRO_BATCH.activation_bytes),
            };
        };
        let tokens = train.micro_batch_tokens.unwrap_or_else(|| {
            let [least, most] = GPU_MICRO_BATCH_TOKENS;
            let fits = |&rows: &usize| self.pass(rows) + self.activations(rows) <= room;
            (least..=most).rev().step_by(512).find(fits).unwrap_or(least)
        });
        let longest = (rollout.max_prompt_tokens + rollout.max_new_tokens).min(self.model.max_positions);
        let spare = room.saturating_sub(self.pass(tokens.max(longest)));
        MicroBatching { tokens, activation_bytes: activation_bytes.unwrap_or(spare) }
    }

    /// For sampling `workload`, and training on it.
    pub fn estimate(&self, workload: Workload) -> Estimate {
        let Workload { prompts, rollouts, prompt_tokens, new_tokens } = workload;
        let new_tokens = new_tokens.min(self.model.max_positions);
        let MicroBatching { tokens, activation_bytes } = self.micro_batching();
        let rows =
            tokens.min(rollouts * new_tokens + prompts * prompt_tokens).max(prompt_tokens + new_tokens);
        let packs_weights = self.card.is_none() && self.placement.precision == Precision::Bf16;
        let packed = if packs_weights { 2 * all_weights(&self.model) } else { 0 };
        Estimate {
            weights: self.weights(),
            optimizer: self.optimizer(),
            sampling: packed + self.decoding(workload, self.batch_size(workload)),
            update: self.pass(rows) + self.activations(rows).min(activation_bytes),
            prm: self.prm,
        }
    }

    /// What the card has left for batches; `None` on the CPU.
    fn room(&self) -> Option<usize> {
        let held = self.weights() + self.optimizer() + self.prm;
        self.card.map(|card| ((card as f64 * CARD_SHARE) as usize).saturating_sub(held))
    }

    /// The bytes of a frozen weight, a cached value or a product's input.
    fn value(&self) -> usize {
        value_and_overhead(self.placement).0
    }

    fn weights(&self) -> usize {
        let (value, overhead) = value_and_overhead(self.placement);
        let rounded = if value < F32 { self.trained } else { 0 };
        overhead + F32 * self.trained + value * (self.frozen + rounded)
    }

    fn optimizer(&self) -> usize {
        3 * F32 * self.trained
    }

    /// The KV cache at its fullest. A GPU allocates it ahead, and also holds logits and, for its recorded step,
    /// all that each layer computes.
    fn decoding(&self, workload: Workload, batch_size: usize) -> usize {
        let Workload { prompts, rollouts, prompt_tokens, new_tokens } = workload;
        let Architecture { layers, kv_heads, head_dim, vocab_size, max_positions, .. } = self.model;
        let decoded = rollouts.min(batch_size);
        let (prompts, working) = match self.card {
            None => ((decoded * prompts).div_ceil(rollouts.max(1)), 0),
            Some(_) => (
                if rollouts > decoded { decoded } else { prompts },
                decoded * (3 * F32 * vocab_size + 2 * layers * self.model.activation_bytes()),
            ),
        };
        let tokens = decoded * new_tokens.min(max_positions) + prompts * prompt_tokens;
        working + tokens * self.value() * layers * 2 * kv_heads * head_dim
    }

    /// What every layer keeps of `rows` tokens, if none is to be computed again.
    fn activations(&self, rows: usize) -> usize {
        rows * self.model.layers * self.model.activation_bytes()
    }

    /// The rest of a backward pass over `rows` tokens: each layer's input, the layer in hand, and logits.
    fn pass(&self, rows: usize) -> usize {
        let Architecture { layers, hidden_size, vocab_size, .. } = self.model;
        let logits = match self.card {
            None => F32 * LOGIT_CHUNK,
            Some(_) => (F32 + self.value()) * GPU_LOGIT_CHUNK.min(rows * vocab_size),
        };
        rows * (F32 * layers * hidden_size + 2 * self.model.activation_bytes()) + logits
    }
}

#[cfg(test)]
mod tests {
    use progrs_study::config;

    use super::*;

    /// Qwen2.5-Math-1.5B.
    fn policy() -> Architecture {
        Architecture {
            hidden_size: 1536,
            intermediate_size: 8960,
            layers: 28,
            heads: 12,
            kv_heads: 2,
            head_dim: 128,
            vocab_size: 151_936,
            max_positions: 4096,
            rms_norm_eps: 1e-6,
            tied_embeddings: true,
            qkv_bias: true,
            output_bias: false,
            mlp_bias: false,
            qk_norm: false,
            padding_id: None,
            rope_frequencies: Vec::new(),
        }
    }

    fn paper() -> Config {
        let mut config = Config::default();
        (config.rollout.prompts_per_step, config.rollout.max_new_tokens) = (16, 3072);
        config
    }

    /// Training on a card of `gigabytes` beside a PRM of `prm` gigabytes.
    fn on_card(config: &Config, gigabytes: usize, prm: usize) -> Footprint<'_> {
        let placement = Placement::new("", config::Device::Cuda(999), config::Precision::Auto);
        let footprint = Footprint::frozen(config, &policy(), placement).trained(prm * 1_000_000_000);
        Footprint { card: Some(gigabytes * 1_000_000_000), ..footprint }
    }

    #[test]
    fn default_batches_fit_the_card_and_grow_with_it() {
        let config = paper();
        let step = Workload::step(&config, 1024);
        let sizes = [(40, 0), (48, 0), (80, 17), (141, 17)].map(|(gigabytes, prm)| {
            let footprint = on_card(&config, gigabytes, prm);
            let peak = footprint.estimate(step).training();
            assert!(peak as f64 <= CARD_SHARE * 1e9 * gigabytes as f64, "{peak} on {gigabytes} GB");
            (footprint.batch_size(step).min(step.rollouts), footprint.micro_batching().tokens)
        });
        assert!(sizes.is_sorted_by_key(|size| size.0) && sizes.is_sorted_by_key(|size| size.1), "{sizes:?}");
        assert!(
            sizes[0].0 < 64 && sizes[2].0 == step.rollouts && sizes[2].1 >= policy().max_positions,
            "{sizes:?}"
        );
    }

    #[test]
    fn a_card_that_is_too_small_gets_the_smallest_batches() {
        let config = paper();
        let footprint = on_card(&config, 24, 0);
        assert_eq!(footprint.batch_size(Workload::step(&config, 1024)), 1);
        assert_eq!(footprint.micro_batching().activation_bytes, 0);
    }

    #[test]
    fn sizes_that_the_config_names_are_kept() {
        let mut config = paper();
        config.rollout.batch_size = Some(3000);
        (config.train.micro_batch_tokens, config.train.activation_gib) = (Some(7), Some(99.0));
        let footprint = on_card(&config, 40, 0);
        assert_eq!(footprint.batch_size(Workload::step(&config, 1024)), 3000);
        assert_eq!(footprint.micro_batching(), MicroBatching { tokens: 7, activation_bytes: 99 * GIB });
    }

    #[test]
    fn the_cpu_decodes_fewer_rollouts_at_once_when_they_are_long() {
        let placement = Placement::new("", config::Device::Cpu, config::Precision::F32);
        let size = |config: Config| {
            let step = Workload { rollouts: 128, prompts: 16, ..Workload::step(&config, 100) };
            Footprint::frozen(&config, &policy(), placement).batch_size(step)
        };
        assert_eq!([Config::default(), paper()].map(size), [64, 24]);
    }
}
