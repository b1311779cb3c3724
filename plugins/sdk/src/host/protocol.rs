//! The JSON lines between progrs and a child. Numbers survive them bit for bit.

use std::borrow::Cow;

use progrs_core::{Columns, Item, Kind, Params, Rollout, Verdict};
use serde::{Deserialize, Serialize};
use serde_json::Value;

pub const VERSION: u32 = 1;

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Call {
    Verify,
    Score,
    Aggregate,
    Center,
    // Only the host of a library is sent these three.
    #[default]
    Describe,
    Resolve,
    Build,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Request<'a> {
    pub protocol: u32,
    pub id: u64,
    pub call: Call,
    pub seed: u64,
    pub params: Cow<'a, Params>,
    /// The place of a component in its library's table.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub component: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollouts: Option<Vec<WireRollout<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_scores: Option<Vec<Cow<'a, [f64]>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scores: Option<Cow<'a, [f64]>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub correct: Option<Cow<'a, [bool]>>,
}

impl<'a> Request<'a> {
    pub fn new(call: Call) -> Self {
        Self { call, ..Self::default() }
    }

    pub fn rollouts(call: Call, rollouts: &[Rollout<'a>]) -> Self {
        let wire = |rollout: &Rollout<'a>| WireRollout {
            problem: rollout.problem.into(),
            answer: rollout.answer.into(),
            completion: rollout.completion.into(),
            cut_off: rollout.cut_off,
            steps: rollout.steps.iter().map(|&step| step.into()).collect(),
            recorded: rollout.recorded.map(Cow::Borrowed),
            columns: Cow::Borrowed(rollout.columns),
        };
        Self { rollouts: Some(rollouts.iter().map(wire).collect()), ..Self::new(call) }
    }

    pub fn aggregate(step_scores: &[&'a [f64]]) -> Self {
        Self {
            step_scores: Some(step_scores.iter().map(|&p| p.into()).collect()),
            ..Self::new(Call::Aggregate)
        }
    }

    pub fn center(scores: &'a [f64], correct: &'a [bool]) -> Self {
        Self { scores: Some(scores.into()), correct: Some(correct.into()), ..Self::new(Call::Center) }
    }

    /// A batch of nothing.
    pub fn empty(kind: Kind) -> Self {
        match kind {
            Kind::Verifier => Self::rollouts(Call::Verify, &[]),
            Kind::Scorer => Self::rollouts(Call::Score, &[]),
            Kind::Coherence => Self::aggregate(&[]),
            Kind::Centering => Self::center(&[], &[]),
        }
    }

    /// How many results the reply must have.
    pub fn owed(&self) -> usize {
        let batch = self.rollouts.as_ref().map(Vec::len).or(self.step_scores.as_ref().map(Vec::len));
        batch.or(self.scores.as_ref().map(|scores| scores.len())).unwrap_or(1)
    }
}

/// A [`Rollout`] that may own its text.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct WireRollout<'a> {
    pub problem: Cow<'a, str>,
    pub answer: Cow<'a, str>,
    pub completion: Cow<'a, str>,
    #[serde(default)]
    pub cut_off: bool,
    pub steps: Vec<Cow<'a, str>>,
    pub recorded: Option<Cow<'a, [f64]>>,
    pub columns: Cow<'a, Columns>,
}

/// Lends `wire` as components take it.
pub fn with_rollouts<T>(wire: &[WireRollout], borrower: impl FnOnce(&[Rollout]) -> T) -> T {
    let steps: Vec<Vec<&str>> = wire.iter().map(|r| r.steps.iter().map(|step| &**step).collect()).collect();
    let rollouts = wire.iter().zip(&steps).map(|(r, steps)| Rollout {
        problem: &r.problem,
        answer: &r.answer,
        completion: &r.completion,
        cut_off: r.cut_off,
        steps,
        recorded: r.recorded.as_deref(),
        columns: &r.columns,
    });
    borrower(&rollouts.collect::<Vec<_>>())
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub id: u64,
    #[serde(default)]
    pub results: Vec<Value>,
    /// The whole call failed.
    pub error: Option<String>,
    /// The error is a caught panic.
    #[serde(default)]
    pub panicked: bool,
}

/// The result of `describe`.
#[derive(Serialize, Deserialize)]
pub struct Description {
    pub abi: (u32, u32),
    /// Kind, name, summary and schema.
    pub components: Vec<(Kind, String, String, Value)>,
}

/// The result of `resolve`. An error is a key and a message.
pub type Resolved = Result<Params, (String, String)>;

pub fn encode_item<T: Serialize>(item: Item<T>) -> Value {
    item.map_or_else(|error| serde_json::json!({ "error": error }), |result| serde_json::json!(result))
}

/// Reads one rollout's result with `decode`, unless it is `{"error": …}`.
fn decode_item<T>(value: &Value, expected: &str, decode: impl FnOnce() -> Option<T>) -> Item<T> {
    match &value["error"] {
        Value::Null => decode().ok_or_else(|| {
            format!(
                "{} expected {expected}, found {}",
                super::adapter::BAD_OUTPUT,
                excerpt(&value.to_string())
            )
        }),
        Value::String(error) => Err(error.clone()),
        error => Err(error.to_string()),
    }
}

pub fn decode_verdict(value: &Value) -> Item<Verdict> {
    decode_item(value, "true, false or a verdict", || match value {
        Value::Bool(correct) => Some((*correct).into()),
        Value::String(_) => Some(Verdict::new(Deserialize::deserialize(value).ok()?, "")),
        _ => Verdict::deserialize(value).ok(),
    })
}

pub fn decode_scores(value: &Value) -> Item<Vec<f64>> {
    decode_item(value, "a list of numbers", || value.as_array()?.iter().map(decode_number).collect())
}

/// JSON writes NaN and the infinities as `null`.
pub fn decode_number(value: &Value) -> Option<f64> {
    if value.is_null() { Some(f64::NAN) } else { value.as_f64() }
}

/// The start of a text, for a message.
pub fn excerpt(text: &str) -> String {
    match text.char_indices().nth(80) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use progrs_core::Outcome;
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    #[test]
    fn a_verdict_has_three_spellings() {
        assert_eq!(decode_verdict(&json!(true)), Ok(true.into()));
        assert_eq!(decode_verdict(&json!("no_answer")), Ok(Verdict::new(Outcome::NoAnswer, "")));
        let full = json!({ "verdict": "wrong", "extracted": "7", "reason": "too small" });
        assert_eq!(decode_verdict(&full), Ok(Verdict::new(Outcome::Wrong, "too small").with_extracted("7")));
        assert_eq!(decode_verdict(&json!({ "error": "no database" })), Err("no database".into()));
        assert!(decode_verdict(&json!(0.5)).unwrap_err().contains("found 0.5"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn finite_numbers_survive_bit_for_bit(bits in prop::collection::vec(any::<u64>(), 0..32)) {
            let finite = bits.into_iter().map(f64::from_bits).filter(|p| p.is_finite());
            let scores: Vec<f64> = finite.chain([-0.0]).collect();
            let line = encode_item(Ok(&scores)).to_string();
            let back = decode_scores(&serde_json::from_str(&line).unwrap()).unwrap();
            prop_assert!(back.iter().map(|p| p.to_bits()).eq(scores.iter().map(|p| p.to_bits())));
        }
    }
}
