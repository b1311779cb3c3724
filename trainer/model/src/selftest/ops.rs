//! A case for each op, forwards and backwards. Sizes are a real model's where a kernel's course depends on them, and
//! otherwise odd ones that fill no block.

use std::sync::Arc;

use candle_core::Tensor;

use super::{Inputs, Results};
use crate::kernels::Narrow;
use crate::ops::{Draws, Ops, Update};
use crate::{Result, Sampling};

const VOCABULARY: usize = 9001;

pub(super) fn linear(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(1, ops.device());
    for (tokens, width, outputs) in [(70, 37, 101), (64, 256, 128), (1, 24, 1), (5, 1, 3)] {
        results.shapes = format!("x [{tokens}, {width}] and w [{outputs}, {width}]");
        let (x, w) = (inputs.tensor(&[tokens, width], 2.0)?, inputs.tensor(&[outputs, width], 2.0)?);
        let (dy, dw) = (inputs.tensor(&[tokens, outputs], 2.0)?, inputs.tensor(&[outputs, width], 2.0)?);
        ops.weight_grad(&dy, &x, &dw)?;
        for adding in [false, true] {
            let onto = |like| adding.then(|| ops.copy(like)).transpose();
            results.add("y", &ops.linear(&x, &w, &Narrow::default(), onto(&dy)?)?)?;
            results.add("dx", &ops.input_grad(&dy, &w, onto(&x)?)?)?;
        }
        results.add("dw", &dw)?;
        results.add("scaled x", &ops.scaled(&x, 0.3)?)?;
    }
    Ok(())
}

pub(super) fn rows(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(2, ops.device());
    let (table, bias, rows) =
        (inputs.tensor(&[20, 300], 2.0)?, inputs.tensor(&[300], 2.0)?, inputs.ids(75, 20));
    results.shapes = "75 rows of a table [20, 300]".into();
    let y = ops.gather(&table, &ops.indices(&rows)?)?;
    ops.add_bias(&y, &bias)?;
    ops.bias_grad(&y, &bias)?;
    ops.scatter_add(&y, &rows, Some(rows[0]), &table)?;
    results.add("the gathered rows", &y)?;
    results.add("the bias's gradient", &bias)?;
    results.add("the table's gradient", &table)
}

pub(super) fn norm(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(3, ops.device());
    for (tokens, heads, width) in [(5, 1, 1536), (200, 3, 18)] {
        results.shapes = format!("{tokens} tokens of {heads} × {width}");
        let [x, dy, residual] = [(); 3].map(|()| inputs.tensor(&[tokens, heads * width], 2.0));
        let (x, dy, w, dw) = (x?, dy?, inputs.tensor(&[width], 2.0)?, inputs.tensor(&[width], 2.0)?);
        results.add("y", &ops.norm(&x, &w, 0.1)?)?;
        results.add("dx", &ops.norm_backward(&x, &w, 0.1, ops.copy(&dy)?, None, None)?)?;
        results
            .add("dx with a residual", &ops.norm_backward(&x, &w, 0.1, dy, Some(&residual?), Some(&dw))?)?;
        results.add("dw", &dw)?;
    }
    Ok(())
}

pub(super) fn rope(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(4, ops.device());
    for (dim, direction) in [(18, 1.0), (128, -1.0)] {
        results.shapes = format!("40 tokens and 15 heads of {dim}");
        let rotations =
            ops.rotations(&inputs.tensor(&[dim / 2], 1.0)?, &ops.indices(&inputs.ids(40, 32768))?)?;
        let x = inputs.tensor(&[40, 15 * dim], 2.0)?;
        ops.rotate(&x, &rotations, direction)?;
        results.add("x", &x)?;
    }
    Ok(())
}

pub(super) fn swiglu(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(5, ops.device());
    for shape in [[50, 70], [2, 2500]] {
        results.shapes = format!("gate and up {shape:?}");
        let [gate, up, dh] = [10.0, 2.0, 2.0].map(|bound| inputs.tensor(&shape, bound));
        let (gate, up) = (gate?, up?);
        results.add("h", &ops.swiglu(&gate, &up)?)?;
        let (d_gate, d_up) = ops.swiglu_backward(gate, up, &dh?)?;
        results.add("d_gate", &d_gate)?;
        results.add("d_up", &d_up)?;
    }
    Ok(())
}

pub(super) fn log_probability(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let (mut inputs, targets) = (Inputs::new(8, ops.device()), [0, VOCABULARY as u32 - 1, 17]);
    results.shapes = format!("logits [3, {VOCABULARY}]");
    let forward = ops.log_probs(inputs.tensor(&[3, VOCABULARY], 10.0)?, &targets, 0.6)?;
    results.add_values("the log-probabilities", forward.values.clone())?;
    results.add("d_logits", &ops.log_probs_backward(forward, &inputs.floats(3, 2.0))?)
}

/// The distributions are peaked, so that no random number falls within rounding of the border between two tokens.
pub(super) fn draw(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let mut inputs = Inputs::new(9, ops.device());
    for (width, bound) in [(VOCABULARY, 300.0), (11, 2.0)] {
        let mut logits: Vec<_> = inputs.floats(3 * width, bound).iter().map(|logit| logit - bound).collect();
        let stop_ids = vec![3, width as u32 - 1];
        (logits[3], logits[2 * width - 1]) = (2.0, 2.0);
        let logits = Tensor::from_vec(logits, (3, width), ops.device())?;
        for (temperature, top_p) in [(1.0, 1.0), (0.7, 0.8), (0.0, 0.5)] {
            results.shapes = format!("logits [3, {width}], temperature {temperature} and top_p {top_p}");
            let mut uniforms = || inputs.floats(4, 0.5).into_iter().map(|x| f64::from(x) + 0.5).collect();
            let draws = [false, true].map(|bans_stops| Draws { bans_stops, uniforms: uniforms() });
            let sampling =
                Sampling { temperature, top_p, stop_ids: stop_ids.clone(), ..super::model::SAMPLING };
            let drawn = ops.draw(&logits, &draws, &sampling)?.unwrap_or_default().concat();
            results.add_values("the tokens", drawn.iter().map(|drawn| drawn.token as f32))?;
            results.add_values("the log-probabilities", drawn.iter().map(|drawn| drawn.log_prob))?;
            results.add_values("the entropies", drawn.iter().map(|drawn| drawn.entropy))?;
        }
    }
    Ok(())
}

pub(super) fn adamw(ops: &Arc<dyn Ops>, results: &mut Results) -> Result<()> {
    let (mut inputs, shape) = (Inputs::new(10, ops.device()), [51, 70]);
    let weights = inputs.tensor(&shape, 0.1)?;
    let moments = [weights.zeros_like()?, weights.zeros_like()?];
    results.shapes = format!("weights {shape:?}");
    let update =
        Update { clip: 0.5, decay: 0.9, rates: [0.1, 0.01], step_size: 0.2, correction: 3.0, epsilon: 0.01 };
    for _ in 0..2 {
        let grad = inputs.tensor(&shape, 2.0)?;
        results.add_values("the sum of squares", [ops.sum_of_squares(&grad)? as f32])?;
        ops.adamw(update, &weights, &grad, &moments)?;
        results.add("the cleared gradient", &grad)?;
    }
    moments.iter().try_for_each(|moment| results.add("a moment", moment))?;
    results.add("the weights", &weights)
}
