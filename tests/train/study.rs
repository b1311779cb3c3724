//! `progrs study` on this machine.

use std::fs;
use std::thread;
use std::time::Duration;

use serde_json::Value;

use super::resume::Running;
use super::{CONFIG, Project, files_in};

const STUDY: &str = r#"
[eval]
benchmarks = ["problems.jsonl"]
temperature = 1.0
[study]
seeds = 2
[[study.arms]]
name = "plain"
reward.lambda_prm = 0
[[study.arms]]
name = "process"
"#;

pub(super) const RUNS: [&str; 4] = ["plain/seed-0", "process/seed-0", "plain/seed-1", "process/seed-1"];

impl Project {
    /// `tiny.toml` is a study of two arms and two seeds, with `more` at its end.
    pub(super) fn study(more: &str) -> Self {
        let project = Self(Self::new().0, &["study"]);
        project.write_study(more);
        project
    }

    fn write_study(&self, more: &str) {
        self.0.write("tiny.toml", format!("{CONFIG}{STUDY}{more}"));
    }

    #[track_caller]
    pub(super) fn assert_same_studies(&self, study: &str, other: &str) {
        for run in RUNS {
            self.assert_same_runs(&format!("{study}/runs/{run}"), &format!("{other}/runs/{run}"));
        }
    }

    fn status(&self, study: &str, sets: &[&str]) -> String {
        let output = self.command(study, sets).arg("--status").output().unwrap();
        crate::support::Output::from(output).succeeds().stdout
    }
}

#[test]
fn a_run_of_a_study_is_the_run_that_train_makes_and_arms_share_their_problems() {
    let project = Project::study("");
    project.attempt("study", &[]).succeeds();
    project.0.write("one.toml", format!("{CONFIG}{}", STUDY.split("[study]").next().unwrap()));
    project.0.run(&["train", "one.toml", "--out", "alone", "--set", "seed=1"]).succeeds();
    project.assert_same_runs("alone", "study/runs/process/seed-1");

    let column = |run: &str, log, name: &str| -> Vec<Value> {
        project.log(&format!("study/runs/{run}"), log).iter().map(|line| line[name].clone()).collect()
    };
    assert_eq!(column(RUNS[0], "rollouts", "problem"), column(RUNS[1], "rollouts", "problem"));
    assert_ne!(column(RUNS[0], "rollouts", "problem"), column(RUNS[2], "rollouts", "problem"));
    assert_eq!(column(RUNS[0], "eval", "by_problem")[0], column(RUNS[1], "eval", "by_problem")[0]);
    assert_eq!(column(RUNS[0], "eval", "by_problem")[0].as_array().unwrap().len(), super::PROBLEMS);
    // The outcome-only arm is monitored too.
    assert!(column(RUNS[0], "metrics", "process_wrong")[0].as_f64().unwrap() > 0.0);
    project.0.run(&["train", "tiny.toml"]).fails_with(&["tiny.toml:", "`progrs study` runs it"]);
}

#[test]
fn the_same_command_does_only_new_arms_new_seeds_and_new_steps() {
    let project = Project::study("");
    project.attempt("study", &[]).succeeds();
    let before = files_in(&project.path("study/runs"));
    let again = project.attempt("study", &[]).succeeds().stderr;
    assert!(again.contains("4 of the 4 runs") && !again.contains("started"), "{again}");

    project.write_study("[[study.arms]]\nname = '=1+1 / a_b%'\nreward.lambda_prm = 1\n");
    assert_eq!(project.status("study", &["study.seeds=3"]).matches("not started").count(), 5);
    let grown = project.attempt("study", &["study.seeds=3"]).succeeds().stderr;
    assert_eq!(grown.matches("started").count(), 5, "{grown}");
    let after = files_in(&project.path("study/runs"));
    assert!(before.iter().all(|(path, bytes)| after[path] == *bytes));

    project.write_study("");
    project.attempt("study", &["train.steps=4"]).succeeds();
    project.attempt("longer", &["train.steps=4", "eval.every=3"]).succeeds();
    project.assert_same_studies("study", "longer");
}

#[test]
fn killed_at_any_point_it_completes_with_the_same_results_on_any_number_of_jobs() {
    let (project, sets) = (Project::study(""), ["train.steps=8", "train.checkpoint_every=3"]);
    assert!(project.command("straight", &sets).args(["--jobs", "1"]).output().unwrap().status.success());
    let moments = [
        ("runs in", 0),
        ("started", 0),
        ("started", 60),
        ("started", 250),
        ("finished in", 0),
        ("finished in", 40),
    ];
    for (index, (phrase, milliseconds)) in moments.into_iter().enumerate() {
        let running = Running::until(&project, &sets, phrase);
        thread::sleep(Duration::from_millis(milliseconds));
        let code = running.signal(if index % 3 == 2 { libc::SIGTERM } else { libc::SIGKILL });
        assert!(matches!(code, None | Some(0 | 143)), "{code:?} after {phrase:?}");
    }
    let finished = project.status("run", &sets).lines().filter(|line| line.ends_with("  finished")).count();
    let last = project.attempt("run", &sets).succeeds().stderr;
    assert!(finished > 0 && last.matches("started").count() <= RUNS.len() - finished, "{last}");
    project.assert_same_studies("run", "straight");
}

#[test]
fn runs_save_and_stop_when_their_study_is_killed() {
    let project = Project::study("");
    let running = Running::until(&project, &["train.steps=1000000"], "started");
    project.0.run(&["study", "tiny.toml", "--out", "run"]).fails_with(&["run"]);
    let log = || fs::read_to_string(project.path("run/logs/plain/seed-0.log")).unwrap_or_default();
    super::wait_until("a step", || log().contains("step 1/"));
    running.signal(libc::SIGKILL);
    super::wait_until("the run to stop", || log().contains("stopped after step"));
}

#[test]
fn one_failed_run_does_not_stop_the_rest() {
    let project = Project::study("");
    let arms =
        "study.arms=[{name='broken', reward.scorer={type='command', command=['false']}}, {name='sound'}]";
    project.attempt("study", &[arms]).fails_with(&[
        "2 of 4 runs failed",
        "broken, seed 1",
        "logs/broken/seed-1.log",
    ]);
    assert_eq!(project.status("study", &[arms]).matches("  finished").count(), 2);
}

#[test]
fn every_arm_is_checked_before_anything_is_written() {
    let line = format!("tiny.toml:{}", CONFIG.matches('\n').count() + STUDY.matches('\n').count() + 3);
    for (more, phrases) in [
        ("name = 'c'\ntrain.stpes = 1", &[&*line, "arm `c`", "did you mean `steps`"][..]),
        ("name = 'c'\nseed = 1", &[&line, "study.seeds"]),
        ("name = 'c'\ndata.train = 'absent.jsonl'", &["arm `c`", "absent.jsonl"]),
        ("name = 'c'\nreward.scorer = { type = 'prm', model = './llama' }", &["arm `c`", "reward.scorer"]),
        ("name = 'c'\nmodel.device = 'cuda:99'", &["cuda:99"]),
        ("name = 'Plain'", &["`Plain` cannot be told from the earlier arm `plain`"]),
        ("train.steps = 1", &["needs a `name`"]),
        ("name = 'c'\n[study.grid]\ntrain.steps = 1", &["study.grid.train.steps", "lists of values"]),
        ("name = 'c'\n[study.gird]", &["did you mean `grid`"]),
    ] {
        let project = Project::study(&format!("[[study.arms]]\n{more}\n"));
        project.attempt("study", &[]).fails_with(phrases);
        assert!(!project.path("study").exists());
    }
    let project = Project::study("");
    project.attempt("study", &["study.baseline=plian"]).fails_with(&["did you mean `plain`"]);
    project.attempt("study", &["study.seeds=[1, 1]"]).fails_with(&["study.seeds"]);
    project.attempt("study", &["study.seeds=0"]).fails_with(&["study.seeds"]);
    project.attempt("study", &["study.seeds=[1]", "seed=3"]).fails_with(&["--set seed=3", "no effect"]);
    let before = files_in(&project.path("llama"));
    project.attempt("llama", &[]).fails_with(&["not a progrs study"]);
    assert!(files_in(&project.path("llama")) == before);
}

#[test]
fn stored_runs_of_other_settings_are_never_reported_as_the_new_ones() {
    let project = Project::study("");
    project.attempt("study", &["study.keep=logs"]).succeeds();
    let before = files_in(&project.path("study"));
    assert!(!before.keys().any(|path| path.extension().is_some_and(|kind| kind == "safetensors")));
    project.attempt("study", &["reward.lambda_prm=1"]).fails_with(&[
        "does not reach `plain`",
        "2 of the stored runs",
        "reward.lambda_prm was 0.5",
    ]);
    project.attempt("study", &["train.steps=2"]).fails_with(&["already done 3 steps"]);
    project.attempt("study", &["train.steps=4"]).fails_with(&["without that step's checkpoint"]);
    project.0.write("problems.jsonl", "{\"problem\": \"Say e.\", \"answer\": \"e\"}\n");
    project.attempt("study", &[]).fails_with(&["data has changed"]);
    assert!(files_in(&project.path("study")) == before);
}

#[test]
fn a_grid_multiplies_the_arms_and_those_that_train_alike_are_pointed_out() {
    let grid = "[study.grid]\nreward.centering.type = ['none', 'incorrect-mean']\n'reward.coherence.windows' = [[2, 3]]\n";
    let project = Project::study(grid);
    let output = project.0.run(&["study", "tiny.toml", "--status", "--set", "study.seeds=[7]"]).succeeds();
    let names: Vec<_> = output.stdout.lines().map(|line| line.split(", seed 7").next().unwrap()).collect();
    let arms = ["plain", "process"]
        .map(|arm| ["none", "incorrect-mean"].map(|c| format!("{arm}, centering.type={c}, windows=[2,3]")));
    assert_eq!(names, arms.concat());
    assert_eq!(output.stderr.matches("resolve to the same training").count(), 1, "{}", output.stderr);
    assert!(output.stderr.contains(&format!("`{}` and `{}`", names[0], names[1])));
    let huge = format!("study.grid.train.steps={:?}", (1..5000).collect::<Vec<_>>());
    project.attempt("study", &[&huge]).fails_with(&["at most 10000 runs"]);
}
