//! What is said when a run has finished: how it went, and what to run next.

use std::path::Path;
use std::time::Duration;

use indicatif::{DecimalBytes, HumanDuration};
use progrs::Config;
use progrs::study::report::{self, Gain};
use progrs::study::run::{Warnings, disk_usage};

/// `elapsed` is the time of this start alone.
pub fn of_policy(config: &Config, dir: &Path, elapsed: Duration) {
    let gains = report::gains(dir).inspect_err(|error| tracing::warn!("{error}")).unwrap_or_default();
    let line = |Gain { measure, before, after }: &Gain| {
        format!("accuracy  {:.1}% → {:.1}% on {measure}", 100.0 * before, 100.0 * after)
    };
    let mut lines: Vec<_> = gains.iter().map(line).collect();
    lines.extend(costs(dir, elapsed));
    let warnings = Warnings::read(dir).all().count();
    lines.extend((warnings > 0).then(|| format!("warnings  {warnings}, which the report repeats")));
    let run = quoted(dir);
    let benchmarks = if config.eval.benchmarks.is_empty() { " --set eval.benchmarks=FILE" } else { "" };
    lines.push(format!("next      progrs report {run}"));
    lines.push(format!("          progrs show {run}"));
    lines.push(format!("          progrs eval {run}{benchmarks}"));
    say(dir, &lines);
}

/// As [`of_policy`]. Its figures have just been logged.
pub fn of_prm(config: &Config, dir: &Path, elapsed: Duration) {
    let mut lines = costs(dir, elapsed);
    let (model, separator) = (quoted(&dir.join("model")), &config.reward.step_separator);
    lines.push(format!(
        "next      progrs train CONFIG --set reward.scorer.type=prm --set reward.scorer.model={model}"
    ));
    lines.push(format!("          with reward.step_separator = {separator:?}"));
    say(dir, &lines);
}

fn costs(dir: &Path, elapsed: Duration) -> Vec<String> {
    let mut lines = vec![format!("time      {}", HumanDuration(elapsed))];
    if let [Ok(all), Ok(checkpoints)] = [dir, &dir.join("checkpoints")].map(disk_usage) {
        let [all, checkpoints] = [all, checkpoints].map(DecimalBytes);
        lines.push(format!(
            "disk      {all}, of which {checkpoints} in checkpoints/ only serve to take more steps"
        ));
    }
    lines
}

fn say(dir: &Path, lines: &[String]) {
    let lines: String = lines.iter().map(|line| format!("\n  {line}")).collect();
    tracing::info!("finished; the model is in {}{lines}", dir.join("model").display());
}

/// A path as a word of a shell's command.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    match text.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c)) {
        true => text.into(),
        false => format!("'{}'", text.replace('\'', r"'\''")),
    }
}
