//! The one decoder that serves the Llama, Qwen2 and Qwen3 families, for sampling and for training.

mod layer;
mod parts;
mod weights;

use std::sync::Arc;

use candle_core::Tensor;
use layer::Layer;
use parts::Norm;
pub use parts::Parameter;

use crate::ops::attention::{self, Heads, Qkv};
use crate::ops::cached_attention::{self, Cache, LayerCache};
use crate::ops::rope::Rope;
use crate::ops::storage::read;
use crate::ops::{log_prob, rows};
use crate::{Architecture, Batch, Continuations, Error, Precision, Result};

/// The most logits that exist at once, however many tokens a batch has: 96 MiB of them.
pub const LOGIT_CHUNK: usize = 24 << 20;

/// A language model. It is frozen until [`train_all`](Self::train_all) or [`add_lora`](Self::add_lora).
pub struct Decoder {
    architecture: Architecture,
    precision: Precision,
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

    /// The logits after each of `tokens`, `[tokens, vocabulary]`.
    pub fn logits(&self, tokens: &[u32]) -> Result<Tensor> {
        let batch = Batch::new(&[Continuations { prompt: tokens, completions: Vec::new() }])?;
        self.output(&self.hidden(&batch, |_, _| Ok(()))?)
    }

    /// The log-probability of each completion token of the batch, with logits divided by `temperature`.
    pub fn log_probs(&self, batch: &Batch, temperature: f32) -> Result<Vec<f32>> {
        in_pool(|| {
            let hidden = self.hidden(batch, |_, _| Ok(()))?;
            let mut log_probs = Vec::with_capacity(batch.targets.len());
            for (predictors, targets) in self.chunks(batch) {
                let logits = self.output(&rows::gather(&hidden, predictors)?)?;
                log_probs.extend(log_prob::forward(logits, targets, temperature)?.values);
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
                let input = rows::gather(normed, predictors)?;
                let chunk = log_prob::forward(
                    this.head()?.apply(&input, None, this.precision)?,
                    targets,
                    temperature,
                )?;
                let slopes: Vec<f32> =
                    (log_probs.len()..).zip(&chunk.values).map(|(token, &p)| slope(token, p)).collect();
                log_probs.extend(&chunk.values);
                let d_input =
                    this.head()?.backward(&input, &chunk.backward(&slopes)?, None, this.precision)?;
                rows::scatter_add(&d_input, predictors, None, d_normed)?;
            }

            Ok(log_probs)
        })
    }

    /// The normed hidden state at each mark of a [marked](Batch::marked) batch, `[marks, hidden]`.
    pub fn states(&self, batch: &Batch) -> Result<Tensor> {
        in_pool(|| {
            Ok(self.norm.forward(&rows::gather(&self.hidden(batch, |_, _| Ok(()))?, &batch.predictors)?)?)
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
        self.backpropagate(batch, activation_bytes, |_, normed, d_normed| {
            let d_states = slope(&rows::gather(normed, &batch.predictors)?)?.contiguous()?;
            Ok(rows::scatter_add(&d_states, &batch.predictors, None, d_normed)?)
        })
    }

    /// Both passes. Between them, `top` gets every row's normed hidden state, and adds to its gradient.
    fn backpropagate<R: Send>(
        &mut self,
        batch: &Batch,
        activation_bytes: usize,
        top: impl FnOnce(&Self, &Tensor, &Tensor) -> Result<R> + Send,
    ) -> Result<R> {
        // The sampler's copies of trained weights are about to go stale, and their memory is needed.
        self.trained().into_iter().for_each(Parameter::refresh);
        in_pool(|| {
            let (rope, heads) = (self.rope(&batch.positions), self.heads());
            let activate = |layer: &Layer, x: &Tensor| {
                layer.activate(x, &rope, |qkv| attention::forward(qkv, &batch.segments, heads))
            };
            let kept = activation_bytes / (batch.rows() * self.architecture.activation_bytes()).max(1);
            let mut tape = Vec::with_capacity(self.layers.len());
            let mut x = rows::gather(&self.embedding.value, &batch.tokens)?;
            for (index, layer) in self.layers.iter().enumerate() {
                let activations = activate(layer, &x)?;
                let y = layer.finish(&activations)?;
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
                dx = layer.backward(&x, activations, (&rope, &batch.segments, heads), &dx)?;
            }
            if let Some(grad) = &self.embedding.grad {
                rows::scatter_add(&dx, &batch.tokens, self.architecture.padding_id, grad)?;
            }
            Ok(result)
        })
    }

    /// For each prompt, a cache that holds it; and the logits of their next tokens, `[prompts, vocabulary]`.
    pub(crate) fn prefill(&self, prompts: &[&[u32]]) -> Result<(Vec<Cache>, Tensor)> {
        let groups: Vec<_> =
            prompts.iter().map(|prompt| Continuations { prompt, completions: Vec::new() }).collect();
        let (batch, heads) = (Batch::new(&groups)?, self.heads());
        let empty = vec![LayerCache::default(); self.layers.len()];
        let mut runs = vec![empty.clone(); batch.segments.len()];
        let hidden = self.hidden(&batch, |layer, Qkv { k, v, .. }| {
            let (width, k, v) = (k.dim(1)?, read(k)?, read(v)?);
            for (segment, run) in runs.iter_mut().enumerate() {
                let rows = batch.segments.rows(segment);
                let values = rows.start * width..rows.end * width;
                run[layer].extend(&k[values.clone()], &v[values], heads);
            }
            Ok(())
        })?;
        let runs: Vec<_> = runs.into_iter().map(Arc::new).collect();
        let cache = |&segment: &usize| Cache {
            shared: batch.segments.lineage(segment).into_iter().map(|run| runs[run].clone()).collect(),
            own: empty.clone(),
        };
        let last_rows: Vec<u32> =
            batch.prompts.iter().map(|&segment| batch.segments.rows(segment).end as u32 - 1).collect();
        Ok((batch.prompts.iter().map(cache).collect(), self.output(&rows::gather(&hidden, &last_rows)?)?))
    }

    /// Feeds each sequence one token, and returns the logits of their next, `[sequences, vocabulary]`.
    pub(crate) fn decode(
        &self,
        tokens: &[u32],
        positions: &[u32],
        caches: &mut [&mut Cache],
    ) -> Result<Tensor> {
        self.output(&self.run(tokens, positions, |layer, qkv| {
            cached_attention::forward(qkv, caches, layer, self.heads())
        })?)
    }

    /// The last layer's output for a packed batch. `observe` sees each layer's keys and values.
    fn hidden(
        &self,
        batch: &Batch,
        mut observe: impl FnMut(usize, &Qkv) -> candle_core::Result<()>,
    ) -> Result<Tensor> {
        self.run(&batch.tokens, &batch.positions, |layer, qkv| {
            observe(layer, qkv)?;
            attention::forward(qkv, &batch.segments, self.heads())
        })
    }

    fn run(
        &self,
        tokens: &[u32],
        positions: &[u32],
        mut attend: impl FnMut(usize, &Qkv) -> candle_core::Result<Tensor>,
    ) -> Result<Tensor> {
        let (mut x, rope) = (rows::gather(&self.embedding.value, tokens)?, self.rope(positions));
        for (index, layer) in self.layers.iter().enumerate() {
            x = layer.finish(&layer.activate(&x, &rope, |qkv| attend(index, qkv))?)?;
        }
        Ok(x)
    }

    fn output(&self, hidden: &Tensor) -> Result<Tensor> {
        Ok(self.head()?.apply(&self.norm.forward(hidden)?, None, self.precision)?)
    }

    /// The batch's predicting rows and their targets, in equal pieces whose logits fit [`LOGIT_CHUNK`].
    fn chunks<'b>(&self, batch: &'b Batch) -> impl Iterator<Item = (&'b [u32], &'b [u32])> + use<'b> {
        let (tokens, most) = (batch.targets.len().max(1), LOGIT_CHUNK.div_ceil(self.architecture.vocab_size));
        let size = tokens.div_ceil(tokens.div_ceil(most));
        batch.predictors.chunks(size).zip(batch.targets.chunks(size))
    }

    fn head(&self) -> Result<&Parameter> {
        let tied = self.architecture.tied_embeddings.then_some(&self.embedding);
        self.head
            .as_ref()
            .or(tied)
            .ok_or_else(|| Error::Invalid("the model was loaded without its output layer".into()))
    }

    fn heads(&self) -> Heads {
        let Architecture { heads, kv_heads, head_dim, .. } = self.architecture;
        Heads { kv_heads, group: heads / kv_heads, dim: head_dim }
    }

    fn rope(&self, positions: &[u32]) -> Rope {
        Rope::new(&self.architecture.rope_frequencies, positions)
    }
}
