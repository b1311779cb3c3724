//! Hub names, against a stand-in for the hub on the loopback interface.

use std::io::{self, BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::{fs, thread};

use super::{Project, fixture};
use crate::support::Output;

const COMMIT: &str = "0123456789abcdef0123456789abcdef01234567";

/// Serves the tiny models as `tiny/FAMILY`, and asks for a token for anything else, as the hub does.
struct Hub {
    endpoint: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Hub {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let hub =
            Self { endpoint: format!("http://{}", listener.local_addr().unwrap()), requests: Arc::default() };
        let requests = hub.requests.clone();
        thread::spawn(move || listener.incoming().try_for_each(|stream| answer(stream?, &requests)));
        hub
    }

    /// Runs `progrs ARGS --set model.id=ID` with a cache inside the project.
    fn run(&self, project: &Project, args: &[&str], id: &str, offline: bool) -> Output {
        let mut command = project.0.command(args);
        command.args(["--set", &format!("model.id={id}")]).env_clear().env("HF_ENDPOINT", &self.endpoint);
        command.env("HF_HOME", project.path("hf")).env("HF_HUB_OFFLINE", if offline { "1" } else { "0" });
        command.output().unwrap().into()
    }

    fn take_requests(&self) -> Vec<String> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }
}

fn answer(mut stream: TcpStream, requests: &Mutex<Vec<String>>) -> io::Result<()> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|l| !l.is_empty()).collect();
    let request = head.first().cloned().unwrap_or_default();
    requests.lock().unwrap().push(request.clone());
    let (status, body, name) = match request.split([' ', '/']).collect::<Vec<_>>()[..] {
        [_, "", "tiny", family, "resolve", "main" | COMMIT, name, ..] => {
            match fs::read(fixture("models").join(family).join(name)) {
                Ok(body) => ("200 OK", body, name),
                Err(_) => ("404 Not Found", Vec::new(), name),
            }
        }
        [_, "", "unreachable", ..] => return Ok(()),
        _ => ("401 Unauthorized", Vec::new(), ""),
    };
    let headers = format!("ETag: \"{name}\"\r\nX-Repo-Commit: {COMMIT}\r\nContent-Length: {}", body.len());
    write!(stream, "HTTP/1.1 {status}\r\n{headers}\r\nConnection: close\r\n\r\n")?;
    stream.write_all(if request.starts_with("GET") { &body } else { &[] })
}

fn train(run: &str) -> [&str; 4] {
    ["train", "tiny.toml", "--out", run]
}

#[test]
fn a_hub_model_trains_as_its_folder_does_and_is_downloaded_once() {
    let (project, hub) = (Project::new(), Hub::start());
    // One is sharded, and the other has its template in a file.
    for family in ["llama", "qwen3"] {
        let (id, [from_hub, from_cache, from_folder]) =
            (format!("tiny/{family}"), ["hub", "cache", "folder"].map(|source| format!("{family}-{source}")));
        hub.run(&project, &["check", "tiny.toml"], &id, false).succeeds();
        assert!(hub.take_requests().iter().all(|request| !request.contains("safetensors")));
        hub.run(&project, &train(&from_hub), &id, true).fails_with(&["HF_HUB_OFFLINE", "model.safetensors"]);

        hub.run(&project, &train(&from_hub), &id, false).succeeds();
        assert!(hub.take_requests().iter().all(|request| request.contains(COMMIT)));
        hub.run(&project, &train(&from_cache), &id, false).succeeds();
        assert_eq!(hub.take_requests(), [""; 0]);
        project.train(&from_folder, &[&format!("model.id={family}")]);
        project.assert_same_runs(&from_hub, &from_folder);
        project.assert_same_runs(&from_cache, &from_folder);
    }
}

#[test]
fn an_adapter_names_its_base_and_the_commit() {
    let (project, hub) = (Project::new(), Hub::start());
    hub.run(&project, &[&train("run")[..], &["--set", "lora.rank=2"]].concat(), "tiny/qwen2", false)
        .succeeds();
    let config = fs::read_to_string(project.path("run/model/adapter_config.json")).unwrap();
    assert!(config.contains("\"tiny/qwen2\"") && config.contains(COMMIT), "{config}");
    hub.run(&project, &train("next"), "run/model", true).succeeds();
}

#[test]
fn a_model_that_cannot_be_had_is_explained() {
    let (project, hub) = (Project::new(), Hub::start());
    let cases = [
        ("tiny/lama", false, "no such model"),
        ("private/llama", false, "HF_TOKEN"),
        ("unreachable/llama", false, "cannot be reached"),
        ("tiny/llama", true, "HF_HUB_OFFLINE"),
        ("./tiny/llama", false, "no such folder"),
    ];
    for (id, offline, cause) in cases {
        hub.run(&project, &train("run"), id, offline).fails_with(&[id.trim_start_matches("./"), cause]);
    }
    assert!(!project.path("run").exists());
}
