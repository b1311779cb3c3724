//! Scores one group of rollouts from plain values, with no config file and no model.
//!
//! `cargo run --release --example score_rollouts`

use progrs::centering::IncorrectMean;
use progrs::coherence::Windowed;
use progrs::scorers::Arithmetic;
use progrs::verifiers::Math;
use progrs::{Group, Pipeline, PipelineError, Scored};

fn main() -> Result<(), PipelineError> {
    let pipeline = Pipeline::new(Math::default())
        .scorer(Arithmetic::default())
        .coherence(Windowed { windows: vec![2], ..Windowed::default() })
        .centering(IncorrectMean)
        .step_separator("\n")
        .lambda_prm(0.5);

    let completions = [
        "7 + 6 = 13\n13 + 4 = 17\n17 - 9 = 8\nAnswer: 8",
        // Right by luck: two slips cancel.
        "7 + 6 = 14\n14 + 4 = 17\n17 - 9 = 8\nAnswer: 8",
        // Wrong after one late slip.
        "7 + 6 = 13\n13 + 4 = 17\n17 - 9 = 7\nAnswer: 7",
        // Wrong at every step.
        "7 + 6 = 12\n12 + 4 = 15\n15 - 9 = 5\nAnswer: 5",
    ];
    let scored = pipeline.score(&Group::new("7 + 6 + 4 - 9", "8", completions))?;

    println!("{:<8} {:<16} {:>6} {:>8} {:>9}", "correct", "step scores", "S", "centred", "advantage");
    for Scored { assessment, advantage } in scored.included() {
        let (correct, steps) = (assessment.verdict.is_correct(), format!("{:?}", assessment.step_scores));
        let (process, centered, total) = (assessment.process, advantage.centered, advantage.total);
        println!("{correct:<8} {steps:<16} {process:>6.3} {centered:>8.3} {total:>9.3}");
    }
    Ok(())
}
