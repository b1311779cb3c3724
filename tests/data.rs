//! `progrs data`, on files and on a hub that is a loopback server.

use std::fs::File;

use serde_json::json;

use crate::hub::serve;
use crate::support::{Output, Sandbox, public_data};

#[test]
fn prints_problems_and_names_the_rows_that_it_skips() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "set.csv",
        "\u{feff}Quiz\r\n\r\nid;Question;Answer\r\n1;a;007\r\n2;b;\r\n3;c;1,5\r\n4;d;2-Jan",
    );
    let output = sandbox.run(&["data", "set.csv"]).succeeds();
    assert_eq!(
        output.rows()[..2],
        [json!({"problem": "a", "answer": "007"}), json!({"problem": "c", "answer": "1,5"})]
    );
    for phrase in [
        "skipped 1 row",
        "set.csv, line 5: `answer`",
        "line 6: if the comma in `1,5`",
        "line 7: a spreadsheet may have turned",
        "read 3 problems",
    ] {
        assert!(output.stderr.contains(phrase), "{}", output.stderr);
    }
    let mapped = sandbox.run(&["data", "set.csv", "--answer", "id", "--columns", "--limit", "1"]).succeeds();
    assert_eq!(mapped.rows(), [json!({"problem": "a", "answer": "1", "columns": {"Answer": "007"}})]);
}

#[test]
fn refuses_a_file_that_is_missing_empty_or_unclear() {
    let sandbox = Sandbox::new();
    sandbox.write("empty.jsonl", "");
    sandbox.write("odd.tsv", "task\tresult\na\t1\n");
    sandbox.run(&["data", "none.jsonl"]).fails_with(&["none.jsonl: No such file"]);
    sandbox.run(&["data", "empty.jsonl"]).fails_with(&["empty.jsonl has no problems"]);
    sandbox.run(&["data", "odd.tsv"]).fails_with(&[
        "odd.tsv",
        "the columns are `task`, `result`",
        "--problem",
    ]);
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_reads_parquet_from_standard_input() {
    let path = public_data("problems/verl_math500.parquet");
    let sandbox = Sandbox::new();
    let piped: Output =
        sandbox.command(&["data", "-"]).stdin(File::open(&path).unwrap()).output().unwrap().into();
    assert_eq!(piped.succeeds().stdout, sandbox.run(&["data", &path]).succeeds().stdout);
}

#[test]
fn downloads_presets_and_splits_and_then_works_offline() {
    let files = [
        ("HuggingFaceH4/MATH-500/test.jsonl", r#"{"problem": "p", "answer": "1"}"#),
        ("lab/sums/data/train-00001-of-00002.csv", "question,answer\nb,3"),
        ("lab/sums/data/train-00000-of-00002.csv", "question,answer\na,2"),
        ("lab/sums/data/test.jsonl", r#"{"problem": null, "answer": "4"}"#),
    ];
    let endpoint = serve(files.map(|(path, text)| (path.into(), text.into())).into());
    let sandbox = Sandbox::new();
    let run = |args: &[&str], offline: &str| -> Output {
        let mut command = sandbox.command(&[&["data"], args].concat());
        command
            .env_clear()
            .env("HF_ENDPOINT", &endpoint)
            .env("HF_HOME", sandbox.path())
            .env("HF_HUB_OFFLINE", offline);
        command.output().unwrap().into()
    };
    run(&["math500"], "1").fails_with(&["`test.jsonl` is not cached"]);
    for offline in ["0", "1"] {
        assert_eq!(run(&["MATH-500"], offline).succeeds().rows(), [json!({"problem": "p", "answer": "1"})]);
    }
    let shards = run(&["lab/sums", "--split", "train"], "0").succeeds().rows();
    assert_eq!(shards, [json!({"problem": "a", "answer": "2"}), json!({"problem": "b", "answer": "3"})]);
    assert_eq!(run(&["lab/sums", "--split", "train"], "1").succeeds().rows(), shards);
    run(&["lab/sums"], "0").fails_with(&["choose with `split`", "data/test.jsonl"]);
    run(&["lab/sums", "--split", "test"], "0").fails_with(&["lab/sums/data/test.jsonl, line 1: `problem`"]);
    run(&["lab/sums", "--file", "dev.csv"], "0").fails_with(&["lab/sums", "dev.csv"]);
    run(&["lab/none"], "0").fails_with(&["`lab/none`: it does not exist"]);
}
