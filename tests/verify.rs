//! `progrs verify`, and the streaming that it shares with `score`.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;
use std::sync::mpsc;
use std::time::Duration;

use serde_json::json;

use crate::support::{Output, Sandbox};

const RIGHT: &str = "{\"gold\": \"4\", \"response\": \"Answer: 4\"}\n";

fn verdicts(output: &Output) -> Vec<String> {
    output.rows().iter().map(|row| row["verdict"].as_str().unwrap().into()).collect()
}

#[test]
fn gives_each_row_a_verdict_and_a_wrong_answer_is_no_error() {
    let sandbox = Sandbox::new();
    let rows = [
        json!({"gold": "0.5", "response": "So it is \\boxed{0.5}.", "label": true}),
        json!({"gold": "3", "response": "Answer: 4"}),
        json!({"gold": "3", "response": null}),
        json!({"gold": null, "response": "Answer: 4"}),
        json!({"Answer": ["7"], "completion": "#### 7"}),
    ];
    sandbox.write("rows.jsonl", rows.map(|row| format!("{row}\n")).concat());
    let output = sandbox.run(&["verify", "rows.jsonl"]).succeeds();
    assert_eq!(verdicts(&output), ["correct", "wrong", "no_answer", "bad_gold", "correct"]);
    assert_eq!(output.rows()[0]["extracted"], "0.5");
    assert!(
        output.stderr.contains("5 graded: 2 correct, 1 wrong, 1 no_answer, 1 bad_gold"),
        "{}",
        output.stderr
    );
}

#[test]
fn numbers_keep_their_spelling() {
    let sandbox = Sandbox::new();
    let spellings = ["27.0", "1.10", "1e3", "123456789012345678901234567890"];
    sandbox.write(
        "rows.jsonl",
        spellings.map(|n| format!("{{\"gold\": {n}, \"response\": \"Answer: {n}\"}}\n")).concat(),
    );
    let output = sandbox.run(&["verify", "rows.jsonl", "--set", "reward.verifier.type=exact"]).succeeds();
    assert_eq!(verdicts(&output), ["correct"; 4]);
}

#[test]
fn reads_a_spreadsheet() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rows.csv",
        "\u{feff}Run 3\r\n\r\nGold;Response\r\n4;\"Two lines\r\nAnswer: 4\"\r\n5;Answer: 6\r\n",
    );
    assert_eq!(verdicts(&sandbox.run(&["verify", "rows.csv"]).succeeds()), ["correct", "wrong"]);
}

#[test]
fn a_bad_row_is_named_and_the_rows_before_it_are_printed() {
    let sandbox = Sandbox::new();
    let faults = [
        ("{\"gold\": \"4\", \"reply\": \"4\"}", "`response` is missing; the row has `gold`, `reply`"),
        ("{\"gold\": {\"a\": 1}, \"response\": \"4\"}", "`gold`: invalid type: map"),
        ("{\"gold\": \"4\", \"response\": [\"4\"]}", "`response`: invalid type: sequence"),
        ("{\"gold\": \"4\", \"response\": \"4", "invalid JSON"),
        ("[4, 4]", "expected a JSON object"),
    ];
    for (row, phrase) in faults {
        sandbox.write("rows.jsonl", format!("{}\n{row}\n{}", RIGHT.repeat(600), RIGHT.repeat(600)));
        let output = sandbox.run(&["verify", "rows.jsonl"]).fails_with(&["rows.jsonl, line 602", phrase]);
        assert_eq!(output.rows().len(), 600);
    }
    sandbox.run(&["verify", "absent.jsonl"]).fails_with(&["absent.jsonl"]);
}

#[test]
fn output_keeps_its_order_across_batches_and_threads() {
    let sandbox = Sandbox::new();
    let row =
        |n| format!("{}\n", json!({"gold": n, "response": format!("{}\nAnswer: {n}", "-".repeat(400))}));
    sandbox.write("rows.jsonl", (0..6000).map(row).collect::<String>());
    let output = Output::from(
        sandbox.command(&["verify", "rows.jsonl"]).env("RAYON_NUM_THREADS", "5").output().unwrap(),
    );
    let found: Vec<usize> = output
        .succeeds()
        .rows()
        .iter()
        .map(|row| row["extracted"].as_str().unwrap().parse().unwrap())
        .collect();
    assert_eq!(found, (0..6000).collect::<Vec<_>>());
}

#[test]
fn answers_each_row_of_a_pipe_before_the_next_arrives() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["verify", "-"]);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let (mut stdin, stdout) = (child.stdin.take().unwrap(), child.stdout.take().unwrap());
    let (sender, lines) = mpsc::channel();
    std::thread::spawn(move || {
        BufReader::new(stdout).lines().try_for_each(|line| sender.send(line.unwrap()))
    });
    for _ in 0..3 {
        stdin.write_all(RIGHT.as_bytes()).unwrap();
        assert!(lines.recv_timeout(Duration::from_secs(30)).unwrap().contains("\"correct\""));
    }
    // A bad row ends it although the pipe stays open.
    stdin.write_all(b"{}\n").unwrap();
    assert_eq!(lines.recv_timeout(Duration::from_secs(30)), Err(mpsc::RecvTimeoutError::Disconnected));
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_closed_pipe_ends_quietly() {
    let sandbox = Sandbox::new();
    sandbox.write("rows.jsonl", RIGHT.repeat(100));
    for args in [&["verify", "rows.jsonl"], &["plugin", "list"]] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = Output::from(sandbox.command(args).stdout(writer).output().unwrap());
        assert!(!output.succeeds().stderr.contains("error"));
    }
}
