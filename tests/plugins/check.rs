//! `progrs plugin check`, and the example plugins under it.

use super::*;
use crate::support::json_lines;

#[test]
fn each_kind_of_fault_fails_its_check() {
    let cases = [
        ("if (count > 1000) abort()", "large batch: it crashed"),
        (
            "if (rollouts[i]->completion.len && rollouts[i]->completion.ptr[0] & 0x80) segfault()",
            "Unicode: on the completion \"é\"",
        ),
        ("if (rollouts[i]->completion.len == 0) for (;;) pause()", "extreme inputs: on the completion \"\""),
        ("verdicts[i] = 0", "output ranges"),
        ("verdicts[i] = 1 + calls % 2", "determinism"),
        ("verdicts[i] = 1 + (i == 0)", "batch order"),
        ("} if (!count) { return PROGRS_FAILED", "empty batch"),
    ];
    for (fault, finding) in cases {
        let sandbox = Sandbox::with_faulty(&[&format!("-DEACH={fault}")]);
        let deadline = if fault.contains("pause") { "2" } else { "60" };
        let output =
            sandbox.run(&["plugin", "check", "libfaulty.so", "--kind", "verifier", "--deadline", deadline]);
        assert_says(&output.fails_with(&["libfaulty.so"]).stdout, &[&format!("FAILED  {finding}")]);
    }
}

#[test]
fn a_wrong_version_or_a_taken_name_fails() {
    for (flag, cause) in [("-DMAJOR=2", "ABI 2."), ("-DNAME=\"math\"", "defined twice")] {
        Sandbox::with_faulty(&[flag]).run(&["plugin", "check", "libfaulty.so"]).fails_with(&[cause]);
    }
}

#[test]
fn labelled_cases_give_a_rate() {
    let sandbox = Sandbox::with_faulty(&[]);
    sandbox.write("cases.csv", "Gold;Response;Label\r\n8;8;TRUE\r\n8;9;FALSE\r\n8;8;correct\r\n8;8;1\r\n");
    let check = |more: &[&str]| {
        sandbox.run(&[&["plugin", "check", "libfaulty.so", "--cases", "cases.csv"], more].concat())
    };
    assert_says(
        &check(&[]).fails_with(&["labelled cases"]).stdout,
        &["3 of 4 agree (75.0%)", "line 3: the label is false"],
    );
    check(&["--min-agreement", "75"]).succeeds();
    check(&["--kind", "centering"]).fails_with(&["no case for a centering"]);
    sandbox.write("cases.csv", "gold,response,label\n8,8,perhaps\n");
    check(&[]).fails_with(&["cases.csv, line 2", "`label` must be"]);
}

#[test]
fn the_built_ins_conform() {
    Sandbox::new().run(&["plugin", "check", &rust_plugin("testbed")]).succeeds();
}

#[test]
fn parameters_go_to_the_components_that_have_them() {
    let check = |set| Sandbox::new().run(&["plugin", "check", &rust_plugin("robust"), "--set", set]);
    assert_says(&check("temperature=0.5").succeeds().stdout, &["coherence `soft-min`", "centering `rank`"]);
    assert_says(&check("temperature=0").fails_with(&["soft-min"]).stdout, &["temperature: must be above 0"]);
    assert_says(&check("temprature=1").fails_with(&[]).stdout, &["did you mean `temperature`?"]);
}

/// Checks an example against the cases in its folder.
fn assert_agrees(sandbox: &Sandbox, folder: &str, subject: &[&str]) {
    let cases = source(&format!("plugins/{folder}/cases.jsonl"));
    let output = succeed(&mut sandbox.command(&[&["plugin", "check", "--cases", &cases], subject].concat()));
    assert!(output.stdout.contains("(100.0%)") && !output.stdout.contains("skipped"), "{}", output.stdout);
}

#[test]
fn the_countdown_example_conforms() {
    let sandbox = Sandbox::new();
    assert_agrees(&sandbox, "countdown", &[&rust_plugin("countdown")]);
    let without_cases = sandbox.run(&["plugin", "check", &rust_plugin("countdown")]).succeeds();
    assert_says(&without_cases.stdout, &["skipped", "no `numbers` column"]);
}

#[test]
fn countdowns_generator_holds_out_sets_of_numbers_and_every_problem_has_a_solution() {
    let sandbox = Sandbox::new();
    succeed(Command::new("python3").arg(source("plugins/countdown/generate.py")).arg(sandbox.path()));
    let [train, test] = ["train.jsonl", "test.jsonl"]
        .map(|file| json_lines(&std::fs::read_to_string(sandbox.path().join(file)).unwrap()));
    let numbers = |row: &Value| serde_json::from_value::<[i64; 3]>(row["numbers"].clone()).unwrap();
    let set = |row: &Value| {
        let mut set = numbers(row);
        set.sort();
        set
    };
    assert!(
        !test.is_empty() && test.iter().all(|held_out| train.iter().all(|row| set(row) != set(held_out)))
    );

    let attempts = |row: &Value| {
        let ([a, b, c], mut row) = (numbers(row), row.clone());
        row["completions"] = json!([(1, 1), (1, -1), (-1, 1), (-1, -1)].map(|(p, q)| {
            let sign = |sign| if sign > 0 { '+' } else { '-' };
            format!("{a} {} {b} = {}\n{1} {} {c}", sign(p), a + p * b, sign(q))
        }));
        row
    };
    sandbox.write("groups.jsonl", lines(train.iter().chain(&test).map(attempts)));
    let (config, plugins) =
        (source("plugins/countdown/config.toml"), format!("plugins={}", rust_plugin("countdown")));
    let scored =
        succeed(&mut sandbox.configured(&["score", "groups.jsonl", "--config", &config], &[&plugins])).rows();
    assert_eq!(scored.len(), train.len() + test.len());
    assert!(scored.iter().all(|group| group["correct"].as_array().unwrap().contains(&json!(true))));
}

#[test]
fn the_multiple_choice_example_conforms() {
    let (sandbox, folder) = (Sandbox::new(), source("plugins/multiple-choice"));
    sandbox.write("multiple_choice.c", std::fs::read(format!("{folder}/multiple_choice.c")).unwrap());
    let include = format!("INCLUDE={}", source("plugins/sdk/include"));
    let arguments = ["-f", &format!("{folder}/Makefile"), &include, "CFLAGS=-Wall -Wextra -Werror"];
    succeed(Command::new("make").args(arguments).current_dir(sandbox.path()));
    assert_agrees(&sandbox, "multiple-choice", &["libmultiple_choice.so"]);
}

#[test]
fn the_sql_example_conforms() {
    let sandbox = Sandbox::new();
    assert_agrees(
        &sandbox,
        "sql",
        &["--set", "max_steps=10000", "--", "python3", &source("plugins/sql/verify_sql.py")],
    );
    let output = sandbox.run(&[
        "verify",
        &source("plugins/sql/cases.jsonl"),
        "--config",
        &source("plugins/sql/config.toml"),
    ]);
    assert_eq!(output.succeeds().rows()[0]["verdict"], "correct");
}
