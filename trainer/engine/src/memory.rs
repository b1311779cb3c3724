//! How much memory a job needs, from sizes alone, and what to lower when a GPU has too little.

use progrs_model::{Architecture, GPU_LOGIT_CHUNK, LOGIT_CHUNK, Precision};

use crate::{Error, Job, Placement};

const F32: usize = size_of::<f32>();
/// What a GPU holds besides tensors, by a guess, and the scores of one block of attention.
const GPU_OVERHEAD: usize = 3 << 29;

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
    /// A PRM on the policy's device. [`of`](Self::of) leaves it at 0, as only its [plan](crate::prm::Plan) knows it.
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
        let trained = if adapters > 0 { adapters } else { all };

        let rollout = &config.rollout;
        let new_tokens = rollout.max_new_tokens.min(model.max_positions);
        let rollouts = rollout.prompts_per_step * rollout.group_size;
        let decoded = rollouts.min(rollout.batch_size);
        let step_rows = rollouts * new_tokens + rollout.prompts_per_step * prompt_tokens;
        let rows = config.train.micro_batch_tokens.clamp(prompt_tokens + new_tokens, step_rows);
        let kept = (rows * layers * model.activation_bytes()).min(config.train.activation_bytes());

        let placement = job.placement();
        let ((value, overhead), bf16) =
            (value_and_overhead(placement), placement.precision == Precision::Bf16);
        let frozen = if adapters > 0 || config.loss.kl_weight > 0.0 { all } else { 0 };
        let cache =
            |prompts: usize| value * (decoded * new_tokens + prompts * prompt_tokens) * layers * 2 * kv;
        let (copies, sampling, logits) = match placement.gpu {
            None => (
                0,
                cache(decoded.div_ceil(rollout.group_size)) + if bf16 { 2 * all } else { 0 },
                F32 * LOGIT_CHUNK,
            ),
            Some(_) => (
                if bf16 { 2 * trained } else { 0 },
                cache(if rollouts > decoded { decoded } else { rollout.prompts_per_step })
                    + 2 * F32 * decoded * model.vocab_size,
                (F32 + value) * GPU_LOGIT_CHUNK.min(rows * model.vocab_size),
            ),
        };
        Self {
            weights: overhead + F32 * trained + value * frozen + copies,
            optimizer: 3 * F32 * trained,
            sampling,
            update: kept + rows * (F32 * layers * hidden + 2 * model.activation_bytes()) + logits,
            prm: 0,
        }
    }

    /// The peak of training, in which sampling and updating take turns.
    pub fn training(self) -> usize {
        self.weights + self.prm + self.optimizer + self.sampling.max(self.update)
    }
}

/// What a GPU can run out of memory in.
#[derive(Clone, Copy)]
pub(crate) enum Phase {
    Loading,
    Sampling,
    Updating,
    Scoring,
}

impl Phase {
    /// The error, with the settings to lower if it is a lack of memory.
    pub fn blame(self, error: impl Into<Error>) -> Error {
        let (doing, advice) = match self {
            Self::Loading => (
                "loading a model",
                "Train adapters with lora.rank, give a PRM another reward.scorer.device, or free the card of other programs",
            ),
            Self::Sampling => ("sampling", "Lower rollout.batch_size; a run still resumes"),
            Self::Updating => (
                "updating the weights",
                "Lower train.activation_gib; a run still resumes. If it is 0, lower train.micro_batch_tokens in a new run",
            ),
            Self::Scoring => (
                "the PRM was scoring",
                "Lower reward.scorer.batch_tokens, or choose another reward.scorer.device; a run still resumes",
            ),
        };
        match error.into() {
            Error::Model(progrs_model::Error::OutOfMemory) => Error::OutOfMemory { doing, advice },
            error => error,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn running_out_of_memory_names_the_setting_to_lower() {
        let message = |phase: Phase, cause: &'static str| {
            phase
                .blame(progrs_model::Error::from(candle_core::Error::msg(cause).context("swiglu")))
                .to_string()
        };
        let full = r#"DriverError(CUDA_ERROR_OUT_OF_MEMORY, "out of memory")"#;
        assert!(message(Phase::Sampling, full).contains("Lower rollout.batch_size"));
        assert!(
            message(Phase::Updating, "CublasError(CUBLAS_STATUS_ALLOC_FAILED)")
                .contains("Lower train.activation_gib")
        );
        assert!(!message(Phase::Updating, "DriverError(CUDA_ERROR_ILLEGAL_ADDRESS)").contains("Lower"));
    }
}
