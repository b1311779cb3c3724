use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Exact;
use super::extract::after_reasoning;
use crate::{Component, Context, Item, OutcomeVerifier, ParamError, Result, Rollout, Verdict, register};

/// The parameters of [`Regex`].
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct RegexParams {
    /// Finds the answer: in its last match, the group named `answer`, or else the first group that took
    /// part, or else the whole match. The syntax is that of Rust's `regex` crate.
    pub pattern: String,
    /// Whether upper and lower case count as the same, in the pattern and in the comparison.
    pub ignore_case: bool,
    /// Whether white space around the answer and the gold is ignored.
    pub trim: bool,
}

impl Default for RegexParams {
    fn default() -> Self {
        Self { pattern: r"(?s)<answer>(.*?)</answer>".into(), ignore_case: false, trim: true }
    }
}

/// Compares the text that a pattern captures, outside `<think>`, with the gold.
#[derive(Clone, Debug)]
pub struct Regex {
    pattern: regex::Regex,
    text: Exact,
}

impl Regex {
    /// Compiles the pattern.
    pub fn new(params: &RegexParams) -> Result<Self, ParamError> {
        let RegexParams { ref pattern, ignore_case, trim } = *params;
        let pattern = regex::RegexBuilder::new(pattern).case_insensitive(ignore_case).build();
        Ok(Self {
            pattern: pattern.map_err(|error| ParamError::new("pattern", error.to_string()))?,
            text: Exact { ignore_case, trim, ..Exact::default() },
        })
    }

    /// Grades one response.
    pub fn grade(&self, gold: &str, response: &str) -> Verdict {
        let answer = self.pattern.captures_iter(after_reasoning(response)).last().and_then(|groups| {
            groups.name("answer").or_else(|| groups.iter().skip(1).flatten().next()).or(groups.get(0))
        });
        self.text.compare(gold, answer.map(|found| found.as_str()))
    }
}

impl OutcomeVerifier for Regex {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(rollouts.iter().map(|rollout| Ok(self.grade(rollout.answer, rollout.completion))).collect())
    }
}

impl Component for Regex {
    const NAME: &'static str = "regex";
    const SUMMARY: &'static str = "What a pattern's last match captures equals the gold";
    type Params = RegexParams;

    fn check(params: &RegexParams) -> Result<(), ParamError> {
        Self::new(params).map(drop)
    }

    fn build(params: RegexParams, _: &Context) -> Result<Self> {
        Ok(Self::new(&params)?)
    }
}

register!(verifier: Regex);

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    fn regex(pattern: &str, ignore_case: bool) -> Result<Regex, ParamError> {
        Regex::new(&RegexParams { pattern: pattern.into(), ignore_case, trim: true })
    }

    #[test]
    fn compares_the_last_capture() {
        let outcome = |pattern, response| regex(pattern, false).unwrap().grade("7", response).outcome;
        assert_eq!(outcome(r"= (\d+)", "x = 3, so y = 7"), Outcome::Correct);
        assert_eq!(outcome(r"= (\d+)", "y = 7, so x = 3"), Outcome::Wrong);
        assert_eq!(outcome(r"\d+", "3 then 7"), Outcome::Correct);
        assert_eq!(outcome(r"a(\d)|b(\d)", "b7"), Outcome::Correct);
        assert_eq!(outcome(r"(x|y) = (?<answer>\d+)", "y = 7"), Outcome::Correct);
        assert_eq!(outcome(r"\d+", "<think>7</think> no idea"), Outcome::NoAnswer);
    }

    #[test]
    fn case_is_ignored_in_pattern_and_gold_on_request() {
        assert!(regex(r"pick (\w)", true).unwrap().grade("B", "PICK b").is_correct());
        assert!(!regex(r"pick (\w)", false).unwrap().grade("B", "pick b").is_correct());
    }

    #[test]
    fn a_bad_pattern_is_blamed() {
        assert_eq!(regex("(", false).unwrap_err().key, "pattern");
    }
}
