//! AdamW with gradient clipping, as PyTorch computes them, and with a state that can be saved.

use std::path::Path;

use candle_core::Tensor;

use crate::ops::Update;
use crate::{Decoder, Result, TensorFiles, write_tensors};

/// The settings of one update.
#[derive(Clone, Copy, Debug)]
pub struct AdamSettings {
    /// The step size.
    pub learning_rate: f64,
    /// The decay rates of the two moments.
    pub betas: [f64; 2],
    /// Added to the root of the second moment.
    pub epsilon: f64,
    /// Applied to matrices, and not to norms or biases.
    pub weight_decay: f64,
    /// A longer gradient is scaled down to this norm. 0 turns that off.
    pub max_grad_norm: f64,
}

/// The optimiser of one decoder's trained weights.
pub struct AdamW {
    /// A parameter's name and both of its moments, in the order of [`Decoder::trained`].
    moments: Vec<(String, [Tensor; 2])>,
    updates: usize,
}

fn keys(name: &str) -> [String; 2] {
    [format!("{name}.exp_avg"), format!("{name}.exp_avg_sq")]
}

impl AdamW {
    /// An optimiser that has made no update.
    pub fn new(decoder: &mut Decoder) -> Result<Self> {
        let zeros = |(name, value): (String, Tensor)| Ok((name, [value.zeros_like()?, value.zeros_like()?]));
        Ok(Self {
            moments: decoder.trained_tensors().into_iter().map(zeros).collect::<Result<_>>()?,
            updates: 0,
        })
    }

    /// The optimiser that [`save`](Self::save) wrote to `path` after `updates` updates.
    pub fn load(decoder: &mut Decoder, path: &Path, updates: usize) -> Result<Self> {
        let file = TensorFiles::open(&[path.to_owned()])?;
        let read = |(name, value): (String, Tensor)| {
            let [first, second] = keys(&name).map(|key| file.read(&key, value.dims()));
            Ok((name, [first?.to_device(value.device())?, second?.to_device(value.device())?]))
        };
        Ok(Self { moments: decoder.trained_tensors().into_iter().map(read).collect::<Result<_>>()?, updates })
    }

    /// Writes the moments as safetensors.
    pub fn save(&self, path: &Path) -> Result<()> {
        let tensors =
            self.moments.iter().flat_map(|(name, moments)| keys(name).into_iter().zip(moments.clone()));
        write_tensors(path, &tensors.collect::<Vec<_>>())
    }

    /// Updates the weights from their gradients, sets those back to zero, and returns their norm before
    /// clipping. If the norm is not finite, nothing is changed.
    pub fn step(&mut self, decoder: &mut Decoder, settings: AdamSettings) -> Result<f64> {
        let AdamSettings { learning_rate, betas, epsilon, weight_decay, max_grad_norm } = settings;
        let mut parameters = decoder.trained();
        crate::decoder::in_pool(|| {
            let squares = parameters
                .iter()
                .flat_map(|parameter| parameter.grad.iter().map(|grad| parameter.ops.sum_of_squares(grad)));
            let norm = squares.sum::<candle_core::Result<f64>>()?.sqrt();
            if !norm.is_finite() {
                return Ok(norm);
            }
            self.updates += 1;
            let [first, second] = betas.map(|beta| 1.0 - beta.powf(self.updates as f64));
            let clip =
                if max_grad_norm > 0.0 { (max_grad_norm / (norm + 1e-6)).min(1.0) as f32 } else { 1.0 };
            for (parameter, (_, moments)) in parameters.iter_mut().zip(&self.moments) {
                let rate = parameter.learning_rate.unwrap_or(learning_rate);
                let update = Update {
                    clip,
                    decay: if parameter.value.rank() > 1 { (1.0 - rate * weight_decay) as f32 } else { 1.0 },
                    rates: betas.map(|beta| (1.0 - beta) as f32),
                    step_size: (rate / first) as f32,
                    correction: second.sqrt().recip() as f32,
                    epsilon: epsilon as f32,
                };
                parameter
                    .grad
                    .iter()
                    .try_for_each(|grad| parameter.ops.adamw(update, &parameter.value, grad, moments))?;
                parameter.refresh();
            }
            parameters.iter().try_for_each(|parameter| parameter.ops.device().synchronize())?;
            Ok(norm)
        })
    }
}
