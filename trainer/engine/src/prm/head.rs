//! From the decoder's state at the end of a step to its scores.

use candle_core::{DType, Tensor};
use progrs_model::{Dense, Error, LoraSpec, ModelFiles, Result, TensorFiles};

/// Every family's head, in one form: scores are the sigmoids of a layer's outputs. A softmax over two
/// classes is the sigmoid of their difference.
#[derive(Clone, Debug)]
pub struct Head {
    /// A layer, followed by a ReLU, before the last.
    pub hidden: Option<Dense>,
    /// The logit of each quantile, or of the one probability.
    pub output: Dense,
}

impl Head {
    /// The scores of each row of `states`. Quantiles that cross are put in order.
    pub fn scores(&self, states: &Tensor) -> Result<Vec<Vec<f64>>> {
        let input = match &self.hidden {
            Some(hidden) => finite(hidden.forward(states)?)?.relu()?,
            None => states.clone(),
        };
        let mut rows = finite(self.output.forward(&input)?)?.to_dtype(DType::F64)?.to_vec2::<f64>()?;
        for row in &mut rows {
            row.sort_by(f64::total_cmp);
            row.iter_mut().for_each(|logit| *logit = sigmoid(*logit));
        }
        Ok(rows)
    }
}

pub(crate) fn sigmoid(logit: f64) -> f64 {
    1.0 / (1.0 + (-logit).exp())
}

/// The ReLU would turn a NaN into 0, and the sigmoid an infinity into 0 or 1.
fn finite(values: Tensor) -> Result<Tensor> {
    match values.flatten_all()?.to_vec1::<f32>()?.iter().all(|value| value.is_finite()) {
        true => Ok(values),
        false => Err(Error::Invalid("the PRM's output is not finite; its weights may be damaged".into())),
    }
}

/// Reads the layers of a head from a checkpoint and its adapter.
pub(super) struct Reader {
    weights: TensorFiles,
    adapter: Option<(LoraSpec, TensorFiles)>,
    width: usize,
}

impl Reader {
    /// Refuses a tensor that belongs neither to the decoder nor to `modules`, as the head would be another.
    pub fn open(files: &ModelFiles, modules: &[&str]) -> Result<Self> {
        let weights = files.weights()?;
        let is_known = |name: &str| match name.rsplit_once('.') {
            Some((module, "weight" | "bias")) if modules.contains(&module) => true,
            _ => name.starts_with("model.") || name == "lm_head.weight",
        };
        if let Some(name) = weights.names().find(|name| !is_known(name)) {
            let head = if modules.is_empty() { "lm_head".into() } else { modules.join("` and `") };
            let cause = format!("the tensor `{name}` is no part of this family's head, which is `{head}`");
            return Err(Error::Malformed { path: weights.place().to_owned(), cause });
        }
        Ok(Self { weights, adapter: files.adapter()?, width: files.architecture()?.hidden_size })
    }

    /// The layer as the checkpoint has it.
    pub fn stored(&self, module: &str, outputs: usize) -> Result<Dense> {
        Ok(Dense {
            weight: self.weights.read(&format!("{module}.weight"), &[outputs, self.width])?,
            bias: self.weights.read(&format!("{module}.bias"), &[outputs])?,
        })
    }

    /// `layer` with the adapter's update for `module`.
    pub fn adapt(&self, module: &str, layer: Dense) -> Result<Dense> {
        if let Some((spec, tensors)) = &self.adapter {
            spec.merge(tensors, module, &layer.weight)?;
        }
        Ok(layer)
    }

    /// The stored layer, adapted.
    pub fn layer(&self, module: &str, outputs: usize) -> Result<Dense> {
        self.adapt(module, self.stored(module, outputs)?)
    }

    /// The rows for two tokens of the output layer `name`, as a layer of two classes.
    pub fn tokens(&self, name: &str, vocabulary: usize, ids: [u32; 2]) -> Result<Dense> {
        let table = self.weights.read(name, &[vocabulary, self.width])?;
        let weight = table.index_select(&Tensor::new(&ids, table.device())?, 0)?;
        Ok(Dense { weight, bias: Tensor::zeros(2, DType::F32, table.device())? })
    }
}

/// `copies` rows, each of which gives the log-odds of class 1 in a layer of two classes.
pub(super) fn log_odds(classes: &Dense, copies: usize) -> Result<Dense> {
    let difference = |rows: &Tensor| Tensor::stack(&vec![(rows.get(1)? - rows.get(0)?)?; copies], 0);
    Ok(Dense { weight: difference(&classes.weight)?, bias: difference(&classes.bias)? })
}
