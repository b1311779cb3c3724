//! `report.html`: one file with no scripts, which loads nothing.

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error};
use serde::Serialize;

use super::curves::Figures;
use super::monitors;
use super::numbers::{NONE, compact, count, one_line, percent};
use super::record::Record;
use super::samples::{self, Samples};
use super::settings::Settings;
use super::subject::{Arm, Subject};
use super::summary::Summary;
use super::table::{Column, Table};

#[derive(Serialize)]
struct Page<'a> {
    is_study: bool,
    extent: String,
    summary: &'a Summary,
    figures: &'a Figures,
    monitors: Table,
    /// The monitors that no run has a value for.
    unrecorded: Vec<&'static str>,
    settings: Option<Settings>,
    samples: Vec<Samples>,
    /// Whether some arms are past the limit for samples.
    has_unsampled_arms: bool,
    runs: Table,
    version: &'static str,
}

pub(super) fn html(subject: &Subject, summary: &Summary, figures: &Figures) -> String {
    let is_drawn = |title| figures.all().any(|figure| figure.title == title);
    let page = Page {
        is_study: subject.is_study,
        extent: match subject.is_study {
            true => format!("{} × {}", count(subject.arms.len(), "arm"), count(subject.seeds.len(), "seed")),
            false => format!("One run, with seed {}", subject.seeds[0]),
        },
        summary,
        figures,
        monitors: monitors::table(subject),
        unrecorded: monitors::REWARD_HACKING
            .iter()
            .map(|m| m.title)
            .filter(|&title| !is_drawn(title))
            .collect(),
        settings: Settings::of(subject),
        samples: samples::of(subject),
        has_unsampled_arms: subject.arms.len() > samples::MAX_ARMS,
        runs: runs(subject),
        version: env!("CARGO_PKG_VERSION"),
    };
    render(&page).expect("the template fits the page")
}

fn render(page: &Page) -> Result<String, Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.add_filter("decimals", |value: Option<f64>, places: usize| {
        value.map_or(NONE.into(), |value| format!("{:.places$}", value + 0.0).replace('-', "−"))
    });
    environment.add_template("style.css", include_str!("style.css"))?;
    // The name's ending is what turns escaping on.
    environment.add_template("page.html", include_str!("page.html"))?;
    environment.get_template("page.html")?.render(Serde(page))
}

/// Every run, with how far it has come.
fn runs(subject: &Subject) -> Table {
    let leading = subject.measures.first();
    let row = |arm: &Arm, seed: u64| {
        let run = arm.started().find(|run| run.seed == seed);
        let latest = run.zip(leading).and_then(|(run, measure)| measure.curve(run).pop());
        let spent = run.and_then(|run| run.spent(run.done()));
        let cells = [
            Some(arm.name.clone()),
            Some(seed.to_string()),
            run.map(|run| format!("{} of {}", run.done(), run.planned())),
            spent.map(|spent| compact(spent.rollouts)),
            spent.map(|spent| compact(spent.tokens)),
            latest.map(|(_, accuracy)| percent(accuracy)),
            latest.map(|(step, _)| step.to_string()),
            Some(state(arm, seed, run)),
        ];
        cells.map(|cell| cell.unwrap_or(NONE.into())).into()
    };
    let figures = ["Seed", "Steps", "Rollouts", "Tokens", "Latest pass@1", "At step"].map(Column::figures);
    let columns = [Column::words("")].into_iter().chain(figures).chain([Column::words("State")]).collect();
    let rows =
        subject.arms.iter().flat_map(|arm| subject.seeds.iter().map(move |&seed| row(arm, seed))).collect();
    let caption =
        leading.map(|measure| format!("pass@1 is in percent, on {}. ", measure.name)).unwrap_or_default();
    Table::new(String::new(), caption + "An unfinished run may be running, stopped or failed.", columns, rows)
}

fn state(arm: &Arm, seed: u64, run: Option<&Record>) -> String {
    if let Some((_, error)) = arm.unreadable.iter().find(|(unread, _)| *unread == seed) {
        return one_line(&error.to_string());
    }
    let is_counted = arm.counted.iter().any(|run| run.seed == seed);
    match (run.map(|run| run.finished), arm.logs.get(&seed)) {
        (Some(Some(_)), _) if is_counted => "finished".into(),
        (Some(Some(_)), _) => "shorter than the arm's other runs".into(),
        (_, Some(log)) => format!("unfinished; see {}", log.display()),
        (Some(None), None) => "unfinished".into(),
        (None, None) => "not started".into(),
    }
}
