use std::io::{self, Read};

use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

/// Gives at most `step` bytes a read, as a pipe may.
struct Drip(Cursor<Vec<u8>>, usize);

impl Read for Drip {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = out.len().min(self.1);
        self.0.read(&mut out[..count])
    }
}

fn dripped(bytes: &[u8], step: usize) -> Result<Vec<(Place, Value)>, RowError> {
    let mut parsed = Vec::new();
    for batch in Rows::from_reader("in", Drip(Cursor::new(bytes.into()), step), &["problem", "answer"])? {
        for row in batch?.rows() {
            parsed.push((row.place, row.parse()?));
        }
    }
    Ok(parsed)
}

/// The rows, which must not depend on how the bytes arrive.
fn read(bytes: impl AsRef<[u8]>) -> Result<Vec<(Place, Value)>, RowError> {
    let whole = dripped(bytes.as_ref(), usize::MAX);
    assert_eq!(whole, dripped(bytes.as_ref(), 1));
    whole
}

fn values(bytes: impl AsRef<[u8]>) -> Vec<Value> {
    read(bytes).unwrap().into_iter().map(|(_, value)| value).collect()
}

fn utf16(text: &str) -> Vec<u8> {
    format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn every_form_of_a_table_gives_the_same_rows() {
    let expected = [json!({"problem": "é, \"π\"\n?", "answer": "1"}), json!({"problem": "b", "answer": "2"})];
    let [a, b] = expected.each_ref().map(Value::to_string);
    let quoted = "\"é, \"\"π\"\"\n?\"";
    let forms = [
        format!("{a}\n{b}"),
        format!("\n\n{a}\n  \n\u{feff}{b}\n\n"),
        format!("[{a},{b}]"),
        format!("{a},\n{b},\n"),
        format!("{:#}\n", json!(expected)),
        format!("{:#}\n{:#}\n", expected[0], expected[1]),
        format!("problem,answer\n{quoted},1\nb,2"),
        format!("Problem \tANSWER\n{quoted}\t1\n\nb\t2\n"),
        format!("sep=;\nproblem;answer;\n{quoted};1;\nb;2;\n;;\n"),
        format!("Week 1, and 2, and 3\nanswer,below\n\nproblem, answer\n {quoted}, 1\nb, \"2\"\n"),
        format!(",problem,answer\n0,{quoted},1\n1,b,2\n"),
    ];
    for form in forms {
        for text in
            [form.clone(), form.replace('\n', "\r\n"), form.replace('\n', "\r"), format!("\u{feff}{form}")]
        {
            assert_eq!(values(&text), expected, "{text:?}");
        }
        assert_eq!(values(utf16(&form)), expected, "{form:?} in UTF-16");
    }
}

#[test]
fn rows_know_the_line_that_they_start_on() {
    let cases = ["\n{}\n\n\n{}\n{}", "\n[{\n},\n\n{},\n{}]", "problem,answer\n\"a\nb\",1\n\nc,2\nd,3"];
    for text in cases.into_iter().flat_map(|text| [text.to_owned(), text.replace('\n', "\r\n")]) {
        let places: Vec<Place> = read(&text).unwrap().into_iter().map(|(place, _)| place).collect();
        assert_eq!(places, [2, 5, 6].map(Place::Line), "{text:?}");
    }
}

#[test]
fn faults_name_their_place_and_cause() {
    let cases: [(&[u8], &str); 12] = [
        (b"{}\n{\"a\": NaN}\n", "in, line 2: invalid JSON near `{\"a\": NaN}`"),
        (b"{}\n{\"a\": \"caf\xe9\"}\n", "in, line 2: the text is not UTF-8"),
        (b"[{},\n{\"a\": tru}]", "in, line 2: invalid JSON"),
        (b"[{},\n{}", "in, line 2: the file ends before its closing `]`"),
        (b"[\n1]", "in, line 2: a row must be a JSON object"),
        (b"// note\n{\"a\": 1}\n", "in, line 1: this line is not JSON, though line 2 is"),
        (b"problem,answer\na,1\nb, c,2\n", "in, line 3: the row has 3 cells but the header has 2"),
        (b"problem,answer\na,\"1\nb,2\n", "in, line 2: a quote opens in this row and is never closed"),
        (b"problem,answer\ncaf\xe9,1\n", "in, line 2: the text is not UTF-8"),
        (b"answer,problem,Answer\n", "in, line 1: two columns are named `answer`"),
        (b"PK\x03\x04rest", "in: this is a zip archive or a workbook"),
        (b"PAR1 and no footer", "in: the Parquet file is damaged"),
    ];
    for (bytes, start) in cases {
        let message = dripped(bytes, usize::MAX).unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}

#[test]
fn the_rows_before_a_fault_are_delivered() {
    let mut rows = Rows::from_reader("in", &b"[\n   {}, {}, oops]"[..], &[]).unwrap();
    assert_eq!(rows.next().unwrap().unwrap().rows().len(), 2);
    assert!(rows.next().unwrap().is_err());
    assert!(rows.next().is_none());
}

#[test]
fn an_endless_row_is_refused() {
    let endless = b"{}\n{\"a\": \"".chain(io::repeat(b'x'));
    let error = Rows::from_reader("in", endless, &[]).unwrap().find_map(Result::err).unwrap();
    assert_eq!(error.to_string(), "in, line 2: the row is longer than 64 MiB");
}

#[test]
fn a_wrong_type_names_its_field() {
    #[derive(Debug, serde::Deserialize)]
    struct Scores {
        #[expect(dead_code, reason = "only the error is read")]
        scores: Vec<f64>,
    }
    let row = Row { file: "in", place: Place::Row(3), json: r#"{"scores": [1, null]}"# };
    let message = row.parse::<Scores>().unwrap_err().to_string();
    assert_eq!(message, "in, row 3: `scores[1]`: invalid type: null, expected f64");
}

#[test]
fn lists_and_structs_held_as_text_are_unpacked() {
    let nested = |text: &str| {
        let raw = serde_json::value::to_raw_value(text).unwrap();
        Cell(&raw).nested().map(|raw| Cell(&raw).parse::<Value>().unwrap())
    };
    assert_eq!(nested(r#"["\\pi"]"#), Some(json!(["\\pi"])));
    assert_eq!(nested(r#"['\\pi', "f'(x)\n", '\xe9']"#), Some(json!(["\\pi", "f'(x)\n", "é"])));
    assert_eq!(
        nested("[{'a': None, 'b': -1.5}\n {'a': True}]"),
        Some(json!([{"a": null, "b": -1.5}, {"a": true}]))
    );
    for text in ["[1, 2]", "{1}", "[a, b)", "{'a'}", "['a'] or so", "[{x}]", "{{1}}"] {
        assert_eq!(nested(text), None, "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(0), ..ProptestConfig::with_cases(200) })]

    #[test]
    fn written_cells_are_read_back(
        cells in prop::collection::vec(("[aé,;\t\n\"{\\[\\\\]{0,8}x", any::<i32>()), 1..6),
        separator in prop::sample::select(&b",;\t"[..]),
        step in 1..40usize,
    ) {
        let mut table = csv::WriterBuilder::new().delimiter(separator).from_writer(Vec::new());
        table.write_record(["problem", "answer"]).unwrap();
        cells.iter().for_each(|row| table.serialize(row).unwrap());
        let as_text: Vec<Value> = cells.iter().map(|(p, a)| json!({"problem": p, "answer": a.to_string()})).collect();
        let as_numbers: Vec<Value> = cells.iter().map(|(p, a)| json!({"problem": p, "answer": f64::from(*a) / 8.0})).collect();
        for (bytes, expected) in [(table.into_inner().unwrap(), &as_text), (json!(as_numbers).to_string().into(), &as_numbers)] {
            let rows: Vec<Value> = dripped(&bytes, step).unwrap().into_iter().map(|(_, value)| value).collect();
            prop_assert_eq!(&rows, expected);
        }
    }

    #[test]
    fn no_input_panics(text in "[\\[\\]{}\",:;a1'\\\\é \t\r\n]{0,30}", step in 1..9usize) {
        let raw = serde_json::value::to_raw_value(&format!("['{text}")).unwrap();
        prop_assert!(Cell(&raw).nested().is_none_or(|list| list.get().starts_with('[')));
        prop_assert_eq!(dripped(text.as_bytes(), step).ok(), dripped(text.as_bytes(), usize::MAX).ok());
    }
}
