//! An answer must be worked out.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::cases;
use crate::verifiers::Math;

/// Whether the answer is right without the problem, and with it.
fn verdicts(problem: &str, gold: &str, answer: &str) -> [bool; 2] {
    let response = format!("\\boxed{{{answer}}}");
    ["", problem].map(|problem| Math::default().grade_for(problem, gold, &response).is_correct())
}

#[test]
fn a_formula_that_is_handed_back_is_wrong_and_its_result_right() {
    let miss = |(question, sign, answer): (String, char, String)| {
        let (problem, gold) = question.split_once(" ⊢ ").unwrap();
        let got = verdicts(problem, gold, &answer);
        (got != [true, sign == '⇔']).then(|| format!("{question} {sign} {answer}: {got:?}\n"))
    };
    let misses: String = cases(include_str!("worked_out.txt")).into_iter().filter_map(miss).collect();
    assert!(misses.is_empty(), "\n{misses}");
}

#[test]
fn no_padding_or_made_up_result_hides_a_copy() {
    let (zeros, long) = ("+0".repeat(2000), "0".repeat(60));
    for answer in [format!("5+3{zeros}"), format!("8{long}/1{long}"), "x = 5+3 ≈ 1".into(), "5+3 ≈ 1".into()]
    {
        assert!(!verdicts("5 + 3", "8", &answer)[1], "{answer}");
    }
    let problem = format!("{} What is 5 + 3?", r"Let $\sum_{k=1}^{9000} \frac{1}{k}$ be. ".repeat(3));
    assert_eq!(verdicts(&problem, "8", "3 + 5"), [true, false]);
}

/// Each keeps the value of what takes the place of `#`.
const DISGUISES: [&str; 9] = [
    "(#)",
    r"\left[#\right]",
    "# + 0",
    r"1 \cdot (#)",
    "-(-(#))",
    r"\frac{3(#)}{3}",
    "(#)^1",
    "7 + (#) - 7",
    r"\sqrt{4}(#)/2",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn no_disguise_of_a_sum_pays(
        terms in prop::collection::vec(-9..30i32, 3..7),
        done in 1..3usize,
        turn in 0..6usize,
        disguises in prop::collection::vec(prop::sample::select(&DISGUISES[..]), 0..4),
        wording in prop::sample::select(&["#", "What is #?", "Compute $#$.", r"Sei \[y = #.\] Was ist $y$?"][..]),
        label in prop::sample::select(&["", "x = ", r"\text{Total} = "][..]),
    ) {
        let written = |terms: &[i32]| {
            let signed = terms[1..].iter().map(|term| format!(" {} {}", if *term < 0 { '-' } else { '+' }, term.abs()));
            signed.fold(terms[0].to_string(), |sum, term| sum + &term)
        };
        let (problem, gold) = (wording.replace('#', &written(&terms)), terms.iter().sum::<i32>().to_string());
        let mut rest = [&[terms[..done].iter().sum()], &terms[done..]].concat();
        let turn = turn % rest.len();
        rest.rotate_left(turn);
        let copy = disguises.iter().fold(written(&rest), |inner, disguise| disguise.replace('#', &inner));
        prop_assert_eq!(verdicts(&problem, &gold, &format!("{label}{copy}")), [true, false]);
        prop_assert_eq!(verdicts(&problem, &gold, &format!("{label}{copy} = {gold}")), [true, true]);
    }
}
