//! Choosing the CPU's widest vector instructions at run time.

use std::sync::LazyLock;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(super) enum Level {
    Portable,
    Avx2,
    Avx512,
    Avx512Bf16,
}

/// What `PROGRS_INSTRUCTIONS` names, or else the best that the CPU has. It decides what `auto` precision is.
static CHOSEN: LazyLock<Level> =
    LazyLock::new(|| match &*std::env::var("PROGRS_INSTRUCTIONS").unwrap_or_default().to_lowercase() {
        "" => detect(),
        "portable" => Level::Portable,
        "avx2" => Level::Avx2,
        "avx512" => Level::Avx512,
        "avx512-bf16" => Level::Avx512Bf16,
        other => {
            tracing::warn!("PROGRS_INSTRUCTIONS is `{other}`, and not portable, avx2, avx512 or avx512-bf16");
            detect()
        }
    });

/// The instructions that the kernels use, which the CPU has.
pub(super) static LEVEL: LazyLock<Level> = LazyLock::new(|| detect().min(*CHOSEN));

fn detect() -> Level {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        let avx512 = has!("avx512f") && has!("avx512bw") && has!("avx512dq") && has!("avx512vl");
        if avx512 {
            return if has!("avx512bf16") { Level::Avx512Bf16 } else { Level::Avx512 };
        }
        if has!("avx2") && has!("fma") {
            return Level::Avx2;
        }
    }
    Level::Portable
}

/// The name of the vector instructions in use.
pub fn instruction_set() -> &'static str {
    match *LEVEL {
        Level::Portable => "portable",
        Level::Avx2 => "AVX2",
        Level::Avx512 => "AVX-512",
        Level::Avx512Bf16 => "AVX-512 BF16",
    }
}

/// Whether this CPU multiplies bf16 numbers itself, or is to be treated so. Elsewhere bf16 is emulated, and slower
/// than f32.
pub fn has_native_bf16() -> bool {
    *CHOSEN == Level::Avx512Bf16
}

/// Runs `work` compiled for the widest instructions. Only what is inlined into it benefits, so the closure
/// and all that it calls must be `#[inline(always)]`.
#[inline(always)]
pub(crate) fn wide<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl")]
        fn avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx2,fma")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        match *LEVEL {
            // SAFETY: `LEVEL` was read from this CPU.
            Level::Avx512 | Level::Avx512Bf16 => return unsafe { avx512(work) },
            // SAFETY: as above.
            Level::Avx2 => return unsafe { avx2(work) },
            Level::Portable => {}
        }
    }
    work()
}
