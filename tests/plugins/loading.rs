//! Libraries that cannot be used, and how those that can are listed and configured.

use super::*;

fn list(sandbox: &Sandbox, sets: &[&str]) -> Output {
    sandbox.configured(&["plugin", "list"], sets).output().unwrap().into()
}

#[test]
fn a_library_that_cannot_be_used_is_named_with_the_cause() {
    let cases: [(&[&str], &[&str]); 7] = [
        (&["-DMAJOR=2", "-DMINOR=3"], &["ABI 2.3", "ABI 1.1"]),
        (&["-Dprogrs_plugin_entry=misspelt"], &["no symbol `progrs_plugin_entry`"]),
        (&["-DEACH=not_defined_anywhere()"], &["not_defined_anywhere"]),
        (&["-DNAME=\"math\""], &["`math` is defined twice", "progrs-core"]),
        (&["-DSIZE=8"], &["component 1", "`size` is 8"]),
        (&["-DVERIFY=NULL"], &["has no `verify` function"]),
        (&["-DON_LOAD=segfault()"], &["SIGSEGV"]),
    ];
    for (flags, phrases) in cases {
        let sandbox = Sandbox::with_faulty(flags);
        let isolated = list(&sandbox, &["plugins=libfaulty.so", ISOLATED]).fails_with(phrases);
        let in_process = list(&sandbox, &["plugins=libfaulty.so"]);
        assert_ne!(in_process.code, Some(0));
        assert_says(&in_process.stderr, phrases);
        assert!(isolated.stderr.contains("libfaulty.so") && in_process.stderr.contains("libfaulty.so"));
    }
}

#[test]
fn a_file_that_is_no_library_is_named_with_its_place_in_the_config() {
    let sandbox = Sandbox::new();
    sandbox
        .write("notes.so", "This is text, and long enough to hold the header of a library if it were one.");
    sandbox.write("folder.so/file", "");
    for (file, cause) in
        [("notes.so", "loader says"), ("folder.so", "not a file"), ("absent.so", "No such file")]
    {
        sandbox.write("c.toml", format!("seed = 1\nplugins = [\"{file}\"]"));
        for isolation in BOTH {
            let output = sandbox.run(&["plugin", "list", "--config", "c.toml", "--set", isolation]);
            output.fails_with(&["c.toml:2", file, cause]);
        }
    }
}

#[test]
fn a_duplicate_names_both_libraries_and_a_repeated_path_is_no_duplicate() {
    let sandbox = Sandbox::with_faulty(&[]);
    std::fs::copy(sandbox.path().join("libfaulty.so"), sandbox.path().join("libcopy.so")).unwrap();
    list(&sandbox, &[r#"plugins=["libfaulty.so", "libcopy.so"]"#]).fails_with(&[
        "twice",
        "libfaulty.so",
        "libcopy.so",
    ]);
    list(&sandbox, &[r#"plugins=["libfaulty.so", "./libfaulty.so"]"#]).succeeds();
}

#[test]
fn a_later_minor_version_loads() {
    let sandbox = Sandbox::with_faulty(&["-DMINOR=7", "-DSIZE=sizeof(progrs_component) + 8"]);
    assert_says(&list(&sandbox, &["plugins=libfaulty.so"]).succeeds().stdout, &["libfaulty.so"]);
}

#[test]
fn parameters_are_listed_and_refused_like_a_built_ins() {
    let (sandbox, plugins) = (Sandbox::new(), format!("plugins={}", rust_plugin("testbed")));
    for isolation in BOTH {
        let listed = sandbox.run(&["plugin", "list", "--json", "--set", &plugins, "--set", isolation]).rows();
        let schema = |name: &str| listed.iter().find(|row| row["name"] == name).unwrap()["schema"].clone();
        assert_eq!(schema("abi-windowed"), schema("windowed"));
        for bad in ["alpha_co=0.5", "alpha_coh=2", "windows=[0]", "lambda_var=much"] {
            let [built_in, plugin] = ["windowed", "abi-windowed"].map(|name| {
                let sets = [
                    &plugins,
                    isolation,
                    &format!("reward.coherence.type={name}"),
                    &format!("reward.coherence.{bad}"),
                ];
                list(&sandbox, &sets).fails_with(&[]).stderr
            });
            assert_eq!(plugin, built_in);
        }
    }
}

#[test]
fn an_isolated_library_is_never_loaded_in_the_parent() {
    let sandbox = Sandbox::with_faulty(&["-DON_LOAD=note_process(\"loaded\")"]);
    sandbox.write("rows.jsonl", r#"{"gold": "8", "response": "8"}"#);
    for (isolation, expected) in [(ISOLATED, false), (IN_PROCESS, true)] {
        let sets = ["plugins=libfaulty.so", "reward.verifier.type=faulty", isolation];
        let parent = start(sandbox.configured(&["verify", "rows.jsonl"], &sets));
        let id = parent.id().to_string();
        finish(parent).succeeds();
        let loaders = std::fs::read_to_string(sandbox.path().join("loaded")).unwrap();
        assert_eq!(loaders.lines().any(|loader| loader == id), expected);
    }
}

#[test]
fn a_program_that_cannot_host_plugins_is_told_how_to() {
    let options =
        progrs::sdk::host::Options { isolated: true, worker: Some("/absent".into()), ..Default::default() };
    let error = progrs::sdk::host::load(rust_plugin("robust").as_ref(), &options).err().unwrap();
    assert_says(&error.to_string(), &["librobust", "serve_if_child"]);
}
