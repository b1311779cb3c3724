use crate::{Component, Context, Item, NoParams, ProcessScorer, Result, Rollout, register};

/// Uniform noise, as a control: a scorer that helps no more than this one carries no signal.
///
/// A score is a hash of the seed, the problem and the steps so far, so it survives a resume.
#[derive(Clone, Copy, Debug, Default)]
pub struct Random {
    /// Selects the noise.
    pub seed: u64,
}

/// One round of SplitMix64. The standard library's hashers may change between releases.
fn mix(state: u64) -> u64 {
    let z = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

fn absorb(state: u64, text: &str) -> u64 {
    text.bytes().fold(mix(state), |state, byte| mix(state ^ u64::from(byte)))
}

impl ProcessScorer for Random {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        let score = |rollout: &Rollout| {
            let mut state = absorb(self.seed, rollout.problem);
            let draw = |step: &&str| {
                state = absorb(state, step);
                (state >> 11) as f64 / (1u64 << 53) as f64
            };
            Ok(rollout.steps.iter().map(draw).collect())
        };
        Ok(rollouts.iter().map(score).collect())
    }
}

impl Component for Random {
    const NAME: &'static str = "random";
    const SUMMARY: &'static str = "Uniform noise from the run's seed, as a control";
    type Params = NoParams;

    fn build(_: NoParams, context: &Context) -> Result<Self> {
        Ok(Self { seed: context.seed })
    }
}

register!(scorer: Random);
