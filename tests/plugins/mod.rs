//! Plugins, tested with real libraries. These need `cc`, `make`, `python3` and, for one test, `valgrind`.

mod abi;
mod check;
mod command;
mod faults;
mod loading;
mod processes;
mod scaffold;
mod training;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

const IN_PROCESS: &str = "isolation=none";
const ISOLATED: &str = "isolation=process";
const BOTH: [&str; 2] = [IN_PROCESS, ISOLATED];

/// A file of the repository.
fn source(path: &str) -> String {
    format!("{}/{path}", env!("CARGO_MANIFEST_DIR"))
}

/// A Rust plugin of this workspace, which cargo has built next to the tests.
fn rust_plugin(name: &str) -> String {
    let file = format!("lib{name}{}", std::env::consts::DLL_SUFFIX);
    std::env::current_exe().unwrap().with_file_name(file).to_str().unwrap().into()
}

#[track_caller]
fn succeed(command: &mut Command) -> Output {
    let output = Output::from(command.output().unwrap_or_else(|error| panic!("{command:?}: {error}")));
    assert_eq!(output.code, Some(0), "{command:?}:\n{}\n{}", output.stdout, output.stderr);
    output
}

#[track_caller]
fn assert_says(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(text.contains(phrase), "{phrase:?} is not in: {text}");
    }
}

#[track_caller]
fn wait_until(what: &str, mut happened: impl FnMut() -> bool) {
    let start = Instant::now();
    while !happened() {
        assert!(start.elapsed() < Duration::from_secs(60), "still waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn lines(rows: impl IntoIterator<Item = Value>) -> String {
    rows.into_iter().map(|row| format!("{row}\n")).collect()
}

impl Sandbox {
    /// Compiles a C file against the current header, unless a header lies next to it.
    fn compile(&self, file: impl AsRef<Path>, library: &str, flags: &[&str]) -> PathBuf {
        let mut cc = Command::new("cc");
        cc.args(["-std=c11", "-g", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-o", library]);
        succeed(
            cc.args(["-I", &source("plugins/sdk/include")])
                .args(flags)
                .arg(file.as_ref())
                .current_dir(self.path()),
        );
        self.path().join(library)
    }

    /// A folder with `libfaulty.so`, compiled with these flags.
    fn with_faulty(flags: &[&str]) -> Self {
        let sandbox = Self::new();
        sandbox.compile(source("tests/fixtures/plugins/faulty.c"), "libfaulty.so", flags);
        sandbox
    }

    /// `progrs ARGS`, with a `--set` for each of `sets`.
    fn configured(&self, args: &[&str], sets: &[&str]) -> Command {
        let mut command = self.command(args);
        command.args(sets.iter().flat_map(|set| ["--set", set])).env_remove("RUST_BACKTRACE");
        command
    }

    /// Scores two groups: a harmless one, and then one of these completions, whose gold is `8`.
    fn score_completions(&self, completions: &[&str], sets: &[&str]) -> Output {
        let row = |completions: &[&str]| {
            let scores = vec![[0.5]; completions.len()];
            json!({ "problem": "3 + 5", "answer": "8", "completions": completions, "scores": scores })
        };
        self.write("groups.jsonl", lines([row(&["8", "9"]), row(completions)]));
        self.configured(&["score", "groups.jsonl"], sets).output().unwrap().into()
    }
}

/// Starts a command in a process group of its own, as a shell does.
fn start(mut command: Command) -> Child {
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap()
}

fn finish(child: Child) -> Output {
    child.wait_with_output().unwrap().into()
}
