//! Where a decoder computes.

use std::fmt;
use std::sync::Arc;

use crate::ops::Ops;
use crate::ops::cpu::Cpu;
use crate::{Error, Precision, Result, instruction_set, selftest};

/// The most logits that exist at once on a GPU: 1 GiB of them.
pub const GPU_LOGIT_CHUNK: usize = 256 << 20;

/// Ampere, the first with bf16.
const OLDEST_GENERATION: usize = 8;

/// A device that is there. Nothing is allocated on it until a [`Decoder`](crate::Decoder) is loaded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Device {
    /// The CPU.
    Cpu,
    /// An NVIDIA GPU.
    Cuda(Card),
}

/// An NVIDIA GPU.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    /// Its number among those that `CUDA_VISIBLE_DEVICES` shows.
    pub ordinal: usize,
    /// Its maker's name for it.
    pub name: String,
    /// All of its memory, in bytes.
    pub memory: usize,
    /// The major number of its compute capability.
    pub generation: usize,
}

impl Device {
    /// Whether this build has CUDA, and its driver does not deny that there is a GPU. A faulty driver or an old
    /// card counts, so that it ends in an error and not in a run that is silently slow.
    pub fn may_have_gpu() -> bool {
        cfg!(feature = "cuda") && !cuda::cards().is_ok_and(|cards| cards.is_empty())
    }

    /// The GPU with this number, or why it cannot be had.
    pub fn cuda(ordinal: usize) -> Result<Self> {
        Self::among(cuda::cards(), ordinal)
    }

    fn among(cards: Result<Vec<Card>, String>, ordinal: usize) -> Result<Self> {
        let refuse = |cause| Error::Device(format!("cuda:{ordinal} cannot be used: {cause}"));
        let cards = cards.map_err(refuse)?;
        match cards.get(ordinal) {
            Some(card) if card.generation >= OLDEST_GENERATION => Ok(Self::Cuda(card.clone())),
            Some(Card { name, generation, .. }) => Err(refuse(format!(
                "the {name} has compute capability {generation}.x, and {OLDEST_GENERATION}.0 is needed"
            ))),
            None if cards.is_empty() => Err(refuse("no GPU is visible".into())),
            None => {
                let visible: Vec<_> = cards.into_iter().map(|card| Self::Cuda(card).to_string()).collect();
                Err(refuse(format!("the visible GPUs are {}", visible.join(", "))))
            }
        }
    }

    /// `blocking` ops wait for each kernel, so that a fault is reported by the one that caused it.
    pub(crate) fn open(&self, precision: Precision, blocking: bool) -> Result<Arc<dyn Ops>> {
        match self {
            Self::Cpu => Ok(Arc::new(Cpu(precision))),
            Self::Cuda(card) => cuda::open(card.ordinal, precision, blocking),
        }
    }

    /// The ops, unless they are a GPU's and fail the self-test.
    pub(crate) fn open_tested(&self, precision: Precision) -> Result<Arc<dyn Ops>> {
        let ops = self.open(precision, false)?;
        if *self != Self::Cpu {
            selftest::require([&self.open(precision, true)?, &ops], precision, self)?;
            tracing::info!("using {self}, which has passed the self-test");
        }
        Ok(ops)
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Cpu => write!(f, "cpu ({}, {} threads)", instruction_set(), rayon::current_num_threads()),
            Self::Cuda(Card { ordinal, name, memory, .. }) => {
                write!(f, "cuda:{ordinal} ({name}, {:.0} GiB)", *memory as f64 / f64::from(1 << 30))
            }
        }
    }
}

#[cfg(feature = "cuda")]
mod cuda {
    use super::*;
    use crate::ops::gpu::{Gpu, cuda};

    pub fn cards() -> Result<Vec<Card>, String> {
        cuda::cards().map_err(|cause| format!("the NVIDIA driver reports {cause}"))
    }

    pub fn open(ordinal: usize, precision: Precision, blocking: bool) -> Result<Arc<dyn Ops>> {
        let gpu = Gpu::new(cuda::Cuda::open(ordinal)?, precision);
        Ok(Arc::new(if blocking { gpu.blocking() } else { gpu }))
    }
}

#[cfg(not(feature = "cuda"))]
mod cuda {
    use super::*;

    const ABSENT: &str = "this progrs was built without `--features cuda` (see docs/gpu.md)";

    pub fn cards() -> Result<Vec<Card>, String> {
        Err(ABSENT.into())
    }

    pub fn open(_: usize, _: Precision, _: bool) -> Result<Arc<dyn Ops>> {
        Err(Error::Device(ABSENT.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_that_is_absent_or_too_old_is_refused_with_the_cause() {
        let card = |ordinal, name: &str, generation| Card {
            ordinal,
            name: name.into(),
            memory: 16 << 30,
            generation,
        };
        let cards = vec![card(0, "T4", 7), card(1, "A4000", 8)];
        let refusal = |cards, ordinal| Device::among(Ok(cards), ordinal).unwrap_err().to_string();
        assert_eq!(Device::among(Ok(cards.clone()), 1).unwrap(), Device::Cuda(cards[1].clone()));
        assert_eq!(refusal(Vec::new(), 0), "cuda:0 cannot be used: no GPU is visible");
        assert!(refusal(cards.clone(), 0).ends_with("the T4 has compute capability 7.x, and 8.0 is needed"));
        assert!(refusal(cards, 2).ends_with("are cuda:0 (T4, 16 GiB), cuda:1 (A4000, 16 GiB)"));
    }
}
