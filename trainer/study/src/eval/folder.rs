//! The folder in which an evaluation keeps its generations, so that it can resume and grade again.
//!
//! A completion is a function of the folder's [`Conditions`], what its prompt has of its problem, and its sample's number. So
//! benchmarks, limits, sample counts and verifiers may all change, and what was sampled stays valid.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use super::{Completion, Scores};
use crate::Config;
use crate::problems::Problem;
use crate::prompt::Template;

/// The version of all three files.
const FORMAT: u64 = 1;
const CONDITIONS: &str = "conditions.json";
const GENERATIONS: &str = "generations.jsonl";
const RESULTS: &str = "results.json";

/// Why an evaluation's folder cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{}: {message}", path.display())]
pub struct FolderError {
    /// The folder, or the file in it.
    pub path: PathBuf,
    /// What is wrong.
    pub message: String,
}

fn at<E: ToString>(path: &Path) -> impl Fn(E) -> FolderError {
    move |cause| FolderError { path: path.into(), message: cause.to_string() }
}

/// Everything that decides a completion, but for its problem and its sample's number.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Conditions(Value);

impl Conditions {
    /// `model` is the hash of the model's files, and `precision` the number format that it runs in.
    pub fn new(config: &Config, model: &str, precision: &str) -> Self {
        let Config { seed, prompt, rollout, eval, .. } = config;
        let sampled = eval.temperature > 0.0;
        let mut conditions = json!({
            "format": FORMAT,
            "model": model,
            "model.precision": precision,
            "prompt.chat": prompt.chat,
            "prompt.system": prompt.system,
            "prompt.template": prompt.template,
            "rollout.stop": rollout.stop,
            "eval.max_new_tokens": eval.max_new_tokens.unwrap_or(rollout.max_new_tokens),
            "eval.temperature": eval.temperature,
            "eval.top_p": sampled.then_some(eval.top_p),
            "seed": sampled.then_some(seed),
        });
        // Keys that are left out while unused keep earlier folders under their names.
        if !prompt.template_variables.is_empty() {
            conditions["prompt.template_variables"] = prompt.template_variables.clone().into();
        }
        Self(conditions)
    }

    /// The same, after worked examples with this hash.
    pub fn with_examples(mut self, hash: Option<String>) -> Self {
        hash.into_iter().for_each(|hash| self.0["prompt.examples"] = hash.into());
        self
    }

    /// Of the evaluation in `dir`, what a config may [keep](crate::config::Layers::kept_from), as a config has it.
    pub fn stored_config(dir: &Path) -> Option<Value> {
        let stored: Value = serde_json::from_slice(&fs::read(dir.join(CONDITIONS)).ok()?).ok()?;
        let precision = stored["model.precision"].as_str()?.split(' ').next();
        Some(json!({
            "model": { "precision": precision },
            "rollout": { "max_new_tokens": stored["eval.max_new_tokens"], "stop": stored["rollout.stop"] },
        }))
    }

    /// Eight hexadecimal digits that tell these conditions from others.
    pub fn short_hash(&self) -> String {
        Sha256::digest(self.0.to_string())[..4].iter().map(|byte| format!("{byte:02x}")).collect()
    }

    /// Refuses generations that were made under `stored`, unless those are the same.
    fn admit(&self, stored: &Value) -> Result<(), String> {
        if stored["format"] != FORMAT {
            return Err(format!(
                "its format is {}, and this release reads format {FORMAT}",
                stored["format"]
            ));
        }
        let keys: BTreeSet<_> =
            [&self.0, stored].into_iter().flat_map(Value::as_object).flat_map(Map::keys).collect();
        let changed = keys.into_iter().filter(|&key| stored[key] != self.0[key]);
        let lines: String =
            changed.map(|key| format!("\n  {key} was {}, and is now {}", stored[key], self.0[key])).collect();
        match lines.is_empty() {
            true => Ok(()),
            false => Err(format!("its generations were sampled in another way; choose another --out{lines}")),
        }
    }
}

/// A line of `generations.jsonl`, whose `gold` and `response` are what `progrs verify` reads.
#[derive(Serialize, Deserialize)]
struct Line {
    benchmark: String,
    problem: String,
    /// The problem's other columns that the prompt has.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    context: Vec<String>,
    gold: String,
    sample: usize,
    #[serde(flatten)]
    completion: Completion,
}

/// An open evaluation folder, which no other process can open meanwhile.
#[derive(Debug)]
pub struct EvalFolder {
    dir: PathBuf,
    conditions: Conditions,
    log: File,
    template: Template,
    /// By problem and context, and then by sample.
    stored: HashMap<(String, Vec<String>), HashMap<usize, Completion>>,
}

impl EvalFolder {
    /// Creates the folder, or reads the generations that it holds. A last line that was cut short is dropped.
    pub fn open(dir: &Path, conditions: Conditions) -> Result<Self, FolderError> {
        let (manifest, path) = (dir.join(CONDITIONS), dir.join(GENERATIONS));
        let is_used = |name: &&str| dir.join(name).metadata().is_ok_and(|file| file.len() > 0);
        if let Some(name) = [GENERATIONS, RESULTS].into_iter().find(is_used).filter(|_| !manifest.exists()) {
            return Err(at(dir)(format!("it has a {name} but no {CONDITIONS}; choose another --out")));
        }
        fs::create_dir_all(dir).map_err(at(dir))?;
        let log = File::options().read(true).append(true).create(true).open(&path).map_err(at(&path))?;
        match log.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(at(dir)("another process is evaluating into it")),
            Err(TryLockError::Error(error)) if error.kind() != ErrorKind::Unsupported => {
                return Err(at(&path)(error));
            }
            _ => {}
        }
        if manifest.exists() {
            let stored = serde_json::from_slice(&fs::read(&manifest).map_err(at(&manifest))?);
            conditions.admit(&stored.map_err(at(&manifest))?).map_err(at(dir))?;
        } else {
            replace(&manifest, &conditions.0).map_err(at(&manifest))?;
        }
        let template = Template::new(conditions.0["prompt.template"].as_str().unwrap_or_default(), |_| true);
        let mut folder = Self { dir: dir.into(), conditions, log, template, stored: HashMap::new() };
        folder.read_log().map_err(at(&path))?;
        Ok(folder)
    }

    /// What tells the problem's prompt from others. Problems with one key share their completions.
    pub fn key(&self, problem: &Problem) -> (String, Vec<String>) {
        (problem.problem.clone(), self.template.context(problem))
    }

    /// The stored completion for this problem and sample.
    pub fn get(&self, problem: &Problem, sample: usize) -> Option<&Completion> {
        self.stored.get(&self.key(problem))?.get(&sample)
    }

    /// Stores a completion, which then survives the process being killed.
    pub fn add(
        &mut self,
        benchmark: &str,
        problem: &Problem,
        sample: usize,
        completion: Completion,
    ) -> Result<(), FolderError> {
        let gold = problem.answer.clone();
        let (problem, context) = self.key(problem);
        let line = Line { benchmark: benchmark.into(), problem, context, gold, sample, completion };
        self.log
            .write_all(format!("{}\n", json!(line)).as_bytes())
            .map_err(at(&self.dir.join(GENERATIONS)))?;
        self.keep(line);
        Ok(())
    }

    /// Writes `results.json`, and returns what it holds.
    pub fn save_results(&self, config: &Config, scores: &[Scores]) -> Result<Value, FolderError> {
        let results = json!({
            "format": FORMAT,
            "model": config.model.id,
            "verifier": config.reward.verifier,
            "conditions": self.conditions,
            "benchmarks": scores,
        });
        let path = self.dir.join(RESULTS);
        self.log.sync_all().and_then(|()| replace(&path, &results)).map_err(at(&path))?;
        Ok(results)
    }

    fn keep(&mut self, line: Line) {
        self.stored.entry((line.problem, line.context)).or_default().insert(line.sample, line.completion);
    }

    fn read_log(&mut self) -> io::Result<()> {
        let (mut reader, mut text, mut whole) = (BufReader::new(self.log.try_clone()?), Vec::new(), 0);
        for number in 1.. {
            text.clear();
            reader.read_until(b'\n', &mut text)?;
            if !text.ends_with(b"\n") {
                break;
            }
            let damaged =
                |_| io::Error::other(format!("line {number} is damaged; remove it to have it sampled again"));
            if !text.trim_ascii().is_empty() {
                self.keep(serde_json::from_slice(&text).map_err(damaged)?);
            }
            whole += text.len() as u64;
        }
        self.log.set_len(whole)
    }
}

impl Drop for EvalFolder {
    fn drop(&mut self) {
        // A child process that is starting holds a copy of the descriptor, so closing it may not unlock.
        let _ = self.log.unlock();
    }
}

/// Writes a JSON file so that it is never seen half written.
fn replace(path: &Path, value: &Value) -> io::Result<()> {
    let draft = path.with_extension("partial");
    let mut file = File::create(&draft)?;
    file.write_all(format!("{value:#}\n").as_bytes())?;
    file.sync_all()?;
    fs::rename(draft, path)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open(dir: &Path, model: &str) -> Result<EvalFolder, String> {
        EvalFolder::open(dir, Conditions::new(&Config::default(), model, "f32"))
            .map_err(|error| error.message)
    }

    #[test]
    fn a_folder_cut_at_any_byte_keeps_its_whole_lines() {
        let dir = tempfile::tempdir().unwrap();
        let (problem, completion) = (
            Problem::default(),
            Completion { text: "π\n".into(), tokens: 2, cut_off: true, open_think: true },
        );
        let fill = || {
            let mut folder = open(dir.path(), "a").unwrap();
            let missing: Vec<usize> =
                (0..2).filter(|&sample| folder.get(&problem, sample) != Some(&completion)).collect();
            missing.iter().for_each(|&sample| folder.add("b", &problem, sample, completion.clone()).unwrap());
            (missing.len(), fs::read(dir.path().join(GENERATIONS)).unwrap())
        };
        let (_, whole) = fill();
        for length in 0..=whole.len() {
            fs::write(dir.path().join(GENERATIONS), &whole[..length]).unwrap();
            assert_eq!(fill(), (2 - length / (whole.len() / 2), whole.clone()));
        }
    }

    #[test]
    fn a_folder_in_use_or_of_another_model_or_format_is_refused() {
        let dir = tempfile::tempdir().unwrap();
        let first = open(dir.path(), "a").unwrap();
        assert_eq!(open(dir.path(), "a").unwrap_err(), "another process is evaluating into it");
        drop(first);
        assert!(open(dir.path(), "b").unwrap_err().ends_with("model was \"a\", and is now \"b\""));
        fs::write(dir.path().join(CONDITIONS), r#"{"format": 2}"#).unwrap();
        assert!(open(dir.path(), "a").unwrap_err().starts_with("its format is 2"));
        fs::rename(dir.path().join(CONDITIONS), dir.path().join(RESULTS)).unwrap();
        assert!(
            open(dir.path(), "a").unwrap_err().starts_with("it has a results.json but no conditions.json")
        );
    }
}
