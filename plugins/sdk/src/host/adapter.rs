//! The four traits, implemented by calls through a plugin's table.
//!
//! Every `unsafe` block here passes a plugin what the header promises it: arguments that outlive the call,
//! outputs of `count` slots, and the state that its own `create` made.

use std::ffi::c_void;

use progrs_core::{
    Centering, CoherencePolicy, Context, Instance, Item, Kind, OutcomeVerifier, ParamError, Params,
    ProcessScorer, Result, Rollout, Verdict,
};
use serde_json::Value;

use super::callbacks::{Replies, UNWRITTEN, is_unwritten, with_host};
use super::watch::Watch;
use super::{Fault, schema};
use crate::abi::{self, Slice, Str};

/// How the message starts for an output that breaks the ABI, as against a failure that the plugin reports.
pub const BAD_OUTPUT: &str = "bad output:";

const CHECKED: &str = "a table has the function of its kind, or does not load";

/// One component of a loaded library.
#[derive(Clone, Copy)]
pub struct Table {
    pub kind: Kind,
    pub functions: &'static abi::Component,
    pub watch: Watch,
}

impl Table {
    /// Makes a call about `count` rollouts, and returns what the plugin said through the callbacks.
    fn call(&self, count: usize, function: impl FnOnce(&abi::Host) -> u32) -> Result<Replies> {
        let (status, mut replies) = with_host(count, |host| self.watch.run(|| function(host)));
        match (status, replies.failure.take()) {
            (abi::OK, None) => Ok(replies),
            (abi::PANICKED, why) => Err(Fault(format!("it panicked: {}", why.unwrap_or_default())).into()),
            (_, Some(why)) => Err(why.into()),
            (_, None) if matches!(replies.params, Some(Err(_))) => Ok(replies),
            (_, None) => Err(format!("it returned the status {status}, and gave no reason").into()),
        }
    }

    pub fn resolve(&self, params: &Params, schema: &Value) -> Result<Params, ParamError> {
        ParamError::refuse_unknown(params, schema)?;
        let Some(resolve) = self.functions.resolve else { return schema::apply(schema, params) };
        let json = Value::Object(params.clone()).to_string();
        // SAFETY: see the module's comment.
        match self.call(0, |host| unsafe { resolve(self.functions, host, json.as_str().into()) }) {
            Ok(replies) => replies.params.unwrap_or_else(|| schema::apply(schema, params)),
            Err(cause) => Err(ParamError::new("", format!("{} failed: {cause}", self.watch.label))),
        }
    }

    pub fn create(&self, params: &Params, context: &Context) -> Result<Instance> {
        let mut state = std::ptr::null_mut();
        if let Some(create) = self.functions.create {
            let json = serde_json::to_string(params)?;
            // SAFETY: see the module's comment.
            let replies = self.call(0, |host| unsafe {
                create(self.functions, host, json.as_str().into(), context.seed, &raw mut state)
            })?;
            if let Some(Err(refusal)) = replies.params {
                return Err(format!("{}: {refusal}", refusal.key).into());
            }
        }
        Ok(instance(self.kind, Adapter { table: *self, state }))
    }
}

/// Gives one role to something that can play all four.
pub fn instance<T>(kind: Kind, component: T) -> Instance
where
    T: OutcomeVerifier + ProcessScorer + CoherencePolicy + Centering + 'static,
{
    match kind {
        Kind::Verifier => Instance::Verifier(Box::new(component)),
        Kind::Scorer => Instance::Scorer(Box::new(component)),
        Kind::Coherence => Instance::Coherence(Box::new(component)),
        Kind::Centering => Instance::Centering(Box::new(component)),
    }
}

struct Adapter {
    table: Table,
    state: *mut c_void,
}

// SAFETY: the header says that calls come from any thread.
unsafe impl Send for Adapter {}
// SAFETY: `Watch::run` lets calls overlap only if the component declares itself thread-safe.
unsafe impl Sync for Adapter {}

impl Drop for Adapter {
    fn drop(&mut self) {
        if let Some(destroy) = self.table.functions.destroy {
            // SAFETY: see the module's comment.
            self.table.watch.run(|| unsafe { destroy(self.state) });
        }
    }
}

/// Lends `rollouts` in their C form. No text is copied, and a group's columns are written as JSON once.
fn lend<T>(rollouts: &[Rollout], borrower: impl FnOnce(&[*const abi::Rollout]) -> Result<T>) -> Result<T> {
    let steps: Vec<Str> = rollouts.iter().flat_map(|r| r.steps).map(|&step| step.into()).collect();
    let groups = || rollouts.chunk_by(|a, b| std::ptr::eq(a.columns, b.columns));
    let columns = groups().map(|g| serde_json::to_string(g[0].columns)).collect::<Result<Vec<_>, _>>()?;
    let (mut lent, mut first_step) = (Vec::with_capacity(rollouts.len()), 0);
    for (group, columns) in groups().zip(&columns) {
        for rollout in group {
            lent.push(abi::Rollout {
                size: size_of::<abi::Rollout>(),
                problem: rollout.problem.into(),
                answer: rollout.answer.into(),
                completion: rollout.completion.into(),
                columns: columns.as_str().into(),
                steps: steps[first_step..].as_ptr(),
                step_count: rollout.steps.len(),
                recorded: rollout.recorded.map_or(Slice::NULL, Slice::new),
                cut_off: rollout.cut_off.into(),
            });
            first_step += rollout.steps.len();
        }
    }
    borrower(&lent.iter().map(std::ptr::from_ref).collect::<Vec<_>>())
}

impl OutcomeVerifier for Adapter {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        let (verify, count) = (self.table.functions.verify.expect(CHECKED), rollouts.len());
        let mut codes = vec![0; count];
        let replies = lend(rollouts, |batch| {
            // SAFETY: see the module's comment.
            let call = |host: &abi::Host| unsafe {
                verify(self.state, host, batch.as_ptr(), count, codes.as_mut_ptr())
            };
            self.table.call(count, call)
        })?;
        let items = replies.rollouts.into_iter().zip(codes).map(|(reply, code)| {
            match (reply.failure, abi::VERDICTS.decode(code)) {
                (Some(failure), _) => Err(failure),
                (None, Some(outcome)) => {
                    Ok(Verdict { outcome, extracted: reply.extracted, reason: reply.reason.into() })
                }
                (None, None) if code == 0 => Err(format!("{BAD_OUTPUT} it left the verdict unwritten")),
                (None, None) => Err(format!("{BAD_OUTPUT} {code} is not a verdict")),
            }
        });
        Ok(items.collect())
    }
}

impl ProcessScorer for Adapter {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        let (score, count) = (self.table.functions.score.expect(CHECKED), rollouts.len());
        let replies = lend(rollouts, |batch| {
            // SAFETY: see the module's comment.
            self.table.call(count, |host| unsafe { score(self.state, host, batch.as_ptr(), count) })
        })?;
        let items = replies.rollouts.into_iter().map(|reply| match (reply.failure, reply.scores) {
            (Some(failure), _) => Err(failure),
            (None, Some(scores)) if !scores.iter().copied().any(is_unwritten) => Ok(scores),
            (None, _) => Err(format!("{BAD_OUTPUT} it left step scores unwritten")),
        });
        Ok(items.collect())
    }
}

// In these two, an unwritten slot stays NaN, which the pipeline refuses with the rollout's number.

impl CoherencePolicy for Adapter {
    fn aggregate(&self, step_scores: &[&[f64]]) -> Result<Vec<f64>> {
        let aggregate = self.table.functions.aggregate.expect(CHECKED);
        let solutions: Vec<abi::Scores> = step_scores.iter().map(|scores| Slice::new(scores)).collect();
        let mut process = vec![UNWRITTEN; solutions.len()];
        // SAFETY: see the module's comment.
        self.table.call(0, |host| unsafe {
            aggregate(self.state, host, solutions.as_ptr(), solutions.len(), process.as_mut_ptr())
        })?;
        Ok(process)
    }
}

impl Centering for Adapter {
    fn center(&self, scores: &[f64], correct: &[bool]) -> Result<Vec<f64>> {
        let center = self.table.functions.center.expect(CHECKED);
        if scores.len() != correct.len() {
            return Err(format!("{} scores were given for {} outcomes", scores.len(), correct.len()).into());
        }
        let mut centered = vec![UNWRITTEN; scores.len()];
        // SAFETY: see the module's comment. A `bool` is one byte that holds 1 or 0.
        self.table.call(0, |host| unsafe {
            center(
                self.state,
                host,
                scores.as_ptr(),
                correct.as_ptr().cast(),
                scores.len(),
                centered.as_mut_ptr(),
            )
        })?;
        Ok(centered)
    }
}
