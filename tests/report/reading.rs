//! Folders that are unfinished, old, damaged or something else.

use super::*;

#[test]
fn a_run_that_is_being_written_is_reported_as_far_as_it_has_come() {
    let folder = Folder::of_run(&Run::new(&[0.1, 0.3, 0.5]).unfinished(10));
    let whole = folder.report(&[]);
    assert_has(&whole, &["sums 10.0 50.0 4\n", "unfinished, at step 4 of 10", "no interval over seeds"]);
    let page = folder.read("report.html");
    for name in ["metrics.jsonl", "eval.jsonl", "rollouts.jsonl"] {
        let growing = [folder.read(name).as_bytes(), b"{\"step\": 5, \"problem\": \"\xcf"].concat();
        let path = folder.0.write(&format!("out/{name}"), &growing);
        assert_eq!(folder.report(&[]), whole);
        assert_eq!(fs::read(path).unwrap(), growing);
    }
    assert!(folder.read("report.html") == page);
}

#[test]
fn logs_that_an_editor_has_saved_give_the_same_report() {
    let folder = Folder::of_run(&Run::new(&[0.1, 0.3, 0.5]));
    let clean = folder.report(&[]);
    for name in ["metrics.jsonl", "eval.jsonl"] {
        folder.0.write(
            &format!("out/{name}"),
            format!("\u{feff}{}", folder.read(name).trim().replace('\n', "\r\n\r\n")),
        );
    }
    assert_eq!(folder.report(&[]), clean);
}

#[test]
fn a_run_without_benchmarks_scorer_or_newer_monitors_shows_what_it_has() {
    let mut run = Run::new(&[0.0; 11]);
    run.eval.clear();
    run.manifest["config"]["reward"]["lambda_prm"] = 0.into();
    for line in &mut run.metrics {
        line.as_object_mut().unwrap().retain(|key, _| !key.starts_with("length") && key != "no_signal");
    }
    let folder = Folder::of_run(&run);
    assert_has(&folder.report(&[]), &["training rollouts 7.5 97.5 20\n", "No benchmark was evaluated"]);
    assert_has(
        &folder.read("report.html"),
        &["No run has values for: S of right rollouts;", "Groups with no signal"],
    );
    let has_figure = |name: &str| folder.0.path().join(format!("out/figures/{name}.svg")).exists();
    assert_eq!(["entropy", "process_wrong", "no_signal"].map(has_figure), [true, false, false]);
}

#[test]
fn a_study_or_run_that_has_logged_nothing_gets_a_page_that_says_so() {
    let empty =
        Run { metrics: vec![], eval: vec![], rollouts: vec![], ..Run::new(&[0.1, 0.2]).unfinished(2) };
    for folder in [Folder::of_run(&empty), Folder::of_study(&["a", "b"], 2, |_, _| None)] {
        assert_has(&folder.report(&["--target", "0.5"]), &["Nothing has been evaluated or trained yet"]);
        assert_has(
            &folder.read("report.html"),
            &["Nothing has been evaluated yet", "No rollouts are stored"],
        );
        assert!(folder.rows().is_empty());
    }
}

#[test]
fn a_log_that_has_lost_lines_gives_no_cost() {
    let mut run = Run::new(&[0.1, 0.3, 0.5]);
    run.metrics.remove(0);
    assert_has(&Folder::of_run(&run).report(&[]), &["out – – –\n"]);
}

#[test]
fn values_at_the_ends_of_the_range_are_drawn() {
    let folder = Folder::of_study(&["base"], 2, |_, seed| {
        let mut run = Run::new(&[1.0, 1.0, 1.0]);
        for (line, value) in run.metrics.iter_mut().zip([1e308, -1e308, 1e-300, seed as f64]) {
            for key in ["loss", "grad_norm", "process_wrong", "no_signal"] {
                line[key] = value.into();
            }
            (line["sampled_tokens"], line["entropy"]) = (u64::MAX.into(), 1e300.into());
        }
        Some(run)
    });
    folder.report(&[]);
    assert_has(&folder.read("figures/loss.svg"), &["1e30"]);
    assert!(!folder.read("report.html").contains("NaN"));
}

#[test]
fn damage_is_named_and_spoils_only_its_own_run() {
    let folder = Folder::of_finals([("base", &[0.5, 0.6, 0.7])]);
    let run = "out/runs/0/seed-1";
    folder.0.write("out/runs/0/seed-0/rollouts.jsonl", "{}\n");
    assert_has(&folder.attempt(&[]).succeeds().stderr, &["no sample groups from", "seed-0", "damaged"]);
    assert_has(&folder.read("report.html"), &["<summary>base, seed 1</summary>"]);
    let damages = [
        (
            "eval.jsonl",
            "\n{\"step\": 0, \"benchmark\": \"sums\", \"pass_at_1\": 50}\n",
            "eval.jsonl, line 2: an accuracy",
        ),
        ("eval.jsonl", "{oops\n{}\n", "eval.jsonl, line 1: key must be a string at column 2"),
        ("manifest.json", r#"{"format": "progrs-run", "format_version": 2}"#, "format version 2"),
    ];
    for (name, contents, message) in damages {
        folder.0.write(&format!("{run}/{name}"), contents);
        assert_has(&folder.report(&[]), &["base 2 of 3 10.0 60.0", "Could not read 1 run.", message]);
        folder.0.run(&["report", run]).fails_with(&[message]);
    }
}

#[test]
fn a_folder_that_is_no_policys_run_is_refused_and_left_alone() {
    let mut run = Run::new(&[0.1, 0.2]);
    let folder = Folder::of_run(&run);
    run.write(&folder.0, "prm/labels");
    run.write(&folder.0, "prm/policy");
    run.manifest["inputs"]["prm.model"] = "abc".into();
    run.write(&folder.0, "prm");
    folder.0.write("notes/todo.txt", "");
    let refusals = [
        ("notes", "neither a study nor a run"),
        ("absent", "No such file"),
        ("prm", "progrs prm eval"),
        ("prm/labels", "progrs prm eval"),
    ];
    for (dir, message) in refusals {
        folder.0.run(&["report", dir]).fails_with(&[dir, message]);
        assert!(!folder.0.path().join(dir).join("figures").exists());
    }
    folder.0.run(&["report", "prm/policy"]).succeeds();
}

#[test]
fn samples_come_from_the_two_ends_of_a_huge_log_and_have_both_outcomes() {
    let mut run = Run::new(&[0.1; 11]);
    for line in run.rollouts.iter_mut().filter(|line| line["step"] != 3 && line["step"] != 17) {
        line["verdicts"] = json!(["wrong", "wrong", "wrong"]);
    }
    let folder = Folder::of_study(&["base"], 1, |_, _| Some(run.clone()));
    // Gigabytes of nothing, which take no room on disk, stand between two copies of the log.
    let (name, lines) = ("out/runs/0/seed-0/rollouts.jsonl", folder.read("runs/0/seed-0/rollouts.jsonl"));
    let file = fs::File::options().write(true).open(folder.0.path().join(name)).unwrap();
    std::os::unix::fs::FileExt::write_all_at(&file, format!("\n{lines}").as_bytes(), 1 << 33).unwrap();
    folder.report(&[]);
    let page = folder.read("report.html");
    assert_has(&page, &["Step 3: 1 of 3 right", "Step 17: 1 of 3 right"]);
    assert_eq!(page.matches("<article").count(), 2);
}
