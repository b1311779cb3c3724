//! Holding a device against the CPU: each op, and then sampling and whole training steps, on seeded random inputs.
//!
//! The reference is always the CPU's fused ops in f32. A case runs twice on the device, as a resumed run is only exact
//! if results repeat. The CPU itself is represented by plain candle ops in f32, and by its fused ops in bf16.

mod model;
mod ops;

use std::fmt;
use std::sync::Arc;

use candle_core::{DType, Tensor};
use rand::{Rng, SeedableRng};

use crate::ops::Ops;
use crate::ops::cpu::Cpu;
use crate::ops::plain::Plain;
use crate::{Device, Error, Precision, Result};

/// Computes some tensors with the given ops.
type Case = fn(&Arc<dyn Ops>) -> Result<Vec<Tensor>>;

/// The tolerance in f32, and in bf16 for a case that rounds nothing to bf16.
const EXACT: f64 = 1e-4;

/// Each with its tolerance in bf16, in which one rounding alone is an error of about 0.002.
const CASES: [(&str, Case, f64); 13] = [
    ("linear", ops::linear, 5e-3),
    ("rows", ops::rows, EXACT),
    ("norm", ops::norm, 5e-3),
    ("rope", ops::rope, EXACT),
    ("swiglu", ops::swiglu, 5e-3),
    ("attention", ops::attention, 1.5e-2),
    ("cached attention", ops::cached_attention, 1.5e-2),
    ("log-probability", ops::log_probability, 5e-3),
    ("draw", ops::draw, EXACT),
    ("adamw", ops::adamw, EXACT),
    ("sampling", model::sampling, 5e-2),
    ("training step", model::full_step, 5e-2),
    ("LoRA step", model::lora_step, 5e-2),
];

/// How one case came out.
#[derive(Clone, Debug)]
pub struct Check {
    /// The op, or what else was computed.
    pub name: &'static str,
    /// The distance from the CPU's result over that result's length, for the worst of the case's tensors. It is
    /// infinite if a value is not finite.
    pub error: f64,
    /// The largest error that passes.
    pub tolerance: f64,
    /// Whether a second run gave the same values exactly.
    pub repeats: bool,
}

impl Check {
    /// Whether the device can be trusted with this.
    pub fn passed(&self) -> bool {
        self.error <= self.tolerance && self.repeats
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, error, tolerance, repeats } = self;
        let second = if *repeats { "" } else { ", and a second run differs" };
        write!(f, "{name}: error {error:.1e} of at most {tolerance:.1e}{second}")
    }
}

/// Runs every case. It reads no file.
pub fn run(device: &Device, precision: Precision) -> Result<Vec<Check>> {
    let ops = match (device, precision) {
        (Device::Cpu, Precision::F32) => Arc::new(Plain(candle_core::Device::Cpu)),
        _ => device.open(precision)?,
    };
    compare([&ops, &ops], precision)
}

/// An error that names the cases which `ops` fail, if there are any.
pub(crate) fn require(ops: &Arc<dyn Ops>, precision: Precision, device: &Device) -> Result<()> {
    let checks = compare([ops, ops], precision)?;
    let failed: Vec<_> = checks.iter().filter(|check| !check.passed()).map(Check::to_string).collect();
    match failed.is_empty() {
        true => Ok(()),
        false => Err(Error::Device(format!(
            "{device} fails the self-test, so it is not used ({})",
            failed.join("; ")
        ))),
    }
}

/// Runs every case on the CPU, and on each of `runs`.
pub(crate) fn compare(runs: [&Arc<dyn Ops>; 2], precision: Precision) -> Result<Vec<Check>> {
    let cpu: Arc<dyn Ops> = Arc::new(Cpu(Precision::F32));
    let check = |&(name, case, in_bf16): &(&'static str, Case, f64)| {
        let outcome = |ops| match case(ops)
            .and_then(|tensors| tensors.iter().map(values).collect::<Result<Vec<_>>>())
        {
            Err(Error::Candle(cause)) => {
                Err(Error::Device(format!("the self-test could not run `{name}`: {cause}")))
            }
            outcome => outcome,
        };
        let (expected, first, second) = (outcome(&cpu)?, outcome(runs[0])?, outcome(runs[1])?);
        let error = first
            .iter()
            .zip(&expected)
            .map(|(actual, expected)| distance(actual, expected))
            .fold(0.0, f64::max);
        let tolerance = if precision == Precision::Bf16 { in_bf16 } else { EXACT };
        Ok(Check { name, error, tolerance, repeats: first == second })
    };
    CASES.iter().map(check).collect()
}

fn values(tensor: &Tensor) -> Result<Vec<f64>> {
    Ok(tensor.to_device(&candle_core::Device::Cpu)?.flatten_all()?.to_dtype(DType::F64)?.to_vec1()?)
}

fn distance(actual: &[f64], expected: &[f64]) -> f64 {
    let off: f64 = actual.iter().zip(expected).map(|(a, b)| (a - b).powi(2)).sum();
    let length: f64 = expected.iter().map(|value| value.powi(2)).sum();
    let distance = (off / length.max(f64::MIN_POSITIVE)).sqrt();
    if distance.is_nan() || actual.len() != expected.len() { f64::INFINITY } else { distance }
}

/// A seeded stream of test inputs, the same on every device.
struct Inputs<'a>(rand_chacha::ChaCha8Rng, &'a candle_core::Device);

impl<'a> Inputs<'a> {
    fn new(seed: u64, device: &'a candle_core::Device) -> Self {
        Self(SeedableRng::seed_from_u64(seed), device)
    }

    fn floats(&mut self, count: usize, bound: f32) -> Vec<f32> {
        (0..count).map(|_| self.0.random_range(-bound..bound)).collect()
    }

    /// Its values are exact in bf16, as published weights are.
    fn tensor(&mut self, shape: &[usize], bound: f32) -> Result<Tensor> {
        let values =
            self.floats(shape.iter().product(), bound).into_iter().map(|x| half::bf16::from_f32(x).to_f32());
        Ok(Tensor::from_vec(values.collect(), shape, self.1)?)
    }

    fn ids(&mut self, count: usize, limit: usize) -> Vec<u32> {
        (0..count).map(|_| self.0.random_range(0..limit as u32)).collect()
    }
}
