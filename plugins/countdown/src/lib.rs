//! The Countdown numbers game: reach a target with + − × ÷, using each given number exactly once.
//!
//! A problem has many right answers, so there is no gold to compare with. The row's `answer` is the target,
//! its `numbers` column lists the numbers, and the verifier plays the solution through.
#![forbid(unsafe_code)]

mod expression;
mod game;

use progrs_sdk::{
    Component, Context, Item, NoParams, Outcome, OutcomeVerifier, ProcessScorer, Result, Rollout, Verdict,
};

use crate::game::{Game, is_move};

/// Accepts a stated answer, `Answer: (3 + 5) * 2`, or else a move on each line, `3 + 5 = 8`.
struct Verifier;

/// The last answer that is stated outside `<think>`.
fn stated_answer(completion: &str) -> Option<&str> {
    let visible = completion.rsplit("</think>").next()?.split("<think>").next()?;
    let forms = [("<answer>", "</answer>"), ("\\boxed{", "}"), ("Answer:", "\n")];
    forms.into_iter().find_map(|(open, close)| visible.rsplit_once(open)?.1.trim_start().split(close).next())
}

fn judge(rollout: &Rollout) -> Item<Verdict> {
    let mut game = Game::deal(rollout.columns)?;
    let Ok(target) = expression::evaluate(rollout.answer) else {
        return Ok(Verdict::new(Outcome::BadGold, "the answer must be the target, a number"));
    };
    let moves: Vec<&str> = match stated_answer(rollout.completion).filter(|answer| is_move(answer)) {
        Some(answer) => vec![answer.trim()],
        None => rollout.completion.lines().map(str::trim).filter(|line| is_move(line)).collect(),
    };
    if moves.is_empty() {
        return Ok(Verdict::new(Outcome::NoAnswer, "there is no calculation"));
    }
    let played = moves.iter().try_for_each(|text| game.play(text)).and_then(|()| game.result());
    let verdict = match played {
        Ok(result) if result == target.value => Verdict::from(true),
        Ok(result) => Verdict::new(Outcome::Wrong, format!("it reaches {result}")),
        Err(foul) => Verdict::new(Outcome::Wrong, foul),
    };
    Ok(verdict.with_extracted(moves.join("; ")))
}

impl OutcomeVerifier for Verifier {
    fn verify(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Verdict>>> {
        Ok(rollouts.iter().map(judge).collect())
    }
}

impl Component for Verifier {
    const NAME: &'static str = "countdown";
    const SUMMARY: &'static str = "The solution reaches the target with each of the row's `numbers` once";
    type Params = NoParams;

    fn build(_: NoParams, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

/// Scores each step that is a move. Other steps, and a stated answer, get no score.
struct Scorer;

fn score_moves(rollout: &Rollout) -> Item<Vec<f64>> {
    let mut game = Game::deal(rollout.columns)?;
    let lines = rollout.steps.iter().flat_map(|step| step.lines());
    let moves = lines.filter(|line| is_move(line) && stated_answer(line).is_none());
    Ok(moves.map(|text| f64::from(game.play(text).is_ok())).collect())
}

impl ProcessScorer for Scorer {
    fn score(&self, rollouts: &[Rollout]) -> Result<Vec<Item<Vec<f64>>>> {
        Ok(rollouts.iter().map(score_moves).collect())
    }
}

impl Component for Scorer {
    const NAME: &'static str = "countdown-moves";
    const SUMMARY: &'static str =
        "1 for a move that is right and uses numbers still in play, 0 for any other";
    type Params = NoParams;

    fn build(_: NoParams, _: &Context) -> Result<Self> {
        Ok(Self)
    }
}

progrs_sdk::export!(Verifier, Scorer);
