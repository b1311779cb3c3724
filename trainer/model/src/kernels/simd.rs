//! The few vector instructions that the innermost loops are written in, for each instruction set.

/// One vector of 32-bit words. Its methods need its instructions to be enabled.
pub(super) trait Vector: Copy {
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

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(super) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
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
