//! `progrs train`

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use indicatif::ProgressBar;
use progrs::engine::{self, Ending, Event, Job, Metrics, Monitor};

use crate::config_args::ConfigArgs;
use crate::interrupt::Interrupt;
use crate::terminal;

/// Train a model. The same command again resumes.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
    /// The run folder [default: runs/NAME, after the config]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let setup = self.config.load()?;
        let dir = self.out.unwrap_or_else(|| Path::new("runs").join(&setup.name));
        let mut job = Job::prepare(setup.config.clone())?;
        job.inputs = setup.plugin_hashes.clone();
        let progress =
            Progress { job: &job, dir: &dir, bar: Mutex::new(None), interrupt: Interrupt::default() };
        let ending = engine::train(&job, || setup.pipeline(), &dir, &progress);
        progress.with_bar(|bar, _| bar.finish_and_clear());
        let model = dir.join("model");
        match ending? {
            Ending::Finished => tracing::info!("finished; the model is in {}", model.display()),
            Ending::AlreadyFinished => tracing::info!(
                "this run is already finished, and its model is in {}; raise train.steps to go on, or choose another --out",
                model.display()
            ),
            Ending::Stopped(step) => {
                tracing::info!("stopped after step {step}; the same command resumes");
                progress.interrupt.exit();
            }
        }
        Ok(())
    }
}

struct Progress<'a> {
    job: &'a Job,
    dir: &'a Path,
    /// The bar, once training has started, and the last step's summary.
    bar: Mutex<Option<(ProgressBar, String)>>,
    interrupt: Interrupt,
}

impl Progress<'_> {
    fn with_bar(&self, draw: impl FnOnce(&ProgressBar, &mut String)) {
        if let Ok(Some((bar, summary))) = self.bar.lock().as_deref_mut() {
            draw(bar, summary);
        }
    }

    fn start(&self, step: usize) {
        let (config, instructions) = (&self.job.config, progrs::model::instruction_set());
        let verb = if step == 0 { "training".into() } else { format!("resuming after step {step}:") };
        let (precision, threads) = (self.job.precision(), rayon::current_num_threads());
        tracing::info!(
            "{verb} {} in {} ({precision:?}, {instructions}, {threads} threads)",
            config.model.id,
            self.dir.display()
        );
        // Until now there was nothing to save, and a signal simply ended the process.
        if let Err(error) = self.interrupt.catch() {
            tracing::warn!("Ctrl-C will stop without saving: {error}");
        }
        let bar = terminal::progress_bar("step", config.train.steps as u64).with_position(step as u64);
        bar.reset_eta();
        if let Ok(mut slot) = self.bar.lock() {
            *slot = Some((bar, String::new()));
        }
    }
}

impl Monitor for Progress<'_> {
    fn observe(&self, event: Event) {
        let show =
            |doing: String| self.with_bar(|bar, summary| bar.set_message(format!("{summary} {doing}")));
        match event {
            Event::Started(step) => self.start(step),
            Event::Sampled { done, total } => show(format!("(sampled {done}/{total})")),
            Event::Updated { done, total } => show(format!("(update {}/{total})", done + 1)),
            Event::Step(metrics) => self.with_bar(|bar, summary| {
                *summary = summarise(metrics);
                bar.inc(1);
                if bar.is_hidden() {
                    tracing::info!("step {}/{}: {summary}", metrics.step, self.job.config.train.steps);
                }
            }),
            _ => {}
        }
    }

    fn should_stop(&self) -> bool {
        self.interrupt.is_requested()
    }
}

fn summarise(metrics: &Metrics) -> String {
    let rate = metrics.sampled_tokens as f64 / metrics.step_seconds;
    match metrics.accuracy.zip(metrics.mean_length) {
        Some((accuracy, length)) => {
            format!("accuracy {:.0}%, length {length:.0}, {rate:.0} tokens/s", 100.0 * accuracy)
        }
        None => format!("every rollout excluded, {rate:.0} tokens/s"),
    }
}
