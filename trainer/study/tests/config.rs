//! Layering, paths and error messages of configs.

use std::fs;
use std::path::{Path, PathBuf};

use progrs_core::{Component, Context, Descriptor, Item, ProcessScorer, Registry, Rollout};
use progrs_study::Config;
use progrs_study::config::{ConfigError, Layers, Presets};
use proptest::prelude::*;
use serde_json::{Value, json};

const PRESETS: Presets = &[
    ("base", "seed = 1\n[train]\nsteps = 7\n[reward.coherence]\nalpha_coh = 0.25"),
    ("arms/named", "extends = \"base\"\nseed = 2"),
    ("arms/up", "extends = \"../base.toml\"\nseed = 3"),
    ("arms/beside", "extends = \"up.toml\"\n[train]\nsteps = 8"),
    ("ouroboros", "extends = \"./ouroboros.toml\""),
];

/// A component with a file among its parameters.
#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Lookup {
    #[schemars(extend("format" = "path"))]
    table: PathBuf,
    label: Option<String>,
}

impl Component for Lookup {
    const NAME: &str = "lookup";
    const SUMMARY: &str = "";
    type Params = Self;

    fn build(_: Self, _: &Context) -> progrs_core::Result<Self> {
        panic!("checking a config must build nothing")
    }
}

impl ProcessScorer for Lookup {
    fn score(&self, _: &[Rollout]) -> progrs_core::Result<Vec<Item<Vec<f64>>>> {
        unreachable!()
    }
}

fn load(spec: Option<&str>, sets: &[&str]) -> Result<Config, ConfigError> {
    let mut registry = Registry::linked().unwrap();
    registry.add(Descriptor::scorer::<Lookup>()).unwrap();
    Layers::read(PRESETS, spec, &sets.iter().map(ToString::to_string).collect::<Vec<_>>())?.resolve(&registry)
}

/// Writes the files, and loads the first.
fn load_files(files: &[(&str, &str)], sets: &[&str]) -> (PathBuf, Result<Config, ConfigError>) {
    let folder = tempfile::tempdir().unwrap();
    let root = folder.path().canonicalize().unwrap();
    for (name, text) in files {
        fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        fs::write(root.join(name), text).unwrap();
    }
    let config = load(root.join(files[0].0).to_str(), sets);
    (root, config)
}

fn load_text(text: &str, sets: &[&str]) -> Result<Config, ConfigError> {
    load_files(&[("run.toml", text)], sets).1
}

fn as_json(value: impl serde::Serialize) -> Value {
    serde_json::to_value(value).unwrap()
}

#[test]
fn later_layers_win_key_by_key() {
    let text = "extends = \"base\"\nseed = 5\n[train]\nwarmup_steps = 2\nlearning_rate = 1e-5";
    let config = load_text(text, &["train.warmup_steps=3", "train.warmup_steps = 4"]).unwrap();
    assert_eq!((config.seed, config.train.steps, config.train.warmup_steps), (5, 7, 4));
    assert_eq!((config.train.learning_rate, config.train.checkpoint_every), (1e-5, 10));
    let coherence = json!({"type": "windowed", "alpha_coh": 0.25, "lambda_var": 2.0, "windows": [3]});
    assert_eq!(as_json(config.reward.coherence), coherence);
}

#[test]
fn presets_extend_presets_by_name_or_relative_path() {
    for (name, expected) in [("arms/named", (2, 7)), ("arms/up", (3, 7)), ("arms/beside", (3, 8))] {
        let config = load(Some(name), &[]).unwrap();
        assert_eq!((config.seed, config.train.steps), expected);
    }
    assert!(load(Some("arms/naemd"), &[]).unwrap_err().message.contains("did you mean `arms/named`"));
    // A file that is named after the preset that it extends.
    assert_eq!(load_files(&[("base.toml", "extends = \"base\"")], &[]).1.unwrap().seed, 1);
}

#[test]
fn cycles_are_refused() {
    let files = [("a.toml", "extends = \"sub/b.toml\""), ("sub/b.toml", "\nextends = \"../a.toml\"")];
    let error = load_files(&files, &[]).1.unwrap_err();
    assert!(error.place.ends_with("b.toml:2") && error.message.contains("cycle"), "{error}");
    assert!(load(Some("ouroboros"), &[]).unwrap_err().message.contains("cycle"));
}

#[test]
fn only_a_changed_type_replaces_its_table() {
    let coherence = |sets| as_json(load(Some("base"), sets).unwrap().reward.coherence);
    assert_eq!(coherence(&["reward.coherence.type=min"]), json!({"type": "min"}));
    assert_eq!(coherence(&["reward.coherence.type=windowed"])["alpha_coh"], 0.25);
    let type_last =
        load(None, &["reward.scorer.no_calculation=0.5", "reward.scorer.type=arithmetic"]).unwrap();
    assert_eq!(type_last.reward.scorer.params["no_calculation"], 0.5);
}

#[test]
fn a_source_gains_keys_but_does_not_mix_with_another_kind() {
    let train = |text, sets| as_json(load_text(text, sets).unwrap().data.train);
    let generated = "[data.train]\ngenerator = \"arithmetic\"\ncount = 9";
    assert_eq!(train(generated, &["data.train.path=/p.csv"]), json!({"path": "/p.csv"}));
    assert_eq!(
        train(generated, &["data.train=/p.csv", "data.train.limit=2"]),
        json!({"path": "/p.csv", "limit": 2})
    );
    assert_eq!(
        train(generated, &["data.train.limit=2"]),
        json!({"generator": "arithmetic", "count": 9, "limit": 2})
    );
    assert_eq!(
        train("data.train = \"arithmetic\"", &["data.train.count=3"]),
        json!({"generator": "arithmetic", "count": 3})
    );
}

#[test]
fn paths_resolve_against_whatever_wrote_them() {
    let child =
        "extends = \"../shared/parent.toml\"\nplugins = [\"libx.so\"]\n[reward.scorer]\nlabel = \"a.txt\"";
    let parent = "data.train = \"p.jsonl\"\nmodel.id = \"models/tiny\"\n\
                  eval.benchmarks = [\"math500\", \"owner/set\", \"local\", { path = \"../e.csv\" }]\n\
                  reward.scorer = { type = \"lookup\", table = \"./t.bin\" }";
    let files = [
        ("runs/a.toml", child),
        ("shared/parent.toml", parent),
        ("shared/local", ""),
        ("shared/models/tiny/x", ""),
    ];
    let (root, config) = load_files(&files, &["data.train.limit=1"]);
    let config = as_json(config.unwrap());
    assert_eq!(config["plugins"], json!([root.join("runs/libx.so")]));
    assert_eq!(config["data"]["train"]["path"], json!(root.join("shared/p.jsonl")));
    assert_eq!(config["model"]["id"], json!(root.join("shared/models/tiny")));
    let benchmarks = json!([
        {"preset": "math500"},
        {"hub": "owner/set"},
        {"path": root.join("shared/local")},
        {"path": root.join("e.csv")},
    ]);
    assert_eq!(config["eval"]["benchmarks"], benchmarks);
    assert_eq!(
        config["reward"]["scorer"],
        json!({"type": "lookup", "table": root.join("shared/t.bin"), "label": "a.txt"})
    );

    let config = load_files(&files, &["plugins=./liby.so", "model.id=owner/name"]).1.unwrap();
    assert_eq!(config.plugins, [Path::new(".").canonicalize().unwrap().join("liby.so")]);
    assert_eq!(config.model.id, "owner/name");
}

#[test]
fn a_set_value_is_read_as_its_key_needs() {
    let sets = [
        "model.revision=1234",
        "prompt.template=Q: {problem} = ?",
        "prompt.system=",
        "rollout.top_p=.5",
        "rollout.stop=END",
    ];
    let config = load(None, &sets).unwrap();
    assert_eq!((&*config.model.revision, &*config.prompt.template), ("1234", "Q: {problem} = ?"));
    assert_eq!(
        (config.prompt.system, config.rollout.top_p, config.rollout.stop),
        (None, 0.5, vec!["END".into()])
    );
}

#[test]
fn errors_give_the_line_and_what_to_do() {
    let cases = [
        ("[train]\nstesp = 3", "unknown key `train.stesp`; did you mean `steps`?"),
        ("\n[trian]\nsteps = 3", "unknown key `trian`; did you mean `train`?"),
        ("[rollout]\nsteps = 3", "did you mean `train.steps`?"),
        ("[train]\nseed = 3", "`seed` belongs at the top level"),
        ("[train]\nextends = \"base\"", "`extends` belongs at the top"),
        ("\nextends = \"bsae\"", "did you mean `base`?"),
        ("[train]\nsteps = \"3\"", "train.steps: expected a whole number, found \"3\""),
        ("[train]\nsteps = -3", "must be at least 1 and at most 10000000, not -3"),
        ("[train]\nsteps = 99999999999999999999999", "expected a whole number"),
        ("[train]\nlearning_rate = nan", "expected a finite number"),
        ("[train]\nbetas = [0.9, 1.0]", "train.betas[1]: must be at least 0 and below 1"),
        ("[train]\nbetas = [0.9]", "its length must be"),
        ("[train]\nschedule = \"cosin\"", "did you mean `cosine`?"),
        ("[train]\nsteps = 3 4", "not valid TOML"),
        ("seed = 1\nseed = 2", "duplicate key"),
        ("[rollout]\ngroup_size = 80000000000", "at most 4096"),
        ("[rollout]\ntemperature = 0", "must be at least 0.001"),
        ("[rollout]\nmin_new_tokens = 5000", "at most rollout.max_new_tokens, which is 1024"),
        ("[rollout]\nstop = [\"\"]", "must not be empty"),
        ("[lora]\ntargets = [\"qproj\"]", "did you mean `q_proj`?"),
        ("[lora]\ntargets = [\"q_proj\", \"q_proj\"]", "twice"),
        ("[prompt]\ntemplate = \"{question}\"", "must contain `{problem}`"),
        ("[data]\ntrain = \"gsm9k\"", "did you mean `gsm8k`?"),
        ("[data.train]\npaht = \"p.csv\"", "did you mean `path`?"),
        ("[eval]\nsamples = 0", "eval.samples"),
        ("[reward]\nlambda_prm = -1", "reward.lambda_prm"),
        ("[reward]\nscorer = \"arithmetic\"", "did you mean `reward.scorer.type = \"arithmetic\"`?"),
        ("[reward.centering]\ntype = \"incorrect_mean\"", "did you mean `incorrect-mean`?"),
        ("[reward.coherence]\nalpha = 0.5", "did you mean `alpha_coh`?"),
        ("[reward.coherence]\nalpha_coh = 2", "must be from 0 to 1"),
        ("\n[reward.scorer]\ntype = \"lookup\"", "missing field `table`"),
    ];
    for (text, phrase) in cases {
        let error = load_text(text, &[]).expect_err(text);
        assert!(
            error.place.ends_with("run.toml:2") && error.message.contains(phrase),
            "{text}\ngave {error}"
        );
    }
}

#[test]
fn an_error_names_the_layer_at_fault() {
    let files = [("a.toml", "extends = \"b.toml\"\n[train]\nsteps = 1"), ("b.toml", "[train]\n\nwarmup = 1")];
    assert!(load_files(&files, &[]).1.unwrap_err().place.ends_with("b.toml:3"));
    for set in [
        "train.stpes=1",
        "train.steps.x=1",
        "train..steps=1",
        "reward.coherence.windows=[0]",
        "plugins=[a.so]",
    ] {
        assert_eq!(load(Some("base"), &[set]).unwrap_err().place, format!("--set {set}"));
    }
}

#[test]
fn reads_a_file_as_windows_saves_it() {
    let text = "\u{feff}seed = 4\r\n[train]\r\nsteps = 9\r\n";
    let file = tempfile::NamedTempFile::new().unwrap();
    for bytes in [text.into(), text.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
        fs::write(file.path(), bytes).unwrap();
        assert_eq!(load(file.path().to_str(), &[]), load(None, &["seed=4", "train.steps=9"]));
    }
}

#[test]
fn oversized_input_is_refused() {
    assert!(load_text(&"# padding\n".repeat(200_000), &[]).unwrap_err().message.contains("1 MiB"));
    assert!(load_text(&format!("seed = {}", "[".repeat(100_000)), &[]).is_err());
    assert!(load_text(&format!("{}a = 1", "a.".repeat(100_000)), &[]).is_err());
    assert!(load(None, &[&format!("{}a=1", "a.".repeat(100_000))]).is_err());
}

/// The dotted keys that hold a value, not looking into components and sources.
fn keys(prefix: &str, schema: &Value) -> Vec<String> {
    let inner = |(name, schema): (&String, &Value)| match schema.get("properties") {
        Some(_) => keys(&format!("{prefix}{name}."), schema),
        None => vec![format!("{prefix}{name}")],
    };
    schema["properties"].as_object().unwrap().iter().flat_map(inner).collect()
}

#[test]
fn the_manual_lists_every_key_with_its_default() {
    let page =
        fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/config.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Keys")).unwrap();
    let rows: Vec<Vec<&str>> = section
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| line.split(" | ").collect())
        .collect();
    let listed: Vec<&str> = rows.iter().map(|cells| cells[0].trim_matches(['|', ' ', '`'])).collect();
    assert_eq!(listed, keys("", &Config::schema()));
    let defaults = load(None, &[]).unwrap();
    for (key, cells) in listed.iter().zip(&rows) {
        match cells[1].strip_prefix('`').and_then(|cell| cell.strip_suffix('`')) {
            Some(value) => assert_eq!(load(None, &[&format!("{key}={value}")]).unwrap(), defaults, "{key}"),
            None => assert!(
                as_json(&defaults).pointer(&format!("/{}", key.replace('.', "/"))).is_none_or(Value::is_null),
                "{key}"
            ),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 100,
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn a_written_config_loads_to_itself(seed: u64, rate in 0.0..1.0, system in ".{0,20}", stop in "(?s).{1,8}") {
        let sets = ["data.train=arithmetic", "eval.benchmarks=[\"math500\", \"e.csv\"]"];
        let mut config = load(Some("base"), &sets).unwrap();
        (config.seed, config.train.learning_rate, config.rollout.stop) = (seed, rate, vec![stop]);
        config.prompt.system = Some(system).filter(|text| !text.is_empty());
        prop_assert_eq!(load_text(&config.to_toml().unwrap(), &[]).unwrap(), config);
    }

    #[test]
    fn any_value_of_any_key_loads_or_is_blamed(
        key in prop::sample::select(keys("", &Config::schema())),
        value in r#"-?[0-9]{1,22}|[0-9]e-?[0-9]{1,3}|true|inf|\[[0-9, ]{0,6}\]|\{(a|type) = 1\}|[ -~]{0,8}"#,
    ) {
        let set = format!("{key}={value}");
        if let Err(error) = load(None, &[&set]) {
            prop_assert_eq!(error.place, format!("--set {set}"));
        }
    }
}
