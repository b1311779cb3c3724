//! The innermost loop of every matmul: a tile of six rows by a few vectors, held in registers.
//!
//! It works on 32-bit *words*. In f32 a word is one number. In bf16 it is two neighbours along the summed
//! dimension, which is what the CPU's dot-product instruction takes, so both share one loop.

use super::isa::{LEVEL, Level};

/// What matmuls round their inputs to. Sums, outputs, weights and everything else stay f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// No rounding.
    #[default]
    F32,
    /// bfloat16.
    Bf16,
}

/// The rows of a tile.
pub(super) const ROWS: usize = 6;
/// The columns of the widest tile.
pub(super) const MAX_WIDTH: usize = 64;
/// Words in a cache line.
pub(super) const LINE: usize = 16;

/// `c = a · b`, or `c += a · b`, for one tile of some width.
pub(super) struct Tile {
    /// Each points to `depth` words.
    pub a: [*const f32; ROWS],
    /// How many words past each row of `a` the next tile's row lies. It is only prefetched.
    pub ahead: usize,
    /// `depth` rows of the tile's width, back to back.
    pub b: *const f32,
    pub depth: usize,
    /// [`ROWS`] rows of the tile's width, `c_stride` apart.
    pub c: *mut f32,
    pub c_stride: usize,
    pub accumulate: bool,
}

/// The tile functions for one instruction set and precision.
#[derive(Clone, Copy)]
pub(super) struct Kernel {
    /// Words in a vector.
    pub lanes: usize,
    /// `tiles[n]` is `n + 1` vectors wide. Calling one needs the [`Tile`]'s pointers to be as described.
    pub tiles: &'static [unsafe fn(&Tile)],
}

/// One vector of words.
trait Vector: Copy {
    const LANES: usize;
    unsafe fn splat(word: f32) -> Self;
    unsafe fn load(from: *const f32) -> Self;
    unsafe fn store(self, to: *mut f32);
    unsafe fn add(self, other: Self) -> Self;
    /// `self + a · b`
    unsafe fn mul_add(self, a: Self, b: Self) -> Self;
    /// `self` plus the products of the two bf16 halves of `a` and `b`.
    unsafe fn dot_pairs(self, a: Self, b: Self) -> Self;
}

#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

#[inline(always)]
#[allow(clippy::needless_range_loop, reason = "constant bounds are what keeps the sums in registers")]
unsafe fn tile<V: Vector, const N: usize, const PAIRED: bool>(tile: &Tile) {
    let Tile { a, ahead, b, depth, c, c_stride, accumulate } = *tile;
    // SAFETY: every access is within what `Tile` describes, and the caller has enabled `V`'s instructions.
    unsafe {
        let mut sums = [[V::splat(0.0); N]; ROWS];
        macro_rules! step {
            ($k:expr) => {
                let mut columns = [V::splat(0.0); N];
                for n in 0..N {
                    columns[n] = V::load(b.add((($k) * N + n) * V::LANES));
                }
                for row in 0..ROWS {
                    let word = V::splat(*a[row].add($k));
                    for n in 0..N {
                        let sum = &mut sums[row][n];
                        *sum = if PAIRED {
                            sum.dot_pairs(word, columns[n])
                        } else {
                            sum.mul_add(word, columns[n])
                        };
                    }
                }
            };
        }
        for row in 0..ROWS {
            for n in 0..N {
                prefetch(c.add(row * c_stride + n * V::LANES));
            }
        }
        let mut k = 0;
        while k + LINE <= depth {
            for row in 0..ROWS {
                prefetch(a[row].wrapping_add(ahead + k));
            }
            for _ in 0..LINE / 4 {
                step!(k);
                step!(k + 1);
                step!(k + 2);
                step!(k + 3);
                k += 4;
            }
        }
        for k in k..depth {
            step!(k);
        }
        for row in 0..ROWS {
            for n in 0..N {
                let to = c.add(row * c_stride + n * V::LANES);
                if accumulate { sums[row][n].add(V::load(to)) } else { sums[row][n] }.store(to);
            }
        }
    }
}

/// The [`Kernel`] of a vector type, with a tile of each listed width.
macro_rules! kernel {
    ($vector:ty, $paired:literal, [$($width:literal),*] $(, $features:literal)?) => {{
        $(#[target_feature(enable = $features)])?
        unsafe fn run<const N: usize>(arguments: &Tile) {
            // SAFETY: the caller's promise is passed on.
            unsafe { tile::<$vector, N, $paired>(arguments) }
        }
        Kernel { lanes: <$vector as Vector>::LANES, tiles: &[$(run::<$width>),*] }
    }};
}

impl Kernel {
    /// The fastest kernel for this CPU.
    pub fn best(precision: Precision) -> Self {
        Self::at(*LEVEL, precision)
    }

    /// `level` must not be above this CPU's.
    fn at(level: Level, precision: Precision) -> Self {
        #[cfg(target_arch = "x86_64")]
        use std::arch::x86_64::{__m256, __m512};
        match (level, precision) {
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512Bf16, Precision::Bf16) => kernel!(__m512, true, [1, 2, 3, 4], "avx512f,avx512bf16"),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx512 | Level::Avx512Bf16, Precision::F32) => {
                kernel!(__m512, false, [1, 2, 3, 4], "avx512f")
            }
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2 | Level::Avx512, Precision::Bf16) => kernel!(__m256, true, [1], "avx2,fma"),
            #[cfg(target_arch = "x86_64")]
            (Level::Avx2, Precision::F32) => kernel!(__m256, false, [1, 2], "avx2,fma"),
            (_, Precision::F32) => kernel!([f32; 8], false, [1, 2]),
            (_, Precision::Bf16) => kernel!([f32; 8], true, [1]),
        }
    }

    /// Every kernel that this CPU can run, and a portable one with AVX-512's tile shapes.
    #[cfg(test)]
    pub fn all(precision: Precision) -> Vec<Self> {
        let levels = [Level::Portable, Level::Avx2, Level::Avx512, Level::Avx512Bf16];
        let widest = match precision {
            Precision::F32 => kernel!([f32; 16], false, [1, 2, 3, 4]),
            Precision::Bf16 => kernel!([f32; 16], true, [1, 2, 3, 4]),
        };
        levels
            .into_iter()
            .filter(|level| *level <= *LEVEL)
            .map(|l| Self::at(l, precision))
            .chain([widest])
            .collect()
    }

    /// The columns of its widest tile.
    pub fn width(self) -> usize {
        self.lanes * self.tiles.len()
    }
}

const HIGH_HALF: u32 = 0xffff_0000;

impl<const L: usize> Vector for [f32; L] {
    const LANES: usize = L;

    #[inline(always)]
    unsafe fn splat(word: f32) -> Self {
        [word; L]
    }
    #[inline(always)]
    unsafe fn load(from: *const f32) -> Self {
        // SAFETY: the caller has `L` words there.
        unsafe { from.cast::<Self>().read() }
    }
    #[inline(always)]
    unsafe fn store(self, to: *mut f32) {
        // SAFETY: the caller has `L` words there.
        unsafe { to.cast::<Self>().write(self) }
    }
    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        std::array::from_fn(|i| self[i] + other[i])
    }
    #[inline(always)]
    unsafe fn mul_add(self, a: Self, b: Self) -> Self {
        // An x86 CPU that gets here has no fused instruction, and `mul_add` would be a library call.
        std::array::from_fn(|i| {
            if cfg!(target_arch = "x86_64") { self[i] + a[i] * b[i] } else { a[i].mul_add(b[i], self[i]) }
        })
    }
    #[inline(always)]
    unsafe fn dot_pairs(self, a: Self, b: Self) -> Self {
        let high = |word: f32| f32::from_bits(word.to_bits() & HIGH_HALF);
        let low = |word: f32| f32::from_bits(word.to_bits() << 16);
        std::array::from_fn(|i| self[i] + high(a[i]) * high(b[i]) + low(a[i]) * low(b[i]))
    }
}

#[cfg(target_arch = "x86_64")]
#[allow(unsafe_op_in_unsafe_fn, reason = "each body is one instruction, which the caller has enabled")]
mod x86 {
    use std::arch::x86_64::*;

    use super::{HIGH_HALF, Vector};

    macro_rules! vector {
        ($type:ty, $lanes:literal, $splat:ident, $load:ident, $store:ident, $add:ident, $fma:ident, $dot:ident) => {
            impl Vector for $type {
                const LANES: usize = $lanes;

                #[inline(always)]
                unsafe fn splat(word: f32) -> Self {
                    $splat(word)
                }
                #[inline(always)]
                unsafe fn load(from: *const f32) -> Self {
                    $load(from)
                }
                #[inline(always)]
                unsafe fn store(self, to: *mut f32) {
                    $store(to, self)
                }
                #[inline(always)]
                unsafe fn add(self, other: Self) -> Self {
                    $add(self, other)
                }
                #[inline(always)]
                unsafe fn mul_add(self, a: Self, b: Self) -> Self {
                    $fma(a, b, self)
                }
                #[inline(always)]
                unsafe fn dot_pairs(self, a: Self, b: Self) -> Self {
                    $dot(self, a, b)
                }
            }
        };
    }

    vector!(
        __m256,
        8,
        _mm256_set1_ps,
        _mm256_loadu_ps,
        _mm256_storeu_ps,
        _mm256_add_ps,
        _mm256_fmadd_ps,
        emulated_dot
    );
    vector!(
        __m512,
        16,
        _mm512_set1_ps,
        _mm512_loadu_ps,
        _mm512_storeu_ps,
        _mm512_add_ps,
        _mm512_fmadd_ps,
        native_dot
    );

    #[inline(always)]
    unsafe fn native_dot(sum: __m512, a: __m512, b: __m512) -> __m512 {
        use std::mem::transmute;
        _mm512_dpbf16_ps(sum, transmute::<__m512, __m512bh>(a), transmute::<__m512, __m512bh>(b))
    }

    /// The same sums in the same order as `vdpbf16ps`: the high halves, then the low.
    #[inline(always)]
    unsafe fn emulated_dot(sum: __m256, a: __m256, b: __m256) -> __m256 {
        let mask = _mm256_set1_ps(f32::from_bits(HIGH_HALF));
        let low_a = _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_castps_si256(a)));
        let low_b = _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_castps_si256(b)));
        _mm256_fmadd_ps(low_a, low_b, _mm256_fmadd_ps(_mm256_and_ps(a, mask), _mm256_and_ps(b, mask), sum))
    }
}
