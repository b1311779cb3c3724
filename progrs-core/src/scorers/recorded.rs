use crate::component::plain_component;
use crate::{Item, ProcessScorer, Result, Rollout};

plain_component!(scorer: Recorded, "recorded", "The step scores in the row's `scores` column");

impl ProcessScorer for Recorded {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        let missing = || "the row has no `scores`; add them, or set reward.scorer.type".to_owned();
        Ok(rollouts.iter().map(|rollout| rollout.recorded.map(<[f64]>::to_vec).ok_or_else(missing)).collect())
    }
}
