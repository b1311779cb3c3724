//! What may resume, and what is refused.

use progrs_core::ComponentConfig;
use progrs_study::config::Layers;
use tempfile::tempdir;

use super::*;

#[test]
fn a_run_stopped_after_any_step_ends_as_one_left_alone() {
    let expected = undisturbed(5);
    assert_eq!(expected[Path::new("metrics.jsonl")], "1\n2\n3\n4\n5\n");
    for until in 0..5 {
        let dir = tempdir().unwrap();
        train(dir.path(), 5, until).unwrap();
        assert_eq!(RunFolder::finished(dir.path()).unwrap(), None);
        train(dir.path(), 5, 5).unwrap();
        assert_eq!(contents(dir.path()), expected);
    }
}

#[test]
fn the_stored_config_loads_as_a_config() {
    let dir = tempdir().unwrap();
    let run = open(&dir.path().join("runs/new"), 5).unwrap();
    let stored = Layers::read(&[], run.path().join("config.toml").to_str(), &[]).unwrap().config().unwrap();
    assert_eq!(stored, config(5));
}

#[test]
fn a_second_writer_is_refused_until_the_first_is_gone() {
    let dir = tempdir().unwrap();
    let first = open(dir.path(), 5).unwrap();
    first.append(Log::Metrics, &1).unwrap();
    assert!(matches!(open(dir.path(), 5), Err(RunError::Locked { .. })));
    assert_eq!(read(dir.path().join("metrics.jsonl")), "1\n");
    drop(first);
    open(dir.path(), 5).unwrap();
}

#[test]
fn a_folder_that_is_not_a_run_is_left_untouched() {
    for (name, text) in [
        ("notes.txt", ""),
        ("config.toml", "seed = 1"),
        ("manifest.json", "{\"name\": 1}"),
        ("manifest.json", "?"),
    ] {
        let dir = tempdir().unwrap();
        fs::write(dir.path().join(name), text).unwrap();
        let before = contents(dir.path());
        assert!(matches!(open(dir.path(), 5), Err(RunError::NotARun { .. })), "{name}");
        assert_eq!(contents(dir.path()), before);
    }
}

#[test]
fn another_format_version_is_refused() {
    let dir = tempdir().unwrap();
    train(dir.path(), 5, 3).unwrap();
    let manifest = dir.path().join("manifest.json");
    fs::write(&manifest, read(&manifest).replace("\"format_version\": 1", "\"format_version\": 2")).unwrap();
    assert!(matches!(open(dir.path(), 5), Err(RunError::Version { found: 2, .. })));
}

#[test]
fn a_change_is_refused_with_the_difference_and_nothing_is_lost() {
    let dir = tempdir().unwrap();
    train(dir.path(), 5, 3).unwrap();
    let before = contents(dir.path());
    let (mut changed, mut hashes) = (config(5), inputs());
    (changed.train.learning_rate, changed.lora.alpha) = (0.5, Some(8.0));
    changed.reward.coherence = ComponentConfig::named("min");
    hashes.insert("data".into(), "d2".into());
    hashes.remove("plugin libx.so");
    let Err(RunError::Changed { differences, .. }) = RunFolder::open(dir.path(), &changed, hashes) else {
        panic!()
    };
    let expected = [
        "lora.alpha was not set, and is now 8.0",
        "train.learning_rate was 1e-6, and is now 0.5",
        "reward.coherence.type was \"windowed\", and is now \"min\"",
        "data has changed: its hash was d1, and is now d2",
        "plugin libx.so is no longer an input",
    ];
    assert_eq!(differences, expected);
    assert_eq!(contents(dir.path()), before);
}

#[test]
fn settings_that_cannot_alter_results_may_change() {
    let dir = tempdir().unwrap();
    train(dir.path(), 5, 4).unwrap();
    assert!(matches!(open(dir.path(), 3), Err(RunError::FewerSteps { done: 4, steps: 3, .. })));
    let mut changed = config(4);
    (changed.train.checkpoint_every, changed.train.keep_checkpoints) = (7, 3);
    (changed.train.activation_gib, changed.rollout.batch_size) = (Some(9.0), Some(2));
    assert_eq!(RunFolder::open(dir.path(), &changed, inputs()).unwrap().checkpoint().unwrap().step, 4);
    assert_eq!(read(dir.path().join("config.toml")), changed.to_toml().unwrap());
}

#[test]
fn a_run_that_recorded_nothing_takes_a_corrected_config() {
    let dir = tempdir().unwrap();
    drop(open(dir.path(), 5).unwrap());
    RunFolder::open(dir.path(), &Config { seed: 9, ..config(5) }, inputs()).unwrap();
    assert!(read(dir.path().join("config.toml")).contains("seed = 9"));
}

#[test]
fn a_moved_project_resumes_if_its_inputs_are_the_same() {
    let home = tempdir().unwrap();
    let [old, new, other] =
        ["old", "deeper/new", "other"].map(|name| home.path().canonicalize().unwrap().join(name));
    let located = |hashed: &Path, unhashed: &Path| {
        let mut config = config(5);
        config.model.id = hashed.join("tiny").display().to_string();
        config.plugins = vec![hashed.join("libx.so")];
        config.data.train = hashed.join("p.jsonl").to_str().unwrap().parse().ok();
        config.eval.benchmarks = vec![unhashed.join("e.jsonl").to_str().unwrap().parse().unwrap()];
        config.reward.scorer.params.insert("table".into(), unhashed.join("t.bin").to_str().into());
        config
    };
    RunFolder::open(old.join("runs/a"), &located(&old, &old), inputs())
        .unwrap()
        .save_checkpoint(1, save("1"))
        .unwrap();
    fs::create_dir(home.path().join("deeper")).unwrap();
    fs::rename(&old, &new).unwrap();
    let reopen = |config| RunFolder::open(new.join("runs/a"), &config, inputs());
    assert_eq!(reopen(located(&new, &new)).unwrap().checkpoint().unwrap().step, 1);
    reopen(located(&other, &new)).unwrap();
    let Err(RunError::Changed { differences, .. }) = reopen(located(&new, &other)) else { panic!() };
    assert_eq!(differences.len(), 2, "{differences:?}");
}

#[test]
fn a_finished_run_is_never_written() {
    let dir = tempdir().unwrap();
    train(dir.path(), 3, 3).unwrap();
    fs::remove_dir_all(dir.path().join("checkpoints")).unwrap();
    let before = contents(dir.path());
    let mut run = open(dir.path(), 3).unwrap();
    assert_eq!((run.finished_at(), RunFolder::finished(dir.path()).unwrap()), (Some(3), Some(3)));
    for result in
        [run.append(Log::Metrics, &4), run.save_checkpoint(3, save("")), run.save_model(3, save(""))]
    {
        assert!(matches!(result, Err(RunError::Finished { step: 3, .. })));
    }
    drop(run);
    assert!(matches!(open(dir.path(), 2), Err(RunError::FewerSteps { .. })));
    assert!(matches!(open(dir.path(), 4), Err(RunError::NoCheckpoint { step: 3, .. })));
    assert_eq!(contents(dir.path()), before);
}

#[test]
fn a_finished_run_takes_more_steps_and_keeps_its_model_meanwhile() {
    let dir = tempdir().unwrap();
    train(dir.path(), 2, 2).unwrap();
    let finished = contents(dir.path());
    for _ in 0..2 {
        train(dir.path(), 5, 3).unwrap();
        assert_eq!(
            (RunFolder::finished(dir.path()).unwrap(), &*read(dir.path().join("model/state"))),
            (None, "1 2 ")
        );
    }
    // Going back on the extra steps, before any of them is saved, gives the finished run again.
    assert_eq!(open(dir.path(), 2).unwrap().finished_at(), Some(2));
    assert_eq!(contents(dir.path()), finished);
    train(dir.path(), 5, 4).unwrap();
    train(dir.path(), 5, 5).unwrap();
    assert_eq!(read(dir.path().join("model/state")), "1 2 3 4 5 ");
    assert_eq!(read(dir.path().join("metrics.jsonl")), "1\n2\n3\n4\n5\n");
    assert_eq!(read(dir.path().join("eval.jsonl")), "2\n5\n");
}

#[test]
fn a_model_that_was_removed_is_written_again() {
    let dir = tempdir().unwrap();
    train(dir.path(), 3, 3).unwrap();
    fs::remove_dir_all(dir.path().join("model")).unwrap();
    train(dir.path(), 3, 3).unwrap();
    assert_eq!(contents(dir.path()), undisturbed(3));
}

#[test]
fn old_checkpoints_go_only_once_the_new_one_is_saved() {
    let dir = tempdir().unwrap();
    let mut keep_two = config(20);
    keep_two.train.keep_checkpoints = 2;
    let mut run = RunFolder::open(dir.path(), &keep_two, inputs()).unwrap();
    (8..=10).for_each(|step| run.save_checkpoint(step, save("")).unwrap());
    fs::create_dir(dir.path().join("checkpoints/step-000001-mine")).unwrap();
    run.save_checkpoint(11, |_| {
        assert!(checkpoints(dir.path()).contains(&"step-000009".into()));
        Ok(())
    })
    .unwrap();
    assert_eq!(checkpoints(dir.path()), ["step-000001-mine", "step-000010", "step-000011"]);
}
