//! A stand-in for the hub's data sets on the loopback interface, and the paper's preset against it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::writer::SerializedFileWriter;
use serde_json::{Value, json};

use crate::support::{Output, Sandbox, json_lines};

/// Serves these files, each at `owner/name/path`, as the hub's API does. Returns the endpoint.
pub fn serve(files: Vec<(String, Vec<u8>)>) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let request: Vec<&str> = head[0].split([' ', '?']).collect();
            let body = match request[1].strip_prefix("/api/datasets/") {
                Some(id) => {
                    let names = files.iter().filter_map(|(path, _)| path.strip_prefix(id)?.strip_prefix('/'));
                    let siblings: Vec<_> = names.map(|name| json!({"rfilename": name})).collect();
                    (!siblings.is_empty())
                        .then(|| json!({"id": id, "siblings": siblings}).to_string().into_bytes())
                }
                None => {
                    let wanted = request[1].replace("/datasets/", "").replace("/resolve/main", "");
                    files.iter().find(|(path, _)| *path == wanted).map(|(_, body)| body.clone())
                }
            };
            let (status, body) = body.map_or(("404 Not Found", Vec::new()), |body| ("200 OK", body));
            let (etag, commit, length) = (request[1].replace('/', "-"), "c".repeat(40), body.len());
            let reply = format!(
                "HTTP/1.1 {status}\r\nETag: \"{etag}\"\r\nX-Repo-Commit: {commit}\r\nContent-Length: {length}\r\n\
                 Connection: close\r\n\r\n"
            );
            stream
                .write_all(&[reply.as_bytes(), if request[0] == "HEAD" { &[] } else { &body }].concat())
                .unwrap();
        }
    });
    endpoint
}

/// A file of one row, in the format that its name says. Its cells are text, or lists of one text.
fn table(path: &str, row: &Value) -> (String, Vec<u8>) {
    if path.ends_with(".jsonl") {
        return (path.into(), row.to_string().into());
    }
    let field = |(name, cell): (&String, &Value)| match cell.is_array() {
        true => format!(
            "required group {name} (LIST) {{ repeated group list {{ required binary element (UTF8); }} }}"
        ),
        false => format!("required binary {name} (UTF8);"),
    };
    let cells = row.as_object().unwrap();
    let schema = format!("message row {{ {} }}", cells.iter().map(field).collect::<String>());
    let schema = Arc::new(parquet::schema::parser::parse_message_type(&schema).unwrap());
    let mut file = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    for cell in cells.values() {
        let mut column = group.next_column().unwrap().unwrap();
        let text = ByteArray::from(cell.get(0).unwrap_or(cell).as_str().unwrap());
        let (defined, repeated) = cell.is_array().then_some((&[1][..], &[0][..])).unzip();
        column.typed::<ByteArrayType>().write_batch(&[text], defined, repeated).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    (path.into(), file.into_inner().unwrap())
}

/// The paths and columns are those of the published data sets, and the problems are ours.
fn papers_data() -> Vec<(String, Vec<u8>)> {
    let math = |path: &str, problem: &str| {
        let row = json!({"problem": problem, "level": "Level 1", "solution": r"So $\boxed{2}$.", "type": "Algebra"});
        table(&format!("DigitalLearningGmbH/MATH-lighteval/{path}-00000-of-00001.parquet"), &row)
    };
    let config = |name: &str, folder: &str| {
        format!(
            "- config_name: {name}\n  data_files:\n  - split: train\n    path: {folder}/train-*\n  - split: test\n    path: {folder}/test-*\n"
        )
    };
    let card =
        format!("---\nconfigs:\n{}{}---\n# MATH\n", config("algebra", "algebra"), config("default", "data"));
    vec![
        ("DigitalLearningGmbH/MATH-lighteval/README.md".into(), card.into()),
        math("algebra/train", "Of one subject"),
        math("algebra/test", "Held out of one subject"),
        math("data/train", "To train on"),
        math("data/test", "Held out"),
        table(
            "HuggingFaceH4/MATH-500/test.jsonl",
            &json!({"problem": "a", "solution": r"\boxed{1}", "answer": "1", "level": 1}),
        ),
        table(
            "math-ai/amc23/test-00000-of-00001.parquet",
            &json!({"id": "0", "question": "b", "answer": "2", "url": ""}),
        ),
        table(
            "HuggingFaceH4/aime_2024/data/train-00000-of-00001.parquet",
            &json!({"problem": "c", "solution": r"\boxed{3}", "answer": "003", "year": "2024"}),
        ),
        table("math-ai/aime25/test.jsonl", &json!({"problem": "d", "answer": 4, "id": "0"})),
        table("math-ai/minervamath/test.jsonl", &json!({"question": "e", "answer": "5"})),
        table(
            "math-ai/olympiadbench/test.parquet",
            &json!({"question": "f", "solution": ["So."], "final_answer": ["6"]}),
        ),
    ]
}

#[test]
fn the_papers_preset_trains_and_evaluates_with_the_hub_up_and_then_down() {
    let sandbox = Sandbox::new();
    let fixtures = format!("{}/tests/fixtures", env!("CARGO_MANIFEST_DIR"));
    let models =
        [format!("model.id={fixtures}/models/qwen2"), format!("reward.scorer.model={fixtures}/prms/ours")];
    // The whole preset takes minutes even with these models.
    let sets = [&*models[0], &models[1], "train.steps=1", "rollout.max_new_tokens=16"];
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    for (endpoint, run) in [(serve(papers_data()), "up"), (format!("http://{closed}"), "down")] {
        let progrs = |args: &[&str]| {
            let mut command = sandbox.command(args);
            command.env_clear().env("HF_ENDPOINT", &endpoint).env("HF_HOME", sandbox.path().join("hf"));
            Output::from(command.output().unwrap()).succeeds()
        };
        progrs(&[&["train", "progrs", "--out", run][..], &sets.map(|set| ["--set", set]).concat()].concat());
        let groups =
            json_lines(&std::fs::read_to_string(sandbox.path().join(run).join("rollouts.jsonl")).unwrap());
        assert!(groups.len() == 16 && groups.iter().all(|group| group["problem"] == "To train on"));
        let results = progrs(&["eval", run, "--json"]).rows().remove(0);
        assert_eq!(results["benchmarks"].as_array().unwrap().len(), 6);
    }
}
