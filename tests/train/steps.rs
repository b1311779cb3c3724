//! What a step samples, trains and logs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{FAMILIES, PROBLEMS, Project, files_in, number, numbers};

/// A project whose Llama stops on 24 tokens, so that some rollouts end and others are cut off.
fn with_ragged_lengths() -> Project {
    let project = Project::new();
    project
        .0
        .write("llama/generation_config.json", json!({"eos_token_id": Vec::from_iter(0..22)}).to_string());
    project
}

/// The advantage and the length of every rollout.
fn rollouts(groups: &[Value]) -> Vec<(f64, f64)> {
    groups
        .iter()
        .flat_map(|group| numbers(&group["advantages"]).into_iter().zip(numbers(&group["tokens"])))
        .collect()
}

#[test]
fn the_first_updates_ratio_is_one_at_any_temperature_and_top_p() {
    let project = Project::new();
    for (family, sampling) in FAMILIES.into_iter().zip(["temperature=0.6", "top_p=0.9", "min_new_tokens=20"])
    {
        project.train(
            &format!("{family}-run"),
            &[&format!("model.id={family}"), &format!("rollout.{sampling}")],
        );
        for line in project.log(&format!("{family}-run"), "metrics") {
            assert!(
                number(&line["trained_tokens"]) > 0.0 && number(&line["sampler_gap_max"]) < 1e-4,
                "{line}"
            );
            assert_eq!(line["clip_fraction"], 0.0);
        }
    }
}

/// With a ratio of 1 each token's term is −A, so the loss follows from the log of rollouts alone.
#[test]
fn every_rollout_counts_in_the_loss_whether_cut_off_or_without_advantage() {
    let project = with_ragged_lengths();
    for (average, lambda) in [("token", 0.0), ("token", 0.5), ("sequence", 0.5), ("constant", 0.0)] {
        let run = format!("{average}{lambda}");
        let (average_set, lambda_set) =
            (format!("loss.average={average}"), format!("reward.lambda_prm={lambda}"));
        project.train(
            &run,
            &[
                &average_set,
                &lambda_set,
                "train.steps=1",
                "rollout={ prompts_per_step = 24, group_size = 3 }",
            ],
        );
        let (rollouts, metrics) =
            (rollouts(&project.log(&run, "rollouts")), &project.log(&run, "metrics")[0]);
        assert!((0.05..0.95).contains(&number(&metrics["cut_off"])), "{metrics}");
        assert!(lambda > 0.0 || rollouts.iter().any(|(advantage, _)| *advantage == 0.0));

        let sum =
            |term: fn(f64, f64) -> f64| rollouts.iter().map(|&(a, length)| term(a, length)).sum::<f64>();
        let expected = match average {
            "token" => sum(|a, length| -a * length) / sum(|_, length| length),
            "sequence" => sum(|a, _| -a) / 72.0,
            _ => sum(|a, length| -a * length) / (72.0 * 20.0),
        };
        assert!(
            expected.abs() > 1e-3 && (number(&metrics["loss"]) - expected).abs() < 1e-12,
            "{run}: {metrics}"
        );
        assert_eq!(number(&metrics["trained_tokens"]), sum(|a, length| if a == 0.0 { 0.0 } else { length }));
    }
}

/// Qwen2's padding is its EOS, and the second run has no padding at all.
#[test]
fn a_stop_token_is_trained_even_if_it_is_also_the_padding() {
    let project = Project::new();
    let sets =
        ["model.id=qwen2", "prompt.chat=false", "rollout.max_new_tokens=200", "rollout.temperature=5.0"];
    project.train("padded", &sets);
    assert!(number(&project.log("padded", "metrics")[0]["cut_off"]) < 0.5);
    project.edit_json("qwen2/config.json", |config| config["pad_token_id"] = Value::Null);
    project.edit_json("qwen2/tokenizer_config.json", |config| config["pad_token"] = Value::Null);
    project.train("unpadded", &sets);
    let weights = |run| std::fs::read(project.path(run).join("model/model.safetensors")).unwrap();
    assert!(weights("padded") == weights("unpadded"));
}

#[test]
fn micro_batches_do_not_change_the_update() {
    let project = with_ragged_lengths();
    for average in ["token", "sequence"] {
        let step = |tokens: usize| {
            let run = format!("{average}{tokens}");
            let (average, tokens) =
                (format!("loss.average={average}"), format!("train.micro_batch_tokens={tokens}"));
            project.train(
                &run,
                &[&average, &tokens, "train.steps=1", "train.updates_per_batch=2", "loss.kl_weight=0.2"],
            );
            project.log(&run, "metrics").remove(0)
        };
        let whole = step(4096);
        for split in [1, 50, 110].map(step) {
            for key in ["loss", "grad_norm", "kl"] {
                assert!(
                    (number(&split[key]) / number(&whole[key]) - 1.0).abs() < 1e-3,
                    "{key}: {split} and {whole}"
                );
            }
        }
    }
}

#[test]
fn equal_outcomes_give_no_advantage_and_leave_the_weights_as_they_were() {
    let project = Project::new();
    let sets = ["reward.lambda_prm=0", "reward.verifier.pattern=never"];
    project.attempt("short", &[&sets[..], &["train.steps=1"]].concat()).fails_with(&["nothing was trained"]);
    project.attempt("run", &sets).fails_with(&["nothing was trained"]);
    assert!(files_in(&project.path("run/model")) == files_in(&project.path("short/model")));
    assert!(rollouts(&project.log("run", "rollouts")).iter().all(|(advantage, _)| *advantage == 0.0));
    assert!(
        project
            .log("run", "metrics")
            .iter()
            .all(|line| line["trained_tokens"] == 0 && line["grad_norm"] == 0.0)
    );
}

#[test]
fn rollouts_all_differ_and_a_rerun_repeats_them_on_any_number_of_threads() {
    let (project, sets) = (Project::new(), ["train.steps=5", "rollout.min_new_tokens=20"]);
    for (run, threads) in [("run", "1"), ("again", "3")] {
        assert!(
            project.command(run, &sets).env("RAYON_NUM_THREADS", threads).output().unwrap().status.success()
        );
    }
    project.assert_same_runs("run", "again");
    let groups = project.log("run", "rollouts");
    let texts = groups.iter().flat_map(|group| group["completions"].as_array().unwrap());
    assert_eq!(texts.map(Value::to_string).collect::<BTreeSet<_>>().len(), 5 * 2 * 6);
    for epoch in groups.chunks(PROBLEMS) {
        assert_eq!(
            epoch.iter().map(|group| group["problem"].to_string()).collect::<BTreeSet<_>>().len(),
            PROBLEMS
        );
    }
}

#[test]
fn a_stop_string_ends_a_rollout_and_is_not_part_of_it() {
    let project = Project::new();
    project.train("run", &["rollout.stop=['t', 'er']", "rollout.prompts_per_step=8", "train.steps=1"]);
    for group in project.log("run", "rollouts") {
        let mut texts = group["completions"].as_array().unwrap().iter().map(|text| text.as_str().unwrap());
        assert!(texts.all(|text| !text.contains('t') && !text.contains("er")), "{group}");
    }
    assert!(number(&project.log("run", "metrics")[0]["cut_off"]) < 0.7);
}

#[test]
fn the_log_of_rollouts_scores_to_the_advantages_that_were_trained() {
    let project = with_ragged_lengths();
    project.train("run", &["rollout.length_penalty=true", "reward.coherence.alpha_coh=0.3"]);
    let trained = project.log("run", "rollouts");
    for scorer in ["reward.scorer.type=random", "reward.scorer.type=recorded"] {
        let score = ["score", "run/rollouts.jsonl", "--config", "run/config.toml", "--set", scorer];
        let scored = project.0.run(&score).succeeds().rows();
        assert_eq!(scored.len(), trained.len());
        for key in ["correct", "process", "advantages"] {
            assert!(
                scored.iter().zip(&trained).all(|(scored, trained)| scored[key] == trained[key]),
                "{key}"
            );
        }
    }
}

#[test]
fn training_raises_the_reward_and_goes_on_from_what_it_saved() {
    let project = Project::new();
    let accuracies =
        |run| project.log(run, "metrics").iter().map(|line| number(&line["accuracy"])).collect::<Vec<_>>();
    for (run, rank, rate) in [("full", "lora.rank=0", 0.01), ("lora", "lora.rank=4", 0.03)] {
        let sets =
            ["train.steps=15", "rollout.max_new_tokens=3", "rollout.group_size=16", "reward.lambda_prm=0"];
        project.train(run, &[&sets[..], &[rank, &format!("train.learning_rate={rate}")]].concat());
        let next = format!("{run}-next");
        // If every rollout is right by now, this one trains nothing.
        project.attempt(&next, &[&sets[..], &[&format!("model.id={run}/model"), "train.steps=1"]].concat());
        let (first, last) = (accuracies(run)[0], number(&project.log(&next, "metrics")[0]["accuracy"]));
        assert!(first < 0.4 && last > 0.8, "{run}: {:?}, then {last}", accuracies(run));
        assert!(project.path(&next).join("model/model.safetensors").exists());
    }
}
