//! Inputs that try the limits. `benches/verify.py` times the same ones.

use super::{LENIENT, Math, Outcome};

/// The golds of `hostile.txt`, each with its response at about `size` bytes.
fn hostile(size: usize) -> impl Iterator<Item = (&'static str, String)> {
    include_str!("hostile.txt").lines().filter(|line| !line.starts_with("# ")).map(move |line| {
        let fields: Vec<&str> = line.split('¦').collect();
        let [gold, start, repeated @ .., end] = &fields[..] else { panic!("too few fields in {line}") };
        let times = (size / repeated.concat().len()).max(1);
        (*gold, [*start, &repeated.iter().map(|piece| piece.repeat(times)).collect::<String>(), end].concat())
    })
}

#[test]
fn hostile_responses_end_without_a_reward() {
    for (gold, response) in [2000, 100_000].into_iter().flat_map(hostile) {
        assert!(
            !LENIENT.grade(gold, &response).is_correct(),
            "{}",
            &response[..response.floor_char_boundary(60)]
        );
    }
}

#[test]
fn verdicts_are_the_same_on_any_thread_and_under_load() {
    // Sums whose cost runs from well inside the budget to well past it.
    let verdicts = || {
        Vec::from_iter([10, 100, 1000, 9000].map(|terms| {
            let sum = |term| format!(r"\boxed{{\sum_{{k=1}}^{{{terms}}} {term}}}");
            Math::default().grade(&sum(r"\frac{1}{k}"), &sum("k^{-1}")).outcome
        }))
    };
    let alone = verdicts();
    assert_eq!((alone[0], alone[3]), (Outcome::Correct, Outcome::Undecided));
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| assert_eq!(verdicts(), alone));
        }
    });
}

#[test]
fn integers_of_any_size_are_compared() {
    let digits = "7".repeat(400_000);
    assert!(Math::default().grade(&digits, &format!(r"\boxed{{0{digits}}}")).is_correct());
    assert_eq!(Math::default().grade(&digits, &format!(r"\boxed{{{digits}7}}")).outcome, Outcome::Wrong);
    assert!(Math::default().grade("10^{5000}", &format!("1{}", "0".repeat(5000))).is_correct());
}

#[test]
fn an_answer_far_from_the_end_is_found() {
    let tail = "That is all there is to say. ".repeat(30_000);
    for start in [r"\boxed{67}. ", "#### 67\n", "The final answer is 67. "] {
        assert!(Math::default().grade("67", &[start, &tail].concat()).is_correct());
    }
}
