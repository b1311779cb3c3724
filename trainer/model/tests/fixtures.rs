//! The tiny models, and copies of them that a test may edit.

use std::fs;
use std::path::{Path, PathBuf};

use progrs_model::{ModelFiles, Result};
use serde_json::Value;
use tempfile::TempDir;

pub const FAMILIES: [&str; 3] = ["llama", "qwen2", "qwen3"];

pub fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/fixtures").join(path)
}

pub fn read_json(path: &Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

pub fn locate(path: &Path) -> Result<ModelFiles> {
    ModelFiles::locate(path.to_str().unwrap(), "main")
}

pub fn tiny(family: &str) -> ModelFiles {
    locate(&fixture(&format!("models/{family}"))).unwrap()
}

/// Checks that `result` is an error whose message has each of `parts`.
#[track_caller]
pub fn assert_refused<T>(result: Result<T>, parts: &[&str]) {
    let Err(error) = result else { panic!("accepted, but expected an error with {parts:?}") };
    let message = error.to_string();
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in: {message}");
}

/// A fixture folder, copied.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn model(family: &str) -> Self {
        Self::of(&format!("models/{family}"))
    }

    /// The adapter that PEFT saved for `family`.
    pub fn adapter(family: &str) -> Self {
        let base = serde_json::json!({"base_model_name_or_path": fixture(&format!("models/{family}"))});
        Self::of(&format!("adapters/{family}")).set("adapter_config.json", base)
    }

    fn of(folder: &str) -> Self {
        let copy = TempDir::new().unwrap();
        for entry in fs::read_dir(fixture(folder)).unwrap().map(|entry| entry.unwrap()) {
            fs::copy(entry.path(), copy.path().join(entry.file_name())).unwrap();
        }
        Self(copy)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn files(&self) -> Result<ModelFiles> {
        locate(self.0.path())
    }

    /// Sets the keys of `changes` at the top level of a JSON file.
    pub fn set(self, name: &str, changes: Value) -> Self {
        let mut settings = read_json(&self.path(name));
        settings.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        self.write(name, settings.to_string())
    }

    pub fn write(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.path(name), content).unwrap();
        self
    }

    pub fn remove(self, name: &str) -> Self {
        fs::remove_file(self.path(name)).unwrap();
        self
    }
}
