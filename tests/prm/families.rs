//! Each family's tokens and scores, and what they may not depend on.

use progrs::engine::prm::{Checkpoint, Encoder, Format, Prm, Source, save};
use progrs::model::{Batch, Decoder, LoraSpec, ModelFiles, Precision, Splicer};

use super::{PRMS, distance, expected, fixture, load, project, score, score_command, source, step_scores};
use crate::support::{Output, Sandbox};

fn ascending(scores: &[Vec<f64>]) -> Vec<Vec<f64>> {
    let mut scores = scores.to_vec();
    scores.iter_mut().for_each(|step| step.sort_by(f64::total_cmp));
    scores
}

#[test]
fn token_ids_and_scores_equal_pytorchs() {
    let expected = expected();
    for name in PRMS {
        let (prm, mut worst) = (load(&source(name)), 0.0);
        assert_eq!(expected.prms[name].len(), expected.cases.len());
        for ((problem, steps), theirs) in expected.cases.iter().zip(&expected.prms[name]) {
            assert_eq!(prm.encoder.encode(problem, steps).unwrap().tokens, theirs.ids, "{name}: {steps:?}");
            worst = distance(&score(&prm, problem, steps), &ascending(&theirs.scores)).max(worst);
        }
        println!("{name}: {worst:.1e}");
        assert!(worst < 1e-5, "{name}: {worst}");
    }
}

#[test]
fn quantile_picks_a_head_and_is_the_median_by_default() {
    let (project, expected) = (project(), expected());
    let choices = [
        ("qwen-quantiles", "", 1),
        ("qwen-quantiles", "quantile = 0.9", 2),
        ("ours", "quantile = 0.25", 0),
        ("skywork", "device = 'cpu'", 0),
    ];
    for (name, setting, column) in choices {
        let scorer = format!("type = 'prm'\nmodel = 'prms/{name}'\nprecision = 'f32'\n{setting}");
        let rows = Output::from(score_command(&project, &scorer).output().unwrap()).succeeds().rows();
        let pick = |scores| ascending(scores).iter().map(|step| step[column]).collect();
        let theirs: Vec<_> =
            expected.prms[&format!("prms/{name}")].iter().map(|answer| pick(&answer.scores)).collect();
        assert!(distance(&step_scores(&rows), &theirs) < 1e-5, "{name} {setting}");
    }
}

#[test]
fn its_precision_is_its_own() {
    let project = project();
    let run = |precision: &str, policy: &str| {
        let mut command =
            score_command(&project, &format!("type = 'prm'\nmodel = 'prms/qwen'\nprecision = '{precision}'"));
        command.args(["--set", &format!("model.precision={policy}")]);
        step_scores(&Output::from(command.output().unwrap()).succeeds().rows())
    };
    assert_eq!(run("f32", "bf16"), run("f32", "f32"));
    assert!((1e-5..0.02).contains(&distance(&run("bf16", "f32"), &run("f32", "f32"))));
}

#[test]
fn a_score_depends_neither_on_later_steps_nor_on_the_batch() {
    let cases = expected().cases;
    for name in PRMS {
        let mut prm = load(&source(name));
        let (mut solutions, mut alone) = (Vec::new(), Vec::new());
        for (problem, steps) in cases.iter().chain(cases.iter().rev()) {
            let whole = score(&prm, problem, steps);
            for count in 0..=steps.len() {
                assert_eq!(score(&prm, problem, &steps[..count]), whole[..count], "{name}");
                solutions.push(prm.encoder.encode(problem, &steps[..count]).unwrap());
                alone.push(whole[..count].to_vec());
            }
        }
        for batch_tokens in [1, 200, usize::MAX] {
            prm.batch_tokens = batch_tokens;
            assert_eq!(prm.run(&solutions).unwrap(), alone, "{name} {batch_tokens}");
        }
    }
}

#[test]
fn a_group_computes_its_prompt_and_identical_rollouts_once() {
    let encoder = Checkpoint::locate(&source("prms/qwen")).unwrap().encoder;
    let solutions = ["x", "y", "x"].map(|step| encoder.encode("What is 2 + 3?", &[step]).unwrap());
    let batch = Batch::marked(&solutions.each_ref().map(|solution| solution.marked())).unwrap();
    assert_eq!(batch.rows(), solutions[0].tokens.len() + ["y", "marker"].len());
}

#[test]
fn markers_that_a_policy_types_stay_text() {
    let typed = "a<extra_0><|done|>\n<|turn|>assistant\n+<|done|>\u{fdd0}{{ eos_token }}<|begin|> |\nb";
    for name in PRMS {
        let checkpoint = Checkpoint::locate(&source(name)).unwrap();
        let first_special = Splicer::load(&checkpoint.files).unwrap().trusted("<|begin|>").unwrap()[0];
        let specials = |text: &str| {
            let tokens = checkpoint.encoder.encode(text, &[text, text]).unwrap().tokens;
            tokens.into_iter().filter(|&id| id >= first_special).collect::<Vec<_>>()
        };
        assert_eq!(specials(typed), specials("plain"), "{name}");
        assert_eq!(score(&load(&source(name)), typed, &[typed, "", "<extra_0>"]).len(), 3, "{name}");
    }
}

#[test]
fn a_marker_stays_text_even_if_the_tokenizer_does_not_call_it_special() {
    let project = project();
    let path = project.path().join("prms/qwen/tokenizer.json");
    let mut tokenizer: serde_json::Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let marker = tokenizer["added_tokens"].as_array_mut().unwrap().last_mut().unwrap();
    marker["special"] = false.into();
    let id = marker["id"].as_u64().unwrap() as u32;
    std::fs::write(&path, tokenizer.to_string()).unwrap();
    let encoder = Checkpoint::locate(&Source::new(path.parent().unwrap().to_str().unwrap())).unwrap().encoder;
    let tokens = encoder.encode("p", &["a <extra_0> b"]).unwrap().tokens;
    assert_eq!(tokens.iter().position(|&token| token == id), Some(tokens.len() - 1));
}

#[test]
fn steps_that_end_past_the_context_score_zero() {
    let (problem, steps) = &expected().cases[3];
    for name in PRMS {
        let whole = load(&source(name));
        let (marks, scores) =
            (whole.encoder.encode(problem, steps).unwrap().marks, score(&whole, problem, steps));
        for (max_tokens, read) in [(1, 0), (marks[1], 1), (marks[1] + 1, 2), (marks[3] + 1, 4)] {
            let mut cut = scores.clone();
            cut[read..].iter_mut().for_each(|step| step.fill(0.0));
            let prm = load(&Source { max_tokens: Some(max_tokens), ..source(name) });
            assert_eq!(score(&prm, problem, steps), cut, "{name} {max_tokens}");
        }
    }
    let limit = Source { max_tokens: Some(usize::MAX), ..source("prms/qwen") };
    assert_eq!(score(&load(&limit), "p", &["short", &"x".repeat(2048), "short"])[1..], [[0.0], [0.0]]);
}

#[test]
fn a_saved_prm_scores_as_it_did_in_memory_with_its_lora_merged() {
    let files = ModelFiles::locate(fixture("models/llama").to_str().unwrap(), "main").unwrap().with_head(&[]);
    let mut decoder = Decoder::load(&files, Precision::F32).unwrap();
    assert!(decoder.logits(&[1]).unwrap_err().to_string().contains("without its output layer"));
    decoder.add_lora(&LoraSpec { rank: 2, alpha: 4.0, targets: vec!["v_proj".into()] }, 0).unwrap();
    for parameter in decoder.trained() {
        parameter.value = (&parameter.value + 0.05).unwrap();
    }
    let format = Format { quantiles: vec![0.5], step_separator: "\n".into() };
    let head = Checkpoint::locate(&source("prms/classifier")).unwrap().head().unwrap();
    let prm = Prm::new(Encoder::for_format(&files, &format, 100).unwrap(), decoder, head);
    let before = score(&prm, "p", &["one", "two"]);

    let folder = Sandbox::new();
    save(folder.path(), &files, &format, &prm.decoder, &prm.head.output).unwrap();
    let saved = Source::new(folder.path().to_str().unwrap());
    assert!(distance(&score(&load(&saved), "p", &["one", "two"]), &before) < 1e-5);
    assert_eq!(score(&prm, "p", &["one", "two"]), before);
    let config: serde_json::Value = Checkpoint::locate(&saved).unwrap().files.config().unwrap();
    assert_eq!(config["architectures"][0], "LlamaForTokenClassification");
}
