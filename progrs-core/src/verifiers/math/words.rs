//! The words that answers use.

const SMALL: [&str; 20] = [
    "zero",
    "one",
    "two",
    "three",
    "four",
    "five",
    "six",
    "seven",
    "eight",
    "nine",
    "ten",
    "eleven",
    "twelve",
    "thirteen",
    "fourteen",
    "fifteen",
    "sixteen",
    "seventeen",
    "eighteen",
    "nineteen",
];
const TENS: [&str; 8] = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"];
const ORDINALS: [&str; 12] = [
    "first", "second", "third", "fourth", "fifth", "sixth", "seventh", "eighth", "ninth", "tenth",
    "eleventh", "twelfth",
];

/// The value of a number word below a hundred.
pub fn cardinal(word: &str) -> Option<u64> {
    let small = SMALL.iter().position(|name| *name == word);
    small.or_else(|| Some(20 + 10 * TENS.iter().position(|name| *name == word)?)).map(|value| value as u64)
}

/// The value of "first" to "twelfth".
pub fn ordinal(word: &str) -> Option<u64> {
    ORDINALS.iter().position(|name| *name == word).map(|index| index as u64 + 1)
}

/// The denominator that "half", "thirds" and the like name.
pub fn denominator(word: &str) -> Option<u64> {
    match word.strip_suffix('s').unwrap_or(word) {
        "half" | "halve" => Some(2),
        "quarter" => Some(4),
        "hundredth" => Some(100),
        "thousandth" => Some(1000),
        singular => ordinal(singular).filter(|&value| value > 2),
    }
}

/// What "dozen", "million" and the like multiply by.
pub fn scale(word: &str) -> Option<u64> {
    Some(match word.strip_suffix('s').unwrap_or(word) {
        "dozen" => 12,
        "hundred" => 100,
        "thousand" => 1000,
        "万" => 10_000,
        "lakh" => 100_000,
        "crore" => 10_000_000,
        "million" => 1_000_000,
        "亿" => 100_000_000,
        "billion" => 1_000_000_000,
        "trillion" => 1_000_000_000_000,
        _ => return None,
    })
}

/// Whether a word is part of a number that is spelled out.
pub fn is_numeral(word: &str) -> bool {
    cardinal(word).or(ordinal(word)).or(denominator(word)).or(scale(word)).is_some()
}

/// Whether a word is grammar, or too short or too regular to be told from a product of variables.
pub fn is_keyword(word: &str) -> bool {
    matches!(
        word,
        "and"
            | "or"
            | "is"
            | "are"
            | "in"
            | "to"
            | "of"
            | "if"
            | "no"
            | "not"
            | "nor"
            | "yes"
            | "for"
            | "all"
            | "any"
            | "the"
            | "its"
            | "up"
            | "out"
            | "mod"
            | "per"
            | "most"
            | "odd"
            | "dne"
            | "max"
            | "min"
            | "where"
            | "with"
    )
}

/// Whether a word next to a value may deny it, bound it or change it. Such a word is never taken for a unit.
pub fn alters_value(word: &str) -> bool {
    matches!(
        word,
        "not"
            | "no"
            | "nor"
            | "never"
            | "neither"
            | "isn"
            | "cannot"
            | "except"
            | "excluding"
            | "but"
            | "unless"
            | "or"
            | "if"
            | "maybe"
            | "perhaps"
            | "possibly"
            | "otherwise"
            | "wrong"
            | "incorrect"
            | "false"
            | "than"
            | "least"
            | "most"
            | "over"
            | "under"
            | "above"
            | "below"
            | "between"
            | "plus"
            | "minus"
            | "negative"
            | "divided"
            | "multiplied"
            | "squared"
            | "cubed"
            | "factorial"
            | "root"
            | "power"
            | "twice"
            | "double"
            | "doubled"
            | "tripled"
            | "halved"
            | "repeating"
            | "recurring"
            | "choose"
            | "base"
            | "binary"
            | "mod"
            | "modulo"
            | "upwards"
            | "onwards"
            | "etc"
    ) || word != "second" && is_numeral(word) && !word.starts_with("quarter") && word != "seconds"
        || alters_value_abroad(word)
}

/// The same for the commonest such words of other languages: large numbers and bounds.
fn alters_value_abroad(word: &str) -> bool {
    const STARTS: &str = "million millon millón milhã milhõ milion miljo milyon milliard miliard miljard milyar billion billon \
        billón bilhã bilhõ bilion trillion tausend duizend dutzend douzaine docena dúzia миллион миллиард тысяч млн млрд लाख करोड़ हज़ार हजार";
    const WHOLE: &str = "mil mille mila hundert cien cientos nicht oder mehr weniger mindestens höchstens pas ou moins menos más \
        mais não не или более менее 千 百 萬 億 兆 千万 百万 多 半";
    const WITHIN: &str =
        "以上 以下 以内 以外 未满 未満 左右 不 没 非 超过 至少 至多 大于 小于 ない ません 이상 이하 미만";
    STARTS.split_whitespace().any(|start| word.starts_with(start))
        || WHOLE.split_whitespace().any(|whole| word == whole)
        || WITHIN.split_whitespace().any(|part| word.contains(part))
}

/// Whether a word states a property of a number, as in "n even".
pub fn is_property(word: &str) -> bool {
    matches!(word, "odd" | "even" | "prime")
}

/// Whether a word may be part of a declaration such as "for all real x" or "where k is an integer".
pub fn declares(word: &str) -> bool {
    matches!(
        word.strip_suffix('s').filter(|stem| stem.len() > 1).unwrap_or(word),
        "for"
            | "where"
            | "with"
            | "all"
            | "any"
            | "some"
            | "every"
            | "each"
            | "is"
            | "are"
            | "in"
            | "and"
            | "an"
            | "the"
            | "arbitrary"
            | "integer"
            | "real"
            | "natural"
            | "positive"
            | "number"
            | "constant"
            | "value"
            | "of"
    )
}

/// The one spelling of a phrase that has several. Phrases come without articles.
pub fn synonym(phrase: &str) -> &str {
    match phrase {
        "true" => "yes",
        "false" => "no",
        "all even integers" | "even integers" | "all even numbers" | "even numbers" => "even",
        "all odd integers" | "odd integers" | "all odd numbers" | "odd numbers" => "odd",
        "grey" => "gray",
        "dne" | "does not exist" | "nonexistent" | "not defined" => "undefined",
        "none" | "empty" | "empty set" | "null set" | "no solution" | "no solutions" | "no real solution"
        | "no real solutions" | "no real roots" => "∅",
        "all real numbers"
        | "all reals"
        | "reals"
        | "real numbers"
        | "any real number"
        | "set of all real numbers" => "ℝ",
        "integers" | "all integers" => "ℤ",
        "infinite" | "infinitely many" | "positive infinity" => "∞",
        other => other,
    }
}
