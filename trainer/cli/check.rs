//! `progrs check`

use std::io::Write;
use std::path::Path;

use progrs::engine::check::{Check, Disk, SetCheck};
use progrs::engine::prm::Plan;
use progrs::engine::{self, Job, prm_training};
use progrs::scorers::Recorded;
use progrs::{Component, Kind, RewardConfig};

use crate::config_args::ConfigArgs;
use crate::terminal::{excerpt, printable};

/// Find what would fail before weights load, and show a prompt and the memory and disk that it needs
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArgs,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let job = Job::prepare(self.config.load()?.config)?;
        // A folder's weights cost nothing to find. A hub model's, or an adapter's base, would be downloaded.
        if Path::new(&job.config.model.id).is_dir() && job.files.adapter()?.is_none() {
            job.files.weights()?;
        }
        let trainable = trainable(&job);
        let devices = job.find_devices();
        let (model, placement) = (&job.architecture, job.placement());
        let mut report = format!(
            "model      {}: {} layers of width {}, {} positions, {placement}\nreward     {}\n",
            job.config.model.id,
            model.layers,
            model.hidden_size,
            model.max_positions,
            reward(&job.config.reward),
        );
        let prm = Plan::of(&job.config.reward)?;
        report.extend(prm.as_ref().map(describe_prm));
        report += &findings(&Check::of(&job, prm.as_ref())?);
        let written = crate::terminal::text()?.write_all(report.as_bytes());
        trainable?;
        devices?;
        Ok(written?)
    }
}

/// Why the config's policy or PRM cannot be trained. One that has a `[prm]` table and no scorer is only for a PRM.
fn trainable(job: &Job) -> engine::Result<()> {
    let has_prm = job.config.prm != Default::default();
    if has_prm {
        prm_training::check(job)?;
    }
    if job.problems.is_none() || has_prm && job.config.reward.scorer.name == Recorded::NAME {
        return Ok(());
    }
    job.trainable()?;
    engine::can_learn(&job.config)
}

fn reward(config: &RewardConfig) -> String {
    let used = Kind::ALL.into_iter().filter(|&kind| kind == Kind::Verifier || config.runs_scorer());
    let components: String = used.map(|kind| format!("{kind} {}, ", config.component(kind).name)).collect();
    format!("{components}lambda_prm {}", config.lambda_prm)
}

fn describe_prm(Plan { model, checkpoint, quantile, memory, placement }: &Plan) -> String {
    let quantile = quantile.map_or(String::new(), |level| format!(", quantile {level}"));
    let place = match placement.zip(*memory) {
        Some((placement, bytes)) => format!(", about {} in {placement}", gib(bytes)),
        None => ", on a server that was not asked".into(),
    };
    let (family, context) = (checkpoint.family, checkpoint.encoder.context());
    format!("PRM        {model}: family {family}{quantile}, up to {context} tokens{place}\n")
}

fn gib(bytes: usize) -> String {
    format!("{:.2} GiB", bytes as f64 / f64::from(1 << 30))
}

fn findings(check: &Check) -> String {
    let mut lines = match &check.train {
        Some(set) => describe("train", set),
        None => vec!["train      none: `progrs train` needs data.train".into()],
    };
    lines.extend(check.benchmarks.iter().flat_map(|set| describe("benchmark", set)));
    if check.benchmarks.is_empty() {
        lines.push("benchmark  none: `progrs eval` needs eval.benchmarks".into());
    }
    lines.extend(check.training_memory.map(|memory| {
        let [weights, optimizer, sampling, update] =
            [memory.weights, memory.optimizer, memory.sampling, memory.update].map(gib);
        let prm = if memory.prm > 0 { format!(", PRM {}", gib(memory.prm)) } else { String::new() };
        format!(
            "memory     about {} to train: weights {weights}{prm}, gradients and optimiser {optimizer}, and the \
             larger of sampling {sampling} and updating {update}",
            gib(memory.training())
        )
    }));
    lines.extend(
        check.evaluation_memory.map(|bytes| format!("memory     about {} to evaluate alone", gib(bytes))),
    );
    lines.extend(check.disk.map(|Disk { checkpoints, model, logs }| {
        let all = gib(checkpoints.saturating_add(model).saturating_add(logs));
        let [checkpoints, model, logs] = [checkpoints, model, logs].map(gib);
        format!("disk       up to {all}: checkpoints {checkpoints}, the model {model} and logs {logs}")
    }));
    lines.extend(check.cautions.iter().map(|caution| format!("warning: {caution}")));
    if let Some(prompt) = &check.prompt {
        lines.push("\nThe first prompt:".into());
        lines.extend(prompt.split('\n').map(|line| format!("| {}", printable(line))));
    }
    lines.iter().map(|line| format!("{}\n", line.trim_end())).collect()
}

fn describe(role: &str, set: &SetCheck) -> Vec<String> {
    let SetCheck { name, prompt_tokens, skipped, findings } = set;
    let (count, tokens) = (prompt_tokens.len(), prompt_tokens.iter());
    let (shortest, longest) = (tokens.clone().min().unwrap_or(&0), tokens.max().unwrap_or(&0));
    let mut lines =
        vec![format!("{role:10} {name}: {count} problems, with prompts of {shortest} to {longest} tokens")];
    if *skipped > 0 {
        lines.push(format!("  warning: empty gold: skipped ({skipped} more rows)"));
    }
    for finding in findings {
        lines.push(format!("  warning: {} ({} of {count} problems)", finding.what, finding.count));
        lines.extend(finding.examples.iter().map(|(number, example)| {
            let (problem, gold) = (excerpt(&example.problem), excerpt(&example.answer));
            format!("    problem {number}: {problem}  (gold: {gold})")
        }));
    }
    lines
}
