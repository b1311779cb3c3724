//! Holding a device against the CPU: each op, and then sampling and whole training steps, on seeded random inputs.
//!
//! The reference is always the CPU's fused ops in f32. A case runs twice on the device, as a resumed run is only exact
//! if results repeat. On a GPU the first run waits for each kernel and uses no graphs, so a fault names its kernel, and
//! the second shows that graphs change nothing. The CPU itself is represented by plain candle ops in f32, and by its
//! fused ops in bf16.

mod attention;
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
type Compute = fn(&Arc<dyn Ops>, &mut Results) -> Result<()>;

/// A name, and the tolerance in bf16, in which one rounding alone is an error of about 0.002.
pub(crate) type Case = (&'static str, Compute, f64);

/// The tolerance in f32, and in bf16 for a case that rounds nothing to bf16.
const EXACT: f64 = 1e-4;

/// What a GPU must pass before a model is loaded on it.
pub(crate) const QUICK: [Case; 13] = [
    ("linear", ops::linear, 5e-3),
    ("rows", ops::rows, EXACT),
    ("norm", ops::norm, 5e-3),
    ("rope", ops::rope, 5e-3),
    ("swiglu", ops::swiglu, 5e-3),
    ("attention", attention::packed, 1.5e-2),
    ("cached attention", attention::cached, 1.5e-2),
    ("log-probability", ops::log_probability, 5e-3),
    ("draw", ops::draw, EXACT),
    ("adamw", ops::adamw, EXACT),
    ("sampling", model::sampling, 5e-2),
    ("training step", model::full_step, 5e-2),
    ("LoRA step", model::lora_step, 5e-2),
];
/// These two are left to [`run`]. The first needs candle's kernels, which the driver has to compile.
pub(crate) const UNUSUAL_HEADS: Case = ("cached attention with unusual heads", attention::unusual, 1.5e-2);
const REAL_LAYER: Case = ("layer of a real model's size", model::real_layer, 5e-2);

/// How one case came out.
#[derive(Clone, Debug)]
pub struct Check {
    /// The op, or what else was computed.
    pub name: &'static str,
    /// The distance from the CPU's result over that result's length, for the worst of the case's tensors. It is
    /// infinite if a value is not finite.
    pub error: f64,
    /// Which tensor that is, and the shapes that it was computed for.
    pub worst: String,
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
        let Self { name, error, worst, tolerance, repeats } = self;
        let place = if error <= tolerance { String::new() } else { format!(", in {worst}") };
        let second = if *repeats { "" } else { ", and a second run differs" };
        write!(f, "{name}: error {error:.1e} of at most {tolerance:.1e}{place}{second}")
    }
}

/// Runs every case. It reads no file.
pub fn run(device: &Device, precision: Precision) -> Result<Vec<Check>> {
    let open = |blocking| match (device, precision) {
        (Device::Cpu, Precision::F32) => Ok(Arc::new(Plain(candle_core::Device::Cpu)) as _),
        _ => device.open(precision, blocking),
    };
    compare(&[&QUICK[..], &[UNUSUAL_HEADS, REAL_LAYER]].concat(), [&open(true)?, &open(false)?], precision)
}

/// An error that names the quick cases which `runs` fail, if there are any.
pub(crate) fn require(runs: [&Arc<dyn Ops>; 2], precision: Precision, device: &Device) -> Result<()> {
    let checks = compare(&QUICK, runs, precision)?;
    let failed: Vec<_> = checks.iter().filter(|check| !check.passed()).map(Check::to_string).collect();
    match failed.is_empty() {
        true => Ok(()),
        false => Err(Error::Device(format!(
            "{device} fails the self-test, so it is not used ({})",
            failed.join("; ")
        ))),
    }
}

/// Runs the cases on the CPU, and on each of `runs`.
pub(crate) fn compare(cases: &[Case], runs: [&Arc<dyn Ops>; 2], precision: Precision) -> Result<Vec<Check>> {
    let cpu: Arc<dyn Ops> = Arc::new(Cpu(Precision::F32));
    let check = |&(name, compute, in_bf16): &Case| {
        let outcome = |ops| {
            let mut results = Results::default();
            match compute(ops, &mut results) {
                Err(Error::Candle(cause)) => Err(Error::Device(format!(
                    "the self-test could not run `{name}` for {}: {cause}",
                    results.shapes
                ))),
                outcome => outcome.map(|()| results.tensors),
            }
        };
        let (expected, first, second) = (outcome(&cpu)?, outcome(runs[0])?, outcome(runs[1])?);
        let errors = first
            .iter()
            .zip(&expected)
            .map(|((label, actual), (_, expected))| (distance(actual, expected), label));
        let (error, worst) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).expect("a case has results");
        let tolerance = if precision == Precision::Bf16 { in_bf16 } else { EXACT };
        Ok(Check { name, error, worst: worst.clone(), tolerance, repeats: first == second })
    };
    cases.iter().map(check).collect()
}

/// What a case has computed, copied to the CPU.
#[derive(Default)]
pub(crate) struct Results {
    /// The sizes that the case is now working with.
    shapes: String,
    tensors: Vec<(String, Vec<f32>)>,
}

impl Results {
    fn add(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        let values =
            tensor.to_device(&candle_core::Device::Cpu)?.flatten_all()?.to_dtype(DType::F32)?.to_vec1()?;
        self.tensors.push((format!("{name} {:?} for {}", tensor.dims(), self.shapes), values));
        Ok(())
    }

    fn add_values(&mut self, name: &str, values: impl IntoIterator<Item = f32>) -> Result<()> {
        self.add(name, &Tensor::from_iter(values, &candle_core::Device::Cpu)?)
    }
}

fn distance(actual: &[f32], expected: &[f32]) -> f64 {
    let off: f64 = actual.iter().zip(expected).map(|(&a, &b)| (f64::from(a) - f64::from(b)).powi(2)).sum();
    let length: f64 = expected.iter().map(|&value| f64::from(value).powi(2)).sum();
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
