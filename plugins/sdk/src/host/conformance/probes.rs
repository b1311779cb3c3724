//! The inputs that a component is checked on.

use progrs_core::split_steps;

use super::Sample;

/// Plain rollouts for one sum, right and wrong.
pub fn plain() -> Vec<Sample> {
    let rollouts: [(&str, &[f64]); 8] = [
        ("2 + 3 = 5\n5 + 4 = 9\nAnswer: 9", &[0.9, 0.9, 0.8]),
        ("2 + 3 = 6\n6 + 4 = 10\nAnswer: 10", &[0.1, 0.9, 0.2]),
        ("9", &[1.0]),
        ("I cannot tell.", &[0.0]),
        ("Add them up.\nThe answer is \\boxed{9}.", &[0.5, 0.5]),
        ("Add them up.\nThe answer is \\boxed{-8.5}.", &[0.0, 1.0]),
        ("3 + 4 = 7\n7 + 2 = 9\nso\n#### 9", &[1.0, 1.0, 1.0, 1.0]),
        ("2 * 3 = 6\nIt is (B).", &[0.0, 0.0]),
    ];
    let sample = |(index, (completion, scores)): (usize, (&str, &[f64]))| Sample {
        scores: Some(scores.into()),
        process: scores.iter().sum::<f64>() / scores.len() as f64,
        correct: index % 2 == 0,
        ..saying(&Sample { problem: "2 + 3 + 4".into(), answer: "9".into(), ..Sample::default() }, completion)
    };
    rollouts.into_iter().enumerate().map(sample).collect()
}

fn saying(base: &Sample, completion: &str) -> Sample {
    let steps = split_steps(completion, "\n").into_iter().map(Into::into).collect();
    Sample { completion: completion.into(), steps, ..base.clone() }
}

/// `base` with what a policy may write beyond ASCII, alone and around its own completion.
pub fn unicode(base: &Sample) -> Vec<Sample> {
    let texts = [
        "é",
        "答案是 ９",
        "٩ × ½ − ² ≠ π",
        "e\u{301}\u{200d}\u{202e}\u{feff}\u{2028}\u{85}\u{fffd}",
        "🙂👩‍🔬𝟗",
        "İıẞǅ",
        "a\0b\r\n\u{1b}[0m\u{7f}",
    ];
    let own = &base.completion;
    let forms = |text: &str| [text.into(), format!("{text}{own}"), format!("{own}{text}"), text.repeat(67)];
    texts.into_iter().flat_map(forms).map(|completion| saying(base, &completion)).collect()
}

/// `base` with completions and step scores at the edges of what may come.
pub fn extremes(base: &Sample) -> Vec<Sample> {
    let rollouts = [
        (String::new(), vec![0.0]),
        (" \n\n\t".into(), vec![f64::MIN_POSITIVE; 2]),
        ("%s%n \" ' \\ {{ }".into(), vec![1.0 - f64::EPSILON, 1.0]),
        ("9".repeat(5000), vec![1.0; 5000]),
        ("(".repeat(5000), vec![0.0; 5000]),
        ("1 / 0 = 0\n".repeat(5000), [0.0, 1.0].repeat(2500)),
        (format!("{}\n{}", "word ".repeat(20_000), base.completion), vec![0.1; 7]),
    ];
    let sample =
        |(completion, scores): (String, _)| Sample { scores: Some(scores), ..saying(base, &completion) };
    rollouts.into_iter().map(sample).collect()
}

/// Groups that leave a centering nothing to divide by: one rollout, one outcome, or one score.
pub fn degenerate_groups() -> Vec<Vec<Sample>> {
    let group = |process: &[f64], correct| {
        process.iter().map(|&process| Sample { process, correct, ..Sample::default() }).collect()
    };
    let scores: [&[f64]; 4] = [&[0.5], &[0.0; 4], &[1.0; 4], &[0.0, 0.3, 1.0]];
    scores.into_iter().flat_map(|process| [group(process, true), group(process, false)]).collect()
}
