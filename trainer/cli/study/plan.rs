//! All that can be checked of a study before a run starts.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::io::Write;
use std::path::Path;

use anyhow::{Context, bail};
use progrs::engine::check::Check;
use progrs::engine::{Job, Placement, can_learn, prm, settle_precision};
use progrs::study::config::{Design, Keep, Layers};
use progrs::study::run::{self, RunError};
use progrs::study::studies::{Index, RunId, StudyFolder, training_identity};
use progrs::{Config, RewardConfig, Setup};

/// The most stored runs that are listed as not fitting the study.
const MAX_CONFLICTS: usize = 3;

/// A study's runs, seed by seed, so that a study that is cut short has whole pairs.
pub struct Plan {
    pub runs: Vec<Run>,
    /// The bytes that the largest run needs.
    pub memory: usize,
    /// Where any arm puts a model.
    pub placements: Vec<Placement>,
}

pub struct Run {
    pub id: RunId,
    pub arm: String,
    pub config: Config,
    pub finished: bool,
}

impl fmt::Display for Run {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}, seed {}", self.arm, self.config.seed)
    }
}

/// What reading an arm's model, PRM and problems tells.
#[derive(Clone)]
struct Inputs {
    hashes: BTreeMap<String, String>,
    memory: usize,
    placements: Vec<Placement>,
}

impl Plan {
    /// Checks every arm, and every run that `dir` already has. Downloads the weights, so that the runs need not.
    /// `on_gpus` says that other machines will make the runs, on GPUs.
    pub fn check(design: &Design, dir: &Path, on_gpus: bool) -> anyhow::Result<Self> {
        let arms = &design.index.arms;
        let in_arm = |index: usize| format!("in the arm `{}`", arms[index].name);
        let setups = resuming(design, dir).into_iter().enumerate().map(|(index, arm)| {
            let setup = Setup::of(&arm).with_context(|| in_arm(index))?;
            can_learn(&setup.config).with_context(|| in_arm(index))?;
            // Settled here, it is the same for every run, whichever machine makes it.
            Ok(Setup { config: settle_precision(&setup.config, on_gpus)?, ..setup })
        });
        let setups: Vec<Setup> = setups.collect::<anyhow::Result<_>>()?;
        point_out_twins(design, &setups);

        let (mut known, mut inputs) = (BTreeMap::new(), Vec::new());
        for (index, setup) in setups.iter().enumerate() {
            inputs.push(match known.entry(inputs_key(setup)?) {
                Entry::Occupied(entry) => Inputs::clone(entry.get()),
                Entry::Vacant(entry) => {
                    entry.insert(Inputs::of(setup).with_context(|| in_arm(index))?).clone()
                }
            });
        }

        let (mut runs, mut conflicts) = (Vec::new(), Vec::new());
        for &seed in &design.index.seeds {
            for ((arm, setup), inputs) in arms.iter().zip(&setups).zip(&inputs) {
                let (id, config) = (RunId::new(arm, seed), Config { seed, ..setup.config.clone() });
                let finished = match run::is_finished(&id.dir(dir), &config, inputs.hashes.clone()) {
                    Ok(finished) => finished,
                    // That run alone will fail, and say why.
                    Err(RunError::Damaged { .. } | RunError::NotARun { .. } | RunError::Io { .. }) => false,
                    Err(error) => {
                        conflicts.push(describe(error));
                        continue;
                    }
                };
                runs.push(Run { id, arm: arm.name.clone(), config, finished });
            }
        }
        if !conflicts.is_empty() {
            bail!(
                "{} of the stored runs do not fit the study as it is now:\n{}\nChange it back, give the changed arms \
                 new names, or choose another folder with --out",
                conflicts.len(),
                conflicts[..conflicts.len().min(MAX_CONFLICTS)].join("\n")
            );
        }
        let memory = known.values().map(|inputs| inputs.memory).max().unwrap_or(0);
        Ok(Self {
            runs,
            memory,
            placements: known.into_values().flat_map(|inputs| inputs.placements).collect(),
        })
    }

    /// Stores the configs of the unfinished runs and returns those. Prunes the others, as a kill may have come first.
    pub fn prepare(&self, study: &StudyFolder, keep: Keep) -> anyhow::Result<Vec<&Run>> {
        for run in &self.runs {
            if !run.finished {
                study.prepare(&run.id, &run.config)?;
            } else if let Err(error) = run::prune(&run.id.dir(study.path()), keep) {
                tracing::warn!("{error}");
            }
        }
        Ok(self.runs.iter().filter(|run| !run.finished).collect())
    }

    /// Prints a line for each run. `queued` gives the state of one that a cluster has.
    pub fn show(&self, dir: &Path, queued: impl Fn(&Run) -> Option<String>) -> anyhow::Result<()> {
        let width = self.runs.iter().map(|run| run.to_string().chars().count()).max().unwrap_or(0);
        for run in &self.runs {
            let state = match (run.finished, queued(run), run.steps_logged(dir)) {
                (true, ..) => "finished".into(),
                (_, None, 0) => "not started".into(),
                (_, queued, done) => {
                    format!(
                        "{}, at step {done} of {}",
                        queued.unwrap_or("unfinished".into()),
                        run.config.train.steps
                    )
                }
            };
            writeln!(crate::terminal::text()?, "{:width$}  {state}", run.to_string())?;
        }
        Ok(())
    }
}

impl Run {
    /// How far it has come, saved or not.
    pub fn steps_logged(&self, study: &Path) -> usize {
        let metrics = std::fs::read(self.id.dir(study).join(run::Log::Metrics.file_name()));
        metrics.map_or(0, |bytes| bytes.iter().filter(|&&byte| byte == b'\n').count())
    }
}

impl Inputs {
    fn of(setup: &Setup) -> anyhow::Result<Self> {
        let job = Job { inputs: setup.plugin_hashes.clone(), ..Job::prepare(setup.config.clone())? };
        job.trainable()?;
        if job.benchmarks.is_empty() {
            tracing::warn!("with no eval.benchmarks, there will be no held-out accuracy to compare");
        }
        job.files.weights()?;
        let (hashes, prm) = (job.training_fingerprints()?, prm::Plan::of(&job.config.reward)?);
        let (placements, check) = (job.placements()?, Check::of(&job, prm.as_ref())?);
        check.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
        Ok(Self { hashes, placements, memory: check.training_memory.map_or(0, |memory| memory.training()) })
    }
}

/// Each arm, with what it keeps of its own stored runs, or else of the other arms'. So runs that are added to a study
/// can be compared with those that it has.
fn resuming(design: &Design, dir: &Path) -> Vec<Layers> {
    let Index { arms, seeds, .. } = &design.index;
    let stored: Vec<_> = arms
        .iter()
        .map(|arm| seeds.iter().find_map(|&seed| run::stored_config(&RunId::new(arm, seed).dir(dir))))
        .collect();
    let own = |(arm, stored): (&Layers, &Option<_>)| stored.as_ref().map(|stored| arm.kept_from(stored));
    let kept: Vec<_> = design.arms.iter().zip(&stored).map(own).collect();
    let others: Vec<_> = kept.iter().flatten().flatten().cloned().collect();
    design.arms.iter().zip(&kept).map(|(arm, own)| arm.keeping(own.as_ref().unwrap_or(&others))).collect()
}

/// Equal for arms that differ only in how they weigh rewards or update, which most do. Large files are then read once.
fn inputs_key(Setup { config, plugin_hashes, .. }: &Setup) -> serde_json::Result<String> {
    let Config { model, lora, prompt, data, rollout, eval, reward, train, loss, .. } = config;
    let RewardConfig { verifier, scorer, step_separator, .. } = reward;
    let sizes = (train.micro_batch_tokens, train.activation_gib, loss.kl_weight > 0.0);
    let reward = (verifier, scorer, step_separator, reward.runs_scorer());
    serde_json::to_string(&(model, lora, prompt, data, rollout, eval, reward, sizes, plugin_hashes))
}

fn point_out_twins(design: &Design, setups: &[Setup]) {
    let mut seen = BTreeMap::new();
    for (arm, setup) in design.index.arms.iter().zip(setups) {
        let first = *seen.entry(training_identity(&setup.config)).or_insert(&arm.name);
        if *first != arm.name {
            tracing::warn!("the arms `{first}` and `{}` resolve to the same training", arm.name);
        }
    }
}

fn describe(error: RunError) -> String {
    match error {
        RunError::Changed { dir, differences } => format!("  {}: {}", dir.display(), differences.join("; ")),
        error => format!("  {error}"),
    }
}
