//! What can be said of a job before its weights load.

use progrs_core::Component;
use progrs_core::verifiers::{GoldKind, Math};
use progrs_study::problems::{Problem, ProblemIndex, ProblemSet};
use rayon::prelude::*;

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
    pub fn of(job: Job, prm: Option<&Plan>) -> Result<Self> {
        let train = job.problems.as_ref().map(|set| check_training(&job, set)).transpose()?;
        let trained = ProblemIndex::new(job.problems.as_ref().map_or(&[], |set| &set.problems));
        let benchmarks = job.benchmarks.iter().map(|set| check_benchmark(&job, set, &trained));
        let benchmarks: Vec<SetCheck> = benchmarks.collect::<Result<_>>()?;
        let first = job.problems.iter().chain(&job.benchmarks).flat_map(|set| &set.problems).next();
        let prompt =
            first.map(|first| job.prompter.prompt(&first.problem)).transpose()?.map(|prompt| prompt.text);

        let drawn = train
            .iter()
            .flat_map(|set| &set.prompt_tokens)
            .filter(|&&tokens| tokens <= job.max_prompt_tokens());
        let training_memory = drawn
            .max()
            .map(|&longest| job.training_footprint(prm).estimate(Workload::step(&job.config, longest)));
        let asked =
            benchmarks.iter().flat_map(|set| &set.prompt_tokens).filter(|&&tokens| eval::fits(&job, tokens));
        let evaluation_memory = asked.max().map(|&longest| {
            let prompts = job.benchmarks.iter().map(|set| set.problems.len()).sum();
            let estimate = job.footprint().estimate(Workload {
                prompts,
                rollouts: prompts * job.config.eval.samples,
                prompt_tokens: longest,
                new_tokens: eval::sampling(&job).max_new_tokens,
            });
            estimate.weights + estimate.sampling
        });
        Ok(Self { train, benchmarks, prompt, training_memory, evaluation_memory })
    }
}

impl SetCheck {
    fn new(job: &Job, set: &ProblemSet) -> Result<Self> {
        let length = |problem: &Problem| Ok(job.prompter.prompt(&problem.problem)?.ids.len());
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
