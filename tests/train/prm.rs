//! `progrs prm train`.

use std::fs;

use serde_json::{Value, json};

use super::resume::Running;
use super::{FAMILIES, Project, number, numbers};

const FROM_FILE: [&str; 5] = [
    "prm.train_file=steps.jsonl",
    "prm.eval_file=steps.jsonl",
    "reward.step_separator=\"\\n\"",
    "prm.head_learning_rate=1e-2",
    "train.checkpoint_every=1000",
];

/// With `steps.jsonl`, in which a step is right until one says `no`.
fn project() -> Project {
    let project = Project(Project::new().0, &["prm", "train"]);
    let solution = |n: usize| {
        let steps = [1, 2, 4].map(|bit| if n & bit == 0 { "yes" } else { "no" });
        let labels = [1, 3, 7].map(|bits| n & bits == 0);
        format!("{}\n", json!({"prompt": format!("Say {}.", n / 8), "completions": steps, "labels": labels}))
    };
    project.0.write("steps.jsonl", (0..16).map(solution).collect::<String>());
    project
}

fn total(lines: &[Value], field: &str) -> f64 {
    lines.iter().map(|line| number(&line[field])).sum()
}

/// Each step's label, whether the solution has an `e` so far, whether it is the last, and the solution's outcome.
fn labelled_steps(project: &Project, run: &str) -> Vec<(f64, bool, bool, bool)> {
    let mut all = Vec::new();
    for group in project.log(&format!("{run}/labels"), "rollouts") {
        for (at, completion) in group["completions"].as_array().unwrap().iter().enumerate() {
            let (text, labels) = (completion.as_str().unwrap(), numbers(&group["labels"][at]));
            let steps = progrs::split_steps(text, "\u{15}");
            assert_eq!(steps.len(), labels.len());
            let step = |(at, &label): (usize, &f64)| {
                (label, steps[..=at].concat().contains('e'), at + 1 == steps.len(), text.contains('e'))
            };
            all.extend(labels.iter().enumerate().map(step));
        }
    }
    all
}

#[test]
fn labels_are_the_success_rates_of_prefixes() {
    let project = project();
    // The random model's commonest whole character.
    let separator = r#"reward.step_separator="\u0015""#;
    project.train("run", &[separator, "rollout.group_size=300", "prm.samples=4", "train.steps=1"]);
    let steps = labelled_steps(&project, "run");
    for &(label, has_e, is_last, right) in &steps {
        assert!(if is_last { label == f64::from(right) } else { label == 1.0 || !has_e });
    }
    // Continuations that had more room than the solutions, or saw past their prefix, would be right too often.
    // The bound is three standard errors.
    let open: Vec<_> = steps.iter().filter(|(_, has_e, is_last, _)| !has_e && !is_last).collect();
    let bias =
        open.iter().map(|&&(label, .., right)| label - f64::from(right)).sum::<f64>() / open.len() as f64;
    assert!(open.len() > 500 && bias.abs() < 0.05, "{} steps, bias {bias}", open.len());
    assert!(open.iter().any(|(label, .., right)| !right && *label == 0.25));
    assert!(open.iter().any(|(label, .., right)| *right && *label == 0.25));
}

#[test]
fn a_groups_own_solutions_count_as_samples() {
    let project = project();
    project.train("one", &["prm.samples=1"]);
    assert_eq!(total(&project.log("one/labels", "metrics"), "continuations"), 0.0);
    // Only the likeliest token is drawn, so a group's six solutions are alike.
    project.train("alike", &["prm.samples=8", "rollout.top_p=1e-6"]);
    let metrics = project.log("alike/labels", "metrics");
    assert!(total(&metrics, "prefixes") > 0.0);
    assert_eq!(total(&metrics, "continuations"), 2.0 * total(&metrics, "prefixes"));
}

#[test]
fn it_learns_labelled_steps_and_the_saved_model_scores_as_the_run_did() {
    for (family, rank) in FAMILIES.into_iter().zip([0, 4, 0]) {
        let (project, model, lora) = (project(), format!("prm.model={family}"), format!("lora.rank={rank}"));
        let own = [&*model, &lora, "train.steps=80", "train.learning_rate=3e-3", "prm.batch_size=4"];
        project.train("run", &[&FROM_FILE[..], &own].concat());
        assert!(!project.path("run/labels").exists());
        let objectives: Vec<_> =
            project.log("run", "metrics").iter().map(|m| m["objective"].clone()).collect();
        assert_eq!(objectives[59..61], ["cross-entropy", "pinball"]);
        let [first, mut last] = <[Value; 2]>::try_from(project.log("run", "eval")).unwrap();
        // The heads alone, fitted before the first update, are not yet enough.
        assert!(number(&first["pinball"]) > 2.0 * number(&last["pinball"]), "{family}: {first} {last}");
        assert!(number(&first["first_error"]["f1"]) > 0.0, "{family}: {first}");
        assert_eq!(last["first_error"]["f1"], 1.0, "{family}");

        let mut saved =
            project.0.run(&["prm", "eval", "steps.jsonl", "--prm", "run", "--json"]).succeeds().rows();
        let [loss, saved_loss] = [&mut last, &mut saved[0]].map(|line| number(&line["pinball"].take()));
        assert!((loss - saved_loss).abs() < 1e-5, "{family}: {loss} and {saved_loss}");
        last.as_object_mut().unwrap().shift_remove("step");
        assert_eq!(saved, [last]);
    }
}

#[test]
fn an_update_does_not_depend_on_its_micro_batches() {
    let project = project();
    let [whole, split] = [("whole", 100_000), ("split", 1)].map(|(run, tokens)| {
        let own = ["train.steps=2", "prm.probe_groups=0", &format!("train.micro_batch_tokens={tokens}")];
        project.train(run, &[&FROM_FILE[..], &own].concat());
        project.log(run, "metrics").remove(1)
    });
    assert!(number(&split["tokens"]) > number(&whole["tokens"]));
    for name in ["loss", "grad_norm"] {
        assert!((number(&split[name]) / number(&whole[name]) - 1.0).abs() < 1e-3, "{whole} {split}");
    }
}

#[test]
fn a_prm_starts_from_the_warmed_up_policy_only_if_asked() {
    let project = project();
    let norm = |run: &str, model| {
        let path = project.path(&format!("{run}/{model}/model.safetensors"));
        let weights = progrs::model::TensorFiles::open(&[path]).unwrap();
        let config = fs::read(project.path("llama/config.json")).unwrap();
        let width = number(&serde_json::from_slice::<Value>(&config).unwrap()["hidden_size"]) as usize;
        weights.read("model.norm.weight", &[width]).unwrap().to_vec1::<f32>().unwrap()
    };
    let sets = ["prm.policy_steps=2", "prm.samples=1", "train.steps=1", "train.learning_rate=0"];
    project.train("plain", &sets);
    assert_ne!(norm("plain", "model"), norm("plain", "policy/model"));
    project.train("warm", &[&sets[..], &["prm.from_policy=true"]].concat());
    assert_eq!(norm("warm", "model"), norm("warm", "policy/model"));
    project.train("adapted", &[&sets[..], &["prm.from_policy=true", "lora.rank=2"]].concat());
    project.attempt("cold", &["prm.from_policy=true"]).fails_with(&["prm.from_policy", "prm.policy_steps"]);
}

#[test]
fn each_head_learns_its_quantile_and_the_prm_can_score_a_run() {
    let project = project();
    let row =
        |n| format!("{}\n", json!({"prompt": "p", "completions": ["s"], "labels": [f64::from(n) / 100.0]}));
    project.0.write("steps.jsonl", (0..=100).map(row).collect::<String>());
    let own = [
        "train.steps=200",
        "train.betas=[0.5, 0.9]",
        "train.schedule=linear",
        "prm.cross_entropy_share=0",
        "rollout.group_size=101",
    ];
    project.train("run", &[&FROM_FILE[..], &own, &["prm.batch_size=1", "train.learning_rate=0"]].concat());
    let last = project.log("run", "eval").pop().unwrap();
    project.0.write("group.jsonl", r#"{"problem": "p", "answer": "1", "completions": ["s"]}"#);
    let scorer = ["reward.scorer.type=prm", "reward.scorer.model=run/model"];
    for level in [0.1, 0.5, 0.9] {
        assert!((number(&last["coverage"][level.to_string()]) - level).abs() < 0.03, "{last}");
        let quantile = format!("reward.scorer.quantile={level}");
        let scored = project.0.run(&[
            "score",
            "group.jsonl",
            "--set",
            scorer[0],
            "--set",
            scorer[1],
            "--set",
            &quantile,
        ]);
        assert!((number(&scored.succeeds().rows()[0]["scores"][0][0]) - level).abs() < 0.03);
    }
    Project(project.0, &["train"]).train("policy", &scorer);
}

#[test]
fn the_gradient_does_not_depend_on_micro_batches() {
    let project = project();
    let [whole, split] = ["10000", "1"].map(|tokens| {
        project.train(tokens, &[&FROM_FILE[..], &[&*format!("train.micro_batch_tokens={tokens}")]].concat());
        project.log(tokens, "metrics").pop().unwrap()
    });
    assert!(number(&whole["tokens"]) < number(&split["tokens"]) / 2.0);
    for field in ["loss", "grad_norm"] {
        assert!((number(&whole[field]) / number(&split[field]) - 1.0).abs() < 1e-3, "{whole} {split}");
    }
}

#[test]
fn a_run_stopped_or_killed_in_any_stage_ends_as_one_left_alone() {
    for own in ["lora.rank=0", "lora.rank=2"] {
        let sets = [
            own,
            "prm.policy_steps=4",
            "prm.policy_learning_rate=1e-3",
            "prm.samples=2",
            "prm.batch_size=1",
            "rollout.prompts_per_step=1",
            "rollout.group_size=128",
            "rollout.max_new_tokens=6",
            "train.steps=12",
            "train.checkpoint_every=5",
            "eval.benchmarks=['problems.jsonl']",
            "eval.every=4",
        ];
        let project = project();
        project.train("straight", &sets);
        let moments = [
            ("step 1/4", libc::SIGINT),
            ("labelling", libc::SIGKILL),
            ("step 1/3", libc::SIGTERM),
            ("the PRM in", libc::SIGKILL),
            ("step 2/12", libc::SIGINT),
            ("step 6/12", libc::SIGKILL),
            ("step 10/12", libc::SIGKILL),
        ];
        let stop = |&(phrase, signal): &(&str, i32)| {
            let code = Running::until(&project, &sets, phrase).signal(signal);
            assert!([None, Some(0), Some(128 + signal)].contains(&code), "the run failed before {phrase:?}");
            code != Some(0)
        };
        assert!(moments.iter().map(stop).filter(|stopped| *stopped).count() > 2, "the runs ended too soon");
        project.train("run", &sets);
        project.assert_same_runs("run", "straight");
        project.assert_same_runs("run/policy", "straight/policy");
        for log in ["rollouts", "eval"] {
            assert_eq!(project.log("run/labels", log), project.log("straight/labels", log));
        }
        let last = project.log("run", "eval").pop().unwrap();
        assert!(last["step"] == 12 && last["benchmark"] == "problems" && last["auroc"].is_f64(), "{last}");
        assert!(project.attempt("run", &sets).succeeds().stderr.contains("already finished"));
    }
}

#[test]
fn the_labels_of_one_run_train_the_same_prm_in_another() {
    let project = project();
    let model = project.train("first", &["prm.samples=2"]);
    assert!(model == project.train("second", &["prm.train_file=first/labels/rollouts.jsonl"]));
}

#[test]
fn what_cannot_be_trained_is_refused() {
    let project = project();
    project.0.write("groups.jsonl", r#"{"problem": "p", "answer": "1", "completions": ["s"]}"#);
    project.0.write("empty.toml", "model.id = 'llama'");
    project.0.run(&["prm", "train", "empty.toml"]).fails_with(&["data.train", "prm.train_file"]);
    project.attempt("a", &["prm.train_file=groups.jsonl"]).fails_with(&["groups: no step has a label"]);
    project.attempt("a", &["prm.quantiles=[0.9, 0.5]"]).fails_with(&["prm.quantiles", "must rise"]);
    project.attempt("a", &["prm.model=./absent"]).fails_with(&["absent"]);
    assert!(!project.path("a").exists() && !project.path("runs").exists());

    project.train("run", &FROM_FILE);
    project.0.write("steps.jsonl", r#"{"prompt": "p", "completions": ["s"], "labels": [true]}"#);
    project.attempt("run", &FROM_FILE).fails_with(&["prm.train_file has changed"]);
    Project(project.0, &["train"])
        .attempt("run", &FROM_FILE)
        .fails_with(&["prm.model is no longer an input"]);
}

#[test]
fn new_solutions_are_scored_as_the_run_scored_its_held_out_ones() {
    let (project, sets) = (project(), ["eval.benchmarks=['problems.jsonl']", "prm.samples=2"]);
    project.train("run", &sets);
    let mut last = project.log("run", "eval").pop().unwrap();
    last.as_object_mut().unwrap().shift_remove("step");
    let eval = ["prm", "eval", "--config", "tiny.toml", "--set", sets[0], "--set", sets[1], "--json"];
    assert_eq!(
        project
            .0
            .run(&[&eval[..], &["--prm", "run", "--set", "reward.scorer.precision=f32"]].concat())
            .succeeds()
            .rows(),
        [last.clone()]
    );
    let random = project.0.run(&eval).succeeds().rows().remove(0);
    assert!(random["accuracy"] == last["accuracy"] && random.get("coverage").is_none(), "{random}");
}

/// With no learning, only spreading moves the heads' biases: from 0 to the log-odds of their quantiles.
#[test]
fn heads_are_spread_once_however_the_steps_change() {
    let frozen = [
        "prm.probe_groups=0",
        "prm.head_learning_rate=0",
        "train.learning_rate=0",
        "prm.cross_entropy_share=0.5",
    ];
    // In the second, the first start ends before it spreads, and the last step of the next is due to be pinball.
    for (starts, is_of_first_release) in [([2, 8], false), ([2, 8], true), ([1, 2], false), ([1, 2], true)] {
        let project = project();
        for steps in starts {
            project.train("run", &[&FROM_FILE[..], &frozen, &[&format!("train.steps={steps}")]].concat());
            if is_of_first_release {
                let checkpoint = format!("run/checkpoints/step-{steps:06}");
                fs::remove_file(project.path(&format!("{checkpoint}/objective.json"))).unwrap();
                project.edit_json(&format!("{checkpoint}/checkpoint.json"), |record| {
                    record.as_object_mut().unwrap().remove("checksums");
                    record["files"].as_object_mut().unwrap().remove("objective.json");
                });
            }
        }
        let weights =
            progrs::model::TensorFiles::open(&[project.path("run/model/model.safetensors")]).unwrap();
        let biases = weights.read("score.bias", &[3]).unwrap().to_vec1::<f32>().unwrap();
        assert!((biases[2] - 9f32.ln()).abs() < 1e-5, "{starts:?}: {biases:?}");
    }
}
