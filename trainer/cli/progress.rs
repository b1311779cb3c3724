//! Showing what the engine is doing: a line for each step, and on a terminal a bar below those.

use std::path::Path;
use std::sync::{Mutex, OnceLock};

use indicatif::{HumanDuration, ProgressBar};
use progrs::engine::{self, Ending, Event, Job, Metrics, Monitor, Stage};

use crate::interrupt::Interrupt;
use crate::pace::Pace;
use crate::terminal;

/// Follows a run in `dir` to its end. A signal has it saved, and then ends the process.
pub fn of_training(
    job: &Job,
    dir: &Path,
    train: impl FnOnce(&dyn Monitor) -> engine::Result<Ending>,
) -> anyhow::Result<Ending> {
    let progress = Training { job, bar: Mutex::new(None), interrupt: Interrupt::default() };
    let ending = train(&progress);
    progress.with_bar(|bar, _| bar.finish_and_clear());
    let ending = ending?;
    match ending {
        Ending::Finished => {}
        Ending::AlreadyFinished => tracing::info!(
            "this run is already finished, and its model is in {}; raise train.steps to go on, or choose another --out",
            dir.join("model").display()
        ),
        Ending::Stopped(step) => {
            tracing::info!("stopped after step {step}; the same command resumes");
            progress.interrupt.exit();
        }
    }
    Ok(ending)
}

/// Follows work that only samples.
pub fn of_sampling<T>(sample: impl FnOnce(&dyn Monitor) -> T) -> T {
    let progress = Sampling::default();
    let result = sample(&progress);
    progress.0.get().inspect(|bar| bar.finish_and_clear());
    result
}

struct Training<'a> {
    job: &'a Job,
    /// The bar of the current stage, once one has started, and how fast that goes.
    bar: Mutex<Option<(ProgressBar, Pace)>>,
    interrupt: Interrupt,
}

impl Training<'_> {
    fn with_bar(&self, draw: impl FnOnce(&ProgressBar, &mut Pace)) {
        if let Ok(Some((bar, pace))) = self.bar.lock().as_deref_mut() {
            draw(bar, pace);
        }
    }

    fn start(&self, stage: Stage, dir: &Path, done: usize, steps: usize) {
        let config = &self.job.config;
        let (doing, model) = match stage {
            Stage::Policy => ("training", &*config.model.id),
            Stage::Labels => ("labelling", "the policy's solutions"),
            Stage::Prm => ("training", "the PRM"),
        };
        let verb = if done == 0 { doing.into() } else { format!("resuming after step {done}:") };
        tracing::info!("{verb} {model} in {}, {}", dir.display(), self.job.placement());
        self.with_bar(|bar, _| bar.finish_and_clear());
        let bar = terminal::progress_bar("step", steps as u64).with_position(done as u64);
        let evaluates = stage != Stage::Labels && !config.eval.benchmarks.is_empty();
        let pace = Pace::new(done, steps, evaluates.then_some(config.eval.every));
        let is_first = self.bar.lock().is_ok_and(|mut slot| slot.replace((bar, pace)).is_none());
        // Until now there was nothing to save, and a signal simply ended the process.
        if is_first && let Err(error) = self.interrupt.catch() {
            tracing::warn!("Ctrl-C will stop without saving: {error}");
        }
    }

    fn advance(&self, seconds: f64, summary: String) {
        self.with_bar(|bar, pace| {
            pace.step(seconds);
            bar.inc(1);
            let line = format!(
                "step {}/{}: {summary}, {}",
                bar.position(),
                bar.length().unwrap_or(0),
                time_left(pace)
            );
            tracing::info!("{}", line.trim_end_matches([',', ' ']));
        });
    }
}

impl Monitor for Training<'_> {
    fn observe(&self, event: Event) {
        let show = |doing: String| self.with_bar(|bar, pace| bar.set_message(time_left(pace) + &doing));
        match event {
            Event::Started { stage, dir, done, steps } => self.start(stage, dir, done, steps),
            Event::Sampled { done, total } => show(format!("sampled {done}/{total}")),
            Event::Updated { done, total } => show(format!("update {}/{total}", done + 1)),
            Event::Step(metrics) => self.advance(metrics.step_seconds, summarise(metrics)),
            Event::Labelled(metrics) => self.advance(
                metrics.step_seconds,
                format!(
                    "{} of {} solutions right, {} continuations",
                    metrics.right, metrics.solutions, metrics.continuations
                ),
            ),
            Event::Fitted(metrics) => {
                self.advance(metrics.step_seconds, format!("{} {:.4}", metrics.objective, metrics.loss))
            }
            _ => {}
        }
    }

    fn should_stop(&self) -> bool {
        self.interrupt.is_requested()
    }
}

/// Nothing, or the time and a comma.
fn time_left(pace: &Pace) -> String {
    pace.left().map_or(String::new(), |left| format!("about {} left, ", HumanDuration(left)))
}

fn summarise(metrics: &Metrics) -> String {
    let rate = metrics.sampled_tokens as f64 / metrics.step_seconds;
    match metrics.accuracy.zip(metrics.mean_length) {
        Some((accuracy, length)) => {
            let faults = [("cut off", metrics.cut_off), ("no answer", metrics.no_answer)];
            let fault = |(name, share): (_, Option<f64>)| {
                share.filter(|&share| share > 0.0).map(|share| format!("{name} {:.0}%, ", 100.0 * share))
            };
            let faults: String = faults.into_iter().filter_map(fault).collect();
            format!("accuracy {:.0}%, {faults}length {length:.0}, {rate:.0} tokens/s", 100.0 * accuracy)
        }
        None => format!("every rollout excluded, {rate:.0} tokens/s"),
    }
}

/// A bar that appears once there is something to sample. Without a terminal, a log line for each tenth.
#[derive(Default)]
struct Sampling(OnceLock<ProgressBar>);

impl Monitor for Sampling {
    fn observe(&self, event: Event) {
        if let Event::Sampled { done, total } = event {
            let bar = self.0.get_or_init(|| terminal::progress_bar("sampling", total as u64));
            if bar.is_hidden() && 10 * done / total > 10 * bar.position() as usize / total {
                tracing::info!("sampled {done} of {total} completions");
            }
            bar.set_length(total as u64);
            bar.set_position(done as u64);
            bar.set_message(if done > 0 {
                format!("about {} left", HumanDuration(bar.eta()))
            } else {
                String::new()
            });
        }
    }
}
