//! Presets, and what every command shares.

use std::collections::BTreeSet;

use progrs::study::config::Design;
use progrs::study::studies::training_identity;
use progrs::{PRESETS, Setup};

use crate::support::Sandbox;

#[test]
fn every_preset_loads_and_survives_being_written_out() {
    let sandbox = Sandbox::new();
    for (name, _) in PRESETS.iter().filter(|(name, _)| !name.starts_with("studies/")) {
        let setup = progrs::load(Some(name), &[]).unwrap_or_else(|error| panic!("{error}"));
        assert_eq!(setup.name, *name);
        let resolved = sandbox.write("resolved.toml", setup.config.to_toml().unwrap());
        assert_eq!(progrs::load(resolved.to_str(), &[]).unwrap().config, setup.config, "{name}");
    }
}

#[test]
fn every_preset_study_has_arms_that_load_and_differ() {
    for (name, _) in PRESETS.iter().filter(|(name, _)| name.starts_with("studies/")) {
        let design = Design::read(PRESETS, name, &[]).unwrap_or_else(|error| panic!("{error}"));
        let identity =
            |arm| training_identity(&Setup::of(arm).unwrap_or_else(|error| panic!("{error}")).config);
        let distinct: BTreeSet<_> = design.arms.iter().map(identity).collect();
        assert!(distinct.len() == design.arms.len() && distinct.len() > 1, "{name}");
    }
}

#[test]
fn errors_exit_with_1_and_wrong_usage_with_2() {
    let sandbox = Sandbox::new();
    sandbox.write("run.toml", "seed = 1\n\n[train]\nstpes = 3\n");
    let output = sandbox.run(&["plugin", "list", "--config", "run.toml"]);
    assert_eq!(output.fails_with(&["error: run.toml:4", "train.stpes", "did you mean `steps`"]).stdout, "");
    for usage in [&[][..], &["trian"], &["plugin", "list", "--set", "seed"]] {
        assert_eq!(sandbox.run(usage).code, Some(2), "{usage:?}");
    }
}

#[test]
fn prints_its_version() {
    let output = Sandbox::new().run(&["--version"]).succeeds();
    assert_eq!(output.stdout, format!("progrs {}\n", env!("CARGO_PKG_VERSION")));
}

#[test]
fn plugin_list_shows_parameters_with_defaults_and_docs() {
    let sandbox = Sandbox::new();
    let listing = sandbox.run(&["plugin", "list"]).succeeds().stdout;
    for text in
        ["[reward.coherence]", "windowed", "(progrs-core)", "alpha_coh = 0.6", "Window sizes, in steps."]
    {
        assert!(listing.contains(text), "{text} is not in:\n{listing}");
    }
    let rows = sandbox.run(&["plugin", "list", "--json"]).succeeds().rows();
    let windowed = rows.iter().find(|row| row["name"] == "windowed").unwrap();
    assert_eq!(windowed["schema"]["properties"]["lambda_var"]["default"], 2.0);
}

#[test]
fn presets_are_listed_and_no_file_hides_one() {
    let sandbox = Sandbox::new();
    let list = sandbox.run(&["presets"]).succeeds().prints(&["math500", "HuggingFaceH4/MATH-500"]).stdout;
    for (name, text) in PRESETS {
        let line = list.lines().find(|line| line.split_whitespace().next() == Some(name)).unwrap();
        assert!(line.split_whitespace().count() > 3, "{line}");
        assert_eq!(sandbox.run(&["presets", name]).succeeds().stdout, *text);
    }
    sandbox.run(&["presets", "gsm8"]).fails_with(&["`gsm8k`"]);

    sandbox.write("rows.jsonl", r#"{"gold": "2", "response": "Answer: 2.0"}"#);
    let verify = |config| sandbox.run(&["verify", "rows.jsonl", "--config", config]).succeeds();
    sandbox.write("progrs", b"\x7fELF\xff");
    assert!(!verify("progrs").prints(&["correct"]).stderr.contains("preset"));
    sandbox.write("progrs", "reward.verifier.type = 'exact'");
    verify("progrs").prints(&["correct"]).logs(&["the file of that name is `./progrs`"]);
    verify("./progrs").prints(&["wrong"]);
}
