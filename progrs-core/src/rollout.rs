//! What the pipeline is given.

use std::sync::LazyLock;

/// The columns of a data row other than its problem and answer.
pub type Columns = serde_json::Map<String, serde_json::Value>;

static NO_COLUMNS: LazyLock<Columns> = LazyLock::new(Columns::new);

/// One attempt at one problem, as components see it.
#[derive(Clone, Copy, Debug)]
pub struct Rollout<'a> {
    /// The problem, without the prompt around it.
    pub problem: &'a str,
    /// The gold answer.
    pub answer: &'a str,
    /// What the policy wrote.
    pub completion: &'a str,
    /// Whether the length limit ended it.
    pub cut_off: bool,
    /// The completion, cut at the step separator.
    pub steps: &'a [&'a str],
    /// Step scores that came with the data, if any did.
    pub recorded: Option<&'a [f64]>,
    /// The data row's other columns.
    pub columns: &'a Columns,
}

impl<'a> Rollout<'a> {
    /// A rollout with no steps, recorded scores or other columns.
    pub fn new(problem: &'a str, answer: &'a str, completion: &'a str) -> Self {
        Self { problem, answer, completion, cut_off: false, steps: &[], recorded: None, columns: &NO_COLUMNS }
    }
}

/// The rollouts sampled for one problem.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Group {
    /// The problem, without the prompt around it.
    pub problem: String,
    /// The gold answer.
    pub answer: String,
    /// What the policy wrote, once per rollout.
    pub completions: Vec<String>,
    /// Whether the length limit ended each completion. Empty means none.
    pub cut_off: Vec<bool>,
    /// Whether the prompt [opened](opens_think) `<think>`. The verifier is then given a completion that never closes
    /// it with that tag in front, so that it takes none of the reasoning for an answer.
    pub open_think: bool,
    /// Step scores for the `recorded` scorer, one list per completion.
    pub scores: Option<Vec<Vec<f64>>>,
    /// Added to each rollout's r before it is normalised, as DAPO's length penalty is. Empty means none.
    pub penalties: Vec<f64>,
    /// The data row's other columns.
    pub columns: Columns,
}

impl Group {
    /// A group with no recorded scores, penalties or other columns.
    pub fn new(
        problem: impl Into<String>,
        answer: impl Into<String>,
        completions: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self {
            problem: problem.into(),
            answer: answer.into(),
            completions: completions.into_iter().map(Into::into).collect(),
            ..Self::default()
        }
    }
}

/// Whether a prompt leaves the model inside `<think>`: it ends with that tag, or with one more line after it. A tag
/// that an instruction only mentions does not count.
pub fn opens_think(prompt: &str) -> bool {
    prompt.rsplit_once("<think>").is_some_and(|(_, rest)| {
        let is_one_line = rest.starts_with('\n') && !rest.trim().contains('\n');
        rest.trim().is_empty() || is_one_line && !rest.contains("</think>")
    })
}

/// Cuts a completion into trimmed steps, dropping blank pieces. An empty separator cuts nowhere.
pub fn split_steps<'a>(completion: &'a str, separator: &str) -> Vec<&'a str> {
    // Several times faster than `str::split`, which matters when all that is left to do is verify.
    let cuts =
        memchr::memmem::find_iter(completion.as_bytes(), separator).take_while(|_| !separator.is_empty());
    let mut start = 0;
    let piece = |end| &completion[std::mem::replace(&mut start, end + separator.len())..end];
    cuts.chain([completion.len()]).map(piece).map(str::trim).filter(|step| !step.is_empty()).collect()
}
