//! `progrs replay`

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use progrs::engine::prm::{HttpScorer, PrmScorer};
use progrs::scorers::Recorded;
use progrs::study::monitors::{Monitors, Observed};
use progrs::study::replay::{Change, Stored};
use progrs::study::rows::{Cells, Rows};
use progrs::study::run::Log;
use progrs::{Component, ComponentConfig, Group, Pipeline, RewardConfig};
use serde_json::{Value, json};

use crate::config_args::Overrides;
use crate::{grading, terminal};

/// Score a run's stored rollouts under other reward settings, and show which advantages change sign or rank
#[derive(clap::Args)]
pub struct Args {
    /// A run's folder
    run: PathBuf,
    #[command(flatten)]
    overrides: Overrides,
    /// Take the reward settings from this file or preset, and not from the run's own config
    #[arg(long)]
    config: Option<String>,
    /// How many of the changed groups to show
    #[arg(long, value_name = "N", default_value = "3", conflicts_with = "json")]
    show: usize,
    /// Print a JSON line for every group, and no summary
    #[arg(long)]
    json: bool,
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let pipeline = self.pipeline()?;
        let (mut out, mut summary) = (BufWriter::new(terminal::output()?), Summary::default());
        for batch in Rows::open(&self.run.join(Log::Rollouts.file_name()), Cells::GROUP)? {
            let batch = batch?;
            let rows = batch.rows();
            let read = rows.iter().map(|row| Stored::read(Cells::new(*row)?));
            let (groups, stored): (Vec<Group>, Vec<Stored>) = read.collect::<Result<_, _>>()?;
            let replayed = pipeline.score_all(&groups).map_err(|error| grading::blame(&error, &rows).1)?;
            for ((group, stored), replayed) in groups.iter().zip(stored).zip(replayed) {
                let change = stored.change(&replayed);
                if self.json {
                    let mut line = json!(change);
                    (line["step"], line["problem"]) = (stored.step.into(), (*group.problem).into());
                    writeln!(out, "{line}")?;
                    continue;
                }
                if change.is_notable() && summary.changed_groups < self.show {
                    write!(out, "{}", describe(stored.step, group, &change))?;
                }
                summary.add(&change, stored.observed(), stored.observed_as(&replayed));
            }
        }
        if !self.json {
            write!(out, "{}", summary.text())?;
        }
        Ok(out.flush()?)
    }

    /// The new settings, with the stored step scores wherever those still hold.
    fn pipeline(&self) -> anyhow::Result<Pipeline> {
        let own = own_config(&self.run)?;
        if let Some(set) =
            self.overrides.sets.iter().find(|set| !set.starts_with("reward") && !set.starts_with("plugin"))
        {
            bail!("--set {set}: only the keys of [reward], and plugins, can change a replay");
        }
        let was = progrs::load(Some(&own), &[])?.config.reward;
        let mut setup = progrs::load(self.config.as_deref().or(Some(&own)), &self.overrides.sets)?;
        let is = &mut setup.config.reward;
        is.monitor |= was.runs_scorer();
        let has_scores = was.runs_scorer() && was.step_separator == is.step_separator;
        if has_scores && (was.scorer == is.scorer || is.scorer.name == Recorded::NAME) {
            is.scorer = ComponentConfig::named(Recorded::NAME);
        } else if needs_stored_scores_or_a_model(is) {
            bail!(
                "the run has no step scores of this scorer and separator, and a replay loads no model; \
                 `progrs score {}` with a config that names a PRM scores them anew",
                self.run.join(Log::Rollouts.file_name()).display()
            );
        }
        Ok(setup.pipeline()?)
    }
}

fn needs_stored_scores_or_a_model(reward: &RewardConfig) -> bool {
    reward.runs_scorer()
        && [Recorded::NAME, PrmScorer::NAME, HttpScorer::NAME].contains(&&*reward.scorer.name)
}

fn own_config(run: &Path) -> anyhow::Result<String> {
    let path = run.join("config.toml");
    if !path.is_file() {
        bail!("{} is not a run's folder; those of a study are its runs/ARM/seed-N", run.display());
    }
    Ok(path.to_str().context("the run's path is not UTF-8")?.into())
}

fn describe(step: usize, group: &Group, change: &Change) -> String {
    let mut text = format!("step {step}: {}\n   stored  replayed\n", terminal::excerpt(&group.problem));
    for (i, completion) in group.completions.iter().enumerate() {
        let mark = |changed: bool, what| if changed { what } else { "" };
        let (sign, rank) = (mark(change.sign_changed[i], "sign"), mark(change.rank_changed[i], "rank"));
        let (before, after, excerpt) = (change.before[i], change.after[i], terminal::excerpt(completion));
        text += &format!("{before:+9.3} {after:+9.3}  {sign:4} {rank:4}  {excerpt}\n");
    }
    text + "\n"
}

#[derive(Default)]
struct Summary {
    rollouts: usize,
    signs: usize,
    ranks: usize,
    changed_groups: usize,
    before: Vec<Vec<Observed>>,
    after: Vec<Vec<Observed>>,
}

impl Summary {
    fn add(&mut self, change: &Change, before: Vec<Observed>, after: Vec<Observed>) {
        let count = |flags: &[bool]| flags.iter().filter(|&&flag| flag).count();
        self.rollouts += change.before.len();
        self.signs += count(&change.sign_changed);
        self.ranks += count(&change.rank_changed);
        self.changed_groups += usize::from(change.is_notable());
        self.before.push(before);
        self.after.push(after);
    }

    fn text(&self) -> String {
        let Self { rollouts, signs, ranks, changed_groups, .. } = self;
        let mut text = format!(
            "Of {rollouts} advantages, {signs} change sign and {ranks} change rank, in {changed_groups} of {} groups.\n\n\
             {:20}{:>9} {:>9}\n",
            self.before.len(),
            "",
            "stored",
            "replayed"
        );
        let [before, after] = [&self.before, &self.after].map(|groups| json!(Monitors::of(groups)));
        let show = |value: &Value| value.as_f64().map_or("-".into(), |value| format!("{value:.3}"));
        for (name, stored) in before.as_object().into_iter().flatten() {
            text += &format!("{name:20}{:>9} {:>9}\n", show(stored), show(&after[name]));
        }
        text
    }
}
