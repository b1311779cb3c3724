//! The method's numbers: expected values from an independent implementation, and its stated properties.
#![cfg(feature = "builtin")]

use progrs_core::advantage::OutcomeAdvantage;
use progrs_core::centering::{CorrectZscore, IncorrectMean, PerOutcome, Uncentered};
use progrs_core::coherence::{Last, Min, Product, Windowed};
use progrs_core::scorers::Recorded;
use progrs_core::verifiers::Exact;
use progrs_core::{Centering, CoherencePolicy, Context, Group, Pipeline, Registry, RewardConfig, Scored};
use proptest::prelude::*;
use serde_json::{Value, json};

/// Each rollout's correctness and step scores.
type Rollouts = Vec<(bool, Vec<f64>)>;

fn pipeline() -> Pipeline {
    Pipeline::new(Exact::default()).scorer(Recorded)
}

fn group(rollouts: &Rollouts) -> Group {
    let completions = rollouts.iter().map(|(right, _)| if *right { "Answer: yes" } else { "Answer: no" });
    Group {
        scores: Some(rollouts.iter().map(|(_, p)| p.clone()).collect()),
        ..Group::new("?", "yes", completions)
    }
}

fn score(pipeline: &Pipeline, rollouts: &Rollouts) -> Vec<Scored> {
    pipeline.score(&group(rollouts)).unwrap().included().cloned().collect()
}

#[track_caller]
fn assert_close(found: impl IntoIterator<Item = f64>, expected: &[f64]) {
    let found: Vec<f64> = found.into_iter().collect();
    let close =
        found.len() == expected.len() && found.iter().zip(expected).all(|(a, b)| (a - b).abs() <= 1e-9);
    assert!(close, "{found:?} is not {expected:?}");
}

#[test]
fn matches_an_independent_implementation() {
    #[derive(serde::Deserialize)]
    struct Case {
        settings: Value,
        correct: Vec<bool>,
        scores: Vec<Vec<f64>>,
        process: Vec<f64>,
        advantages: Vec<f64>,
    }
    let lines: Vec<&str> = include_str!("fixtures/expected_advantages.jsonl").lines().collect();
    assert_eq!(lines.len(), 33);
    for line in lines {
        let Case { settings: s, correct, scores, process, advantages } = serde_json::from_str(line).unwrap();
        let config = json!({
            "lambda_prm": s["lambda_prm"],
            "monitor": true,
            "coherence": {
                "type": "windowed",
                "alpha_coh": s["alpha_coh"],
                "lambda_var": s["lambda_var"],
                "windows": s["windows"],
            },
            "centering": {"type": s["centering"]},
            "verifier": {"type": "exact"},
        });
        let config: RewardConfig = serde_json::from_value(config).unwrap();
        let pipeline = config.build(&Registry::linked().unwrap(), &Context::default()).unwrap();
        let scored = score(&pipeline, &correct.into_iter().zip(scores).collect());
        assert_close(scored.iter().map(|s| s.assessment.process), &process);
        assert_close(scored.iter().map(|s| s.advantage.total), &advantages);
    }
}

#[test]
fn each_coherence() {
    let solutions: [&[f64]; 2] = [&[0.5, 0.2, 0.8], &[0.4]];
    assert_close(Min.aggregate(&solutions).unwrap(), &[0.2, 0.4]);
    assert_close(Product.aggregate(&solutions).unwrap(), &[0.08, 0.4]);
    assert_close(Last.aggregate(&solutions).unwrap(), &[0.8, 0.4]);
    // The windows are (0.5, 0.2), with μ = 0.35 and σ = 0.15, and the short (0.8).
    let first = 0.35 * (-3.0 * 0.15 / 0.350_001_f64).exp();
    let windowed = Windowed { alpha_coh: 0.25, lambda_var: 3.0, windows: vec![2] };
    assert_close(windowed.aggregate(&solutions).unwrap(), &[0.75 * 0.5 + 0.25 * (first + 0.8) / 2.0, 0.4]);
}

#[test]
fn each_centering() {
    let (scores, correct) = ([0.9, 0.2, 0.5, 0.6], [true, false, true, false]);
    assert_close(IncorrectMean.center(&scores, &correct).unwrap(), &[0.9, -0.2, 0.5, 0.2]);
    assert_close(Uncentered.center(&scores, &correct).unwrap(), &scores);
    assert_close(PerOutcome.center(&scores, &correct).unwrap(), &[0.2, -0.2, -0.2, 0.2]);
    let z = 0.2 / (0.08_f64.sqrt() + 1e-6);
    assert_close(CorrectZscore.center(&scores, &correct).unwrap(), &[z, 0.0, -z, 0.0]);
    assert_eq!(CorrectZscore.center(&scores[..2], &correct[..2]).unwrap(), [0.0, 0.0]);
}

#[test]
fn a_rollout_with_no_steps_has_no_process_score() {
    let scored = score(&pipeline().coherence(Product), &vec![(true, vec![]), (true, vec![0.5; 3])]);
    assert_close(scored.iter().map(|s| s.assessment.process), &[0.0, 0.125]);
}

#[test]
fn a_wrong_rollout_can_get_a_positive_advantage() {
    let mut rollouts = vec![(false, vec![0.0]); 16];
    (rollouts[0].0, rollouts[1].1) = (true, vec![1.0]);
    let best_wrong = |lambda| score(&pipeline().lambda_prm(lambda), &rollouts)[1].advantage.total;
    assert!(best_wrong(0.26) < 0.0 && best_wrong(0.28) > 0.0);
}

#[test]
fn a_penalty_changes_the_outcome_advantage_but_not_the_centering() {
    let rollouts = vec![(true, vec![0.5]), (false, vec![0.1]), (false, vec![0.3])];
    let penalised = Group { penalties: vec![-1.0, 0.0, -0.75], ..group(&rollouts) };
    let scored = pipeline().advantage(OutcomeAdvantage::Centered).score(&penalised).unwrap();
    assert_close(scored.included().map(|s| s.advantage.outcome), &[0.25, 0.25, -0.5]);
    assert_close(scored.included().map(|s| s.advantage.centered), &[0.5, -0.1, 0.1]);
}

fn rollouts() -> impl Strategy<Value = Rollouts> {
    let step = prop_oneof![Just(0.0), Just(1.0), 0.0..=1.0];
    prop::collection::vec((any::<bool>(), prop::collection::vec(step, 0..8)), 1..17)
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn wrong_rollouts_sum_to_zero_and_keep_their_order(rollouts in rollouts()) {
        let (right, wrong): (Vec<Scored>, Vec<Scored>) =
            score(&pipeline(), &rollouts).into_iter().partition(|s| s.assessment.verdict.is_correct());
        prop_assert!(right.iter().all(|s| s.advantage.centered == s.assessment.process));
        prop_assert!(wrong.iter().map(|s| s.advantage.centered).sum::<f64>().abs() < 1e-12);
        prop_assert!(wrong.len() != 1 || wrong[0].advantage.centered == 0.0);
        for (a, b) in wrong.iter().zip(wrong.iter().skip(1)) {
            let lead = a.assessment.process - b.assessment.process;
            assert_close([a.advantage.total - b.advantage.total], &[0.5 * lead]);
        }
    }

    #[test]
    fn no_wrong_rollout_outranks_a_right_one(rollouts in rollouts(), lambda in prop_oneof![Just(1.4), 0.0..1.4]) {
        let scored = score(&pipeline().lambda_prm(lambda), &rollouts);
        let of = |right| {
            scored.iter().filter(move |s| s.assessment.verdict.is_correct() == right).map(|s| s.advantage.total)
        };
        prop_assert!(of(true).all(|right| of(false).all(|wrong| wrong < right)));
    }

    #[test]
    fn coherence_is_the_mean_at_alpha_zero_and_never_above_it(
        p in prop::collection::vec(0.0..=1.0, 1..20),
        alpha_coh in 0.0..=1.0,
        lambda_var in 0.0..50.0,
        size in 1..5usize,
    ) {
        let mean = |p: &[f64]| p.iter().sum::<f64>() / p.len() as f64;
        let plain = Windowed { alpha_coh: 0.0, lambda_var, windows: vec![size] };
        assert_close(plain.aggregate(&[&p]).unwrap(), &[mean(&p)]);
        // Only with whole windows: a short last one weighs its steps more.
        let whole = p.repeat(size);
        let process = Windowed { alpha_coh, lambda_var, windows: vec![size] }.aggregate(&[&whole]).unwrap()[0];
        prop_assert!((0.0..=mean(&whole) + 1e-12).contains(&process));
    }

    #[test]
    fn steps_are_the_pieces_that_are_not_blank(text in "[aé \n]{0,100}", separator in "[é\n]{0,3}") {
        let pieces: Vec<&str> = if separator.is_empty() { vec![&text] } else { text.split(&separator).collect() };
        let expected: Vec<&str> = pieces.into_iter().map(str::trim).filter(|step| !step.is_empty()).collect();
        prop_assert_eq!(progrs_core::split_steps(&text, &separator), expected);
    }

    #[test]
    fn lambda_zero_is_outcome_only(rollouts in rollouts()) {
        let totals = |pipeline: Pipeline| pipeline.score(&group(&rollouts)).unwrap().advantages();
        prop_assert_eq!(totals(pipeline().lambda_prm(0.0)), totals(Pipeline::new(Exact::default())));
    }

    #[test]
    fn equal_outcomes_give_exactly_zero_and_leave_the_process_signal(
        mut rollouts in rollouts(),
        right: bool,
        penalty in -1.0..0.0,
    ) {
        rollouts.iter_mut().for_each(|rollout| rollout.0 = right);
        let penalised = Group { penalties: vec![penalty; rollouts.len()], ..group(&rollouts) };
        let scored = pipeline().score(&penalised).unwrap();
        for Scored { advantage, .. } in scored.included() {
            prop_assert_eq!((advantage.outcome, advantage.total), (0.0, 0.5 * advantage.centered));
        }
    }

    #[test]
    fn the_two_halves_and_any_batching_give_the_same(first in rollouts(), second in rollouts()) {
        let (pipeline, groups) = (pipeline(), [group(&first), group(&second)]);
        let together = pipeline.score_all(&groups).unwrap();
        for ((group, scored), assessed) in groups.iter().zip(&together).zip(pipeline.assess(&groups).unwrap()) {
            prop_assert_eq!(&pipeline.score(group).unwrap(), scored);
            let (correct, process): (Vec<bool>, Vec<f64>) =
                assessed.iter().flatten().map(|a| (a.verdict.is_correct(), a.process)).unzip();
            let halves = pipeline.advantages(&correct, &process, &[]).unwrap();
            prop_assert_eq!(halves.iter().map(|a| a.total).collect::<Vec<_>>(), scored.advantages());
        }
    }
}
