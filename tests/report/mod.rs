//! `progrs report`, on folders that are written here so that every figure in them is known.

mod browser;
mod formats;
mod reading;
mod results;

use std::collections::BTreeMap;
use std::fs;

use serde_json::{Value, json};

use crate::support::{Output, Sandbox};

const SCRIPT: &str = "<script>document.title = 'taken'</script><img src=x onerror=alert(1)>";

/// Arms whose names a spreadsheet, LaTeX, Markdown, a browser or a terminal would like to act on.
const AWKWARD: [&str; 8] = [
    "base",
    "=1+1",
    "a_b%",
    "<b>x</b> | y & *z*",
    "[α_coh = 0] \\end{table}^~#$\"",
    "</text></svg><script>alert(1)</script>",
    "@中文\n\u{1b}[0m",
    "reward.lambda_prm=0.25,reward.coherence.alpha_coh=0.6,reward.coherence.lambda_var=2.0,reward.coherence.windows=[3]",
];

/// A run that evaluates at every other step, and samples 8 rollouts of 10 tokens in each step.
#[derive(Clone)]
struct Run {
    manifest: Value,
    metrics: Vec<Value>,
    eval: Vec<Value>,
    rollouts: Vec<Value>,
}

impl Run {
    /// A finished run with these accuracies on `sums`, at steps 0, 2, 4 and so on.
    fn new(accuracies: &[f64]) -> Self {
        let steps = 2 * (accuracies.len() - 1);
        let metric = |step: usize| {
            json!({
                "step": step, "rollouts": 8, "sampled_tokens": 80, "accuracy": step as f64 / steps as f64,
                "mean_length": 10.0, "cut_off": 0.0, "entropy": 0.5, "process_right": 0.9, "process_wrong": 0.4,
                "wrong_positive": 0.125, "length_right": 9.0, "length_wrong": 11.0, "length_correlation": -0.25,
                "inversions": 0.0, "process_inversions": 0.25, "no_signal": 0.5, "loss": -0.01, "grad_norm": 1.5,
            })
        };
        let group = |step: usize| {
            json!({
                "step": step, "problem": format!("problem {step} <i>"), "answer": "</dd>", "trained": true,
                "completions": [format!("slip\n{SCRIPT}"), format!("sound\n{}\nAnswer: 2", "w".repeat(300)), "lost"],
                "verdicts": ["wrong", "correct", null], "scores": [[0.0, 0.5], [1.0, 0.75], null],
                "process": [0.25, 0.87, null], "centered": [0.0, 0.87, null], "advantages": [-0.71, 1.14, null],
            })
        };
        let manifest = json!({
            "format": "progrs-run", "format_version": 1, "progrs_version": "0.1.0", "folder": "/run",
            "inputs": {"benchmark sums": "abc"},
            "finished": {"step": steps, "logs": {}, "extended": false},
            "config": {"train": {"steps": steps}, "reward": {"lambda_prm": 0.5, "step_separator": "\n"}},
        });
        let (metrics, rollouts) = ((1..=steps).map(metric).collect(), (1..=steps).map(group).collect());
        Self { manifest, metrics, eval: Vec::new(), rollouts }.on("sums", accuracies)
    }

    fn on(mut self, benchmark: &str, accuracies: &[f64]) -> Self {
        let line =
            |(index, accuracy)| json!({"step": 2 * index, "benchmark": benchmark, "pass_at_1": accuracy});
        self.eval.extend(accuracies.iter().enumerate().map(line));
        self
    }

    /// A run that ends with these results on the problems of `sums`.
    fn by_problem(shares: &[f64]) -> Self {
        let mut run = Self::new(&[0.0, shares.iter().sum::<f64>() / shares.len() as f64]);
        run.eval[1]["by_problem"] = json!(shares);
        run
    }

    fn unfinished(mut self, planned: usize) -> Self {
        self.manifest["finished"] = Value::Null;
        self.manifest["config"]["train"]["steps"] = planned.into();
        self
    }

    fn write(&self, sandbox: &Sandbox, dir: &str) {
        sandbox.write(&format!("{dir}/manifest.json"), self.manifest.to_string());
        for (name, lines) in [("metrics", &self.metrics), ("eval", &self.eval), ("rollouts", &self.rollouts)]
        {
            let text: String = lines.iter().map(|line| format!("{line}\n")).collect();
            sandbox.write(&format!("{dir}/{name}.jsonl"), text);
        }
    }
}

/// A study or a run, in the folder `out`.
struct Folder(Sandbox);

impl Folder {
    fn of_run(run: &Run) -> Self {
        let sandbox = Sandbox::new();
        run.write(&sandbox, "out");
        Self(sandbox)
    }

    /// The first arm is the baseline. `run` is given an arm's number and a seed, and the runs are
    /// `out/runs/ARM/seed-SEED`.
    fn of_study(arms: &[&str], seeds: usize, run: impl Fn(usize, usize) -> Option<Run>) -> Self {
        let sandbox = Sandbox::new();
        let listed =
            arms.iter().enumerate().map(|(arm, name)| json!({"name": name, "folder": arm.to_string()}));
        let index = json!({
            "format": 1, "name": "<trial> & error", "baseline": arms[0], "seeds": Vec::from_iter(0..seeds),
            "arms": Vec::from_iter(listed), "target_accuracy": null,
        });
        sandbox.write("out/study.json", index.to_string());
        for (arm, seed) in (0..arms.len()).flat_map(|arm| (0..seeds).map(move |seed| (arm, seed))) {
            run(arm, seed).inspect(|run| run.write(&sandbox, &format!("out/runs/{arm}/seed-{seed}")));
        }
        Self(sandbox)
    }

    /// A finished study whose runs go from 10% to these accuracies, a list for each arm.
    fn of_finals<const N: usize>(arms: [(&str, &[f64]); N]) -> Self {
        let run = |arm: usize, seed: usize| Some(Run::new(&[0.1, arms[arm].1[seed]]));
        Self::of_study(&arms.map(|(name, _)| name), arms[0].1.len(), run)
    }

    fn awkward() -> Self {
        let folder = Self::of_study(&AWKWARD, 3, |arm, seed| {
            let last = 0.5 + 0.04 * arm as f64 + 0.01 * (seed * (arm + 1) % 5) as f64;
            let mut run = Run::new(&[0.1, 0.4, last]).on("-b_2 <&>", &[0.0, 0.1, last / 2.0]);
            run.manifest["config"]["prompt"] = json!({"system": format!("{arm}{SCRIPT}")});
            Some(run)
        });
        folder.report(&[]);
        folder
    }

    fn attempt(&self, options: &[&str]) -> Output {
        self.0.run(&[&["report", "out"], options].concat())
    }

    /// What the command prints, with single spaces.
    #[track_caller]
    fn report(&self, options: &[&str]) -> String {
        let lines = self.attempt(options).succeeds().stdout;
        lines.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ") + "\n").collect()
    }

    #[track_caller]
    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join("out").join(name)).unwrap()
    }

    /// The rows of `summary.csv`.
    fn rows(&self) -> Vec<Row> {
        let text = self.read("summary.csv");
        csv::Reader::from_reader(text.as_bytes()).deserialize().map(|row| Row(row.unwrap())).collect()
    }
}

#[derive(Debug)]
struct Row(BTreeMap<String, String>);

impl Row {
    fn cells<const N: usize>(&self, columns: [&str; N]) -> [&str; N] {
        columns.map(|column| &*self.0[column])
    }

    #[track_caller]
    fn assert_near(&self, expected: &[(&str, f64)]) {
        for &(column, expected) in expected {
            let value: f64 = self.0[column].parse().unwrap_or(f64::NAN);
            assert!((value - expected).abs() < 1e-9, "{column} is not {expected} in {self:#?}");
        }
    }
}

#[track_caller]
fn assert_has(text: &str, phrases: &[&str]) {
    for phrase in phrases {
        assert!(
            text.contains(phrase),
            "{phrase:?} is not in: {}",
            text.chars().take(4000).collect::<String>()
        );
    }
}
