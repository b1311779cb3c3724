//! Majority vote, in which answers that the verifier holds equal are one answer.

use progrs_core::{Group, Outcome, Pipeline, PipelineError, Verdict};

/// The chance that the commonest answer of a group is right, when a tie is broken at random. `votes` are its
/// completions with their verdicts; one that states no answer does not vote. None if the verifier does not
/// report the answers that it judged.
///
/// The gold has no say in which answers are alike: one answer stands in for it, and the verifier grades the
/// others against that.
pub(crate) fn majority(
    pipeline: &Pipeline,
    group: &Group,
    votes: &[(&str, &Verdict)],
) -> Result<Option<f64>, PipelineError> {
    let mut spellings: Vec<Spelling> = Vec::new();
    for &(completion, verdict) in votes {
        let Some(answer) = verdict.extracted.as_deref() else {
            if matches!(verdict.outcome, Outcome::Correct | Outcome::Wrong) {
                return Ok(None);
            }
            continue;
        };
        let index = spellings.iter().position(|spelling| spelling.answer == answer).unwrap_or_else(|| {
            spellings.push(Spelling { answer, completion, votes: 0, correct: 0 });
            spellings.len() - 1
        });
        spellings[index].votes += 1;
        spellings[index].correct += usize::from(verdict.is_correct());
    }
    spellings.sort_by_key(|spelling| spelling.votes);
    let mut tallies = Vec::new();
    while let Some(leader) = spellings.pop() {
        let mut alike = equal_to(pipeline, group, leader.answer, &spellings)?.into_iter();
        let joining = spellings.extract_if(.., |_| alike.next() == Some(true));
        let add = |(votes, correct), spelling: Spelling| (votes + spelling.votes, correct + spelling.correct);
        tallies.push(joining.fold((leader.votes, leader.correct), add));
    }
    let most = tallies.iter().map(|&(votes, _)| votes).max().unwrap_or(0);
    tallies.retain(|&(votes, _)| votes == most);
    let correct: usize = tallies.iter().map(|&(_, correct)| correct).sum();
    Ok(Some(correct as f64 / (most * tallies.len()).max(1) as f64))
}

/// The votes for one answer, letter for letter.
struct Spelling<'a> {
    answer: &'a str,
    /// One completion that gives it.
    completion: &'a str,
    votes: usize,
    correct: usize,
}

/// Which of `others` equal `answer`. A verifier may fail on a model's answer as its gold; that equals none.
fn equal_to(
    pipeline: &Pipeline,
    group: &Group,
    answer: &str,
    others: &[Spelling],
) -> Result<Vec<bool>, PipelineError> {
    let completions = others.iter().map(|other| other.completion);
    let trial = Group {
        open_think: group.open_think,
        columns: group.columns.clone(),
        ..Group::new(&group.problem, answer, completions)
    };
    match pipeline.verify(&[trial]) {
        Ok(verdicts) => {
            Ok(verdicts.iter().flatten().map(|v| v.as_ref().is_ok_and(Verdict::is_correct)).collect())
        }
        Err(PipelineError::Rollout { .. }) => Ok(Vec::new()),
        Err(error) => Err(error),
    }
}
