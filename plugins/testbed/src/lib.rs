//! A plugin for the tests and the benchmark: every built-in component as `abi-NAME`, and [`Faulty`].

use std::sync::Mutex;

use progrs_sdk::{
    Centering, CoherencePolicy, Component, Context, Descriptor, Item, NoParams, OutcomeVerifier,
    ProcessScorer, Registry, Result, Rollout, Verdict, tracing,
};

/// Does what a completion says, and panics on the score 0.13. It costs next to nothing otherwise.
#[derive(Default)]
pub struct Faulty {
    lock: Mutex<()>,
}

impl Faulty {
    fn obey(&self, order: &str) -> Item<()> {
        match order {
            "panic" => panic!("told to"),
            "poison" => {
                let _held = self.lock.lock().unwrap();
                panic!("told to, with a lock held");
            }
            "lock" => drop(self.lock.lock().unwrap()),
            "overflow" => return Err(recurse(0).to_string()),
            "print" => println!("printed by Rust"),
            "log" => tracing::warn!(count = 3, "logged by Rust"),
            "refuse" => return Err("told to refuse".into()),
            _ => {}
        }
        Ok(())
    }
}

fn recurse(depth: u64) -> u64 {
    if depth == u64::MAX { 0 } else { std::hint::black_box(recurse(std::hint::black_box(depth + 1))) + 1 }
}

fn unless_unlucky(score: f64) -> f64 {
    assert!(score != 0.13, "unlucky");
    score
}

impl OutcomeVerifier for Faulty {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(rollouts
            .iter()
            .map(|r| {
                self.obey(r.completion).map(|()| (r.completion.ends_with(r.answer) && !r.cut_off).into())
            })
            .collect())
    }
}

impl ProcessScorer for Faulty {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        Ok(rollouts.iter().map(|r| self.obey(r.completion).map(|()| vec![0.5; r.steps.len()])).collect())
    }
}

impl CoherencePolicy for Faulty {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        Ok(step_scores.iter().map(|scores| unless_unlucky(scores[0])).collect())
    }
}

impl Centering for Faulty {
    fn center(&self, scores: &[f64], _: &[bool]) -> Result<Vec<f64>> {
        Ok(scores.iter().copied().map(unless_unlucky).collect())
    }
}

impl Component for Faulty {
    const NAME: &'static str = "rust-faulty";
    const SUMMARY: &'static str = "Does what the completion says";
    type Params = NoParams;

    fn build(_: NoParams, context: &Context) -> Result<Self> {
        assert!(context.seed != 13, "unlucky seed");
        Ok(Self::default())
    }
}

/// What the library exports.
pub fn components() -> Vec<Descriptor> {
    let built_in = Registry::linked().expect("the built-ins have distinct names");
    let renamed = built_in.iter().map(|c| Descriptor { name: format!("abi-{}", c.name), ..c.clone() });
    let faulty = [
        Descriptor::verifier::<Faulty>(),
        Descriptor::scorer::<Faulty>(),
        Descriptor::coherence::<Faulty>(),
        Descriptor::centering::<Faulty>(),
    ];
    renamed.chain(faulty).collect()
}

progrs_sdk::export!(descriptors = components);
