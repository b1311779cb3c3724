//! Numbers and names as the report writes them.

use super::statistics::Mean;

/// A cell that has no value.
pub(super) const NONE: &str = "–";

/// A share in percent, with one decimal and no sign for it.
pub(super) fn percent(share: f64) -> String {
    format!("{:.1}", 100.0 * share)
}

/// A difference of shares in percentage points, with its sign unless it rounds to 0.
pub(super) fn points(difference: f64) -> String {
    match percent(difference.abs()) {
        zero if zero == "0.0" => zero,
        size => format!("{}{size}", if difference < 0.0 { '−' } else { '+' }),
    }
}

/// To three significant digits, with k, M or B for thousands, millions or billions.
pub(super) fn compact(value: f64) -> String {
    significant(value, 3)
}

/// As [`compact`], to `digits` significant digits.
pub(super) fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{:.*e}", digits - 1, value.abs()).parse().unwrap_or_default();
    let scaled =
        |scale: f64| format!("{:.*e}", digits - 1, rounded / scale).parse::<f64>().unwrap_or_default();
    let size = match rounded {
        0.0 => return "0".into(),
        ..1e-4 | 1e12.. => format!("{rounded:e}"),
        1e9.. => format!("{}B", scaled(1e9)),
        1e6.. => format!("{}M", scaled(1e6)),
        1e3.. => format!("{}k", scaled(1e3)),
        _ => rounded.to_string(),
    };
    if value < 0.0 { format!("−{size}") } else { size }
}

/// `mean ± margin`, or the mean alone.
pub(super) fn with_margin(mean: Mean, show: impl Fn(f64) -> String) -> String {
    mean.margin.iter().fold(show(mean.value), |value, &margin| format!("{value} ± {}", show(margin)))
}

/// `mean (low to high)`, or the mean alone.
pub(super) fn with_interval(mean: Mean, show: impl Fn(f64) -> String) -> String {
    let add = |value, [low, high]: [f64; 2]| format!("{value} ({} to {})", show(low), show(high));
    mean.interval().into_iter().fold(show(mean.value), add)
}

/// `3 runs`, or `1 run`.
pub(super) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// The text, with escapes such as `\n` for what would break a line, drive a terminal or be refused in XML.
pub(super) fn one_line(text: &str) -> String {
    let is_unfit = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{fffe}' | '\u{ffff}');
    text.chars().map(|c| if is_unfit(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// The text, with `…` for its middle if it has more than `limit` characters.
pub(super) fn shortened(text: &str, limit: usize) -> String {
    let (length, half) = (text.chars().count(), limit / 2);
    if length <= limit {
        return text.into();
    }
    text.chars().take(half).chain(['…']).chain(text.chars().skip(length + 1 - half)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_short_and_never_a_negative_zero() {
        let values = [0.0, -0.0, 0.1 + 0.2, -12.34, 999.9, 1280.0, 4_350_000.0, 2e9, 3e-7, 1e30];
        let expected = ["0", "0", "0.3", "−12.3", "1k", "1.28k", "4.35M", "2B", "3e-7", "1e30"];
        assert_eq!(values.map(compact), expected);
        assert_eq!([-0.0001, -0.031, 0.25].map(points), ["0.0", "−3.1", "+25.0"]);
    }

    #[test]
    fn a_name_keeps_to_one_line_and_to_its_room() {
        assert_eq!(one_line("α\n\u{1b}[0m\\"), "α\\n\\u{1b}[0m\\");
        assert_eq!([shortened("αβγδεζ", 6), shortened("αβγδεζη", 6)], ["αβγδεζ", "αβγ…ζη"]);
    }
}
