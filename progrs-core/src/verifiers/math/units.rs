//! Units of measure, and the nouns that counts are given in.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use dashu::rational::RBig;

/// A unit's spellings, its size as a fraction of the base unit, and the powers of the base units.
type Row = (&'static str, &'static str, &'static [(&'static str, i32)]);

const LENGTH: &[(&str, i32)] = &[("m", 1)];
const AREA: &[(&str, i32)] = &[("m", 2)];
const VOLUME: &[(&str, i32)] = &[("m", 3)];
const TIME: &[(&str, i32)] = &[("s", 1)];
const MASS: &[(&str, i32)] = &[("kg", 1)];
const SPEED: &[(&str, i32)] = &[("m", 1), ("s", -1)];
const FREQUENCY: &[(&str, i32)] = &[("s", -1)];
const FORCE: &[(&str, i32)] = &[("kg", 1), ("m", 1), ("s", -2)];
const ENERGY: &[(&str, i32)] = &[("kg", 1), ("m", 2), ("s", -2)];
const POWER: &[(&str, i32)] = &[("kg", 1), ("m", 2), ("s", -3)];
const PRESSURE: &[(&str, i32)] = &[("kg", 1), ("m", -1), ("s", -2)];

const UNITS: &[Row] = &[
    ("m meter metre 米", "1", LENGTH),
    ("cm centimeter centimetre 厘米", "1/100", LENGTH),
    ("mm millimeter millimetre", "1/1000", LENGTH),
    ("nm nanometer nanometre", "1/1000000000", LENGTH),
    ("å angstrom", "1/10000000000", LENGTH),
    ("dm decimeter decimetre", "1/10", LENGTH),
    ("km kilometer kilometre 千米", "1000", LENGTH),
    ("in inch inches", "254/10000", LENGTH),
    ("ft foot feet", "3048/10000", LENGTH),
    ("yd yard", "9144/10000", LENGTH),
    ("mi mile", "1609344/1000", LENGTH),
    ("hectare", "10000", AREA),
    ("acre", "40468564224/10000000", AREA),
    ("L liter litre", "1/1000", VOLUME),
    ("ml mL cc milliliter millilitre", "1/1000000", VOLUME),
    ("gal gallon", "3785411784/1000000000000", VOLUME),
    ("s sec second", "1", TIME),
    ("ms millisecond", "1/1000", TIME),
    ("min minute", "60", TIME),
    ("h hr hrs hour", "3600", TIME),
    ("day", "86400", TIME),
    ("week", "604800", TIME),
    ("month", "1", &[("month", 1)]),
    ("yr year", "12", &[("month", 1)]),
    ("kg kilogram", "1", MASS),
    ("g gram", "1/1000", MASS),
    ("mg milligram", "1/1000000", MASS),
    ("lb lbs pound", "45359237/100000000", MASS),
    ("oz ounce", "45359237/1600000000", MASS),
    ("mph", "44704/100000", SPEED),
    ("kph kmh", "5/18", SPEED),
    ("Hz hertz", "1", FREQUENCY),
    ("kHz", "1000", FREQUENCY),
    ("MHz", "1000000", FREQUENCY),
    ("N newton", "1", FORCE),
    ("kN", "1000", FORCE),
    ("J joule", "1", ENERGY),
    ("kJ kilojoule", "1000", ENERGY),
    ("erg", "1/10000000", ENERGY),
    ("kWh", "3600000", ENERGY),
    ("W watt", "1", POWER),
    ("kW kilowatt", "1000", POWER),
    ("Pa pascal", "1", PRESSURE),
    ("kPa", "1000", PRESSURE),
    ("atm", "101325", PRESSURE),
    ("eV", "1", &[("eV", 1)]),
    ("keV", "1000", &[("eV", 1)]),
    ("MeV", "1000000", &[("eV", 1)]),
    ("V volt", "1", &[("V", 1)]),
    ("A amp ampere", "1", &[("A", 1)]),
    ("mA", "1/1000", &[("A", 1)]),
    ("ohm", "1", &[("V", 1), ("A", -1)]),
    ("mol mole", "1", &[("mol", 1)]),
    ("K kelvin", "1", &[("K", 1)]),
    ("C celsius", "1", &[("C", 1)]),
    ("F fahrenheit", "1", &[("F", 1)]),
    ("rad radian", "1", &[("rad", 1)]),
    ("$ dollar", "1", &[("$", 1)]),
    ("¢ cent", "1/100", &[("$", 1)]),
    ("€ euro", "1", &[("€", 1)]),
    ("₹ rupee", "1", &[("₹", 1)]),
    ("£", "1", &[("£", 1)]),
    ("¥ yuan yen 元", "1", &[("¥", 1)]),
];

fn find(word: &str) -> Option<&'static Row> {
    static BY_NAME: LazyLock<BTreeMap<&str, &Row>> = LazyLock::new(|| {
        UNITS.iter().flat_map(|row| row.0.split(' ').map(move |name| (name, row))).collect()
    });
    let singular = word.strip_suffix('s').filter(|stem| stem.len() > 2);
    BY_NAME.get(word).or_else(|| BY_NAME.get(singular?)).copied()
}

/// Whether `word` names a unit, in the case in which it is written.
pub fn is_symbol(word: &str) -> bool {
    matches!(word, "sq" | "deg") || find(word).is_some()
}

/// A product of powers of known units, and any other nouns.
#[derive(Clone, Debug, PartialEq)]
pub struct Unit {
    size: RBig,
    dimension: BTreeMap<&'static str, i32>,
    nouns: Vec<String>,
}

impl Default for Unit {
    fn default() -> Self {
        Self { size: RBig::ONE, dimension: BTreeMap::new(), nouns: Vec::new() }
    }
}

impl Unit {
    /// Multiplies by a power of what `word` names.
    pub fn include(&mut self, word: &str, power: i32) {
        match find(word) {
            Some((_, size, dimension)) => {
                self.size *= size.parse::<RBig>().expect("the table holds fractions").pow(power as isize);
                for (base, exponent) in *dimension {
                    *self.dimension.entry(base).or_default() += exponent * power;
                }
                self.dimension.retain(|_, exponent| *exponent != 0);
            }
            None if word == "micro" => self.size /= RBig::from(1_000_000),
            None if matches!(word, "unit" | "units") => {}
            None => self.nouns.push(word.trim_end_matches('s').trim_end_matches(['e', 'i', 'y']).into()),
        }
    }

    pub fn is_radians(&self) -> bool {
        self.dimension.contains_key("rad")
    }

    /// Whether this measures something that is never given in degrees or per cent.
    pub fn excludes_marks(&self) -> bool {
        self.dimension.keys().any(|base| !matches!(*base, "rad" | "C" | "F" | "K"))
    }

    /// How many of `other` make one of these, unless they measure different things.
    pub fn in_terms_of(&self, other: &Self) -> Option<RBig> {
        let is_blank = |unit: &Self| unit.dimension.is_empty() && unit.nouns.is_empty();
        if !self.dimension.is_empty() && !other.dimension.is_empty() {
            return (self.dimension == other.dimension).then(|| &self.size / &other.size);
        }
        let share_noun = self.nouns.iter().any(|noun| other.nouns.contains(noun));
        (is_blank(self) || is_blank(other) || share_noun).then_some(RBig::ONE)
    }
}
