//! Whole runs against PyTorch, transformers and PEFT. These need `PROGRS_PYTHON` to name an interpreter
//! that has `tests/requirements.txt`.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use progrs::model::{Batch, Continuations, Decoder, LoraSpec, ModelFiles, Precision, TensorFiles, Tokenizer};
use serde_json::{Value, json};

use super::{FAMILIES, Project, fixture, number, numbers};
use crate::support::Output;

const SMOLLM2: &str = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Python(OsString);

impl Python {
    fn find() -> Self {
        Self(std::env::var_os("PROGRS_PYTHON").expect("PROGRS_PYTHON is set"))
    }

    /// Has a script of `tests/fixtures` look at each of the project's `runs`, and returns its line for each.
    fn run(&self, script: &str, project: &Project, runs: &[String]) -> Vec<Value> {
        let output = Command::new(&self.0)
            .arg(fixture(script))
            .args(runs.iter().map(|run| project.path(run)))
            .output();
        let lines = Output::from(output.unwrap()).succeeds().rows();
        assert_eq!(lines.len(), runs.len());
        lines
    }
}

#[test]
#[ignore = "needs a Python with tests/requirements.txt in PROGRS_PYTHON"]
fn losses_gradient_norms_and_final_weights_equal_a_replay_in_pytorch() {
    let python = Python::find();
    let (project, mut runs) = (Project::new(), Vec::new());
    let common = [
        "train.updates_per_batch=3",
        "train.learning_rate=0.01",
        "train.epsilon=1e-4",
        "train.weight_decay=0.1",
        "train.max_grad_norm=0.3",
        "train.micro_batch_tokens=200",
        "loss.kl_weight=0.3",
        "rollout.temperature=1.4",
        "rollout.top_p=0.95",
        "rollout.max_new_tokens=60",
        "reward.step_separator=' '",
    ];
    for (family, average) in FAMILIES.into_iter().zip(["token", "sequence", "constant"]) {
        // Without a decoder the log spells out each token, and with one stop token the last is known too.
        project.edit_json(&format!("{family}/tokenizer.json"), |tokenizer| {
            tokenizer["decoder"] = Value::Null;
            tokenizer["added_tokens"]
                .as_array_mut()
                .unwrap()
                .iter_mut()
                .for_each(|t| t["special"] = false.into());
        });
        project.edit_json(&format!("{family}/config.json"), |config| config["eos_token_id"] = Value::Null);
        project.0.write(&format!("{family}/generation_config.json"), "{}");
        name_spare_rows(&project, family);
        project.train(
            average,
            &[&common[..], &[&format!("model.id={family}"), &format!("loss.average={average}")]].concat(),
        );
        runs.push(average.to_owned());
    }

    for (run, replay) in runs.iter().zip(python.run("replay_run.py", &project, &runs)) {
        let metrics = project.log(run, "metrics");
        let ours = |key: &str| metrics.iter().map(|line| number(&line[key])).collect::<Vec<_>>();
        assert!(ours("clip_fraction").iter().all(|share| *share > 0.02), "{run}: nothing was clipped");
        assert!(ours("cut_off").iter().any(|share| *share < 1.0), "{run}: no rollout ended");
        for key in ["loss", "kl", "grad_norm"] {
            let (ours, theirs) = (ours(key), numbers(&replay[key]));
            println!("{run} {key}: {ours:?} and PyTorch's {theirs:?}");
            assert!(
                ours.len() == theirs.len() && ours.iter().zip(&theirs).all(|(a, b)| (a - b).abs() < 1e-5)
            );
        }
        println!("{run}: the weights' moves differ by {}", replay["distance"]);
        assert!(number(&replay["distance"]) < 1e-3);
    }
}

/// Gives a token to each row of the embedding that has none, so that no sampled id goes unlogged.
fn name_spare_rows(project: &Project, family: &str) {
    project.edit_json(&format!("{family}/tokenizer.json"), |tokenizer| {
        let added = tokenizer["added_tokens"].as_array_mut().unwrap();
        for id in 271..283 {
            let mut token = added[0].clone();
            (token["id"], token["content"]) = (id.into(), format!("<{id}>").into());
            added.push(token);
        }
    });
}

#[test]
#[ignore = "needs a Python with tests/requirements.txt in PROGRS_PYTHON"]
fn transformers_and_peft_load_what_was_trained_and_give_its_log_probabilities() {
    let python = Python::find();
    let (project, mut runs, mut expected) = (Project::new(), Vec::new(), Vec::new());
    let lora = LoraSpec { rank: 3, alpha: 7.5, targets: vec!["q_proj".into(), "down_proj".into()] };
    let models = FAMILIES.map(|family| project.path(family).to_str().unwrap().to_owned());
    for id in models.iter().map(String::as_str).chain([SMOLLM2]) {
        let files = ModelFiles::locate(id, "main").unwrap();
        let tokenizer = Tokenizer::load(&files).unwrap();
        let prompt = tokenizer.encode_chat(Some("Be brief."), "What is 7 + 6?").unwrap().ids;
        let completion = tokenizer.encode_plain("7 + 6 = 13").unwrap().ids;
        let batch = Batch::new(&[Continuations { prompt: &prompt, completions: vec![&completion] }]).unwrap();
        for rank in [0, lora.rank] {
            let (run, rate) = (format!("run{}", runs.len()), if rank == 0 { 1e-4 } else { 1e-2 });
            let sets = [
                &format!("model.id={id}"),
                &format!("lora={{ rank = {rank}, alpha = 7.5, targets = {:?} }}", lora.targets),
                &format!("train={{ steps = 1, learning_rate = {rate} }}"),
                "rollout={ prompts_per_step = 1, group_size = 3, max_new_tokens = 6 }",
            ];
            project.attempt(&run, &sets).succeeds();

            // Ours come from the checkpoint, so that nothing of `model/` is taken on trust.
            let mut decoder = Decoder::load(&files, Precision::F32).unwrap();
            let untrained = decoder.log_probs(&batch, 1.0).unwrap();
            if rank == 0 { decoder.train_all() } else { decoder.add_lora(&lora, 0) }.unwrap();
            let checkpoints = project.path(&run).join("checkpoints");
            decoder
                .restore(&TensorFiles::open(&[checkpoints.join("step-000001/weights.safetensors")]).unwrap())
                .unwrap();
            fs::remove_dir_all(checkpoints).unwrap();
            let trained = decoder.log_probs(&batch, 1.0).unwrap();
            assert!(
                largest_gap(&json!(trained), &json!(untrained)) > 2e-3,
                "{id} with rank {rank} hardly moved"
            );

            let case = json!({"system": "Be brief.", "user": "What is 7 + 6?", "completion": completion});
            project.0.write(&format!("{run}/case.json"), case.to_string());
            expected.push((format!("{id} with rank {rank}"), json!(prompt), json!(trained)));
            runs.push(run);
        }
    }
    for ((what, prompt, log_probs), loaded) in expected.iter().zip(python.run("load_run.py", &project, &runs))
    {
        assert_eq!(loaded["prompt_ids"], *prompt, "{what}");
        let gap = largest_gap(&loaded["log_probs"], log_probs);
        println!("{what}: off by at most {gap:.1e}");
        assert!(gap < 2e-4, "{what}");
    }
}

fn largest_gap(found: &Value, exact: &Value) -> f64 {
    let (found, exact) = (numbers(found), numbers(exact));
    assert_eq!(found.len(), exact.len());
    found.iter().zip(exact).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max)
}

#[test]
#[ignore = "needs a Python with tests/requirements.txt in PROGRS_PYTHON"]
fn tensorboard_reads_each_step_once_after_a_kill_and_a_resume() {
    let python = Python::find();
    let project = Project::new();
    let sets =
        ["train.steps=9", "train.checkpoint_every=4", "eval.benchmarks=['problems.jsonl']", "eval.every=3"];
    super::resume::Running::until(&project, &sets, "step 6/").signal(libc::SIGKILL);
    project.train("run", &sets);
    let scalars = &python.run("read_tensorboard.py", &project, &["run".into()])[0];
    for (log, prefix, name) in [
        ("metrics", "train", "loss"),
        ("metrics", "train", "excluded"),
        ("eval", "eval/problems", "pass_at_1"),
    ] {
        let point = |line: &Value| json!([line["step"], f64::from(number(&line[name]) as f32)]);
        assert_eq!(
            scalars[format!("{prefix}/{name}")],
            Value::from_iter(project.log("run", log).iter().map(point))
        );
    }
}
