//! Everything about a run that can be settled before weights load.

use std::collections::BTreeMap;

use progrs_core::centering::{CorrectZscore, PerOutcome};
use progrs_core::{Component, Group};
use progrs_model::{Architecture, LoraSpec, ModelFiles, Precision, Sampling};
use progrs_study::problems::{Problem, ProblemSet};
use progrs_study::{Config, config};

use crate::memory::Footprint;
use crate::prm::Plan;
use crate::{Completion, Error, Placement, Prompter, Result};

/// A config, with its model found and its problems read.
pub struct Job {
    /// The resolved config.
    pub config: Config,
    /// The model's files. Its weights may still have to be downloaded.
    pub files: ModelFiles,
    /// The model's sizes.
    pub architecture: Architecture,
    /// The tokenizer and prompt.
    pub prompter: Prompter,
    /// `data.train`, if the config has it.
    pub problems: Option<ProblemSet>,
    /// `eval.benchmarks`.
    pub benchmarks: Vec<ProblemSet>,
    /// Hashes of further inputs, such as plugins, by name. A run is not resumed if one has changed.
    pub inputs: BTreeMap<String, String>,
}

impl Job {
    /// Reads the problems, and the model's config and tokenizer.
    pub fn prepare(config: Config) -> Result<Self> {
        let problems = config.data.train.as_ref().map(|source| source.load()).transpose()?;
        let benchmarks = config.eval.load()?;
        let files = ModelFiles::locate(&config.model.id, &config.model.revision)?;
        let architecture = files.architecture()?;
        let prompter = Prompter::new(&files, &config, problems.iter().chain(&benchmarks))?;
        Ok(Self { config, files, architecture, prompter, problems, benchmarks, inputs: BTreeMap::new() })
    }

    /// The training problems, or why this job cannot be trained.
    pub fn trainable(&self) -> Result<&ProblemSet> {
        let refuse = |message: &str| Err(Error::Invalid(message.into()));
        let Config { reward, lora, .. } = &self.config;
        let Some(set) = self.problems.as_ref().filter(|set| !set.problems.is_empty()) else {
            return refuse("there is nothing to train on: set data.train to a file of problems");
        };
        if reward.runs_scorer() && reward.scorer.name == "recorded" {
            return refuse(
                "new rollouts have no recorded scores: set reward.scorer.type (`progrs plugin list` shows the \
                 scorers), or set reward.lambda_prm = 0 to train on outcomes alone",
            );
        }
        if lora.rank > 0 && self.files.adapter()?.is_some() {
            return refuse(
                "model.id is an adapter, and a second one cannot be saved on top of it: merge it, or set lora.rank = 0",
            );
        }
        for problem in &set.problems {
            if self.fits(&self.prompter.prompt(problem)?.ids) {
                return Ok(set);
            }
        }
        refuse(&format!(
            "every training prompt has over {} tokens; see rollout.max_prompt_tokens",
            self.max_prompt_tokens()
        ))
    }

    /// The longest prompt that training draws: the config's limit, or the model's if that is lower.
    pub fn max_prompt_tokens(&self) -> usize {
        self.config.rollout.max_prompt_tokens.min(self.architecture.max_positions - 1)
    }

    pub(crate) fn fits(&self, prompt: &[u32]) -> bool {
        (1..=self.max_prompt_tokens()).contains(&prompt.len())
    }

    /// What `model.device` and `model.precision` mean on this machine.
    pub fn placement(&self) -> Placement {
        Placement::new("model.device", self.config.model.device, self.config.model.precision)
    }

    /// Those of the policy, and of any PRM that the scorer loads.
    pub fn placements(&self) -> Result<Vec<Placement>> {
        Ok([self.placement()].into_iter().chain(Plan::placement_of(&self.config.reward)?).collect())
    }

    /// Refuses a job whose policy or PRM is to run on a device that is not here.
    pub fn find_devices(&self) -> Result<()> {
        self.placements()?.into_iter().try_for_each(|placement| placement.device().map(drop))
    }

    /// The precision of its [`placement`](Self::placement).
    pub fn precision(&self) -> Precision {
        self.placement().precision
    }

    /// The adapter that is trained; `None` if all weights are.
    pub fn lora(&self) -> Option<LoraSpec> {
        let config::LoraConfig { rank, alpha, targets } = self.config.lora.clone();
        (rank > 0).then(|| LoraSpec { rank, alpha: alpha.unwrap_or(2.0 * rank as f64), targets })
    }

    /// The policy's memory when it is only sampled from.
    pub(crate) fn footprint(&self) -> Footprint<'_> {
        Footprint::frozen(&self.config, &self.architecture, self.placement())
    }

    /// The same in training, where `prm` is the plan of the scorer's PRM.
    pub(crate) fn training_footprint(&self, prm: Option<&Plan>) -> Footprint<'_> {
        let beside = |prm: &&Plan| prm.placement.is_some_and(|theirs| theirs.gpu == self.placement().gpu);
        self.footprint().trained(prm.filter(beside).and_then(|prm| prm.memory).unwrap_or(0))
    }

    /// How training rollouts are sampled. A [`Policy`](crate::Policy) lowers the batch size to what suits its device.
    pub fn sampling(&self) -> Sampling {
        let rollout = &self.config.rollout;
        Sampling {
            temperature: rollout.temperature as f32,
            top_p: rollout.top_p as f32,
            min_new_tokens: rollout.min_new_tokens,
            max_new_tokens: rollout.max_new_tokens,
            stop_ids: self.prompter.stop_ids().to_vec(),
            batch_size: rollout.batch_size.unwrap_or(usize::MAX),
        }
    }

    /// What the policy wrote for a problem, as the reward pipeline takes it.
    pub(crate) fn group(&self, problem: &Problem, completions: &[Completion]) -> Group {
        Group {
            cut_off: completions.iter().map(|completion| completion.generation.cut_off).collect(),
            open_think: self.prompter.opens_think(),
            ..problem.group(completions.iter().map(|completion| &completion.text))
        }
    }

    /// The hashes that a run's manifest holds. Downloads the weights if need be.
    pub(crate) fn fingerprints(&self) -> Result<BTreeMap<String, String>> {
        let mut hashes = self.inputs.clone();
        hashes.insert("model".into(), self.files.fingerprint()?);
        let has_own_examples = self.config.prompt.examples_from.is_some();
        hashes.extend(
            self.prompter.examples.hash().filter(|_| has_own_examples).map(|hash| ("examples".into(), hash)),
        );
        hashes.extend(self.problems.iter().map(|set| ("data".into(), set.hash.clone())));
        hashes
            .extend(self.benchmarks.iter().map(|set| (format!("benchmark {}", set.name), set.hash.clone())));
        Ok(hashes)
    }

    /// The hashes that a training run is held to: of the model, the problems, [`inputs`](Self::inputs) and any PRM
    /// that the scorer loads. Downloads the weights if need be.
    pub fn training_fingerprints(&self) -> Result<BTreeMap<String, String>> {
        let prm = Plan::of(&self.config.reward)?;
        let mut hashes = self.fingerprints()?;
        hashes.extend(prm.map(|prm| prm.fingerprint()).transpose()?.flatten());
        Ok(hashes)
    }
}

/// Refuses settings under which every advantage is 0, whatever is sampled.
pub fn can_learn(config: &Config) -> Result<()> {
    let Config { rollout, reward, .. } = config;
    let cause = match &*reward.centering.name {
        _ if rollout.group_size > 1 => return Ok(()),
        _ if rollout.resample_rounds > 0 => "rollout.resample_rounds drops every group of one outcome",
        _ if reward.lambda_prm == 0.0 => "reward.lambda_prm is 0",
        PerOutcome::NAME | CorrectZscore::NAME => "this reward.centering leaves nothing of its process score",
        _ => return Ok(()),
    };
    Err(Error::Invalid(format!(
        "rollout.group_size is 1, which can give no gradient: a lone rollout has no outcome advantage, and {cause}"
    )))
}
