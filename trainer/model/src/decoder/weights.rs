//! Where a decoder's weights come from, and which of them are trained.

use std::sync::Arc;

use candle_core::{DType, Tensor};
use rand::{Rng, SeedableRng};
use rayon::prelude::*;

use super::Decoder;
use super::layer::Layer;
use super::parts::{Linear, Lora, Norm, Parameter};
use crate::files::add_update;
use crate::ops::Ops;
use crate::ops::cpu::Cpu;
use crate::{Architecture, Dense, Device, LoraSpec, ModelFiles, Precision, Result, TensorFiles};

const HOST: &candle_core::Device = &candle_core::Device::Cpu;

/// How a decoder holds the matrices that it loads. What it computes is the same either way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Matrices {
    /// In f32, so that they can be trained or saved.
    Exact,
    /// Only as the device multiplies by them, which for a GPU in bf16 takes a third of the memory.
    Rounded,
}

impl Decoder {
    /// Loads a frozen model on the CPU. An adapter folder is merged into its base model.
    ///
    /// Files [with a head of their own](ModelFiles::with_head) give a decoder for [`states`](Self::states).
    pub fn load(files: &ModelFiles, precision: Precision) -> Result<Self> {
        Self::load_on(files, &Device::Cpu, precision, Matrices::Exact)
    }

    /// As [`load`](Self::load), on any device. A GPU must pass the [self-test](crate::selftest) first.
    pub fn load_on(
        files: &ModelFiles,
        device: &Device,
        precision: Precision,
        matrices: Matrices,
    ) -> Result<Self> {
        let ops = device.open_tested(precision)?;
        let (architecture, adapter, weights) = (files.architecture()?, files.adapter()?, files.weights()?);
        let untied = !files.has_own_head() && files.is_untied()?;
        let architecture =
            Architecture { tied_embeddings: architecture.tied_embeddings && !untied, ..architecture };
        Self::build(architecture, untied, &ops, &|name, shape| {
            let value = weights.read(name, shape)?;
            if let Some(((spec, tensors), module)) = adapter.as_ref().zip(name.strip_suffix(".weight")) {
                spec.merge(tensors, module, &value)?;
            }
            let rounded = matrices == Matrices::Rounded && shape.len() == 2;
            Ok(if rounded { value.to_dtype(ops.operand_type())? } else { value })
        })
    }

    /// A frozen decoder of the tensors that `read` gives for each name and shape.
    pub(crate) fn build(
        architecture: Architecture,
        untied: bool,
        ops: &Arc<dyn Ops>,
        read: &(impl Fn(&str, &[usize]) -> Result<Tensor> + Sync),
    ) -> Result<Self> {
        let Architecture { hidden_size: hidden, intermediate_size: mlp, head_dim, vocab_size, .. } =
            architecture;
        let (q, kv) = (architecture.heads * head_dim, architecture.kv_heads * head_dim);
        let parameter = |name: String, shape: &[usize]| -> Result<_> {
            let value = read(&name, shape)?;
            Ok(Parameter::frozen(name, &value, ops)?)
        };
        let norm = |name: String, width| -> Result<_> {
            Ok(Norm {
                weight: parameter(name + ".weight", &[width])?,
                epsilon: architecture.rms_norm_eps as f32,
            })
        };
        let layer = |index: usize| {
            let name = |part: &str| format!("model.layers.{index}.{part}");
            let linear = |part: &str, outputs, inputs, bias: bool| -> Result<_> {
                let weight = parameter(name(part) + ".weight", &[outputs, inputs])?;
                let bias = bias.then(|| parameter(name(part) + ".bias", &[outputs])).transpose()?;
                Ok(Linear { weight, bias, lora: None })
            };
            let qk_norms = || -> Result<_> {
                Ok([norm(name("self_attn.q_norm"), head_dim)?, norm(name("self_attn.k_norm"), head_dim)?])
            };
            Ok(Layer {
                input_norm: norm(name("input_layernorm"), hidden)?,
                q: linear("self_attn.q_proj", q, hidden, architecture.qkv_bias)?,
                k: linear("self_attn.k_proj", kv, hidden, architecture.qkv_bias)?,
                v: linear("self_attn.v_proj", kv, hidden, architecture.qkv_bias)?,
                qk_norms: architecture.qk_norm.then(qk_norms).transpose()?,
                o: linear("self_attn.o_proj", hidden, q, architecture.output_bias)?,
                mlp_norm: norm(name("post_attention_layernorm"), hidden)?,
                gate: linear("mlp.gate_proj", mlp, hidden, architecture.mlp_bias)?,
                up: linear("mlp.up_proj", mlp, hidden, architecture.mlp_bias)?,
                down: linear("mlp.down_proj", hidden, mlp, architecture.mlp_bias)?,
            })
        };
        let table = |name: &str| parameter(name.into(), &[vocab_size, hidden]);
        Ok(Self {
            embedding: table("model.embed_tokens.weight")?,
            layers: (0..architecture.layers).into_par_iter().map(layer).collect::<Result<_>>()?,
            norm: norm("model.norm".into(), hidden)?,
            head: untied.then(|| table("lm_head.weight")).transpose()?,
            attached: Vec::new(),
            frequencies: Tensor::new(&architecture.rope_frequencies[..], ops.device())?,
            ops: ops.clone(),
            architecture,
        })
    }

    /// Trains every weight.
    pub fn train_all(&mut self) -> Result<()> {
        Ok(self.parameters().into_iter().try_for_each(Parameter::unfreeze)?)
    }

    /// Adds trained adapters to the projections that `spec` names, started as PEFT starts them: `lora_A`
    /// uniform within ±1/√inputs, and `lora_B` zero.
    pub fn add_lora(&mut self, spec: &LoraSpec, seed: u64) -> Result<()> {
        let mut rng = rand_chacha::ChaCha8Rng::seed_from_u64(seed);
        for linear in self.layers.iter_mut().flat_map(Layer::linears) {
            let module = linear.weight.name.trim_end_matches(".weight");
            if !spec.targets.iter().any(|target| module == target || module.ends_with(&format!(".{target}")))
            {
                continue;
            }
            let (outputs, inputs) = linear.weight.value.dims2()?;
            let bound = 1.0 / (inputs as f32).sqrt();
            let a = (0..spec.rank * inputs).map(|_| rng.random_range(-bound..bound)).collect();
            let mut lora = Lora {
                a: Parameter::frozen(
                    format!("{module}.lora_A.weight"),
                    &Tensor::from_vec(a, (spec.rank, inputs), HOST)?,
                    &self.ops,
                )?,
                b: Parameter::frozen(
                    format!("{module}.lora_B.weight"),
                    &Tensor::zeros((outputs, spec.rank), DType::F32, HOST)?,
                    &self.ops,
                )?,
                scale: spec.alpha / spec.rank as f64,
            };
            lora.a.unfreeze()?;
            lora.b.unfreeze()?;
            linear.lora = Some(lora);
        }
        Ok(())
    }

    /// Has the tensors of `layer`, which the caller computes on the CPU, updated, saved and restored in place with the
    /// trained weights. Returns the tensors in which the caller gathers their gradient.
    pub fn attach(&mut self, module: &str, layer: &Dense) -> Result<Dense> {
        let gradient = Dense { weight: layer.weight.zeros_like()?, bias: layer.bias.zeros_like()? };
        let cpu: Arc<dyn Ops> = Arc::new(Cpu(Precision::F32));
        for (name, value, grad) in
            [("weight", &layer.weight, &gradient.weight), ("bias", &layer.bias, &gradient.bias)]
        {
            let mut parameter = Parameter::frozen(format!("{module}.{name}"), value, &cpu)?;
            parameter.grad = Some(grad.clone());
            self.attached.push(parameter);
        }
        Ok(gradient)
    }

    /// Every weight by name on the CPU, with any LoRA added to a copy of the weight that it adapts.
    pub fn merged_tensors(&self) -> Result<Vec<(String, Tensor)>> {
        let mut merged = self.share();
        for Linear { weight, lora, .. } in merged.layers.iter_mut().flat_map(Layer::linears) {
            if let Some(Lora { a, b, scale }) = lora.take() {
                weight.value = weight.exact()?.to_device(HOST)?.copy()?;
                add_update(&weight.value, &a.value.to_device(HOST)?, &b.value.to_device(HOST)?, scale)?;
            }
        }
        let named = |weight: &mut Parameter| Ok((weight.name.clone(), weight.exact()?.to_device(HOST)?));
        merged.parameters().into_iter().map(named).collect()
    }

    /// Another decoder on the very same tensors, less the attached ones.
    fn share(&self) -> Self {
        Self {
            architecture: self.architecture.clone(),
            ops: self.ops.clone(),
            frequencies: self.frequencies.clone(),
            embedding: self.embedding.clone(),
            layers: self.layers.clone(),
            norm: self.norm.clone(),
            head: self.head.clone(),
            attached: Vec::new(),
        }
    }

    /// A frozen copy of the model as it is now. Weights that are frozen here too are shared, not copied.
    pub fn snapshot(&self) -> Result<Self> {
        let mut copy = self.share();
        for parameter in copy.trained() {
            let value = if parameter.value.rank() == 2 { parameter.operand()? } else { &parameter.value };
            *parameter = Parameter::frozen(parameter.name.clone(), &value.copy()?, &self.ops)?;
        }
        Ok(copy)
    }

    /// The trained parameters, always in the same order.
    pub fn trained(&mut self) -> Vec<&mut Parameter> {
        self.parameters().into_iter().filter(|parameter| parameter.grad.is_some()).collect()
    }

    /// The trained weights by name: what a checkpoint, a saved model or an adapter holds.
    pub fn trained_tensors(&mut self) -> Vec<(String, Tensor)> {
        self.trained()
            .into_iter()
            .map(|parameter| (parameter.name.clone(), parameter.value.clone()))
            .collect()
    }

    /// Whether the trained weights are finite, and small enough for their squares to be.
    pub fn is_finite(&mut self) -> Result<bool> {
        let squares =
            self.trained().into_iter().map(|parameter| parameter.ops.sum_of_squares(&parameter.value));
        Ok(squares.sum::<candle_core::Result<f64>>()?.is_finite())
    }

    /// Overwrites the trained weights with those of the same names in `files`.
    pub fn restore(&mut self, files: &TensorFiles) -> Result<()> {
        for parameter in self.trained() {
            let stored = files.read(&parameter.name, parameter.value.dims())?;
            parameter.value.slice_set(&stored.to_device(parameter.value.device())?, 0, 0)?;
            parameter.refresh();
        }
        Ok(())
    }

    fn parameters(&mut self) -> Vec<&mut Parameter> {
        let layers = self.layers.iter_mut().flat_map(Layer::parameters);
        [&mut self.embedding, &mut self.norm.weight]
            .into_iter()
            .chain(&mut self.head)
            .chain(layers)
            .chain(&mut self.attached)
            .collect()
    }
}
