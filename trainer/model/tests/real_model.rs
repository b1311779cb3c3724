//! SmolLM2 against transformers. It needs `PROGRS_PYTHON` to name an interpreter that has
//! `tests/requirements.txt`, and downloads the model unless it is cached.

use std::process::Command;

use progrs_model::{Decoder, ModelFiles, Precision, Tokenizer};
use serde_json::json;

use crate::fixtures::fixture;
use crate::reference::{Answers, Cases, Group, assert_close, assert_each_close, gradients};

const MODEL: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";
const SYSTEM: &str = "Please reason step by step, and put your final answer within \\boxed{}.";

fn cases(tokenizer: &Tokenizer) -> Cases {
    let group = |problem, completions: &[&str]| Group {
        prompt: tokenizer.encode_chat(Some("Be brief."), problem).unwrap().ids,
        completions: completions.iter().map(|text| tokenizer.encode_plain(text).unwrap().ids).collect(),
    };
    let groups = vec![
        group("What is 7 + 6 - 4?", &["7 + 6 = 13, and 13 - 4 = 9.\n\n\\boxed{9}<|im_end|>", "It is 17."]),
        group("A box has 12 pens. Mia takes a third. How many are left?", &["She takes 4, so 8 are left."]),
    ];
    let advantages = groups.iter().flat_map(|group| &group.completions).zip([0.02, -0.03, 0.01]);
    let weights = advantages.flat_map(|(tokens, advantage)| vec![advantage; tokens.len()]).collect();
    let prompts = vec![
        json!({"system": SYSTEM, "user": "Ünal has $1,250.75 and 3 × 10⁴ yen.\n\nHow much is that? 🙂"}),
        json!({"user": "Solve $\\frac{x^2}{4} = 9$."}),
        json!({"plain": "Problem: 7 + 6\n7 + 6 = 13\nAnswer: 13\n\nProblem: 2 - 1\n"}),
    ];
    Cases { prompts, groups, weights, ..Cases::committed() }
}

#[test]
#[ignore = "needs a Python with tests/requirements.txt in PROGRS_PYTHON"]
fn smollm2_matches_transformers() {
    let python = std::env::var_os("PROGRS_PYTHON").expect("PROGRS_PYTHON is set");
    let files = ModelFiles::locate(MODEL, "main").unwrap();
    let tokenizer = Tokenizer::load(&files).unwrap();
    let (cases, dir) = (cases(&tokenizer), tempfile::tempdir().unwrap());
    let (input, output) = (dir.path().join("cases.json"), dir.path().join("answers"));
    std::fs::write(&input, json!(cases).to_string()).unwrap();
    let ran = Command::new(python)
        .arg(fixture("reference.py"))
        .arg(MODEL)
        .args([&input, &output])
        .output()
        .unwrap();
    assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
    let answers = Answers::open(&output);

    assert_eq!(cases.prompt_ids(&tokenizer), answers.facts["prompt_ids"]);
    let trainee = |precision| {
        let mut decoder = Decoder::load(&files, precision).unwrap();
        decoder.train_all().unwrap();
        decoder
    };
    let mut decoder = trainee(Precision::F32);
    assert_close(
        "SmolLM2 log-probabilities",
        &cases.backward(&mut decoder),
        &answers.values("log_probs"),
        5e-4,
    );
    assert_each_close("SmolLM2 gradients", &gradients(&mut decoder), &answers.named("gradient."), 5e-4);
    drop(decoder);
    answers.assert_bf16_is_as_close("SmolLM2", &cases, &mut trainee(Precision::Bf16));
}
