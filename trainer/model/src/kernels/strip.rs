//! The innermost loop of decoding's attention: a few rows of weights times a run of fixed-width strips.

use super::isa::{LEVEL, Level};
use super::simd::{Vector, prefetch};
use super::tile::LINE;

/// The values in a strip.
pub(crate) const STRIP: usize = 32;

pub(crate) type Strip = [f32; STRIP];

/// Adds `weights[h][i] · strips[i]` to `sums[h]`, for each i in turn, and meanwhile fetches as many strips
/// from `next` into the cache. Three rows fill AVX2's registers.
#[inline(always)]
pub(crate) fn weigh<const H: usize>(
    sums: &mut [Strip; H],
    weights: [&[f32]; H],
    strips: &[Strip],
    next: &[Strip],
) {
    let weights = weights.map(|row| row[..strips.len()].as_ptr());
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::x86_64::{__m256, __m512};
        #[target_feature(enable = "avx512f")]
        unsafe fn avx512<const H: usize>(
            sums: &mut [Strip; H],
            w: [*const f32; H],
            strips: &[Strip],
            next: &[Strip],
        ) {
            // SAFETY: the caller's promise is passed on.
            unsafe { run::<__m512, H, 2>(sums, w, strips, next) }
        }
        #[target_feature(enable = "avx2,fma")]
        unsafe fn avx2<const H: usize>(
            sums: &mut [Strip; H],
            w: [*const f32; H],
            strips: &[Strip],
            next: &[Strip],
        ) {
            // SAFETY: the caller's promise is passed on.
            unsafe { run::<__m256, H, 4>(sums, w, strips, next) }
        }
        match *LEVEL {
            // SAFETY: `LEVEL` was read from this CPU, and each row was cut to the number of strips.
            Level::Avx512 | Level::Avx512Bf16 => return unsafe { avx512(sums, weights, strips, next) },
            // SAFETY: as above.
            Level::Avx2 => return unsafe { avx2(sums, weights, strips, next) },
            Level::Portable => {}
        }
    }
    // SAFETY: each row was cut to the number of strips.
    unsafe { run::<[f32; 8], H, 4>(sums, weights, strips, next) }
}

/// Each of `weights` points to a number for every strip, and `V`'s instructions are enabled.
#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant bounds are what keeps the sums in registers")]
unsafe fn run<V: Vector, const H: usize, const N: usize>(
    sums: &mut [Strip; H],
    weights: [*const f32; H],
    strips: &[Strip],
    next: &[Strip],
) {
    const { assert!(N * V::LANES == STRIP) };
    // SAFETY: `N` vectors are one strip, and the rest is the caller's promise.
    unsafe {
        let mut held = [[V::splat(0.0); N]; H];
        for row in 0..H {
            for n in 0..N {
                held[row][n] = V::load(sums[row].as_ptr().add(n * V::LANES));
            }
        }
        for (index, strip) in strips.iter().enumerate() {
            let ahead = next.as_ptr().wrapping_add(index).cast::<f32>();
            prefetch(ahead);
            prefetch(ahead.wrapping_add(LINE));
            let mut weight = [V::splat(0.0); H];
            for row in 0..H {
                weight[row] = V::splat(*weights[row].add(index));
            }
            for n in 0..N {
                let values = V::load(strip.as_ptr().add(n * V::LANES));
                for row in 0..H {
                    held[row][n] = held[row][n].mul_add(weight[row], values);
                }
            }
        }
        for row in 0..H {
            for n in 0..N {
                held[row][n].store(sums[row].as_mut_ptr().add(n * V::LANES));
            }
        }
    }
}
