//! The `math` verifier on the golds of the public problem files.

use progrs::study::problems::Source;
use progrs::verifiers::{GoldKind, Math};

use crate::support::public_data;

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_every_public_gold_equals_itself_and_nearly_all_parse() {
    let folder = public_data("problems");
    for file in std::fs::read_dir(folder).unwrap() {
        let path = file.unwrap().path();
        let problems = path.to_str().unwrap().parse::<Source>().unwrap().load().unwrap().problems;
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
