//! The four traits, implemented by whatever answers the requests of the line protocol.

use progrs_core::{
    Centering, CoherencePolicy, Instance, Item, Kind, OutcomeVerifier, ProcessScorer, Result, Rollout,
    Verdict,
};
use serde_json::Value;

use super::adapter;
use super::protocol::{self, Call, Request, excerpt};

/// A component that lives in an interpreter of this process. `answer` gets the JSON of each request that a
/// `command` would, and returns the reply's `results`.
pub fn relay(kind: Kind, answer: impl Fn(String) -> Result<Vec<Value>> + Send + Sync + 'static) -> Instance {
    instance(kind, move |request| answer(serde_json::to_string(&request)?))
}

pub fn instance(kind: Kind, ask: impl Fn(Request) -> Result<Vec<Value>> + Send + Sync + 'static) -> Instance {
    adapter::instance(kind, Asking(Box::new(ask)))
}

type Ask = dyn Fn(Request) -> Result<Vec<Value>> + Send + Sync;

struct Asking(Box<Ask>);

impl Asking {
    fn numbers(&self, request: Request) -> Result<Vec<f64>> {
        let number = |value: &Value| {
            protocol::decode_number(value)
                .ok_or_else(|| format!("expected a number, found {}", excerpt(&value.to_string())).into())
        };
        self.0(request)?.iter().map(number).collect()
    }
}

impl OutcomeVerifier for Asking {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(self.0(Request::rollouts(Call::Verify, rollouts))?.iter().map(protocol::decode_verdict).collect())
    }
}

impl ProcessScorer for Asking {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        Ok(self.0(Request::rollouts(Call::Score, rollouts))?.iter().map(protocol::decode_scores).collect())
    }
}

impl CoherencePolicy for Asking {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        self.numbers(Request::aggregate(step_scores))
    }
}

impl Centering for Asking {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        self.numbers(Request::center(scores, correct))
    }
}
