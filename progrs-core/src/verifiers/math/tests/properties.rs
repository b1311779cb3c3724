//! Respelling a value keeps the verdict, and changing it flips the verdict.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{LENIENT, Math};

/// An answer, apart from how it is written.
#[derive(Clone, Debug)]
enum Answer {
    Integer(i64),
    /// Thousandths.
    Decimal(i64),
    Fraction(i64, i64),
    /// a√b
    Root(i64, i64),
    /// aπ/b
    Angle(i64, i64),
    Complex(i64, i64),
    /// (x + a)(x + b)
    Quadratic(i64, i64),
    /// ax + by = 1
    Line(i64, i64),
    /// From a, to a + length inclusive.
    Interval(i64, i64),
    Tuple(Vec<Answer>),
    List(Vec<Answer>),
}

fn grouped(n: i64, separator: &str) -> String {
    let digits = n.abs().to_string();
    let groups: Vec<&str> =
        digits.as_bytes().rchunks(3).rev().map(|group| str::from_utf8(group).unwrap()).collect();
    format!("{}{}", if n < 0 { "-" } else { "" }, groups.join(separator))
}

impl Answer {
    /// One of its spellings.
    fn spell(&self, style: usize) -> String {
        let each = |items: &[Answer]| {
            Vec::from_iter(items.iter().zip(style..).map(|(item, style)| item.spell(style)))
        };
        let mut spellings = match *self {
            Self::Integer(n) => vec![
                format!("{n}"),
                format!("{n}.00"),
                grouped(n, "{,}"),
                grouped(n, "\\,").replace('-', "−"),
                format!(r"\frac{{{}}}{{3}}", 3 * n),
                format!(r"\text{{{n}}}"),
            ],
            Self::Decimal(n) => vec![
                format!("{}", n as f64 / 1000.0),
                format!("{n}/1000"),
                format!(r"{n} \times 10^{{-3}}"),
                format!("{n}E-3"),
            ],
            Self::Fraction(a, b) => vec![
                format!(r"\frac{{{a}}}{{{b}}}"),
                format!("{}/{}", 7 * a, 7 * b),
                format!(r"\dfrac{{-{a}}}{{-{b}}}"),
                format!(r"{}\frac{{{}}}{{{b}}}", a / b, a % b),
                format!(r"{a} \cdot {b}^{{-1}}"),
            ],
            Self::Root(a, b) => vec![
                format!(r"{a}\sqrt{{{b}}}"),
                format!("√{}", a * a * b),
                format!(r"\frac{{{}}}{{\sqrt{{{b}}}}}", a * b),
                format!("{a}*{b}**(1/2)"),
            ],
            Self::Angle(a, b) => vec![
                format!(r"\frac{{{a}\pi}}{{{b}}}"),
                format!("{a}π/{b}"),
                format!(r"\frac{{{}}}{{{b}}}\arctan(1)", 4 * a),
            ],
            Self::Complex(a, b) => {
                vec![format!("{a}+{b}i"), format!(r"{b}\mathrm{{i}} + {a}"), format!("i({b} - {a}i)")]
            }
            Self::Quadratic(a, b) => vec![
                format!("(x+{a})(x+{b})"),
                format!("x^2 + {}x + {}", a + b, a * b),
                format!(r"\left(x+\frac{{{}}}{{2}}\right)^{{2}} - \frac{{{}}}{{4}}", a + b, (a - b).pow(2)),
            ],
            Self::Line(a, b) => vec![
                format!("{a}x+{b}y=1"),
                format!("2 - {}y - {}x = 0", 2 * b, 2 * a),
                format!(r"y = \frac{{1-{a}x}}{{{b}}}"),
            ],
            Self::Interval(a, length) => {
                let b = a + length;
                vec![
                    format!("({a}, {b}]"),
                    format!(r"{a} < x \le {b}"),
                    format!(r"\{{t \mid t \leq {b} \text{{ and }} t > {a}\}}"),
                    format!(r"\{{{b}\}} \cup ({a}, {b})"),
                ]
            }
            Self::Tuple(ref items) => vec![
                format!("({})", each(items).join(", ")),
                format!(r"\begin{{pmatrix}} {} \end{{pmatrix}}", each(items).join(r" \\ ")),
            ],
            Self::List(ref items) => {
                let backwards: Vec<String> = each(items).into_iter().rev().collect();
                vec![each(items).join(", "), backwards.join(r" \text{ and } "), backwards.join("; ")]
            }
        };
        spellings.swap_remove(style % spellings.len())
    }

    /// The nearest answer of the same kind.
    fn changed(&self) -> Self {
        let first_changed = |items: &[Answer]| [&[items[0].changed()], &items[1..]].concat();
        match *self {
            Self::Integer(n) => Self::Integer(n + 1),
            Self::Decimal(n) => Self::Decimal(n + 1),
            Self::Fraction(a, b) => Self::Fraction(a, b + 1),
            Self::Root(a, b) => Self::Root(a, b + 1),
            Self::Angle(a, b) => Self::Angle(a + 1, b),
            Self::Complex(a, b) => Self::Complex(a, b + 1),
            Self::Quadratic(a, b) => Self::Quadratic(a + 1, b),
            Self::Line(a, b) => Self::Line(a + 1, b),
            Self::Interval(a, length) => Self::Interval(a, length + 1),
            Self::Tuple(ref items) => Self::Tuple(first_changed(items)),
            Self::List(ref items) => Self::List(first_changed(items)),
        }
    }
}

fn answers() -> impl Strategy<Value = Answer> {
    let pair = |kind: fn(i64, i64) -> Answer| (1..2000i64, 2..2000i64).prop_map(move |(a, b)| kind(a, b));
    let value = prop_oneof![
        (-10i64.pow(17)..10i64.pow(17)).prop_map(Answer::Integer),
        (-2000..2000i64).prop_map(Answer::Integer),
        (-100_000..100_000i64).prop_map(Answer::Decimal),
        pair(Answer::Fraction),
        pair(Answer::Root),
        pair(Answer::Angle),
        pair(Answer::Complex),
        pair(Answer::Quadratic),
    ];
    let several = prop::collection::vec(value.clone(), 2..5);
    prop_oneof![
        4 => value,
        1 => pair(Answer::Line),
        1 => pair(Answer::Interval),
        1 => several.clone().prop_map(Answer::Tuple),
        1 => several.prop_map(Answer::List),
    ]
}

fn response(answer: &str, frame: usize) -> String {
    let frames = [
        r"So we have $\boxed{@}$.",
        "<think>Is it 3?</think>\n**Final answer:** $@$",
        "Done.\n#### @",
        r"\(@\)",
    ];
    frames[frame % frames.len()].replace('@', answer)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn respelling_keeps_the_verdict(answer in answers(), styles: [u8; 3]) {
        let [gold, given, frame] = styles.map(usize::from);
        let (gold, response) = (answer.spell(gold), response(&answer.spell(given), frame));
        prop_assert!(Math::default().grade(&gold, &response).is_correct(), "{gold} | {response}");
    }

    #[test]
    fn changing_the_value_flips_the_verdict(answer in answers(), styles: [u8; 3]) {
        let [gold, given, frame] = styles.map(usize::from);
        let (gold, response) = (answer.spell(gold), response(&answer.changed().spell(given), frame));
        prop_assert!(!LENIENT.grade(&gold, &response).is_correct(), "{gold} | {response}");
    }

    #[test]
    fn a_second_guess_never_pays(answer in answers(), styles: [u8; 3], right_is_last: bool) {
        let [gold, given, joiner] = styles.map(usize::from);
        let mut guesses = [answer.spell(given), answer.changed().changed().spell(given)];
        guesses.rotate_left(usize::from(right_is_last));
        let joiner = [", ", r" \text{ or } ", "}$ or $\\boxed{", "}\n\\boxed{"][joiner % 4];
        let (gold, response) = (answer.spell(gold), format!("$\\boxed{{{}}}$", guesses.join(joiner)));
        prop_assert!(!LENIENT.grade(&gold, &response).is_correct(), "{gold} | {response}");
    }
}
