//! Files of solutions, whose steps may have labels.

use std::path::Path;

use progrs_core::{Group, split_steps};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::rows::{Cells, RowError, Rows};

const PROMPT: &[&str] = &["prompt", "problem", "question"];
const STEPS: &[&str] = &["completions", "steps"];

/// One problem's whole solutions, and a gold to grade them by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct LabelledGroup {
    /// The problem, the gold and the solutions.
    pub group: Group,
    /// For each solution, a label from 0 to 1 for each of its steps. Empty if the group has none.
    pub labels: Vec<Vec<f64>>,
}

/// One solution that comes cut into steps.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stepwise {
    /// What it solves.
    pub problem: String,
    /// Trimmed.
    pub steps: Vec<String>,
    /// From 0 to 1, for the first steps: ProcessBench says nothing of those after an error.
    pub labels: Vec<f64>,
    /// Step scores for the `recorded` scorer.
    pub scores: Option<Vec<f64>>,
}

/// Solutions to train or judge a scorer on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Solutions {
    /// What reports call them.
    pub name: String,
    /// Those that come in groups.
    pub groups: Vec<LabelledGroup>,
    /// Those that come as steps.
    pub stepwise: Vec<Stepwise>,
    /// The SHA-256 of the rows that they were read from.
    pub hash: String,
}

impl LabelledGroup {
    /// A row that [`Solutions::read`] reads back.
    pub fn record(&self) -> Map<String, Value> {
        let Group { problem, answer, completions, open_think, columns, .. } = &self.group;
        let own = [
            ("problem", json!(problem)),
            ("answer", json!(answer)),
            ("completions", json!(completions)),
            ("labels", json!(self.labels)),
        ];
        let mut row: Map<_, _> = own.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        row.extend(open_think.then(|| ("open_think".into(), true.into())));
        for (name, value) in columns.iter().filter(|(name, _)| !["scores", "penalties"].contains(&&name[..]))
        {
            row.entry(name).or_insert_with(|| value.clone());
        }
        row
    }
}

impl Solutions {
    /// Reads a file, or standard input if the path is `-`. A row is one of:
    ///
    /// - a group, as `progrs score` reads it, with or without `labels`, a list for each completion;
    /// - a step-labelled solution: `prompt`, its steps as `completions`, and `labels`;
    /// - a ProcessBench solution: `problem`, `steps`, and as `label` the first wrong step, or -1.
    ///
    /// `separator` cuts a group's completions into the steps that its labels are for.
    pub fn read(path: &Path, separator: &str) -> Result<Self, RowError> {
        let rows = Rows::open(path, &[Cells::GROUP, &["prompt", "steps", "labels", "label"]].concat())?;
        let file = rows.name().to_owned();
        let name = Path::new(&file).file_stem().unwrap_or_default().to_string_lossy().into();
        let (mut solutions, mut hasher) = (Self { name, ..Self::default() }, Sha256::new());
        for batch in rows {
            for row in batch?.rows() {
                hasher.update(row.json.trim());
                solutions.add(Cells::new(row)?, separator)?;
            }
        }
        if solutions.groups.is_empty() && solutions.stepwise.is_empty() {
            return Err(RowError { file, place: None, message: "there are no rows".into() });
        }
        Ok(Self { hash: hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect(), ..solutions })
    }

    /// Every solution as steps, those of the groups first. One with no labels has an empty list.
    pub fn as_steps(&self, separator: &str) -> Vec<Stepwise> {
        let cut = |LabelledGroup { group, labels }: &LabelledGroup| {
            let solution = |(index, completion): (usize, &String)| Stepwise {
                problem: group.problem.clone(),
                steps: split_steps(completion, separator).into_iter().map(Into::into).collect(),
                labels: labels.get(index).cloned().unwrap_or_default(),
                scores: None,
            };
            group.completions.iter().enumerate().map(solution).collect::<Vec<_>>()
        };
        self.groups.iter().flat_map(cut).chain(self.stepwise.iter().cloned()).collect()
    }

    /// Records `scores`, which has a list for each solution of [`as_steps`](Self::as_steps).
    pub fn record_scores(&mut self, scores: impl IntoIterator<Item = Vec<f64>>) {
        let mut scores = scores.into_iter();
        for LabelledGroup { group, .. } in &mut self.groups {
            group.scores = Some(scores.by_ref().take(group.completions.len()).collect());
        }
        self.stepwise.iter_mut().for_each(|solution| solution.scores = scores.next());
    }

    fn add(&mut self, mut cells: Cells, separator: &str) -> Result<(), RowError> {
        let has_gold = cells.has(&["answer", "gold"]);
        if !cells.has(&["completions", "responses"]) && cells.has(&["steps"]) && !cells.has(&["labels"]) {
            self.stepwise.push(first_error(cells)?);
            return Ok(());
        }
        if !has_gold {
            cells.require(&[STEPS, &["labels"]])?;
        }
        let labels: Vec<Value> = cells.numbers("labels")?.unwrap_or_default();
        if labels.first().map_or(has_gold, Value::is_array) {
            self.groups.push(group(cells, &labels, separator)?);
        } else {
            self.stepwise.push(step_labelled(cells, &labels)?);
        }
        Ok(())
    }
}

fn group(cells: Cells, lists: &[Value], separator: &str) -> Result<LabelledGroup, RowError> {
    let place = cells.error(String::new());
    let refuse = |message| RowError { message, ..place.clone() };
    let group = cells.into_group()?;
    if !lists.is_empty() && lists.len() != group.completions.len() {
        let (found, wanted) = (lists.len(), group.completions.len());
        return Err(refuse(format!("`labels` has {found} lists, but `completions` has {wanted} items")));
    }
    let read = |(index, (list, completion)): (usize, (&Value, &String))| {
        let name = format!("labels[{index}]");
        let list = list.as_array().ok_or_else(|| format!("`{name}` must be a list"))?;
        match split_steps(completion, separator).len() {
            steps if steps == list.len() => numbers(&name, list),
            steps => Err(format!(
                "`{name}` has {} items, but reward.step_separator, {separator:?}, cuts its completion into {steps}",
                list.len()
            )),
        }
    };
    let labels = lists.iter().zip(&group.completions).enumerate().map(read).collect::<Result<_, _>>();
    Ok(LabelledGroup { labels: labels.map_err(refuse)?, group })
}

fn step_labelled(mut cells: Cells, labels: &[Value]) -> Result<Stepwise, RowError> {
    let solution = unlabelled(&mut cells)?;
    if labels.len() != solution.steps.len() {
        let (found, wanted) = (labels.len(), solution.steps.len());
        return Err(cells.error(format!("`labels` has {found} items, but there are {wanted} steps")));
    }
    Ok(Stepwise { labels: numbers("labels", labels).map_err(|message| cells.error(message))?, ..solution })
}

fn first_error(mut cells: Cells) -> Result<Stepwise, RowError> {
    cells.require(&[&["label"]])?;
    let solution = unlabelled(&mut cells)?;
    let steps = solution.steps.len();
    let labels = match cells.numbers::<f64>("label")? {
        Some(-1.0) => vec![1.0; steps],
        Some(wrong) if wrong.fract() == 0.0 && (0.0..steps as f64).contains(&wrong) => {
            std::iter::repeat_n(1.0, wrong as usize).chain([0.0]).collect()
        }
        _ => {
            return Err(
                cells.error(format!("`label` must be -1, or one of the {steps} steps, counted from 0"))
            );
        }
    };
    Ok(Stepwise { labels, ..solution })
}

fn unlabelled(cells: &mut Cells) -> Result<Stepwise, RowError> {
    cells.require(&[PROMPT, STEPS])?;
    let steps = cells.texts(STEPS)?.iter().map(|step| step.trim().into()).collect();
    Ok(Stepwise { problem: cells.text(PROMPT)?, steps, labels: Vec::new(), scores: cells.numbers("scores")? })
}

fn numbers(name: &str, labels: &[Value]) -> Result<Vec<f64>, String> {
    let number = |(index, label): (usize, &Value)| {
        let number = label.as_bool().map(f64::from).or(label.as_f64()).filter(|n| (0.0..=1.0).contains(n));
        number.ok_or_else(|| format!("`{name}[{index}]` must be true, false or a number from 0 to 1"))
    };
    labels.iter().enumerate().map(number).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Solutions, RowError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        Solutions::read(file.path(), "\n")
    }

    #[test]
    fn every_layout_gives_the_same_steps_and_labels() {
        let expected = Stepwise {
            problem: "p".into(),
            steps: vec!["a".into(), "b".into()],
            labels: vec![1.0, 0.0],
            scores: None,
        };
        for text in [
            r#"{"prompt": "p", "completions": ["a ", "b"], "labels": [true, false]}"#,
            r#"{"problem": "p", "answer": 1, "steps": ["a", "b"], "labels": [1, 0.0]}"#,
            r#"[{"problem": "p", "steps": ["a", "b"], "label": 1}]"#,
            r#"{"problem": "p", "answer": 1, "completions": ["a\n\nb"], "labels": [[1, 0]]}"#,
            "\u{feff}Prompt;Completions;Labels\r\np;['a', 'b'];[True, False]\r\n",
            "problem,steps,label\np,\"['a', 'b']\",1\n",
        ] {
            assert_eq!(read(text).unwrap().as_steps("\n"), std::slice::from_ref(&expected), "{text}");
        }
    }

    #[test]
    fn a_recorded_group_is_read_back() {
        let mut group = Group::new("p", "1", ["a\nb", ""]);
        group.columns.insert("steps".into(), 3.into());
        let labelled = LabelledGroup { group, labels: vec![vec![1.0 / 3.0, 0.0], Vec::new()] };
        assert_eq!(read(&Value::from(labelled.record()).to_string()).unwrap().groups, [labelled]);
    }

    #[test]
    fn faults_are_named_with_their_line() {
        for (text, cause) in [
            (r#"{"prompt": "p", "completions": ["a"]}"#, "`labels` is missing"),
            (r#"{"prompt": "p", "completions": ["a"], "labels": [1, 1]}"#, "2 items, but there are 1 steps"),
            (
                r#"{"prompt": "p", "completions": ["a"], "labels": [-1]}"#,
                "`labels[0]` must be true, false or",
            ),
            (r#"{"completions": ["a"], "labels": [1]}"#, "`prompt` is missing"),
            (r#"{"problem": "p", "steps": ["a"], "label": 1}"#, "`label` must be -1, or one of the 1 steps"),
            (r#"{"problem": "p", "steps": ["a"]}"#, "`label` is missing"),
            (r#"{"answer": 1, "completions": ["a b"], "labels": [[1, 0]]}"#, "cuts its completion into 1"),
            (r#"{"answer": 1, "completions": ["a", "b"], "labels": [[1]]}"#, "`labels` has 1 lists"),
        ] {
            let error = read(text).unwrap_err().to_string();
            assert!(error.contains("line 1") && error.contains(cause), "{error}");
        }
        assert!(read("\n").unwrap_err().message.contains("no rows"));
    }
}
