//! `prompt.template`: text with places for the problem and for its other columns.

use std::borrow::Cow;

use serde_json::Value;

use crate::problems::{Problem, is_gold_column};

/// Names a column beyond doubt, as in `{columns.solution}`.
const EXPLICIT: &str = "columns.";

/// A template, cut into its pieces. What is put in is never searched for further places.
#[derive(Clone, Debug)]
pub struct Template {
    pieces: Vec<Piece>,
    /// Names in braces that look like a column's, and are none.
    pub unknown: Vec<String>,
}

#[derive(Clone, Debug)]
enum Piece {
    Text(String),
    Problem,
    Column(String),
}

impl Template {
    /// `{name}` is a place for a column if `is_column` says that there is one. It is not after a LaTeX command, as in
    /// `\boxed{value}`, nor for a name such as `answer`, which would give the gold away.
    pub fn new(text: &str, is_column: impl Fn(&str) -> bool) -> Self {
        let mut template = Self { pieces: Vec::new(), unknown: Vec::new() };
        let mut done = 0;
        for (open, _) in text.match_indices('{') {
            let Some((name, _)) = text[open + 1..].split_once('}').filter(|(name, _)| !name.contains('{'))
            else {
                continue;
            };
            let is_argument =
                text[..open].trim_end_matches(|c: char| c.is_ascii_alphabetic()).ends_with('\\');
            let column =
                name.strip_prefix(EXPLICIT).or((!is_argument && !is_gold_column(name)).then_some(name));
            let piece = match column {
                _ if name == "problem" => Piece::Problem,
                Some(column) if is_column(column) => Piece::Column(column.into()),
                _ => {
                    let is_word =
                        |name: &&str| name.len() > 2 && name.chars().all(|c| c.is_alphanumeric() || c == '_');
                    template.unknown.extend(column.filter(is_word).map(String::from));
                    continue;
                }
            };
            template.pieces.extend([Piece::Text(text[done..open].into()), piece]);
            done = open + name.len() + 2;
        }
        template.pieces.push(Piece::Text(text[done..].into()));
        template
    }

    /// The columns that it has places for.
    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.pieces
            .iter()
            .filter_map(|piece| if let Piece::Column(name) = piece { Some(&**name) } else { None })
    }

    /// The text for one problem. A column that its row lacks is empty.
    pub fn render(&self, problem: &Problem) -> String {
        let texts = self.pieces.iter().map(|piece| match piece {
            Piece::Text(text) => Cow::from(text),
            Piece::Problem => Cow::from(&problem.problem),
            Piece::Column(name) => cell(problem, name).unwrap_or_default(),
        });
        texts.collect()
    }

    /// What it takes from the problem's row besides the problem, each after its column's name.
    pub fn context(&self, problem: &Problem) -> Vec<String> {
        self.columns().filter_map(|name| Some(format!("{name}: {}", cell(problem, name)?))).collect()
    }
}

/// Text as it stands, and any other value as JSON.
fn cell<'a>(problem: &'a Problem, column: &str) -> Option<Cow<'a, str>> {
    match problem.column(column)? {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::json;

    use super::*;

    fn render(text: &str, problem: &str, hint: &str) -> String {
        let columns = json!({"hint": hint, "level": 3, "answer": "2 #### 2", "none": null});
        let columns = columns.as_object().unwrap().clone();
        let problem = Problem { problem: problem.into(), answer: "2".into(), columns };
        Template::new(text, |name| problem.column(name).is_some()).render(&problem)
    }

    #[test]
    fn columns_are_put_in_but_latex_and_the_gold_are_left() {
        assert_eq!(render("{{hint}} {problem} ({level}){none}", "P", "H"), "{H} P (3)");
        assert_eq!(render("{Hint} {LEVEL}", "P", "H"), "H 3");
        let kept = r"\boxed{hint} \boxed{answer} {answer} {Solution} {} {other} {";
        assert_eq!(render(kept, "P", "H"), kept);
        assert_eq!(render(r"{columns.answer} \text{columns.hint}", "P", "H"), r"2 #### 2 \textH");
        assert_eq!(Template::new(r"{problem} {hnit} x^{2} \frac{a}{b}", |_| false).unknown, ["hnit"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn what_is_put_in_stays_text(texts in prop::array::uniform3("(\\{|\\}|é|\\{hint\\}|\\{problem\\}){0,6}")) {
            let [around, problem, hint] = texts;
            prop_assert_eq!(render("{problem}|{hint}", &problem, &hint), format!("{problem}|{hint}"));
            prop_assert_eq!(render(&around, "{problem}", "{hint}"), around);
        }
    }
}
