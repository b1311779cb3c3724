//! The figures and verdicts of a study.

use super::*;

const BASE: &[f64] = &[0.8, 0.85, 0.91, 0.79, 0.86];
const CLOSE: &[f64] = &[0.83, 0.96, 0.9, 0.88, 0.91];

/// `scipy.stats.t.interval` and `ttest_rel`
#[test]
fn the_table_has_scipys_intervals_and_says_when_nothing_is_clear() {
    let folder = Folder::of_finals([("base", BASE), ("close", CLOSE)]);
    assert_has(
        &folder.report(&[]),
        &[
            "close 5 10.0 89.6 ± 5.9 +5.4 (−0.5 to +11.3) 0.065 no clear difference",
            "No clear difference from base on sums: close.",
        ],
    );
    folder.rows()[1].assert_near(&[
        ("pass_at_1_low", 0.8373650552120081),
        ("pass_at_1_high", 0.9546349447879917),
        ("difference_low", -0.005288643301332309),
        ("difference_high", 0.11328864330133226),
        ("p_holm", 0.06474852783220633),
    ]);
}

#[test]
fn verdicts_follow_holms_correction() {
    let (up, down) = (&[0.9, 0.96, 0.99, 0.89, 0.97], &[0.6, 0.66, 0.7, 0.6, 0.65]);
    let barely = &[0.83, 0.96, 0.92, 0.88, 0.91];
    let folder =
        Folder::of_finals([("base", BASE), ("up", up), ("down", down), ("barely", barely), ("close", CLOSE)]);
    let phrases =
        ["Better than base on sums: up.", "Worse than base on sums: down.", "comparisons, for: barely."];
    assert_has(&folder.report(&[]), &phrases);
    let barely = &folder.rows()[3];
    let p: f64 = barely.0["p"].parse().unwrap();
    assert!(p < 0.05);
    barely.assert_near(&[("p_holm", 2.0 * p)]);
    assert_eq!(barely.0["verdict"], "no clear difference");
}

#[test]
fn one_seed_or_no_variance_gives_no_interval_and_no_claim() {
    let one = Folder::of_finals([("base", &[0.2]), ("other", &[0.9])]);
    assert_has(
        &one.report(&[]),
        &["other 1 10.0 90.0 +70.0 one seed: cannot tell", "One seed gives no interval"],
    );
    let flat = Folder::of_finals([("base", &[0.1, 0.1]), ("same", &[0.1, 0.1]), ("up", &[0.3, 0.3])]);
    let phrases = ["10.0 0.0 no clear difference", "+20.0 no variance: cannot tell", "gained too little"];
    assert_has(&flat.report(&[]), &phrases);
    for row in one.rows().iter().chain(&flat.rows()) {
        assert_eq!(row.cells(["pass_at_1_low", "difference_low", "p"]), [""; 3]);
    }
}

#[test]
fn only_finished_runs_count_and_only_common_seeds_pair() {
    let folder = Folder::of_study(&["base", "part", "apart", "none"], 4, |arm, seed| match (arm, seed) {
        (0, 0..=2) => Some(Run::new(&[0.1, 0.2 + 0.1 * seed as f64])),
        (1, 1..) | (2, 3) => Some(Run::new(&[0.1, 0.3 * seed as f64])),
        (1 | 3, 0) => Some(Run::new(&[0.1, 1.0]).unfinished(2)),
        _ => None,
    });
    folder.0.write("out/logs/3/seed-1.log", "error: no such model");
    let phrases =
        ["Finished: 7 of 16 runs", "part 3 of 4", "(2 seeds in common)", "no seed in common", "no result"];
    assert_has(&folder.report(&[]), &phrases);
    let rows = folder.rows();
    rows[1].assert_near(&[("pass_at_1", 0.6), ("paired_seeds", 2.0), ("difference", 0.1)]);
    assert_eq!(rows[3].cells(["seeds", "pass_at_1", "finished"]), ["0", "", "false"]);
    assert_has(
        &folder.read("report.html"),
        &["not started", ">unfinished</td>", "none (unfinished)", "seed-1.log"],
    );
}

#[test]
fn a_run_that_finished_before_the_study_was_lengthened_is_behind() {
    let folder = Folder::of_study(&["base"], 2, |_, seed| Some(Run::new(&[0.1, 0.2, 0.7][..2 + seed])));
    assert_has(&folder.report(&[]), &["base 1 of 2 10.0 70.0\n"]);
    let folder =
        Folder::of_study(&["short", "long"], 1, |arm, _| Some(Run::new(&[0.1, 0.2, 0.7][..2 + arm])));
    assert_has(&folder.report(&[]), &["Arm Seeds Steps", "short 1 2 10.0 20.0", "long 1 4 10.0 70.0"]);
}

#[test]
fn a_gain_on_one_problem_is_no_clear_difference_however_the_seeds_agree() {
    let study = |edit: fn(&mut Run, usize, usize)| {
        let folder = Folder::of_study(&["base", "lucky"], 5, |arm, seed| {
            let mut shares = [0.5; 8];
            (shares[0], shares[1]) = (arm as f64, 0.5 + (arm * seed % 2) as f64 / 8.0);
            let mut run = Run::by_problem(&shares);
            edit(&mut run, arm, seed);
            Some(run)
        });
        (folder.report(&[]), folder.rows()[1].cells(["difference_over", "verdict"]).join(": "))
    };
    assert_eq!(study(|_, _, _| {}).1, "seeds and problems: no clear difference");
    assert_eq!(study(|run, _, _| run.eval[1]["by_problem"] = Value::Null).1, "seeds: better");
    assert_eq!(
        study(|run, _, seed| run.manifest["inputs"]["benchmark sums"] = seed.to_string().into()).1,
        "seeds: better"
    );
    let (text, _) = study(|run, arm, _| run.manifest["inputs"]["benchmark sums"] = arm.to_string().into());
    assert_has(&text, &["The problems of sums were not the baseline's"]);
}

#[test]
fn several_benchmarks_lead_with_the_mean_of_those_that_every_arm_has() {
    let folder = Folder::of_study(&["base", "other"], 2, |arm, seed| {
        let run = Run::new(&[0.0, 0.4 + 0.2 * (arm * seed) as f64]).on("Hard set", &[0.0, 0.2]);
        Some(if arm == 1 { run.on("extra", &[0.0, 1.0]) } else { run })
    });
    assert!(folder.report(&[]).starts_with("pass@1 on the mean of 2 benchmarks\n"));
    let rows = folder.rows();
    let benchmarks: Vec<_> = rows.iter().step_by(2).map(|row| &row.0["benchmark"]).collect();
    assert_eq!(benchmarks, ["(mean)", "sums", "Hard set", "extra"]);
    rows[1].assert_near(&[("pass_at_1", 0.35), ("difference", 0.05)]);
    assert_has(&folder.read("figures/accuracy-hard-set-tokens.svg"), &["pass@1 on Hard set"]);
}

#[test]
fn there_is_no_default_target_that_a_run_of_the_baseline_started_at() {
    let folder = Folder::of_study(&["base"], 2, |_, seed| Some(Run::new(&[0.3 + 0.2 * seed as f64, 0.45])));
    assert_has(&folder.report(&[]), &["The baseline gained too little"]);
    assert_eq!(folder.rows()[0].cells(["target", "rollouts"]), [""; 2]);
}

#[test]
fn runs_that_miss_the_target_make_its_cost_a_lower_bound() {
    let curves = [
        [[0.1, 0.3, 0.5, 0.9], [0.1, 0.2, 0.3, 0.9]],
        [[0.1, 0.5, 0.4, 0.9], [0.1, 0.2, 0.6, 0.9]],
        [[0.1, 0.6, 0.6, 0.6], [0.1, 0.2, 0.3, 0.4]],
    ];
    let folder =
        Folder::of_study(&["base", "quick", "uneven"], 2, |arm, seed| Some(Run::new(&curves[arm][seed])));
    assert_has(
        &folder.report(&[]),
        &["Cost of reaching 70% on sums (default target)", "uneven 0 of 2 over 48 over 480"],
    );
    let text = folder.report(&["--target", "50%"]);
    assert_has(
        &text,
        &["Cost of reaching 50% on sums\n", "quick 2 of 2 24 ± 102", "uneven 1 of 2 over 32 over 320"],
    );
    assert_eq!(folder.report(&["--target", "0.5"]), text);
    let rows = folder.rows();
    rows[1].assert_near(&[("rollouts", 24.0), ("tokens", 240.0), ("rollouts_ratio", (1.0_f64 / 3.0).sqrt())]);
    assert_eq!(rows[2].cells(["costs_are_lower_bounds", "rollouts_low", "rollouts_ratio"]), ["true", "", ""]);

    folder.0.write("out/study.json", folder.read("study.json").replace(":null", ":0.5"));
    assert_eq!(folder.report(&[]), text);
    folder.attempt(&["--target", "50"]).fails_with(&["from 0 to 1", "not 50"]);
}
