//! After a panic, crash or hang, finds the rollouts that cause it.
//!
//! The batch is tried again one rollout at a time. Halving it would take fewer calls, but calls are cheap,
//! and each fault on the way down costs a restart or a whole deadline.

use std::slice::from_ref;
use std::sync::{Arc, Mutex};

use progrs_core::{
    Centering, CoherencePolicy, Descriptor, Error, Instance, Item, OnError, OutcomeVerifier, ProcessScorer,
    Result, Rollout, Verdict,
};

use super::protocol::excerpt;
use super::{Fault, lock};

pub fn wrap(component: Descriptor, on_error: OnError, in_child: bool) -> Descriptor {
    let (label, build) = (component.label(), component.build.clone());
    let build = move |params: &_, context: &_| {
        let search = Search {
            label: label.clone(),
            on_error,
            turn: in_child.then(Mutex::default),
            culprit: Mutex::default(),
        };
        Ok(match build(params, context)? {
            Instance::Verifier(inner) => Instance::Verifier(Box::new(Narrowing(inner, search))),
            Instance::Scorer(inner) => Instance::Scorer(Box::new(Narrowing(inner, search))),
            Instance::Coherence(inner) => Instance::Coherence(Box::new(Narrowing(inner, search))),
            Instance::Centering(inner) => Instance::Centering(Box::new(Narrowing(inner, search))),
        })
    };
    Descriptor { build: Arc::new(build), ..component }
}

struct Narrowing<T: ?Sized>(Box<T>, Search);

struct Search {
    label: String,
    on_error: OnError,
    /// A child serves one call at a time anyway. Held over a whole search, this keeps the faults of other
    /// threads from using up its restarts.
    turn: Option<Mutex<()>>,
    /// The last rollout that a fault was traced to, for when the restarts run out.
    culprit: Mutex<Option<String>>,
}

impl Search {
    /// The fault that `result` holds, if it is one to look into; otherwise `result`.
    fn fault<T>(&self, result: Result<T>) -> Result<Error, Result<T>> {
        match result {
            Err(fault) if fault.is::<Fault>() => {
                tracing::warn!("{} failed, and its batch is tried again: {fault}", self.label);
                Ok(fault)
            }
            other => Err(other),
        }
    }

    fn rollouts<T>(
        &self,
        rollouts: &[Rollout],
        call: impl Fn(&[Rollout]) -> Result<Vec<Item<T>>>,
    ) -> Result<Vec<Item<T>>> {
        let _turn = self.turn.as_ref().map(lock);
        let with_history = |error: String| match &*lock(&self.culprit) {
            Some(culprit) => format!("{error}; earlier, {culprit}").into(),
            None => Error::from(error),
        };
        let first = match self.fault(call(rollouts)) {
            Ok(fault) => fault,
            Err(result) => return result.map_err(|error| with_history(error.to_string())),
        };
        let mut items = Vec::with_capacity(rollouts.len());
        for rollout in rollouts {
            match call(from_ref(rollout)) {
                Ok(item) => items.extend(item),
                // After a panic has poisoned a lock, every rollout fails, whatever is in it.
                Err(fault) if fault.is::<Fault>() && !fault.to_string().contains("PoisonError") => {
                    let (problem, completion) = (excerpt(rollout.problem), excerpt(rollout.completion));
                    *lock(&self.culprit) =
                        Some(format!("on the completion {completion:?} of the problem {problem:?}, {fault}"));
                    items.push(Err(fault.to_string()));
                    if self.on_error == OnError::Stop {
                        items.resize_with(rollouts.len(), || Err(format!("on an earlier rollout, {fault}")));
                        break;
                    }
                }
                Err(error) => return Err(with_history(format!("{first}; then {error}"))),
            }
        }
        Ok(items)
    }
}

impl OutcomeVerifier for Narrowing<dyn OutcomeVerifier> {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        self.1.rollouts(rollouts, |batch| self.0.verify(batch))
    }
}

impl ProcessScorer for Narrowing<dyn ProcessScorer> {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        self.1.rollouts(rollouts, |batch| self.0.score(batch))
    }
}

/// Why a second try failed. An error that is not a fault again does not explain itself without the first.
fn second_failure(first: &Error, second: &Error, input: String) -> Error {
    match second.is::<Fault>() {
        true => format!("on {}, {second}", excerpt(&input)).into(),
        false => format!("{first}; then {second}").into(),
    }
}

// These two traits cannot fail one rollout, so their faults fail the call and quote its input.

impl CoherencePolicy for Narrowing<dyn CoherencePolicy> {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        let fault = match self.1.fault(self.0.aggregate(step_scores)) {
            Ok(fault) => fault,
            Err(result) => return result,
        };
        let mut process = Vec::with_capacity(step_scores.len());
        for scores in step_scores {
            let blame = |error| {
                second_failure(&fault, &error, format!("the rollout with the step scores {scores:?}"))
            };
            process.extend(self.0.aggregate(from_ref(scores)).map_err(blame)?);
        }
        Ok(process)
    }
}

impl Centering for Narrowing<dyn Centering> {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        match self.1.fault(self.0.center(scores, correct)) {
            Ok(fault) => self.0.center(scores, correct).map_err(|error| {
                second_failure(&fault, &error, format!("the group with the process scores {scores:?}"))
            }),
            Err(result) => result,
        }
    }
}
