use std::collections::HashSet;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::*;

fn source(value: Value) -> Result<Source, String> {
    serde_json::from_value(value).map_err(|error| error.to_string())
}

fn load_with(text: &str, mut table: Value) -> Result<ProblemSet, String> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("set.txt");
    std::fs::write(&path, text).unwrap();
    table["path"] = json!(path);
    let prefix = format!("{}/", folder.path().display());
    source(table)?.load().map_err(|error| error.to_string().replace(&prefix, ""))
}

fn load(text: &str) -> Result<ProblemSet, String> {
    load_with(text, json!({}))
}

fn answers(set: &ProblemSet) -> Vec<&str> {
    set.problems.iter().map(|problem| problem.answer.as_str()).collect()
}

#[test]
fn the_usual_layouts_are_recognised() {
    let cases = [
        r#"{"Question": " p ", "Final Answer": 18}"#,
        r#"{"problem": "p", "question": "p", "answer": "18", "solution": "\\boxed{1}"}"#,
        r#"{"question": "p", "answer": "9 * 2 = <<9*2=18>>18\n#### 18"}"#,
        r#"{"problem": "p", "solution": "Not \\boxed{1} but $\\boxed{18}$ cm."}"#,
        r#"{"question": "p", "solution": ["long"], "final_answer": ["18"]}"#,
        r#"{"prompt": [{"role": "system", "content": "s"}, {"role": "user", "content": "p"}], "reward_model": {"ground_truth": "18"}}"#,
        r#"{"prompt": [{"role": "user", "content": [{"type": "text", "text": "p"}]}], "reward_model": {"ground_truth": {"solution": "s", "target": "18"}}}"#,
        "prompt,reward_model\n\"[{'content': 'p', 'role': 'user'}]\",\"{'ground_truth': '18', 'style': 'rule'}\"",
        "prompt\treward_model.ground_truth\np\t18",
        "question;final_answer\np;['18']",
    ];
    for text in cases {
        let Problem { problem, answer, .. } = load(text).unwrap().problems.remove(0);
        assert_eq!((&*problem, &*answer), ("p", "18"), "{text}");
    }
}

#[test]
fn golds_keep_their_spelling() {
    let golds =
        ["27.0", "123456789012345678901234567890", "1e400", "\"025\"", "\"[1, 2]\"", "[1, \"x\"]", "false"];
    let lines = golds.map(|gold| format!("{{\"problem\": \"p\", \"answer\": {gold}}}\n"));
    let expected = ["27.0", golds[1], "1e400", "025", "[1, 2]", "1, x", "false"];
    assert_eq!(answers(&load(&lines.concat()).unwrap()), expected);
    assert_eq!(answers(&load("problem,answer\np,025\np,None").unwrap()), ["025", "None"]);
}

#[test]
fn text_that_only_looks_like_a_chat_or_a_struct_stays_text() {
    let (problem, answer) = ("['b', 'a']", "{\"x\": 1}");
    let set = load(&json!({"problem": problem, "answer": answer}).to_string()).unwrap();
    assert_eq!((&*set.problems[0].problem, answers(&set)), (problem, vec![answer]));
}

#[test]
fn a_table_in_one_json_object_is_told_how_to_become_rows() {
    for text in [
        r#"{"data": [{"problem": "p"}, {"problem": "q"}]}"#,
        r#"{"problem": {"0": "p"}, "answer": {"0": 1}}"#,
    ] {
        assert!(load(text).unwrap_err().contains("write an array of rows"), "{text}");
    }
}

#[test]
fn other_columns_and_worked_solutions_are_kept() {
    let set = load(r#"{"question": "p", "answer": "so\n#### 3", "level": 2, "tags": ["a"]}"#).unwrap();
    assert_eq!(json!(set.problems[0].columns), json!({"answer": "so\n#### 3", "level": 2, "tags": ["a"]}));
}

#[test]
fn empty_golds_are_skipped_named_and_counted() {
    let golds =
        ["", ", \"answer\": null", ", \"answer\": \" \"", ", \"answer\": []", ", \"answer\": \"#N/A\""];
    let rows = golds.map(|gold| format!("{{\"problem\": \"p\"{gold}}}\n")).concat();
    let set = load(&format!("{rows}{{\"problem\": \"p\", \"answer\": 0}}")).unwrap();
    assert_eq!((answers(&set), set.skipped.count), (vec!["0"], 5));
    assert!(set.skipped.first[1].to_string().ends_with("set.txt, line 2: `answer` has no value"));
    assert!(load(&rows).unwrap_err().starts_with("set.txt has no problems: skipped 5 rows"));
}

#[test]
fn a_null_problem_names_file_row_and_field() {
    let text = "{\"question\": \"p\", \"answer\": 1}\n{\"question\": null, \"answer\": 2}";
    assert_eq!(load(text).unwrap_err(), "set.txt, line 2: `question` is empty, null or missing");
}

#[test]
fn an_unclear_file_lists_its_columns_and_a_mapping_settles_it() {
    let text = r#"{"task": {"text": "p"}, "answer": "1", "target": "2"}"#;
    let unknown = load(text).unwrap_err();
    assert!(unknown.contains("as the problem; the columns are `task`, `answer`, `target`"), "{unknown}");
    let ambiguous = load_with(text, json!({"columns": {"problem": "task.text"}})).unwrap_err();
    assert!(
        ambiguous.contains("`answer` and `target` differ") && ambiguous.contains("`task`"),
        "{ambiguous}"
    );
    let missing = load_with(text, json!({"columns": {"problem": "tsk"}})).unwrap_err();
    assert!(missing.contains("there is no column `tsk`"), "{missing}");
    let set = load_with(text, json!({"columns": {"problem": "task.text", "answer": "target"}})).unwrap();
    assert_eq!(answers(&set), ["2"]);
}

#[test]
fn the_hash_follows_the_problems_and_not_the_format() {
    let hash = |text, table| load_with(text, table).unwrap().hash;
    let json = hash(r#"{"question": "p", "answer": 1}"#, json!({}));
    assert_eq!(json, hash("problem,answer\np,1\nq,2", json!({"limit": 1})));
    assert_ne!(json, hash("problem,answer\np,2", json!({})));
}

#[test]
fn a_string_is_told_by_its_spelling() {
    for path in ["a.jsonl", "data/a.CSV", "./gsm8k", "/data/a", "a/b/c", "../a", "~/a", "-", "my data/a"] {
        assert_eq!(source(json!(path)).unwrap().origin(), &Origin::File(path.into()));
    }
    for (text, name) in [("MATH-500", "math500"), ("AIME_2024", "aime24"), ("o/Math-1.5", "Math-1.5")] {
        let source = source(json!(text)).unwrap();
        assert!(matches!(source.origin(), Origin::Hub(_)) && source.name() == name, "{source:?}");
        assert_eq!(self::source(json!(source)), Ok(source));
    }
}

#[test]
fn a_bad_source_says_what_is_wrong() {
    let cases = [
        (json!("math50"), "did you mean `math500`?"),
        (json!({"pth": "a.csv"}), "unknown field `pth`"),
        (json!({"name": "a"}), "exactly one of"),
        (json!({"path": "a.csv", "hub": "a/b"}), "exactly one of"),
        (json!({"path": "a.csv", "split": "test"}), "`split` does not apply to a source with `path`"),
        (json!({"path": "a.csv", "limit": 0}), "`limit` must be at least 1"),
        (json!({"hub": "gsm8k"}), "must be `owner/name`"),
        (json!({"hub": "a/b", "file": "../c.csv"}), "is not a name within the data set"),
        (json!({"generator": "arithmetic", "split": "tset"}), "did you mean `test`?"),
        (json!({"generator": "arithmetic", "min": 10}), "`min` (10) must not be above `max` (9)"),
        (json!(3), "expected a path, a preset, a hub data set or a table"),
    ];
    for (value, part) in cases {
        let message = source(value).unwrap_err();
        assert!(message.contains(part), "{message}");
    }
}

#[test]
fn a_split_is_the_shards_of_one_table() {
    let files = [
        "README.md",
        "dataset_infos.json",
        "main/train-00001-of-00002.parquet",
        "main/train-00000-of-00002.parquet",
        "main/test.jsonl",
        "main/test.parquet",
        "main/latest.parquet",
        "other/train-00000-of-00001.parquet",
    ];
    let choose = |subset: Option<&str>, split: &str| {
        super::splits::choose(&files.map(String::from), "", subset, Some(split))
    };
    assert_eq!(choose(Some("main"), "train").unwrap(), [files[3], files[2]]);
    assert_eq!(choose(None, "test").unwrap(), ["main/test.parquet"]);
    assert!(choose(None, "train").unwrap_err().contains("choose with `split`, `subset` or `file`"));
    assert!(choose(None, "dev").unwrap_err().contains("its files are main/latest.parquet"));
}

#[test]
fn a_cards_configs_define_subsets_and_splits() {
    let files = [
        "algebra/train-00000-of-00001.parquet",
        "data/test-00000-of-00001.parquet",
        "data/train-00000-of-00001.parquet",
        "years/2024.jsonl",
        "years/2025.jsonl",
        "years/old/2023.jsonl",
    ];
    let card = "---\r\nlicense: mit\nconfigs:\n\
        - config_name: default\n  data_files:\n  - split: train\n    path: data/train-*\n  - split: test\n    path: [data/test-*]\n\
        - config_name: Algebra\n  data_dir: algebra\n\
        - config_name: recent\n  data_files: years/*.jsonl\n\
        - config_name: 2024\n  data_dir: years\n  data_files: ['2024.*']\n---\n# A card\n---\n";
    let choose = |subset, split| super::splits::choose(&files.map(String::from), card, subset, split);
    assert_eq!(choose(Some("default"), Some("train")).unwrap(), [files[2]]);
    assert_eq!(choose(None, Some("test")).unwrap(), [files[1]]);
    assert_eq!(choose(Some("Algebra"), Some("train")).unwrap(), [files[0]]);
    assert_eq!(choose(Some("recent"), None).unwrap(), files[3..5]);
    assert_eq!(choose(Some("2024"), Some("train")).unwrap(), [files[3]]);
    assert_eq!(choose(None, None).unwrap_err(), "choose a `split` among test, train");
    assert_eq!(
        choose(Some("x"), None).unwrap_err(),
        "choose a `subset` among default, Algebra, recent, 2024"
    );
}

#[test]
fn without_configs_the_names_of_files_define_the_splits() {
    let choose = |files: &[&str], subset, split| {
        super::splits::choose(
            &Vec::from_iter(files.iter().map(|&file| file.into())),
            "# No YAML",
            subset,
            Some(split),
        )
    };
    let sharded = ["data/test_hard-00000-of-00001.parquet", "data/train-00000-of-00001.parquet"];
    assert_eq!(choose(&sharded, Some("default"), "train").unwrap(), [sharded[1]]);
    assert_eq!(choose(&sharded, Some("default"), "test_hard").unwrap(), [sharded[0]]);
    let named = ["dev.csv", "train1.csv", "train_b.csv", "training.csv"];
    assert_eq!(choose(&named, None, "validation").unwrap(), ["dev.csv"]);
    assert_eq!(choose(&named, Some("default"), "train").unwrap(), named[1..]);
    assert_eq!(choose(&["a.jsonl", "b.jsonl"], None, "train").unwrap(), ["a.jsonl", "b.jsonl"]);
}

fn generate(mut table: Value) -> Result<Vec<Problem>, DataError> {
    table["generator"] = json!("arithmetic");
    Ok(source(table).unwrap().load()?.problems)
}

#[test]
fn generated_splits_are_right_disjoint_and_free_of_repeats() {
    let mut by_split = [HashSet::new(), HashSet::new()];
    for (seed, split) in (0..6).zip([0, 1].into_iter().cycle()) {
        let name = ["train", "test"][split];
        let problems = generate(json!({"split": name, "count": 100, "numbers": 3, "seed": seed})).unwrap();
        for Problem { problem, answer, .. } in &problems {
            let terms = problem.replace("+ ", "").replace("- ", "-");
            let terms: Vec<i64> = terms.split(' ').map(|term| term.parse().unwrap()).collect();
            assert!(terms.len() == 3 && terms.iter().all(|term| (1..=9).contains(&term.abs())), "{problem}");
            assert!((1..=3).all(|end| terms[..end].iter().sum::<i64>() > 0), "{problem}");
            assert_eq!(&terms.iter().sum::<i64>().to_string(), answer);
        }
        let texts: HashSet<String> = problems.into_iter().map(|problem| problem.problem).collect();
        assert_eq!(texts.len(), 100);
        by_split[split].extend(texts);
    }
    assert!(by_split[0].is_disjoint(&by_split[1]));
}

#[test]
fn the_seed_fixes_the_problems_and_a_count_only_extends_them() {
    let first = generate(json!({"count": 5})).unwrap();
    assert_eq!(first, generate(json!({"count": 9})).unwrap()[..5]);
    assert_ne!(first, generate(json!({"count": 5, "seed": 1})).unwrap());
}

#[test]
fn a_count_beyond_the_expressions_is_refused() {
    let found =
        ["train", "test"].map(|split| match generate(json!({"split": split, "numbers": 2, "count": 200})) {
            Err(DataError::Exhausted { found, .. }) => found,
            other => panic!("{other:?}"),
        });
    assert_eq!(found[0] + found[1], 81 + 36);
}

#[test]
fn overlap_sees_through_spacing_and_a_shared_instruction() {
    let set = |texts: &[&str], tail: &str| -> Vec<Problem> {
        texts.iter().map(|text| Problem { problem: format!("{text}{tail}"), ..Problem::default() }).collect()
    };
    let train = set(&["What is $1+2$?", "Find x.", "3 - 4"], " Think step by step and box the answer.");
    let test = set(&["3 + 4", "what is 1 + 2", "Find y.", "Find  $x$."], "");
    assert_eq!(ProblemIndex::new(&train).shared(&test), [1, 3]);
    assert_eq!(ProblemIndex::new(&test).shared(&train), [0, 1]);
}

#[test]
#[ignore = "needs the public data in PROGRS_DATA"]
fn public_data_loads_with_no_mapping() {
    let data = PathBuf::from(std::env::var_os("PROGRS_DATA").expect("PROGRS_DATA is set"));
    let load = |file: &str| source(json!(data.join("problems").join(file))).unwrap().load().unwrap();
    let cases = [
        ("math500.jsonl", 500, 0, "\\left( 3, \\frac{\\pi}{2} \\right)"),
        ("amc23.jsonl", 40, 0, "27.0"),
        ("aime24.jsonl", 30, 7, "025"),
        ("aime25.jsonl", 30, 0, "70"),
        ("minerva_math.jsonl", 272, 1, "4.5e33"),
        ("olympiadbench.jsonl", 675, 13, "$69$,$84$"),
        ("gsm8k_test.jsonl", 1319, 0, "18"),
        ("gsm8k_train.jsonl", 7473, 0, "72"),
        ("verl_math_train.parquet", 7496, 7, "11"),
    ];
    for (file, count, index, gold) in cases {
        let set = load(file);
        assert_eq!((set.problems.len(), answers(&set)[index]), (count, gold), "{file}");
        assert_eq!(set.skipped.count, if count == 7496 { 4 } else { 0 });
    }
    let (plain, verl) = (load("math500.jsonl"), load("verl_math500.parquet"));
    assert_eq!(answers(&plain), answers(&verl));
    assert_eq!(ProblemIndex::new(&verl.problems).shared(&plain.problems).len(), 500);
}
