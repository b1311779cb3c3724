//! Unicode's ways of writing what LaTeX also can.

use std::borrow::Cow;

const SUPERSCRIPTS: (&str, &str) = ("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁽⁾ⁿⁱˣʸᵏᵐᵗ", "0123456789+-()nixykmt");
const SUBSCRIPTS: (&str, &str) = ("₀₁₂₃₄₅₆₇₈₉₊₋ₙᵢₖₓ", "0123456789+-nikx");
const FRACTIONS: &str = "½⅓⅔¼¾⅕⅖⅗⅘⅙⅚⅐⅛⅜⅝⅞⅑";
const NUMERATORS: &str = "11213123415113571";
const DENOMINATORS: &str = "23344555566788889";
/// The zero of each script whose digits are read, from Arabic to Mongolian. The other nine follow it.
const ZEROS: [char; 17] =
    ['\u{660}', '\u{6f0}', '०', '০', '੦', '૦', '୦', '௦', '౦', '೦', '൦', '๐', '໐', '༠', '၀', '០', '᠐'];

/// `text` with scripts, fractions and look-alike characters in their ASCII or LaTeX form.
pub fn simplify(text: &str) -> Cow<'_, str> {
    if text.is_ascii() {
        return text.into();
    }
    let mut simple = String::with_capacity(text.len());
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let script = [("^{", SUPERSCRIPTS), ("_{", SUBSCRIPTS)];
        if let Some((opening, table, first)) =
            script.iter().find_map(|&(o, t)| Some((o, t, translate(c, t)?)))
        {
            simple.push_str(opening);
            simple.push(first);
            while let Some(next) = chars.peek().and_then(|&next| translate(next, table)) {
                simple.push(next);
                chars.next();
            }
            simple.push('}');
        } else if let Some((top, bottom)) =
            translate(c, (FRACTIONS, NUMERATORS)).zip(translate(c, (FRACTIONS, DENOMINATORS)))
        {
            simple.push_str(&format!("\\frac{{{top}}}{{{bottom}}}"));
        } else {
            match c {
                '∛' => simple.push_str("\\sqrt[3]"),
                '∜' => simple.push_str("\\sqrt[4]"),
                '℃' => simple.push_str("°C"),
                '℉' => simple.push_str("°F"),
                '″' => simple.push_str("''"),
                '，' | '、' => simple.push_str(", "),
                '或' => simple.push_str(" or "),
                '和' => simple.push_str(" and "),
                '\u{200b}'..='\u{200d}' | '\u{2060}'..='\u{2062}' | '\u{feff}' => {}
                _ => simple.push(plain(c)),
            }
        }
    }
    simple.into()
}

fn translate(c: char, (from, to): (&str, &str)) -> Option<char> {
    if c.is_ascii() { None } else { from.chars().zip(to.chars()).find(|pair| pair.0 == c).map(|pair| pair.1) }
}

fn plain(c: char) -> char {
    let shifted =
        |first: char, to: u8, period: u32| char::from(to + ((c as u32 - first as u32) % period) as u8);
    match c {
        '−' | '–' | '—' | '‐' | '‑' => '-',
        '×' | '·' | '⋅' | '∙' | '∗' | '•' => '*',
        '∕' | '⁄' => '/',
        '′' | '’' | '‘' => '\'',
        '∶' => ':',
        '。' | '٫' => '.',
        'º' | '˚' | '∘' => '°',
        '⩽' | '≦' => '≤',
        '⩾' | '≧' => '≥',
        '⋯' => '…',
        '⋃' => '∪',
        '\u{2329}' | '\u{3008}' => '⟨',
        '\u{232a}' | '\u{3009}' => '⟩',
        'Ø' | '⌀' => '∅',
        'µ' => 'μ',
        'ϕ' => 'φ',
        'ϵ' => 'ε',
        '𝜋' => 'π',
        'ⅈ' => 'i',
        'ℯ' | 'ⅇ' => 'e',
        'ℎ' => 'h',
        '！'..='～' => shifted('！', b'!', 94),
        '𝟎'..='𝟿' => shifted('𝟎', b'0', 10),
        '𝐀'..='𝚣' => match shifted('𝐀', b'A', 52) {
            upper @ 'A'..='Z' => upper,
            past => char::from(past as u8 - 26 - b'A' + b'a'),
        },
        _ if c.is_whitespace() => ' ',
        _ if let Some(&zero) =
            ZEROS.iter().find(|&&zero| (zero as u32..zero as u32 + 10).contains(&c.into())) =>
        {
            shifted(zero, b'0', 10)
        }
        _ => c,
    }
}
