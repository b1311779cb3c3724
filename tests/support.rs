//! Running the binary in a folder of its own.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A temporary folder to run `progrs` in.
pub struct Sandbox(tempfile::TempDir);

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    /// `progrs ARGS` in this folder, not yet started.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_progrs"));
        command.args(args).current_dir(self.path()).env_remove("RUST_LOG");
        command
    }

    /// Runs `progrs ARGS` to its end, with nothing on standard input.
    pub fn run(&self, args: &[&str]) -> Output {
        self.command(args).output().unwrap().into()
    }
}

impl From<std::process::Output> for Output {
    fn from(output: std::process::Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Output {
    /// Asserts exit code 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    /// Asserts exit code 1, and that standard error has each of `phrases`.
    #[track_caller]
    pub fn fails_with(self, phrases: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{}", self.stderr);
        self.logs(phrases)
    }

    /// Asserts that standard error has each of `phrases`.
    #[track_caller]
    pub fn logs(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "{phrase:?} is not in: {}", self.stderr);
        }
        self
    }

    /// Asserts that standard output has each of `phrases`.
    #[track_caller]
    pub fn prints(self, phrases: &[&str]) -> Self {
        for phrase in phrases {
            assert!(self.stdout.contains(phrase), "{phrase:?} is not in: {}", self.stdout);
        }
        self
    }

    /// Standard output, as JSON Lines.
    #[track_caller]
    pub fn rows(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }
}

#[track_caller]
pub fn json_lines(text: &str) -> Vec<Value> {
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap_or_else(|error| panic!("{error}: {line}")))
        .collect()
}

/// A file of the public data. The names of the tests that need it start with `public_data`.
pub fn public_data(name: &str) -> String {
    let folder = std::env::var_os("PROGRS_DATA").expect("PROGRS_DATA names the folder of the public data");
    std::path::absolute(Path::new(&folder).join(name)).unwrap().to_str().unwrap().into()
}
