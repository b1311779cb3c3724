//! The `http` scorer, against stand-ins for vLLM on the loopback interface.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{fs, thread};

use progrs::engine::prm::Encoded;
use serde_json::{Value, json};

use super::{distance, expected, load, project, score_command, source, step_scores};
use crate::support::{Output, Sandbox};

const KEY: &str = "sk-very/secret";
const MARKER: u32 = 271;

#[derive(Clone)]
struct Request {
    head: String,
    body: Value,
}

struct Server {
    url: String,
    requests: Arc<Mutex<Vec<Request>>>,
}

impl Server {
    /// `answer` gets each request's number and body, and writes the response.
    fn start(answer: impl Fn(usize, &Value, &TcpStream) -> io::Result<()> + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let server =
            Self { url: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let shared = Arc::new((answer, server.requests.clone()));
        thread::spawn(move || {
            for (number, stream) in listener.incoming().flatten().enumerate() {
                let shared = shared.clone();
                thread::spawn(move || {
                    let request = receive(&stream)?;
                    shared.1.lock().unwrap().push(request.clone());
                    shared.0(number, &request.body, &stream)
                });
            }
        });
        server
    }

    fn requests(&self) -> Vec<Request> {
        self.requests.lock().unwrap().clone()
    }

    fn scorer(&self, model: &str, settings: &str) -> String {
        format!("type = 'http'\nurl = '{}/v1'\nmodel = 'prms/{model}'\n{settings}", self.url)
    }

    /// `progrs score`, with the key set and every log on. Nothing that it prints may show the key.
    fn score(&self, project: &Sandbox, model: &str, settings: &str) -> Output {
        let mut command = score_command(project, &self.scorer(model, settings));
        command.env_clear().env("VLLM_API_KEY", KEY).env("RUST_LOG", "trace");
        let output = Output::from(command.args(["--set", "reward.on_error=exclude"]).output().unwrap());
        assert!(!format!("{output:?}").contains("secret"), "{output:?}");
        output
    }
}

fn receive(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let head = lines.collect::<Vec<_>>().join("\n");
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    Ok(Request { head, body: serde_json::from_reader(reader.take(length.unwrap_or(0)))? })
}

fn respond(mut stream: &TcpStream, status: &str, body: impl ToString) -> io::Result<()> {
    let body = body.to_string();
    write!(stream, "HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n{body}", body.len())
}

/// A `PoolingResponse`, last input first, with the `rows` of each.
fn pooled(request: &Value, rows: impl Fn(Vec<u32>) -> Vec<[f64; 2]>) -> Value {
    let inputs: Vec<Vec<u32>> = serde_json::from_value(request["input"].clone()).unwrap();
    let item = |(index, ids)| json!({"index": index, "object": "pooling", "data": rows(ids)});
    json!({"object": "list", "data": inputs.into_iter().enumerate().rev().map(item).collect::<Vec<_>>()})
}

fn quarters(request: &Value) -> Value {
    pooled(request, |ids| ids.iter().filter(|&&id| id == MARKER).map(|_| [0.75, 0.25]).collect())
}

/// Runs a fixture on the ids that it is sent, at each marker as STEP pooling does, or at each token.
fn serve(model: &str, by_step: bool) -> Server {
    let prm = load(&source(&format!("prms/{model}")));
    Server::start(move |_, request, stream| {
        let rows = |tokens: Vec<u32>| {
            let marks = (0..tokens.len()).filter(|&at| !by_step || tokens[at] == MARKER).collect();
            let scores = prm.run(&[Encoded { tokens, marks, unread: 0 }]).unwrap().concat();
            scores.iter().map(|score| [1.0 - score[0], score[0]]).collect()
        };
        respond(stream, "200 OK", pooled(request, rows))
    })
}

#[test]
fn served_scores_equal_pytorchs() {
    let (project, expected) = (project(), expected());
    for (model, by_step) in [("qwen", true), ("qwen", false), ("classifier", false)] {
        let server = serve(model, by_step);
        let rows = server.score(&project, model, "batch_size = 3\nserved_model = 'prm'").succeeds().rows();
        let theirs: Vec<_> =
            expected.prms[&format!("prms/{model}")].iter().map(|answer| answer.scores.concat()).collect();
        assert!(distance(&step_scores(&rows), &theirs) < 1e-5, "{model}");

        let requests = server.requests();
        assert_eq!(
            requests.iter().map(|r| r.body["input"].as_array().unwrap().len()).collect::<Vec<_>>(),
            [3, 1]
        );
        let Request { head, body } = &requests[0];
        assert!(
            head.starts_with("POST /pooling ") && head.contains(&format!("authorization: Bearer {KEY}")),
            "{head}"
        );
        assert_eq!([&body["model"], &body["use_activation"]], [&json!("prm"), &json!(true)]);
    }
}

#[test]
fn only_distinct_rollouts_are_sent_and_only_as_far_as_the_context_goes() {
    let (project, server) = (project(), serve("qwen", true));
    let completions =
        ["a <extra_0> b".into(), "a <extra_0> b".into(), String::new(), format!("a@{}", "b".repeat(200))];
    project.write(
        "groups.jsonl",
        json!({"problem": "p", "answer": "5", "completions": completions}).to_string(),
    );
    fs::remove_file(project.path().join("prms/qwen/model-00001-of-00002.safetensors")).unwrap();
    let output = server.score(&project, "qwen", "max_tokens = 200").succeeds();
    let scores: Vec<Vec<f64>> = serde_json::from_value(output.rows()[0]["scores"].clone()).unwrap();
    assert_eq!(scores.iter().map(Vec::len).collect::<Vec<_>>(), [1, 1, 0, 2]);
    assert!(scores[0] == scores[1] && scores[3][0] > 0.0 && scores[3][1] == 0.0, "{scores:?}");
    assert!(output.stderr.contains("1 of 4 rollouts are longer"));
    assert_eq!(server.requests()[0].body["input"].as_array().unwrap().len(), 2);
}

#[test]
fn nonsense_is_an_error_and_is_not_retried() {
    type Spoil = fn(&mut Value);
    let cases: [(Spoil, &str); 12] = [
        (|r| *r = json!({"error": "overloaded"}), "no pooling response"),
        (|r| r["data"] = json!(KEY), "no pooling response"),
        (|r| r["data"][0]["data"] = json!("AACAPw=="), "no pooling response"),
        (|r| r["data"][0]["data"][0][1] = json!(null), "no pooling response"),
        (|r| r["data"] = json!([]), "0 results"),
        (|r| r["data"][0]["index"] = json!(0), "one for each"),
        (|r| r["data"][0]["index"] = json!(99), "one for each"),
        (|r| r["data"][0]["data"] = json!([]), "0 rows"),
        (|r| r["data"][3]["data"][0] = json!([-1.5, 2.5]), "not two probabilities"),
        (|r| r["data"][3]["data"][0] = json!([0.2, 0.3]), "not two probabilities"),
        (|r| r["data"][0]["data"][0] = json!([1.0]), "1 values"),
        (|r| r["padding"] = json!(" ".repeat(2 << 20)), "bytes, more than"),
    ];
    let project = project();
    for (spoil, phrase) in cases {
        let server = Server::start(move |_, request, stream| {
            let mut response = quarters(request);
            spoil(&mut response);
            respond(stream, "200 OK", response)
        });
        assert_eq!(server.score(&project, "qwen", "").fails_with(&["`http`", "/pooling", phrase]).stdout, "");
        assert_eq!(server.requests().len(), 1, "{phrase}");
    }
}

#[test]
fn a_refusal_is_shown_without_the_key_and_is_not_retried() {
    let project = project();
    for (status, body, phrase) in [
        ("200 OK", "<html>".to_owned(), "no pooling response"),
        (
            "400 Bad Request",
            format!("too long for {KEY}\u{1b}[2J"),
            "400 Bad Request: too long for [key] [2J",
        ),
        ("404 Not Found", format!(r#"{{"you sent": "{}"}}"#, KEY.replace('/', r"\/")), "[key]"),
        ("401 Unauthorized", KEY[3..].to_owned(), "VLLM_API_KEY"),
        ("307 Temporary Redirect\r\nLocation: /elsewhere", String::new(), "307"),
    ] {
        let server = Server::start(move |_, _, stream| respond(stream, status, &body));
        assert_eq!(server.score(&project, "qwen", "").fails_with(&[phrase]).stdout, "");
        assert_eq!(server.requests().len(), 1, "{status}");
    }
}

#[test]
fn a_passing_failure_is_retried_a_bounded_number_of_times() {
    type Fail = fn(&TcpStream) -> io::Result<()>;
    let failures: [(Fail, &str); 5] = [
        (|stream| respond(stream, "503 Service Unavailable", "busy"), "503 Service Unavailable: busy"),
        (|_| Ok(()), "connection"),
        (|mut stream| write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{{"), "end of file"),
        (|mut stream| stream.read(&mut [0]).map(drop), "timeout_seconds"),
        (
            |mut stream| {
                write!(stream, "HTTP/1.1 200 OK\r\n\r\n")?;
                loop {
                    stream.write_all(b" ")?;
                    thread::sleep(Duration::from_millis(20));
                }
            },
            "timeout_seconds",
        ),
    ];
    thread::scope(|scope| {
        for (fail, phrase) in failures {
            scope.spawn(move || {
                let project = project();
                let server = Server::start(move |number, request, stream| match number {
                    ..3 => fail(stream),
                    _ => respond(stream, "200 OK", quarters(request)),
                });
                let score = || server.score(&project, "qwen", "retries = 1\ntimeout_seconds = 2");
                assert_eq!(score().fails_with(&[phrase, "after 2 attempts"]).stdout, "");
                assert_eq!(step_scores(&score().succeeds().rows())[0], [0.25, 0.25]);
                assert_eq!(server.requests().len(), 4);
            });
        }
    });
}

#[test]
fn it_waits_as_long_as_the_server_asks() {
    let server = Server::start(|number, request, stream| match number {
        0 => respond(stream, "429 Too Many Requests\r\nRetry-After: 1", ""),
        _ => respond(stream, "200 OK", quarters(request)),
    });
    let start = Instant::now();
    assert!(server.score(&project(), "qwen", "").succeeds().stderr.contains("trying again in 1s"));
    assert!(start.elapsed() > Duration::from_secs(1));
}

#[test]
fn bad_settings_are_refused_before_any_request() {
    let (project, server) = (project(), Server::start(|_, _, _| Ok(())));
    for (model, settings, phrase) in [
        ("qwen-quantiles", "", "has quantile heads"),
        ("skywork", "", "family skywork"),
        ("qwen", "api_key_env = 'PRM_KEY'", "PRM_KEY, which `api_key_env` names, is not set"),
        ("qwen", "api_key_env = 'sk-secret'", "not the key itself"),
        ("qwen", "timeout_seconds = 0", "reward.scorer.timeout_seconds"),
    ] {
        server.score(&project, model, settings).fails_with(&[phrase]);
        project.run(&["check", "score.toml", "--set", "model.id=./models/qwen2"]).fails_with(&[phrase]);
    }
    assert!(server.requests().is_empty());
}

#[test]
fn a_run_stops_saved_when_the_server_fails_resumes_on_another_and_never_stores_the_key() {
    let project = project();
    let failing = Server::start(|number, request, stream| match number {
        0 => respond(stream, "200 OK", quarters(request)),
        _ => respond(stream, "500 Internal Server Error", KEY),
    });
    let train = |server: &Server, settings| {
        let run = "model.id = './models/qwen2'\ndata.train = 'groups.jsonl'\ntrain.steps = 2\nrollout.max_new_tokens = 8";
        project.write("run.toml", format!("{run}\n[reward.scorer]\n{}", server.scorer("qwen", settings)));
        let mut command = project.command(&["train", "run.toml", "--out", "run"]);
        Output::from(command.env_clear().env("VLLM_API_KEY", KEY).output().unwrap())
    };
    train(&failing, "retries = 0").fails_with(&["saved after step 1", "500 Internal Server Error: [key]"]);
    assert!(train(&serve("qwen", true), "").succeeds().stderr.contains("resuming after step 1"));
    for name in ["config.toml", "manifest.json", "metrics.jsonl", "rollouts.jsonl"] {
        assert!(
            !fs::read_to_string(project.path().join("run").join(name)).unwrap().contains("secret"),
            "{name}"
        );
    }
}

#[test]
fn no_request_has_more_rollouts_than_vllm_takes() {
    let project = project();
    let server = Server::start(|_, request, stream| respond(stream, "200 OK", quarters(request)));
    let completions: Vec<_> = (0..1100).map(|number| number.to_string()).collect();
    project
        .write("many.jsonl", json!({"problem": "p", "answer": "1", "completions": completions}).to_string());
    project.write("many.toml", format!("[reward.scorer]\n{}", server.scorer("qwen", "batch_size = 4096")));
    project.run(&["score", "many.jsonl", "--config", "many.toml"]).succeeds();
    let sizes: Vec<_> =
        server.requests().iter().map(|request| request.body["input"].as_array().unwrap().len()).collect();
    assert_eq!(sizes, [1024, 76]);
}
