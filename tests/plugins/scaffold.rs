//! `progrs plugin new`, and the code in the guide.

use std::fs;

use progrs::Kind;

use super::*;

const GUIDE: &str = include_str!("../../docs/plugins.md");

/// The guide's first block of code in `language` that contains `marker`.
fn guide_code(language: &str, marker: &str) -> &'static str {
    let blocks = GUIDE.split("```").skip(1).step_by(2);
    let mut code = blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    code.find(|code| code.contains(marker))
        .unwrap_or_else(|| panic!("the guide has no {language} with {marker}"))
}

/// Checks the library that a scaffold has built, and scores with its sample config.
fn assert_works(sandbox: &Sandbox, folder: &str, library: &str) {
    let (library, cases) = (format!("{folder}/{library}"), format!("{folder}/cases.jsonl"));
    assert_says(
        &succeed(&mut sandbox.command(&["plugin", "check", &library, "--cases", &cases])).stdout,
        &["(100.0%)"],
    );
    sandbox.write(
        "groups.jsonl",
        r#"{"problem": "3 + 5", "answer": "8", "completions": ["3 + 5 = 8\nAnswer: 8", "Answer: 9"]}"#,
    );
    let output =
        sandbox.run(&["score", "groups.jsonl", "--config", &format!("{folder}/config.toml")]).succeeds();
    assert_eq!(output.rows()[0]["correct"], json!([true, false]));
}

/// Holds a verifier from the guide to the guide's cases.
fn assert_follows_guide(sandbox: &Sandbox, subject: &[&str]) {
    sandbox.write("guide.jsonl", guide_code("json", "\"label\""));
    succeed(&mut sandbox.command(&[&["plugin", "check", "--cases", "guide.jsonl"], subject].concat()));
}

#[test]
fn c_scaffolds_of_every_kind_build_and_pass_their_test() {
    let sandbox = Sandbox::new();
    for kind in Kind::ALL.map(Kind::as_str) {
        let name = format!("my-{kind}");
        sandbox.run(&["plugin", "new", &name, "--kind", kind, "--lang", "c"]).succeeds();
        let progrs = format!("PROGRS={}", env!("CARGO_BIN_EXE_progrs"));
        let made =
            succeed(Command::new("make").args(["test", &progrs]).current_dir(sandbox.path().join(&name)));
        assert!(!made.stderr.contains("warning"), "{}", made.stderr);
        assert_works(&sandbox, &name, &format!("lib{name}.so"));
    }
}

/// All kinds, and then the guide's code, are built in one folder, so that the vendored crates compile once.
#[test]
fn rust_scaffolds_of_every_kind_build_and_pass_their_test() {
    let sandbox = Sandbox::new();
    let (folder, target) =
        (sandbox.path().join("my-plugin"), Path::new(env!("CARGO_TARGET_TMPDIR")).join("scaffolds"));
    let file = format!("libmy_plugin{}", std::env::consts::DLL_SUFFIX);
    let library = format!("target/release/{file}");
    let cargo = |subcommand: &str| {
        let mut cargo = Command::new(env!("CARGO"));
        cargo
            .args([subcommand, "--offline", "--config", "profile.dev.debug=false", "--target-dir"])
            .arg(&target);
        let output = succeed(cargo.env("CARGO_INCREMENTAL", "0").current_dir(&folder));
        assert!(!output.stderr.contains("warning"), "{}", output.stderr);
        output.stdout
    };
    let build = || {
        cargo("build");
        sandbox.write(&format!("my-plugin/{library}"), fs::read(target.join("debug").join(&file)).unwrap());
    };
    sandbox.run(&["plugin", "new", "my-plugin", "--lang", "rust"]).succeeds();
    // These versions are known to be at hand without a network.
    fs::copy(source("Cargo.lock"), folder.join("Cargo.lock")).unwrap();
    for kind in Kind::ALL.map(Kind::as_str) {
        sandbox
            .run(&["plugin", "new", &format!("{kind}/my-plugin"), "--kind", kind, "--lang", "rust"])
            .succeeds();
        for file in ["src/lib.rs", "config.toml", "cases.jsonl"] {
            fs::copy(sandbox.path().join(kind).join("my-plugin").join(file), folder.join(file)).unwrap();
        }
        build();
        assert_says(&cargo("test"), &["1 passed"]);
        assert_works(&sandbox, "my-plugin", &library);
    }
    assert!(!fs::read_to_string(folder.join("Cargo.lock")).unwrap().contains("candle"));

    sandbox.write("my-plugin/src/lib.rs", guide_code("rust", "export!"));
    build();
    assert_follows_guide(&sandbox, &[&format!("my-plugin/{library}")]);
    sandbox
        .write("my-plugin/config.toml", guide_code("toml", "plugins = ").replace("libmy_verifier.so", &file));
    sandbox.run(&["plugin", "list", "--config", "my-plugin/config.toml"]).succeeds();
}

#[test]
fn the_guides_c_and_python_work() {
    let sandbox = Sandbox::new();
    sandbox.compile(sandbox.write("plugin.c", guide_code("c", "PROGRS_EXPORT")), "libguide.so", &[]);
    assert_follows_guide(&sandbox, &["libguide.so"]);

    sandbox.write("verify.py", guide_code("python", "request"));
    assert_follows_guide(&sandbox, &["--", "python3", "verify.py"]);
    sandbox.write("c.toml", guide_code("toml", "\"command\""));
    assert_eq!(
        sandbox.run(&["verify", "guide.jsonl", "--config", "c.toml"]).succeeds().rows()[0]["verdict"],
        "correct"
    );
}

#[test]
fn a_bad_name_or_a_used_folder_is_refused_and_nothing_is_written() {
    let sandbox = Sandbox::new();
    let kept = sandbox.write("used/plugin.c", "mine");
    let cases = [
        ("used", "already exists"),
        ("a b", "cannot name"),
        ("9lives", "cannot name"),
        ("math", "already"),
        ("serde", "crate"),
    ];
    for (name, cause) in cases {
        sandbox.run(&["plugin", "new", name]).fails_with(&[cause]);
    }
    assert_eq!((fs::read_dir(sandbox.path()).unwrap().count(), fs::read(kept).unwrap()), (1, b"mine".into()));
}
