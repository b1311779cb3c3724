//! What can be said of a job before its weights load.

use progrs_core::Component;
use progrs_core::verifiers::{GoldKind, Math};
use progrs_model::Device;
use progrs_study::Config;
use progrs_study::problems::{Problem, ProblemIndex, ProblemSet};
use rayon::prelude::*;
use serde_json::Value;

use crate::memory::{Estimate, Workload};
use crate::prm::Plan;
use crate::{Job, Result, eval};

/// A job's problems as the model and the verifier will meet them, and the memory that it needs.
#[derive(Clone, Debug)]
pub struct Check {
    /// `data.train`.
    pub train: Option<SetCheck>,
    /// `eval.benchmarks`.
    pub benchmarks: Vec<SetCheck>,
    /// The prompt of the first problem, if there is one.
    pub prompt: Option<String>,
    /// The memory for training, on the policy's device, if there are problems to train on.
    pub training_memory: Option<Estimate>,
    /// The bytes for evaluating alone, if there are benchmarks.
    pub evaluation_memory: Option<usize>,
    /// The bytes that training writes, if there are problems to train on.
    pub disk: Option<Disk>,
    /// What its user should know of the settings. The sets have findings of their own.
    pub cautions: Vec<String>,
}

/// The most that a run's folder holds, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Disk {
    /// Those that are kept, and the one that is being written.
    pub checkpoints: usize,
    /// `model/`.
    pub model: usize,
    /// `rollouts.jsonl`, if every rollout reaches the length limit.
    pub logs: usize,
}

impl Disk {
    fn of(job: &Job, memory: &Estimate) -> Self {
        /// A token's text, and a rollout's numbers.
        const TOKEN: usize = 4;
        const ROLLOUT: usize = 400;
        let Config { train, rollout, .. } = &job.config;
        let held = (train.keep_checkpoints + 1).min(train.steps.div_ceil(train.checkpoint_every));
        let rollouts = train.steps * rollout.prompts_per_step * rollout.group_size;
        // A checkpoint has the weights in the gradients' place, beside both moments.
        Self {
            checkpoints: held.saturating_mul(memory.optimizer),
            model: memory.optimizer / 3,
            logs: rollouts.saturating_mul(ROLLOUT + TOKEN * rollout.max_new_tokens),
        }
    }
}

/// What was found in one set of problems.
#[derive(Clone, Debug)]
pub struct SetCheck {
    /// The set's name.
    pub name: String,
    /// Each problem's prompt length in tokens.
    pub prompt_tokens: Vec<usize>,
    /// The rows with an empty gold.
    pub skipped: usize,
    /// What its user should know.
    pub findings: Vec<Finding>,
}

/// Something that holds for some of a set's problems.
#[derive(Clone, Debug)]
pub struct Finding {
    /// What holds, and what follows from it.
    pub what: String,
    /// For how many problems.
    pub count: usize,
    /// The first three, each with its number in the set, from 1.
    pub examples: Vec<(usize, Problem)>,
}

impl Check {
    /// Renders and tokenises every prompt, reads every gold, and looks for training problems in the benchmarks.
    /// `prm` is the plan of the job's PRM, if it has one.
    pub fn of(job: &Job, prm: Option<&Plan>) -> Result<Self> {
        let train = job.problems.as_ref().map(|set| check_training(job, set)).transpose()?;
        let trained = ProblemIndex::new(job.problems.as_ref().map_or(&[], |set| &set.problems));
        let benchmarks = job.benchmarks.iter().map(|set| check_benchmark(job, set, &trained));
        let benchmarks: Vec<SetCheck> = benchmarks.collect::<Result<_>>()?;
        let first = job.problems.iter().chain(&job.benchmarks).flat_map(|set| &set.problems).next();
        let prompt = first.map(|first| job.prompter.prompt(first)).transpose()?.map(|prompt| prompt.text);

        let drawn = train
            .iter()
            .flat_map(|set| &set.prompt_tokens)
            .filter(|&&tokens| tokens <= job.max_prompt_tokens());
        let training_memory = drawn
            .max()
            .map(|&longest| job.training_footprint(prm).estimate(Workload::step(&job.config, longest)));
        let asked =
            benchmarks.iter().flat_map(|set| &set.prompt_tokens).filter(|&&tokens| eval::fits(job, tokens));
        let evaluation_memory = asked.max().map(|&longest| {
            let prompts = job.benchmarks.iter().map(|set| set.problems.len()).sum();
            let estimate = job.footprint().estimate(Workload {
                prompts,
                rollouts: prompts * job.config.eval.samples,
                prompt_tokens: longest,
                new_tokens: eval::sampling(job).max_new_tokens,
            });
            estimate.weights + estimate.sampling
        });
        let disk = training_memory.as_ref().map(|memory| Disk::of(job, memory));
        let cautions = cautions(job, prm, training_memory);
        Ok(Self { train, benchmarks, prompt, training_memory, evaluation_memory, disk, cautions })
    }

    /// Its cautions and every set's findings, a line each.
    pub fn warnings(&self) -> Vec<String> {
        let mut lines = self.cautions.clone();
        for SetCheck { name, prompt_tokens, skipped, findings } in self.train.iter().chain(&self.benchmarks) {
            lines
                .extend((*skipped > 0).then(|| format!("{name}: empty gold: skipped ({skipped} more rows)")));
            let line = |Finding { what, count, .. }: &Finding| {
                format!("{name}: {what} ({count} of {} problems)", prompt_tokens.len())
            };
            lines.extend(findings.iter().map(line));
        }
        lines
    }
}

fn cautions(job: &Job, prm: Option<&Plan>, memory: Option<Estimate>) -> Vec<String> {
    let Config { prompt, reward, train, .. } = &job.config;
    let mut lines = Vec::from_iter(reward.warning());
    lines.extend(prm.and_then(|prm| prm.warning(reward)));
    lines.extend(job.prompter.template.unknown.iter().map(|name| {
        format!("prompt.template has `{{{name}}}`, which is left as it is, as no problem has such a column")
    }));
    lines.extend(job.prompter.unread_variables.iter().map(|name| {
        format!(
            "prompt.template_variables.{name} has no effect, as the model's chat template does not read it"
        )
    }));
    if prompt.examples == 0 && prompt.examples_from.is_some() {
        lines.push("prompt.examples_from has no effect, as prompt.examples is 0".into());
    }
    if memory.is_some() && train.learning_rate == 0.0 {
        lines.push("train.learning_rate is 0, so the weights do not change".into());
    }
    if let (Some(memory), Ok(Device::Cuda(card))) = (memory, job.placement().device())
        && memory.training() > card.memory
    {
        let [needed, had] = [memory.training(), card.memory].map(|bytes| bytes >> 30);
        lines.push(format!(
            "training needs about {needed} GiB, and the GPU has {had}; docs/gpu.md says what to lower"
        ));
    }
    lines
}

impl SetCheck {
    fn new(job: &Job, set: &ProblemSet) -> Result<Self> {
        let length = |problem: &Problem| Ok(job.prompter.prompt(problem)?.ids.len());
        let prompt_tokens = set.problems.par_iter().map(length).collect::<Result<_>>()?;
        let mut check =
            Self { name: set.name.clone(), prompt_tokens, skipped: set.skipped.count, findings: Vec::new() };
        // Any other verifier would have to be built to be asked, and that may load a model.
        if job.config.reward.verifier.name == Math::NAME {
            let kinds: Vec<GoldKind> =
                set.problems.par_iter().map(|problem| Math::gold_kind(&problem.answer)).collect();
            let unreadable = "unreadable gold: no answer is ever right";
            check.note(set, unreadable.into(), |index, _| kinds[index] == GoldKind::Unreadable);
            let text = "gold unreadable as mathematics: only the same text matches";
            check.note(set, text.into(), |index, _| kinds[index] == GoldKind::Text);
        }
        for column in job.prompter.template.columns() {
            let what = format!("no `{column}`: its place in prompt.template is left empty");
            check.note(set, what, |index, _| set.problems[index].column(column).is_none_or(Value::is_null));
        }
        Ok(check)
    }

    /// Adds a finding if it `holds` for any problem's index and prompt length.
    fn note(&mut self, set: &ProblemSet, what: String, holds: impl Fn(usize, usize) -> bool) {
        let found = || (0..set.problems.len()).filter(|&index| holds(index, self.prompt_tokens[index]));
        let examples: Vec<_> =
            found().take(3).map(|index| (index + 1, set.problems[index].clone())).collect();
        if !examples.is_empty() {
            self.findings.push(Finding { what, count: found().count(), examples });
        }
    }

    /// Notes the prompts of more than `longest` tokens, and those that leave less than `new_tokens` of room.
    fn note_lengths(&mut self, job: &Job, set: &ProblemSet, longest: usize, fate: &str, new_tokens: usize) {
        self.note(set, format!("prompt too long, over {longest} tokens: {fate}"), |_, tokens| {
            tokens > longest
        });
        let positions = job.architecture.max_positions;
        let cramped = format!(
            "no room for {new_tokens} new tokens in the model's {positions} positions: cut off early"
        );
        self.note(set, cramped, |_, tokens| tokens <= longest && tokens + new_tokens > positions);
    }
}

fn check_training(job: &Job, set: &ProblemSet) -> Result<SetCheck> {
    let mut check = SetCheck::new(job, set)?;
    check.note_lengths(
        job,
        set,
        job.max_prompt_tokens(),
        "left out of training",
        job.config.rollout.max_new_tokens,
    );
    Ok(check)
}

fn check_benchmark(job: &Job, set: &ProblemSet, trained: &ProblemIndex) -> Result<SetCheck> {
    let mut check = SetCheck::new(job, set)?;
    let longest = job.architecture.max_positions - 1;
    check.note_lengths(job, set, longest, "counted as wrong", eval::sampling(job).max_new_tokens);
    let shared = trained.shared(&set.problems);
    let overlap = "overlap with the training problems: the score is not held out";
    check.note(set, overlap.into(), |index, _| shared.binary_search(&index).is_ok());
    Ok(check)
}
