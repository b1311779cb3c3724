//! `progrs replay`.

use std::fs;

use serde_json::Value;

use super::{Project, numbers};

fn replay(project: &Project, run: &str, more: &[&str]) -> crate::support::Output {
    project.0.run(&[&["replay", run], more].concat())
}

#[test]
fn it_gives_the_first_step_of_a_run_with_those_settings_and_needs_no_model() {
    let (project, set) = (Project::new(), "reward.lambda_prm=20");
    project.train("run", &["rollout.length_penalty=true"]);
    project.train("other", &["rollout.length_penalty=true", set]);
    for folder in ["llama", "run/model", "run/checkpoints"] {
        fs::remove_dir_all(project.path(folder)).unwrap();
    }
    let same = replay(&project, "run", &["--json"]).succeeds().rows();
    assert!(same.len() == 6 && same.iter().all(|line| line["before"] == line["after"]));
    assert!(
        replay(&project, "run", &[])
            .succeeds()
            .stdout
            .starts_with("Of 36 advantages, 0 change sign and 0 change")
    );

    let changed = replay(&project, "run", &["--json", "--set", set]).succeeds().rows();
    for (line, other) in changed.iter().zip(project.log("other", "rollouts")).take(2) {
        assert_eq!((&line["step"], &line["after"]), (&other["step"], &other["advantages"]));
    }
    let signs = |line: &Value, name| numbers(&line[name]).into_iter().map(|a| a.partial_cmp(&0.0));
    let flips = changed.iter().flat_map(|line| signs(line, "before").zip(signs(line, "after")));
    let flips = flips.filter(|(before, after)| before != after).count();
    let text = replay(&project, "run", &["--set", set]).succeeds().stdout;
    assert!(
        flips > 0 && text.contains(&format!("{flips} change sign")) && text.contains("wrong_positive"),
        "{text}"
    );
}

#[test]
fn stored_scores_are_used_only_where_they_still_hold() {
    let project = Project::new();
    let prm = format!("reward.scorer={{type='prm', model='{}'}}", super::fixture("prms/qwen").display());
    project.train("scored", &[&prm]);
    project.train("unscored", &[&prm, "reward.lambda_prm=0"]);
    replay(&project, "scored", &["--set", "reward.lambda_prm=1"]).succeeds();
    replay(&project, "unscored", &["--set", "reward.advantage=centered"]).succeeds();
    replay(&project, "unscored", &["--set", "reward.lambda_prm=1", "--set", "reward.scorer.type=random"])
        .succeeds();
    replay(&project, "unscored", &["--set", "reward.lambda_prm=1"]).fails_with(&["no step scores"]);
    replay(&project, "scored", &["--set", "reward.step_separator=e"]).fails_with(&["no step scores"]);
    replay(&project, "scored", &["--set", "train.steps=1"]).fails_with(&["only the keys of [reward]"]);
    replay(&project, "llama", &[]).fails_with(&["not a run's folder"]);
    project.0.write("scored/rollouts.jsonl", "{\"answer\": \"e\", \"completions\": [\"e\"]}\n");
    replay(&project, "scored", &[]).fails_with(&["rollouts.jsonl", "`advantages` is missing"]);
}
