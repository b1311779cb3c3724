//! Choosing a device, and `progrs selftest`. No machine has a GPU with the number that these ask for.

use std::fs;

use super::Project;

const ABSENT: &str = "model.device=cuda:999";

#[test]
fn the_self_test_passes_on_the_best_device() {
    let report = Project::new().0.run(&["selftest"]).succeeds().stdout;
    assert!(report.lines().all(|line| line.starts_with("ok ")), "{report}");
    for case in ["f32  attention", "bf16 attention", "f32  training step", "bf16 sampling"] {
        assert!(report.contains(case), "{report}");
    }
}

#[test]
fn a_device_that_is_not_there_is_refused_before_a_run_is_made() {
    let project = Project::new();
    project.attempt("run", &[ABSENT]).fails_with(&["cuda:999 cannot be used", "model.device"]);
    project.attempt("run", &["model.device=gpu"]).fails_with(&["model.device", "`gpu`", "`cuda:1`"]);
    assert!(!project.path("run").exists());
    project.0.run(&["selftest", "--device", "cuda:999"]).fails_with(&["cuda:999 cannot be used"]);
}

#[test]
fn check_estimates_the_memory_of_a_gpu_that_is_not_there() {
    let output = Project::new().0.run(&["check", "tiny.toml", "--set", ABSENT]);
    let report = output.fails_with(&["cuda:999 cannot be used"]).stdout;
    assert!(report.contains("f32 on a GPU that is not here") && report.contains("GiB to train"), "{report}");
}

#[test]
fn a_run_that_was_stored_without_a_device_resumes_exactly() {
    let project = Project::new();
    project.train("straight", &["train.steps=5"]);
    project.train("run", &[]);
    project.edit_json("run/manifest.json", |manifest| {
        manifest["config"]["model"].as_object_mut().unwrap().remove("device").unwrap();
    });
    let stored = fs::read_to_string(project.path("run/config.toml")).unwrap();
    project.0.write("run/config.toml", stored.replace("device = \"auto\"\n", ""));
    project.0.run(&["train", "run/config.toml", "--out", "run", "--set", "train.steps=4"]).succeeds();
    project.train("run", &["train.steps=5", "model.device=cpu"]);
    project.assert_same_runs("run", "straight");
}
