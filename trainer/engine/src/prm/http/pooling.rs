//! What vLLM's `/pooling` route takes and gives: its `PoolingCompletionRequest` and `PoolingResponse`.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::prm::Encoded;

/// How far from 1 two probabilities may add up, as a server may have computed them in bfloat16.
const TOLERANCE: f64 = 0.01;

#[derive(Deserialize)]
struct Response {
    data: Vec<Pooled>,
}

#[derive(Deserialize)]
struct Pooled {
    index: usize,
    /// A row for each step marker under STEP pooling, and for each token under ALL.
    data: Vec<Vec<f64>>,
}

/// The server is asked for the softmax, because probabilities can be told from logits, and so a server that
/// ignores the request is found out. Nothing could show that logits had been through it already.
pub(super) fn request(model: Option<&str>, solutions: &[&Encoded]) -> Value {
    let input: Vec<&[u32]> = solutions.iter().map(|solution| &solution.tokens[..]).collect();
    let mut request = json!({
        "input": input,
        "task": "token_classify",
        "use_activation": true,
        "add_special_tokens": false,
        "encoding_format": "float",
    });
    if let Some(model) = model {
        request["model"] = model.into();
    }
    request
}

/// More than any true answer has.
pub(super) fn most_bytes(solutions: &[&Encoded]) -> usize {
    (1 << 20) + 256 * solutions.iter().map(|solution| solution.tokens.len()).sum::<usize>()
}

/// The score at each mark of each solution, if every part of the answer is as it must be.
pub(super) fn scores(body: &[u8], solutions: &[&Encoded]) -> Result<Vec<Vec<f64>>, String> {
    let Response { mut data } = serde_json::from_slice(body)
        .map_err(|cause| format!("the answer is no pooling response: {cause}"))?;
    data.sort_by_key(|pooled| pooled.index);
    if !data.iter().map(|pooled| pooled.index).eq(0..solutions.len()) {
        let (found, sent) = (data.len(), solutions.len());
        return Err(format!("the answer has {found} results, but not one for each of the {sent} inputs"));
    }
    data.iter().zip(solutions).map(|(pooled, solution)| at_marks(&pooled.data, solution)).collect()
}

fn at_marks(rows: &[Vec<f64>], Encoded { tokens, marks, .. }: &Encoded) -> Result<Vec<f64>, String> {
    let scores: Vec<f64> = rows.iter().map(|row| second_class(row)).collect::<Result<_, _>>()?;
    match scores.len() {
        found if found == marks.len() => Ok(scores),
        found if found == tokens.len() => Ok(marks.iter().map(|&mark| scores[mark]).collect()),
        found => Err(format!(
            "a result has {found} rows for {} steps in {} tokens; the server's pooling must be ALL, or STEP with \
             the marker's id as step_tag_id",
            marks.len(),
            tokens.len()
        )),
    }
}

fn second_class(row: &[f64]) -> Result<f64, String> {
    match *row {
        [no, yes] if row.iter().all(|p| (0.0..=1.0).contains(p)) && (no + yes - 1.0).abs() <= TOLERANCE => {
            Ok(yes)
        }
        [_, _] => {
            Err(format!("{row:?} are not two probabilities; the server's pooler must apply its softmax"))
        }
        _ => Err(format!("a row has {} values, but the PRM has two classes", row.len())),
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_answer_gives_its_own_probabilities_at_the_marks_or_an_error(
            rows in vec(prop_oneof![9 => (0.0..=1.0).prop_map(|p: f64| vec![1.0 - p, p]), 1 => vec(1.0..9.0, 0..4)], 0..6),
            index in 0..2usize,
        ) {
            let solution = Encoded { tokens: vec![7; 4], marks: vec![1, 3], unread: 0 };
            let body = json!({"data": [{"index": index, "data": rows}]}).to_string();
            let sound = index == 0 && rows.iter().all(|row| row.len() == 2 && row[0] < 1.0);
            let expected = match rows.len() {
                2 if sound => Some(vec![vec![rows[0][1], rows[1][1]]]),
                4 if sound => Some(vec![vec![rows[1][1], rows[3][1]]]),
                _ => None,
            };
            prop_assert_eq!(scores(body.as_bytes(), &[&solution]).ok(), expected);
        }
    }
}
