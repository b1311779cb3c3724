//! A run watching itself: saying early that it has no signal, why, and what to change.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;

use progrs_core::Outcome;
use progrs_study::run::{Log, Warnings};
use serde_json::Value;

use crate::check::Check;
use crate::prm::Plan;
use crate::rollouts::Rollouts;
use crate::{Error, Job, Metrics, Result};

/// A run is judged by this many of its latest steps.
const WINDOW: usize = 3;
/// With fewer steps than that, a share of rollouts is judged once there are this many.
const ENOUGH_ROLLOUTS: usize = 16;
/// A sample is cut to this many characters from its end, where the answer should be.
const SAMPLE_CHARS: usize = 300;

/// How many of some steps' rollouts had each fault. Excluded ones count only as that.
#[derive(Clone, Copy, Default)]
struct Tally {
    graded: usize,
    cut_off: usize,
    /// Those that came to their own end.
    unanswered: usize,
    right: usize,
    trained_tokens: usize,
}

impl Tally {
    fn of(metrics: &Metrics, rollouts: &Rollouts) -> Self {
        let count = |holds: fn(&Graded) -> bool| graded(rollouts).filter(holds).count();
        Self {
            graded: count(|_| true),
            cut_off: count(|rollout| rollout.cut_off),
            unanswered: count(|rollout| rollout.is_unanswered()),
            right: count(|rollout| rollout.outcome == Outcome::Correct),
            trained_tokens: metrics.trained_tokens,
        }
    }
}

struct Graded<'a> {
    text: &'a str,
    cut_off: bool,
    outcome: Outcome,
}

impl Graded<'_> {
    fn is_unanswered(&self) -> bool {
        self.outcome == Outcome::NoAnswer && !self.cut_off
    }
}

fn graded(rollouts: &Rollouts) -> impl Iterator<Item = Graded<'_>> {
    rollouts.episodes.iter().flat_map(|episode| {
        let all = episode.group.completions.iter().zip(&episode.group.cut_off).zip(&episode.scored.rollouts);
        all.filter_map(|((text, &cut_off), scored)| {
            Some(Graded { text, cut_off, outcome: scored.as_ref().ok()?.assessment.verdict.outcome })
        })
    })
}

/// Something that keeps a run from learning.
struct Finding {
    /// Each kind is said once in a start.
    kind: &'static str,
    /// What was seen, its likely cause, and the keys to change.
    message: String,
    /// Which rollouts show it.
    shown_by: fn(&Graded) -> bool,
}

/// Logs a run's warnings, and keeps them in its folder.
pub(crate) struct Watch<'a> {
    job: &'a Job,
    dir: &'a Path,
    warnings: Warnings,
    recent: VecDeque<Tally>,
    said: Vec<&'static str>,
}

impl<'a> Watch<'a> {
    /// Gives every warning that `progrs check` would.
    pub fn start(job: &'a Job, dir: &'a Path) -> Result<Self> {
        let checked = Check::of(job, Plan::of(&job.config.reward)?.as_ref())?.warnings();
        // Building the pipeline logs the reward's own.
        let own = job.config.reward.warning();
        checked.iter().filter(|&text| Some(text) != own.as_ref()).for_each(|text| tracing::warn!("{text}"));
        let warnings = Warnings { checked, ..Warnings::read(dir) };
        warnings.write(dir)?;
        Ok(Self { job, dir, warnings, recent: VecDeque::new(), said: Vec::new() })
    }

    /// Looks at a step that has been logged.
    pub fn step(&mut self, metrics: &Metrics, rollouts: &Rollouts) {
        self.warn_of_omissions(metrics, rollouts);
        self.recent.push_front(Tally::of(metrics, rollouts));
        self.recent.truncate(WINDOW);
        for Finding { kind, message, shown_by } in self.findings(metrics.step == self.job.config.train.steps)
        {
            if self.said.contains(&kind) {
                continue;
            }
            self.said.push(kind);
            let sample = graded(rollouts).find(shown_by).map_or(String::new(), |rollout| {
                let start = rollout.text.char_indices().rev().nth(SAMPLE_CHARS).map_or(0, |(at, _)| at);
                format!(" One of them{}: {:?}", if start > 0 { " ends" } else { "" }, &rollout.text[start..])
            });
            self.warn(kind, format!("step {}: {message}{sample}", metrics.step));
        }
    }

    fn findings(&self, is_last: bool) -> Vec<Finding> {
        let sum = |of: fn(&Tally) -> usize| self.recent.iter().map(of).sum::<usize>();
        let [graded, cut_off, unanswered, right] =
            [sum(|t| t.graded), sum(|t| t.cut_off), sum(|t| t.unanswered), sum(|t| t.right)];
        let is_whole = is_last || self.recent.len() == WINDOW;
        let is_most = |count: usize| (is_whole || graded >= ENOUGH_ROLLOUTS) && 2 * count > graded;
        let rollout = &self.job.config.rollout;

        let mut findings = Vec::new();
        // Where the config asks for rollouts of one length, every one is cut off.
        let is_cut = is_most(cut_off) && rollout.min_new_tokens < rollout.max_new_tokens;
        if is_cut {
            let positions = self.job.architecture.max_positions;
            let message = format!(
                "{cut_off} of the last {graded} rollouts were cut off at the length limit. If they need more room, raise \
                 rollout.max_new_tokens from {} (the model has {positions} positions, the prompt's included). If they \
                 run on after their answer, set rollout.stop.",
                rollout.max_new_tokens
            );
            findings.push(Finding { kind: "cut_off", message, shown_by: |rollout| rollout.cut_off });
        }
        if unanswered > 0 && is_most(unanswered + if is_cut { 0 } else { cut_off }) {
            let message = format!(
                "{unanswered} of the last {graded} rollouts ended with no answer that the verifier `{}` finds. The model \
                 probably does not know the form: show it with prompt.examples = 4, ask for it in prompt.system, or \
                 lower rollout.temperature.",
                self.job.config.reward.verifier.name
            );
            findings.push(Finding {
                kind: "no_answer",
                message,
                shown_by: |rollout| rollout.is_unanswered(),
            });
        }
        let is_idle = sum(|tally| tally.trained_tokens) == 0;
        if is_whole && (is_idle || right == 0) {
            let cause = match right {
                _ if graded == 0 => {
                    "a component failed on every rollout; reward.on_error = \"stop\" says why."
                }
                0 => {
                    "no rollout was right. If their answers are found and whole, the problems are too hard: give \
                     prompt.examples, or use an easier data.train, a larger model.id or a larger rollout.group_size."
                }
                _ if right == graded => {
                    "every rollout was right. Use a harder data.train, or raise rollout.temperature."
                }
                _ => {
                    "each group had one outcome. Raise rollout.temperature or rollout.group_size, or set rollout.resample_rounds."
                }
            };
            let (kind, seen) = match is_idle {
                true => ("no_gradient", "no gradient has flowed"),
                false => ("none_right", "only process scores have given a gradient"),
            };
            let span =
                if self.recent.len() == 1 { "step".into() } else { format!("{} steps", self.recent.len()) };
            let message = format!("{seen} in the last {span}, as {cause}");
            findings.push(Finding { kind, message, shown_by: |_| true });
        }
        findings
    }

    fn warn_of_omissions(&mut self, metrics: &Metrics, rollouts: &Rollouts) {
        let Metrics { step, excluded, skipped_prompts, bad_gold, .. } = *metrics;
        let mut results = rollouts.episodes.iter().flat_map(|episode| &episode.scored.rollouts);
        if let Some(failure) = results.find_map(|result| result.as_ref().err()) {
            self.warn(
                "excluded",
                format!("step {step} left out {excluded} of its rollouts; the first because {failure}"),
            );
        }
        if skipped_prompts > 0 {
            tracing::warn!(
                "step {step} passed over {skipped_prompts} prompts; see rollout.max_prompt_tokens"
            );
        }
        if bad_gold > 0 {
            self.warn(
                "bad_gold",
                format!("step {step} has {bad_gold} rollouts whose gold cannot be read; see `progrs check`"),
            );
        }
    }

    /// Failing to keep a warning is no reason to stop a run.
    fn warn(&mut self, kind: &str, text: String) {
        tracing::warn!("{text}");
        if !self.warnings.watched.contains_key(kind) {
            self.warnings.watched.insert(kind.into(), text);
            self.warnings.write(self.dir).unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }
}

/// Refuses the finished run in `dir` if its log has every step, and none trained a token.
pub(crate) fn require_training(dir: &Path, job: &Job) -> Result<()> {
    let steps = job.config.train.steps;
    let lines = File::open(dir.join(Log::Metrics.file_name()))
        .into_iter()
        .flat_map(|log| BufReader::new(log).lines());
    let is_idle =
        |line: &String| serde_json::from_str::<Value>(line).is_ok_and(|line| line["trained_tokens"] == 0);
    match lines.map_while(Result::ok).take_while(is_idle).count() == steps {
        true => Err(Error::NothingTrained { dir: dir.into(), steps }),
        false => Ok(()),
    }
}
