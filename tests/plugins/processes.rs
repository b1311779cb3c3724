//! The lives of children: as long as they are needed, and no longer.

use std::io::Write;

use progrs::sdk::host::{self, Options};
use progrs::{Context, Instance, Params, Rollout};

use super::*;

const FAULTY: [&str; 3] = ["plugins=libfaulty.so", "reward.verifier.type=faulty", ISOLATED];

/// The process ids that the plugin has written to a file.
fn noted(sandbox: &Sandbox, file: &str) -> Vec<String> {
    std::fs::read_to_string(sandbox.path().join(file)).unwrap_or_default().lines().map(Into::into).collect()
}

/// A dead process stays listed as a zombie until whatever adopted it has noticed.
#[cfg(target_os = "linux")]
fn is_alive(id: &String) -> bool {
    std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|status| !status.contains(") Z "))
}

#[test]
#[cfg(target_os = "linux")]
fn no_child_or_grandchild_outlives_a_killed_parent() {
    let sandbox = Sandbox::with_faulty(&[]);
    sandbox.write("rows.jsonl", r#"{"gold": "8", "response": "fork and hang"}"#);
    let mut parent = start(sandbox.configured(&["verify", "rows.jsonl"], &FAULTY));
    wait_until("both hang", || noted(&sandbox, "hanging").len() == 2);
    assert!(noted(&sandbox, "hanging").iter().all(is_alive));
    parent.kill().unwrap();
    wait_until("both are dead", || !noted(&sandbox, "hanging").iter().any(is_alive));
    assert_eq!(finish(parent).code, None);
}

#[test]
fn a_child_outlives_the_thread_that_started_it() {
    let options = Options {
        isolated: true,
        restarts: 0,
        worker: Some(env!("CARGO_BIN_EXE_progrs").into()),
        ..Options::default()
    };
    let build = move || {
        let plugin = host::load(rust_plugin("testbed").as_ref(), &options).unwrap();
        let faulty = plugin.components.iter().find(|component| component.name == "rust-faulty").unwrap();
        (faulty.build)(&Params::new(), &Context::default()).unwrap()
    };
    let Instance::Verifier(verifier) = std::thread::spawn(build).join().unwrap() else {
        panic!("not a verifier")
    };
    std::thread::sleep(Duration::from_millis(100));
    assert_eq!(verifier.verify(&[Rollout::new("3 + 5", "8", "8")]).unwrap(), [Ok(true.into())]);
}

#[test]
fn a_library_that_has_changed_is_not_loaded_by_a_restart() {
    let sandbox = Sandbox::with_faulty(&["-DMINOR=7"]);
    let mut parent = start(sandbox.configured(&["verify", "-"], &FAULTY));
    let mut input = parent.stdin.take().unwrap();
    // More than a pipe holds, so this returns only once the verifier is built and rows are being read.
    input
        .write_all(lines(vec![json!({ "gold": "8", "response": "8".repeat(1 << 16) }); 4]).as_bytes())
        .unwrap();
    sandbox.compile(source("tests/fixtures/plugins/faulty.c"), "libfaulty.so", &[]);
    input.write_all(br#"{"gold": "8", "response": "abort"}"#).unwrap();
    drop(input);
    finish(parent).fails_with(&["libfaulty.so has changed"]);
}
