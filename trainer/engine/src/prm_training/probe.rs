//! The heads' starting point: a ridge regression of the labels on the language model's own states.
//!
//! A language model already knows much about whether a step is sound, but in directions of little variance. From
//! zeros, a head takes thousands of noisy updates to find those, and meanwhile its gradients wear them out of the body.

use candle_core::{DType, Device, Tensor};
use progrs_model::{Dense, Result};

/// The least mean of p · (1 − p) that is assumed, which bounds the logits where the fit is nearly perfect.
const MIN_CURVATURE: f64 = 0.05;

/// The solution is good enough when its residual's square has shrunk by this factor.
const TOLERANCE: f64 = 1e-12;

/// Sums over labelled states, from which the regression follows.
pub(super) struct Probe {
    width: usize,
    /// The sums of products of the columns `[state, label, 1]`.
    products: Tensor,
}

impl Probe {
    pub fn new(width: usize) -> Result<Self> {
        Ok(Self { width, products: Tensor::zeros((width + 2, width + 2), DType::F64, &Device::Cpu)? })
    }

    /// `states` is `[labels, width]`.
    pub fn add(&mut self, states: &Tensor, labels: &[f64]) -> Result<()> {
        let labels = Tensor::from_slice(labels, (labels.len(), 1), &Device::Cpu)?;
        let states = states.to_device(&Device::Cpu)?.to_dtype(DType::F64)?;
        let rows = Tensor::cat(&[&states, &labels, &labels.ones_like()?], 1)?.contiguous()?;
        self.products = (&self.products + rows.t()?.matmul(&rows)?)?;
        Ok(())
    }

    /// `heads` equal rows that give the label's log-odds. With nothing added, they are zeros.
    pub fn heads(&self, heads: usize) -> Result<Dense> {
        let (weights, bias) = self.fit()?;
        let weights: Vec<f32> = weights.into_iter().map(|weight| weight as f32).collect();
        Ok(Dense {
            weight: Tensor::from_vec(weights.repeat(heads), (heads, self.width), &Device::Cpu)?,
            bias: Tensor::from_vec(vec![bias as f32; heads], heads, &Device::Cpu)?,
        })
    }

    fn fit(&self) -> Result<(Vec<f64>, f64)> {
        let (width, products) = (self.width, self.products.to_vec2::<f64>()?);
        let (sums, count) = (&products[width + 1], products[width + 1][width + 1]);
        if count == 0.0 {
            return Ok((vec![0.0; width], 0.0));
        }
        let centred = |i: usize, j: usize| products[i][j] - sums[i] * sums[j] / count;
        // Each feature counts in units of its own deviation. What is left of a constant one is rounding.
        let unit =
            |i| if centred(i, i) > 1e-9 * products[i][i] { (count / centred(i, i)).sqrt() } else { 0.0 };
        let units: Vec<f64> = (0..width).map(unit).collect();
        // A penalty of `width` is the same prior on the prediction's variance for every size of model.
        let entry = |i: usize, j: usize| {
            centred(i, j) * units[i] * units[j] + if i == j { width as f64 } else { 0.0 }
        };
        let matrix: Vec<Vec<f64>> = (0..width).map(|i| (0..width).map(|j| entry(i, j)).collect()).collect();
        let target: Vec<f64> = (0..width).map(|i| centred(i, width) * units[i]).collect();
        let slopes = solve(&matrix, &target);

        // As in discriminant analysis, a probability's slope over the mean of p · (1 − p) is the log-odds' slope.
        let rate = (sums[width] + 1.0) / (count + 2.0);
        let curvature = (rate * (1.0 - rate) - dot(&slopes, &target) / count).max(MIN_CURVATURE);
        let weights: Vec<f64> =
            slopes.iter().zip(&units).map(|(slope, unit)| slope * unit / curvature).collect();
        let bias = (rate / (1.0 - rate)).ln() - dot(&weights, sums) / count;
        Ok((weights, bias))
    }
}

fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// Conjugate gradients, for a symmetric positive definite `matrix`.
fn solve(matrix: &[Vec<f64>], target: &[f64]) -> Vec<f64> {
    let (mut solution, mut residual, mut direction) =
        (vec![0.0; target.len()], target.to_vec(), target.to_vec());
    let mut square = dot(target, target);
    let enough = TOLERANCE * square;
    for _ in 0..2 * target.len() {
        if square <= enough {
            break;
        }
        let image: Vec<f64> = matrix.iter().map(|row| dot(row, &direction)).collect();
        let length = square / dot(&direction, &image);
        solution.iter_mut().zip(&direction).for_each(|(x, d)| *x += length * d);
        residual.iter_mut().zip(&image).for_each(|(r, i)| *r -= length * i);
        let previous = std::mem::replace(&mut square, dot(&residual, &residual));
        direction.iter_mut().zip(&residual).for_each(|(d, r)| *d = r + square / previous * *d);
    }
    solution
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn it_finds_a_faint_direction_among_loud_and_constant_ones() -> Result<()> {
        let (mut random, mut probe) = (ChaCha8Rng::seed_from_u64(1), Probe::new(4)?);
        let state = |loud: f32, faint: f32| [100.0 + loud, 100.0 + loud + 0.25 * faint, 7.0, 0.0];
        for _ in 0..20 {
            let faint: Vec<f32> = (0..500).map(|_| random.random_range(-1.0..1.0)).collect();
            let states: Vec<f32> =
                faint.iter().flat_map(|&f| state(random.random_range(-2.0..2.0), f)).collect();
            let labels: Vec<f64> = faint.iter().map(|&f| crate::prm::sigmoid(1.5 * f64::from(f))).collect();
            probe.add(&Tensor::from_vec(states, (500, 4), &Device::Cpu)?, &labels)?;
        }
        let unseen = Tensor::new(&[state(2.0, -1.0), state(-2.0, 0.0), state(0.0, 1.0)], &Device::Cpu)?;
        for (logits, expected) in
            probe.heads(2)?.forward(&unseen)?.to_vec2::<f32>()?.iter().zip([-1.5, 0.0, 1.5])
        {
            assert!(
                logits[0] == logits[1] && (logits[0] - expected).abs() < 0.15,
                "{logits:?} for {expected}"
            );
        }
        Ok(())
    }

    #[test]
    fn no_labels_and_equal_labels_give_finite_heads_that_ignore_the_state() -> Result<()> {
        let mut probe = Probe::new(2)?;
        assert_eq!(probe.fit()?, (vec![0.0; 2], 0.0));
        probe.add(&Tensor::new(&[[1f32, 2.0], [3.0, 2.0]], &Device::Cpu)?, &[1.0, 1.0])?;
        assert_eq!(probe.fit()?, (vec![0.0; 2], 3f64.ln()));
        Ok(())
    }
}
