//! Spotting an answer that only copies the problem's own calculation. It has the gold's value, and a policy
//! that was paid for it would never learn to calculate.

const OPERATORS: [&str; 7] = ["\\frac", "\\dfrac", "\\binom", "\\sqrt", "\\times", "\\cdot", "\\div"];

/// Whether `answer` is arithmetic on numbers alone that stands in `problem`, spacing aside.
pub(super) fn copies_calculation(problem: &str, answer: &str) -> bool {
    let compact = |text: &str| text.replace(|c: char| c.is_whitespace() || c == '$', "");
    let answer = compact(answer);
    let plain = answer.replace("\\left", "").replace("\\right", "");
    let plain = OPERATORS.iter().fold(plain, |text, operator| text.replace(operator, "*"));
    let calculates = plain.trim_start_matches(['+', '-']).contains(['+', '-', '*', '/', '^', '!', '×', '÷']);
    calculates && !plain.contains(char::is_alphabetic) && compact(problem).contains(&answer)
}

#[cfg(test)]
mod tests {
    use crate::verifiers::Math;
    use crate::{OutcomeVerifier, Rollout};

    #[test]
    fn the_problems_own_calculation_is_no_answer_to_it() {
        let cases = [
            ("4 + 1 - 3", "2", "Answer: 4+1-3", false),
            (r"Compute $\binom{6}{2}$.", "15", r"\boxed{\binom{6}{2}}", false),
            ("How many subsets has a set of 10?", "1024", r"\boxed{2^{10}}", true),
            ("Which is less, -3 or 2?", "-3", "Answer: -3.0", true),
            (r"Is the angle $30^\circ$ or $60^\circ$?", "30", r"\boxed{30^\circ}", true),
            ("Which is more, 1/2 or 1/3?", r"\frac12", "Answer: 1/2", true),
        ];
        for (problem, gold, response, right) in cases {
            let verdict = Math::default().verify(&[Rollout::new(problem, gold, response)]).unwrap().remove(0);
            assert_eq!(verdict.unwrap().is_correct(), right, "{response}");
        }
    }
}
