//! Loops over one row, written so that the compiler vectorises them. Call them inside [`wide`](super::wide).

/// Reductions keep this many partial results, whatever the CPU, so that they round alike everywhere.
const LANES: usize = 32;

/// eˣ to within two units in the last place. It is exactly 0 below −87, and saturates above 88.
#[inline(always)]
pub(crate) fn exp(x: f32) -> f32 {
    // Adding 1.5 · 2²³ rounds to an integer, and leaves it in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    const LN_2: [f32; 2] = [355.0 / 512.0, -2.121_944_4e-4];
    let capped = if x > 88.0 { 88.0 } else { x };
    let shifted = capped.mul_add(std::f32::consts::LOG2_E, ROUNDER);
    let n = shifted - ROUNDER;
    let r = n.mul_add(-LN_2[1], n.mul_add(-LN_2[0], capped));
    let mut series = 1.0f32 / 5040.0;
    for coefficient in [1.0 / 720.0, 1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        series = series.mul_add(r, coefficient);
    }
    let two_to_n = f32::from_bits(shifted.to_bits().wrapping_add(127) << 23);
    if x < -87.0 { 0.0 } else { series * two_to_n }
}

#[inline(always)]
pub(crate) fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// Folds the pairs of `a` and `b` with `step`, and the partial results with `join`.
#[inline(always)]
fn reduce(
    a: &[f32],
    b: &[f32],
    start: f32,
    step: impl Fn(f32, f32, f32) -> f32,
    join: impl Fn(f32, f32) -> f32,
) -> f32 {
    let mut partial = [start; LANES];
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<LANES>(), b[..a.len()].as_chunks::<LANES>());
    for (a, b) in a.iter().zip(b) {
        for lane in 0..LANES {
            partial[lane] = step(partial[lane], a[lane], b[lane]);
        }
    }
    // A copy, because indexing by a variable would keep `partial` out of registers.
    let mut lanes = std::hint::black_box(partial);
    for ((lane, &a), &b) in lanes.iter_mut().zip(a_rest).zip(b_rest) {
        *lane = step(*lane, a, b);
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = join(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}

#[inline(always)]
pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    reduce(a, b, 0.0, |sum, a, b| a.mul_add(b, sum), |a, b| a + b)
}

#[inline(always)]
pub(crate) fn sum(x: &[f32]) -> f32 {
    reduce(x, x, 0.0, |sum, x, _| sum + x, |a, b| a + b)
}

/// The largest value, passing over NaN.
#[inline(always)]
pub(crate) fn max(x: &[f32]) -> f32 {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    reduce(x, x, f32::NEG_INFINITY, |most, x, _| larger(most, x), larger)
}

#[inline(always)]
pub(crate) fn add(to: &mut [f32], x: &[f32]) {
    for (to, x) in to.iter_mut().zip(x) {
        *to += x;
    }
}

#[inline(always)]
pub(crate) fn scale(x: &mut [f32], factor: f32) {
    for x in x {
        *x *= factor;
    }
}

/// Replaces logits with exp(`factor` · (x − max)), and returns the max and the sum. The sum is NaN if a logit
/// is NaN or +∞.
#[inline(always)]
pub(crate) fn exponentiate(x: &mut [f32], factor: f32) -> (f32, f32) {
    let most = max(x);
    for x in x.iter_mut() {
        *x = exp((*x - most) * factor);
    }
    (most, sum(x))
}

/// Replaces `x` with softmax(`factor` · x).
#[inline(always)]
pub(crate) fn softmax(x: &mut [f32], factor: f32) {
    let (_, total) = exponentiate(x, factor);
    scale(x, 1.0 / total);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exp_is_within_two_ulps() {
        for x in (-86_000..88_000).map(|i| i as f32 / 1000.0) {
            let expected = f64::from(x).exp();
            assert!((f64::from(exp(x)) / expected - 1.0).abs() < 2.0 * f64::from(f32::EPSILON), "{x}");
        }
        assert_eq!([exp(0.0), exp(f32::NEG_INFINITY), exp(-1e30)], [1.0, 0.0, 0.0]);
        assert!(exp(f32::NAN).is_nan());
    }
}
