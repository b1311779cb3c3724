//! How much memory a job needs, from sizes alone.

use progrs_model::{Architecture, LOGIT_CHUNK, Precision};

use crate::Job;

const F32: usize = size_of::<f32>();

/// Bytes, by what holds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Estimate {
    /// The weights, and the start model's copy if the loss has a KL term.
    pub weights: usize,
    /// Gradients and the optimiser's two moments.
    pub optimizer: usize,
    /// The KV cache at its fullest, and in bf16 the sampler's copy of the weights.
    pub sampling: usize,
    /// The activations and logits of one micro-batch.
    pub update: usize,
    /// A PRM in this process. [`of`](Self::of) leaves it at 0, as only its [plan](crate::prm::Plan) knows it.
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

/// The bytes for a frozen PRM, and for its forward pass over `rows` tokens.
pub(crate) fn of_prm(model: &Architecture, rows: usize) -> usize {
    F32 * body_weights(model) + 2 * rows * model.activation_bytes()
}

impl Estimate {
    /// For a job whose longest prompt has `prompt_tokens`.
    pub fn of(job: &Job, prompt_tokens: usize) -> Self {
        let (config, model) = (&job.config, &job.architecture);
        let Architecture { hidden_size: hidden, layers, .. } = *model;
        let (kv, projections) = (model.kv_heads * model.head_dim, projections(model));
        let all = body_weights(model) + if model.tied_embeddings { 0 } else { model.vocab_size * hidden };
        let adapted =
            projections.iter().filter(|(name, ..)| config.lora.targets.iter().any(|target| target == name));
        let adapters =
            layers * config.lora.rank * adapted.map(|(_, inputs, outputs)| inputs + outputs).sum::<usize>();
        let (trained, reference) = if adapters > 0 { (adapters, 0) } else { (all, all) };

        let rollout = &config.rollout;
        let new_tokens = rollout.max_new_tokens.min(model.max_positions);
        let rollouts = rollout.prompts_per_step * rollout.group_size;
        let decoded = rollouts.min(rollout.batch_size);
        let cached = decoded * new_tokens + decoded.div_ceil(rollout.group_size) * prompt_tokens;
        let step_rows = rollouts * new_tokens + rollout.prompts_per_step * prompt_tokens;
        let rows = config.train.micro_batch_tokens.clamp(prompt_tokens + new_tokens, step_rows);
        let kept = (rows * layers * model.activation_bytes()).min(config.train.activation_bytes());
        Self {
            weights: F32 * (all + adapters + if config.loss.kl_weight > 0.0 { reference } else { 0 }),
            optimizer: 3 * F32 * trained,
            sampling: F32 * cached * layers * 2 * kv
                + if job.precision() == Precision::Bf16 { 2 * all } else { 0 },
            update: kept + rows * (F32 * layers * hidden + 2 * model.activation_bytes()) + F32 * LOGIT_CHUNK,
            prm: 0,
        }
    }

    /// The peak of training, in which sampling and updating take turns.
    pub fn training(self) -> usize {
        self.weights + self.prm + self.optimizer + self.sampling.max(self.update)
    }
}
