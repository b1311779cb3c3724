//! `type = "command"`.

use super::*;

/// A folder whose `project/c.toml` has these kinds run a script that lies next to it.
fn project(kinds: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("project/component.py", include_str!("../fixtures/plugins/component.py"));
    let table = |kind| {
        format!(
            "[reward.{kind}]\ntype = 'command'\ncommand = ['python3', 'component.py']\nparams.level = 0.25\n"
        )
    };
    sandbox.write("project/c.toml", kinds.iter().map(table).collect::<String>());
    sandbox
}

fn verify(sandbox: &Sandbox, response: &str, sets: &[&str]) -> Output {
    sandbox.write(
        "rows.jsonl",
        lines(["8", response, "9"].map(|response| json!({ "gold": "8", "response": response }))),
    );
    sandbox.configured(&["verify", "rows.jsonl", "--config", "project/c.toml"], sets).output().unwrap().into()
}

#[test]
fn a_script_serves_as_all_four_kinds() {
    let sandbox = project(&["verifier", "scorer", "coherence", "centering"]);
    let row = json!({
        "problem": "p", "answer": "8", "also": "é", "completions": ["é", "print"], "scores": [[1, 0.5], [0.75]]
    });
    sandbox.write("groups.jsonl", lines([row]));
    let output = sandbox.run(&["score", "groups.jsonl", "--config", "project/c.toml"]).succeeds();
    let row = &output.rows()[0];
    assert_eq!(
        [&row["correct"], &row["process"], &row["centered"]],
        [&json!([true, false]), &json!([0.5, 0.75]), &json!([0.5, 0.5])]
    );
    assert_says(&output.stderr, &["printed by Python"]);
}

#[test]
fn a_fault_names_the_row() {
    let sandbox = project(&["verifier"]);
    let cases = [
        ("raise", "(exit status: 1) (the command is `python3 /"),
        ("nan", "NaN"),
        ("refuse", "told to refuse"),
        ("number", "found 0.5"),
    ];
    for (order, cause) in cases {
        let output = verify(&sandbox, order, &[]).fails_with(&[]);
        assert_says(output.stderr.lines().last().unwrap(), &["line 2", "the verifier `command`", cause]);
    }
}

#[test]
fn a_second_reply_is_never_taken_for_the_next() {
    verify(&project(&["verifier"]), "8", &["reward.verifier.params.replies=2"])
        .fails_with(&["one line of JSON"]);
}

#[test]
fn a_command_that_cannot_work_fails_at_the_start() {
    let sandbox = project(&["verifier"]);
    let cases = [
        ("python3 component.py", r#"as in ["python3", "component.py"]"#),
        ("[]", "must start with a program"),
        ("no-such-program", "there is no program `no-such-program`"),
        ("project/c.toml", "Permission denied"),
        ("true", "ended without a reply"),
        ("cat", "file descriptor 3"),
    ];
    for (command, cause) in cases {
        verify(&sandbox, "8", &[&format!("reward.verifier.command={command}"), "plugin_deadline_seconds=1"])
            .fails_with(&[cause]);
    }
}

#[test]
fn the_script_and_the_libraries_are_hashed() {
    let sandbox = project(&["verifier"]);
    let config = sandbox.path().join("project/c.toml");
    sandbox.write("project/component.py", "abc");
    let hashes =
        progrs::load(config.to_str(), &[format!("plugins={}", rust_plugin("robust"))]).unwrap().plugin_hashes;
    assert_eq!(
        hashes["verifier command component.py"],
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
    assert_eq!(hashes.keys().filter(|name| name.starts_with("plugin librobust")).count(), 1);
}
