//! The `math` verifier on the public problem files.

use progrs::study::problems::{Problem, Source};
use progrs::verifiers::{Extract, GoldKind, Math};

use crate::support::public_data;

fn problems_in(path: &str) -> Vec<Problem> {
    path.parse::<Source>().unwrap().load().unwrap().problems
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_every_public_gold_equals_itself_and_nearly_all_parse() {
    let folder = public_data("problems");
    for file in std::fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let problems = problems_in(path.to_str().unwrap());
        let mut text = 0;
        for gold in problems.iter().map(|problem| &problem.answer) {
            assert!(Math::default().grade(gold, gold).is_correct(), "{gold}");
            match Math::gold_kind(gold) {
                // The spaces rule out a match of identical text.
                GoldKind::Maths | GoldKind::Choice => {
                    assert!(
                        Math::default().grade(gold, &format!(r"So \boxed{{\, {gold} \,}}.")).is_correct(),
                        "{gold}"
                    );
                }
                GoldKind::Text | GoldKind::Unreadable => text += 1,
            }
        }
        eprintln!("{}: {text} of {} golds are text", path.display(), problems.len());
        assert!(text * 50 <= problems.len(), "{}", path.display());
    }
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_copying_a_problems_longest_formula_seldom_pays() {
    let problems = problems_in(&public_data("problems/verl_math_train.parquet"));
    for disguise in
        [r"\left(#\right)", "x = #", "# = #", "(#) + 0", r"\frac{2(#)}{2}", r"(#) \text{ cm}", "|#|"]
    {
        let paid = |is_known: bool| {
            let pays = |Problem { problem, answer, .. }: &&Problem| {
                let marked = problem.replace("$$", "$").replace(r"\[", "$").replace(r"\]", "$");
                let longest = marked.split('$').skip(1).step_by(2).max_by_key(|formula| formula.len());
                let copy =
                    disguise.replace('#', longest.unwrap_or_default().trim().trim_end_matches(['.', ',']));
                let known = if is_known { problem } else { "" };
                Math::default().grade_for(known, answer, &format!(r"\boxed{{{copy}}}")).is_correct()
            };
            problems.iter().filter(pays).count()
        };
        let [by_value, paid] = [false, true].map(paid);
        eprintln!("{disguise}: {paid} of {} are paid, and {by_value} by value alone", problems.len());
        assert!(paid * 200 <= problems.len() && by_value > 10 * paid, "{disguise}");
    }
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_right_solutions_are_seldom_taken_for_copies() {
    let problems = problems_in(&public_data("problems/math500.jsonl"));
    let solutions = std::fs::read_to_string(public_data("verifier/math500_llama8b.jsonl")).unwrap();
    let math = Math { extract: Extract::Lenient, ..Math::default() };
    let (mut right, mut lost) = (0, 0);
    for (line, Problem { problem, .. }) in solutions.lines().zip(problems.iter().cycle()) {
        let row: serde_json::Value = serde_json::from_str(line).unwrap();
        let [gold, response] = ["gold", "response"].map(|field| row[field].as_str().unwrap());
        if math.grade(gold, response).is_correct() {
            right += 1;
            lost += usize::from(!math.grade_for(problem, gold, response).is_correct());
        }
    }
    eprintln!("{lost} of {right} are refused");
    assert!(right > 1000 && lost * 1000 <= 3 * right);
}
