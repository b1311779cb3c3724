//! The innermost loop of every matmul: a tile of six rows by a few vectors, held in registers.
//!
//! It works on 32-bit *words*. In f32 a word is one number. In bf16 it is two neighbours along the summed
//! dimension, which is what the CPU's dot-product instruction takes, so both share one loop.

use super::isa::{LEVEL, Level};
use super::simd::{Vector, prefetch};

/// What matmuls round their inputs to. Sums, outputs, weights and everything else stay f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// No rounding.
    #[default]
    F32,
    /// bfloat16.
    Bf16,
}

impl std::fmt::Display for Precision {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(if *self == Self::F32 { "f32" } else { "bf16" })
    }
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
