//! One job array: `slurm/NAME/` in the study's folder, named as the job is.
//!
//! The folder is written before `sbatch` is called, and the queue is searched by name. So however a submitter ends,
//! the next one knows every run that is in the queue.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Context;
use progrs::study::config::{SlurmConfig, StudyConfig};
use progrs::study::studies::{RunId, StudyFolder};

use super::output_of;
use crate::study::worker;

/// Slurm's default MaxArraySize allows no more.
pub const MAX_TASKS: usize = 1000;

const FOLDER: &str = "slurm";
const RUNS: &str = "runs";
const CLUSTERS: &str = "clusters";
const SCRIPT: &str = "job.sh";

pub struct Submission {
    pub name: String,
    dir: PathBuf,
    /// The run of each task.
    pub runs: Vec<RunId>,
    /// The clusters that it was sent to, if not to the local one.
    pub clusters: Option<String>,
}

impl Submission {
    /// All that were ever made of the study in `dir`, oldest first.
    pub fn all(study: &Path) -> anyhow::Result<Vec<Self>> {
        let folder = study.join(FOLDER);
        let entries = match fs::read_dir(&folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.with_context(|| folder.display().to_string())?,
        };
        let mut all = Vec::new();
        for entry in entries {
            let dir = entry?.path();
            match fs::read_to_string(dir.join(RUNS)) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                text => {
                    let text = text.with_context(|| dir.display().to_string())?;
                    let name = dir.file_name().unwrap_or_default().to_string_lossy().into();
                    all.push(Self {
                        name,
                        clusters: fs::read_to_string(dir.join(CLUSTERS)).ok(),
                        dir,
                        runs: text.lines().map(|line| line.to_owned().into()).collect(),
                    });
                }
            }
        }
        all.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(all)
    }

    /// Submits at most [`MAX_TASKS`] runs, of which `jobs` may run at a time. Returns the job's id.
    pub fn make(
        study: &StudyFolder,
        settings: &StudyConfig,
        runs: &[RunId],
        jobs: Option<NonZero<usize>>,
    ) -> anyhow::Result<String> {
        let name = format!("progrs-{}", SystemTime::now().duration_since(UNIX_EPOCH)?.as_nanos());
        let dir = study.path().join(FOLDER).join(&name);
        let write = || {
            fs::create_dir_all(&dir)?;
            fs::write(dir.join(SCRIPT), include_str!("job.sh"))?;
            clusters(&settings.slurm.options)
                .map(|names| fs::write(dir.join(CLUSTERS), names))
                .transpose()?;
            fs::write(dir.join(RUNS), runs.iter().map(|run| format!("{run}\n")).collect::<String>())?;
            File::open(dir.join(RUNS))?.sync_all()
        };
        write().with_context(|| dir.display().to_string())?;
        let limit = jobs.map_or(String::new(), |jobs| format!("%{jobs}"));
        let mut sbatch = Command::new("sbatch");
        // Of an option that is given twice the last counts, and the executor depends on the second lot.
        sbatch.args(resources(&settings.slurm)).args([
            "--parsable",
            "--nodes=1",
            "--ntasks=1",
            "--requeue",
            &format!("--output={}", output_pattern(&dir)),
            "--open-mode=append",
            &format!("--job-name={name}"),
            &format!("--array=0-{}{limit}", runs.len() - 1),
            &format!("--signal=B:USR1@{}", settings.slurm.save_seconds),
        ]);
        sbatch.arg("--chdir").arg(&dir).arg(dir.join(SCRIPT));
        sbatch.args([std::env::current_dir()?, std::env::current_exe()?]);
        sbatch.args(worker::arguments(study.path(), settings.keep));
        // Neither belongs to the node that the run gets.
        sbatch.env_remove("RAYON_NUM_THREADS").env_remove("SBATCH_WAIT");
        // No other submitter can look at the queue until sbatch has ended, even if this one is killed.
        Ok(output_of(sbatch.stdin(study.share_lock()?))?.trim().into())
    }

    /// The exit status of a task's run, once its script has seen it end.
    pub fn status(&self, task: usize) -> Option<i32> {
        fs::read_to_string(self.dir.join(format!("{task}.status"))).ok()?.trim().parse().ok()
    }
}

/// Where Slurm's own messages about each task go. It expands `%` anywhere in the path, and has no way to spell a backslash.
fn output_pattern(dir: &Path) -> String {
    let dir = dir.to_str().filter(|dir| !dir.contains('\\'));
    dir.map_or("/dev/null".into(), |dir| format!("{}/%a.out", dir.replace('%', "%%")))
}

/// What `sbatch` takes for `--clusters`: the last such option, or else its variable.
fn clusters(options: &[String]) -> Option<String> {
    let named = |(at, option): (usize, &String)| {
        let value = ["--clusters", "--cluster", "-M"].into_iter().find_map(|flag| {
            option.strip_prefix(flag).filter(|rest| flag == "-M" || rest.is_empty() || rest.starts_with('='))
        })?;
        if value.is_empty() {
            options.get(at + 1).cloned()
        } else {
            Some(value.trim_start_matches('=').trim().into())
        }
    };
    options.iter().enumerate().rev().find_map(named).or_else(|| std::env::var("SBATCH_CLUSTERS").ok())
}

fn resources(slurm: &SlurmConfig) -> Vec<String> {
    let SlurmConfig { partition, account, time, memory, cpus, gpus, options, .. } = slurm.clone();
    let named = [
        ("partition", partition),
        ("account", account),
        ("time", time),
        ("mem", memory),
        ("cpus-per-task", cpus.map(|cpus| cpus.to_string())),
        ("gres", (gpus > 0).then(|| format!("gpu:{gpus}"))),
    ];
    named
        .into_iter()
        .filter_map(|(name, value)| Some(format!("--{name}={}", value?)))
        .chain(options)
        .collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn clusters_are_found_however_the_option_is_spelled() {
        let clusters = |options: &str| super::clusters(&Vec::from_iter(options.split(' ').map(String::from)));
        for options in [
            "--clusters=a,b",
            "-Ma,b",
            "-M a,b",
            "--cluster a,b",
            "-Mc --clusters=a,b --cluster-constraint=x",
        ] {
            assert_eq!(clusters(options).as_deref(), Some("a,b"), "{options}");
        }
    }
}
