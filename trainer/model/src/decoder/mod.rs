//! The one decoder that serves the Llama, Qwen2 and Qwen3 families, for sampling and for training.

mod layer;
mod parts;
mod weights;

use std::sync::Arc;

use candle_core::{DType, Device, Tensor};
use layer::Layer;
use parts::Norm;
pub use parts::Parameter;
pub use weights::Matrices;

use crate::ops::{Attend, Cache, Feed, Heads, Ops};
use crate::{Architecture, Batch, Continuations, Error, Result};

/// The most logits that exist at once on the CPU, however many tokens a batch has: 96 MiB of them.
pub const LOGIT_CHUNK: usize = 24 << 20;

/// A language model. It is frozen until [`train_all`](Self::train_all) or [`add_lora`](Self::add_lora).
pub struct Decoder {
    architecture: Architecture,
    pub(crate) ops: Arc<dyn Ops>,
    /// The architecture's `rope_frequencies`, on the device.
    frequencies: Tensor,
    embedding: Parameter,
    layers: Vec<Layer>,
    norm: Norm,
    /// `None` if the output layer is the embedding, or was left out.
    head: Option<Parameter>,
    /// Weights outside the decoder that are trained with it.
    attached: Vec<Parameter>,
}

impl Architecture {
    /// The bytes per token that one layer keeps for the backward pass, its input aside.
    pub fn activation_bytes(&self) -> usize {
        let (q, kv) = (self.heads * self.head_dim, self.kv_heads * self.head_dim);
        let unnormed = if self.qk_norm { q + kv } else { 0 };
        size_of::<f32>() * (unnormed + 2 * q + 2 * kv + self.hidden_size + 2 * self.intermediate_size)
    }

    pub(crate) fn head_layout(&self) -> Heads {
        Heads { kv_heads: self.kv_heads, group: self.heads / self.kv_heads, dim: self.head_dim }
    }
}

/// Runs `work` on a thread of the pool, from where its many small parallel loops start at no cost.
pub(crate) fn in_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    rayon::scope(|_| work())
}

impl Decoder {
    /// Its sizes.
    pub fn architecture(&self) -> &Architecture {
        &self.architecture
    }

    /// The logits after each of `tokens`, `[tokens, vocabulary]`, on the CPU.
    pub fn logits(&self, tokens: &[u32]) -> Result<Tensor> {
        let batch = Batch::new(&[Continuations { prompt: tokens, completions: Vec::new() }])?;
        Ok(self.output(&self.hidden(&batch, None, None)?)?.to_device(&Device::Cpu)?)
    }

    /// The log-probability of each completion token of the batch, with logits divided by `temperature`.
    pub fn log_probs(&self, batch: &Batch, temperature: f32) -> Result<Vec<f32>> {
        in_pool(|| {
            let hidden = self.hidden(batch, None, None)?;
            let mut log_probs = Vec::with_capacity(batch.targets.len());
            for (predictors, targets) in self.chunks(batch) {
                let logits = self.output(&self.pick(&hidden, predictors)?)?;
                log_probs.extend(self.ops.log_probs(logits, targets, temperature)?.values);
            }
            Ok(log_probs)
        })
    }

    /// Adds a loss's gradient to every trained [`Parameter`], and returns what [`log_probs`](Self::log_probs)
    /// would.
    ///
    /// The loss is a sum over completion tokens. `slope` gets each token's number and log-probability, in
    /// order, and returns the derivative of the loss by that log-probability.
    ///
    /// Layers whose activations do not fit in `activation_bytes` are computed twice. The result is the same.
    pub fn backward(
        &mut self,
        batch: &Batch,
        temperature: f32,
        activation_bytes: usize,
        mut slope: impl FnMut(usize, f32) -> f32 + Send,
    ) -> Result<Vec<f32>> {
        self.backpropagate(batch, activation_bytes, |this, normed, d_normed| {
            let mut log_probs = Vec::with_capacity(batch.targets.len());
            for (predictors, targets) in this.chunks(batch) {
                let input = this.pick(normed, predictors)?;
                let chunk = this.ops.log_probs(this.head()?.apply(&input, None)?, targets, temperature)?;
                let slopes: Vec<f32> =
                    (log_probs.len()..).zip(&chunk.values).map(|(token, &p)| slope(token, p)).collect();
                log_probs.extend(&chunk.values);
                let d_logits = this.ops.log_probs_backward(chunk, &slopes)?;
                let d_input = this.head()?.backward(&input, &d_logits, None)?;
                this.ops.scatter_add(&d_input, predictors, None, d_normed)?;
            }

            Ok(log_probs)
        })
    }

    /// The normed hidden state at each mark of a [marked](Batch::marked) batch, `[marks, hidden]`, on the CPU.
    pub fn states(&self, batch: &Batch) -> Result<Tensor> {
        in_pool(|| {
            let states = self.norm.forward(&self.hidden(batch, Some(&batch.predictors), None)?)?;
            Ok(states.to_device(&Device::Cpu)?.to_dtype(DType::F32)?)
        })
    }

    /// As [`backward`](Self::backward), for a loss on the [`states`](Self::states). `slope` gets them, and
    /// returns the loss's gradient in the same shape.
    pub fn backward_states(
        &mut self,
        batch: &Batch,
        activation_bytes: usize,
        slope: impl FnOnce(&Tensor) -> Result<Tensor> + Send,
    ) -> Result<()> {
        self.backpropagate(batch, activation_bytes, |this, normed, d_normed| {
            let states = this.pick(normed, &batch.predictors)?.to_device(&Device::Cpu)?;
            let d_states = slope(&states)?.reshape(states.shape())?.to_device(this.ops.device())?;
            Ok(this.ops.scatter_add(&d_states, &batch.predictors, None, d_normed)?)
        })
    }

    /// Both passes. Between them, `top` gets every row's normed hidden state, and adds to its gradient.
    fn backpropagate<R: Send>(
        &mut self,
        batch: &Batch,
        activation_bytes: usize,
        top: impl FnOnce(&Self, &Tensor, &Tensor) -> Result<R> + Send,
    ) -> Result<R> {
        // The rounded copies of trained weights are about to go stale, and their memory is needed.
        self.trained().into_iter().for_each(Parameter::refresh);
        in_pool(|| {
            let (ops, heads, [tokens, positions]) =
                (&*self.ops, self.architecture.head_layout(), self.inputs(batch)?);
            let rotations = ops.rotations(&self.frequencies, &positions)?;
            let activate = |layer: &Layer, x: &Tensor| {
                layer.activate(ops, x, &rotations, |qkv| ops.attention(qkv, &batch.segments, heads), None)
            };
            let kept = activation_bytes / (batch.rows() * self.architecture.activation_bytes()).max(1);
            let mut tape = Vec::with_capacity(self.layers.len());
            let mut x = ops.gather(self.embedding.operand()?, &tokens)?;
            for (index, layer) in self.layers.iter().enumerate() {
                let activations = activate(layer, &x)?;
                let y = layer.finish(ops, &activations)?;
                tape.push((
                    std::mem::replace(&mut x, y),
                    (self.layers.len() - index <= kept).then_some(activations),
                ));
            }

            let (normed, d_normed) = (self.norm.forward(&x)?, x.zeros_like()?);
            let result = top(self, &normed, &d_normed)?;

            let mut dx = self.norm.backward(&x, d_normed, None)?;
            for (layer, (x, activations)) in self.layers.iter().zip(tape).rev() {
                let activations = activations.map_or_else(|| activate(layer, &x), Ok)?;
                dx = layer.backward(ops, &x, activations, (&rotations, &batch.segments, heads), &dx)?;
            }
            if let Some(grad) = &self.embedding.grad {
                ops.scatter_add(&dx, &batch.tokens, self.architecture.padding_id, grad)?;
            }
            ops.device().synchronize()?;
            Ok(result)
        })
    }

    /// Starts each of `lanes` with its prompt, and returns the logits of their next tokens, `[prompts, vocabulary]`.
    pub(crate) fn prefill(
        &self,
        prompts: &[&[u32]],
        cache: &mut dyn Cache,
        lanes: &[usize],
    ) -> Result<Tensor> {
        let groups: Vec<_> =
            prompts.iter().map(|prompt| Continuations { prompt, completions: Vec::new() }).collect();
        let (batch, mut layers) = (Batch::new(&groups)?, Vec::new());
        let hidden = self.hidden(&batch, None, Some(&mut layers))?;
        cache.admit(&batch, &layers, lanes)?;
        let last_rows: Vec<u32> =
            batch.prompts.iter().map(|&segment| batch.segments.rows(segment).end as u32 - 1).collect();
        Ok(self.output(&self.pick(&hidden, &last_rows)?)?)
    }

    /// Feeds some lanes one token each, and returns the logits of their next, as [`Cache::step`] does.
    pub(crate) fn decode(&self, feeds: &[Feed], cache: &mut dyn Cache) -> Result<Tensor> {
        Ok(cache.step(feeds, &|tokens, positions, attend| {
            self.output(&self.run(tokens, positions, None, attend)?)
        })?)
    }

    /// The last layer's output for a packed batch, or `only` some of its rows. Each layer's keys and values are
    /// pushed onto `layers`.
    fn hidden(
        &self,
        batch: &Batch,
        only: Option<&[u32]>,
        mut layers: Option<&mut Vec<[Tensor; 2]>>,
    ) -> Result<Tensor> {
        let [tokens, positions] = self.inputs(batch)?;
        let only = only.map(|rows| self.ops.indices(rows)).transpose()?;
        Ok(self.run(&tokens, &positions, only.as_ref(), &mut |_, qkv| {
            layers.iter_mut().for_each(|layers| layers.push([qkv.k.clone(), qkv.v.clone()]));
            self.ops.attention(qkv, &batch.segments, self.architecture.head_layout())
        })?)
    }

    /// The batch's tokens and their positions. No op checks a token, so this does, and the targets too.
    fn inputs(&self, batch: &Batch) -> Result<[Tensor; 2]> {
        let size = self.architecture.vocab_size;
        match batch.tokens.iter().chain(&batch.targets).find(|&&token| token as usize >= size) {
            Some(id) => {
                Err(Error::Invalid(format!("the token id {id} is outside the model's vocabulary of {size}")))
            }
            None => Ok([self.ops.indices(&batch.tokens)?, self.ops.indices(&batch.positions)?]),
        }
    }

    fn run(
        &self,
        tokens: &Tensor,
        positions: &Tensor,
        only: Option<&Tensor>,
        attend: &mut Attend,
    ) -> candle_core::Result<Tensor> {
        let ops = &*self.ops;
        let (mut x, rotations) =
            (ops.gather(self.embedding.operand()?, tokens)?, ops.rotations(&self.frequencies, positions)?);
        for (index, layer) in self.layers.iter().enumerate() {
            let only = only.filter(|_| index + 1 == self.layers.len());
            x = layer.finish(ops, &layer.activate(ops, &x, &rotations, |qkv| attend(index, qkv), only)?)?;
        }
        Ok(x)
    }

    fn pick(&self, x: &Tensor, rows: &[u32]) -> candle_core::Result<Tensor> {
        self.ops.gather(x, &self.ops.indices(rows)?)
    }

    fn output(&self, hidden: &Tensor) -> candle_core::Result<Tensor> {
        self.head()?.apply(&self.norm.forward(hidden)?, None)
    }

    /// The batch's predicting rows and their targets, in equal pieces whose logits fit the device's chunk.
    fn chunks<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = (&'b [u32], &'b [u32])> + use<'b> {
        let (tokens, most) =
            (batch.targets.len().max(1), self.ops.logit_chunk().div_ceil(self.architecture.vocab_size));
        let size = tokens.div_ceil(tokens.div_ceil(most));
        batch.predictors.chunks(size).zip(batch.targets.chunks(size))
    }

    fn head(&self) -> candle_core::Result<&Parameter> {
        let tied = self.architecture.tied_embeddings.then_some(&self.embedding);
        self.head
            .as_ref()
            .or(tied)
            .ok_or_else(|| candle_core::Error::msg("the model was loaded without its output layer"))
    }
}
