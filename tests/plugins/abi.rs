//! The boundary itself: its layout, its stability, and that nothing changes on the way across.

use std::mem::offset_of;

use progrs::sdk::abi::{self, KINDS, LEVELS, VERDICTS};
use progrs::sdk::host::{self, Options};
use progrs::{Columns, ComponentConfig, Context, Group, Kind, OnError, Outcome, Registry, RewardConfig};
use serde_json::json;
use tracing::Level;

use super::*;

/// C expressions for the layout of a struct, with Rust's values. The pattern lets no field be forgotten.
macro_rules! layout {
    ($c:literal, $rust:ident { $($field:ident),+ }) => {{
        let _ = |abi::$rust { $($field: _),+ }: abi::$rust| ();
        let mut facts = vec![(format!("sizeof({})", $c), size_of::<abi::$rust>())];
        $(
            facts.push((format!("offsetof({}, {})", $c, stringify!($field)), offset_of!(abi::$rust, $field)));
            facts.push((format!("sizeof((({} *)0)->{})", $c, stringify!($field)), size(|s: &abi::$rust| &s.$field)));
        )+
        facts
    }};
}

fn size<S, F>(_: fn(&S) -> &F) -> usize {
    size_of::<F>()
}

#[test]
fn the_header_has_rusts_layout_and_constants() {
    let constants = [
        ("ABI_MAJOR", abi::MAJOR),
        ("ABI_MINOR", abi::MINOR),
        ("OK", abi::OK),
        ("FAILED", abi::FAILED),
        ("PANICKED", abi::PANICKED),
        ("THREAD_SAFE", abi::THREAD_SAFE),
        ("VERIFIER", KINDS.encode(Kind::Verifier)),
        ("SCORER", KINDS.encode(Kind::Scorer)),
        ("COHERENCE", KINDS.encode(Kind::Coherence)),
        ("CENTERING", KINDS.encode(Kind::Centering)),
        ("CORRECT", VERDICTS.encode(Outcome::Correct)),
        ("WRONG", VERDICTS.encode(Outcome::Wrong)),
        ("NO_ANSWER", VERDICTS.encode(Outcome::NoAnswer)),
        ("UNDECIDED", VERDICTS.encode(Outcome::Undecided)),
        ("BAD_GOLD", VERDICTS.encode(Outcome::BadGold)),
        ("LOG_ERROR", LEVELS.encode(Level::ERROR)),
        ("LOG_WARN", LEVELS.encode(Level::WARN)),
        ("LOG_INFO", LEVELS.encode(Level::INFO)),
        ("LOG_DEBUG", LEVELS.encode(Level::DEBUG)),
        ("LOG_TRACE", LEVELS.encode(Level::TRACE)),
    ];
    let facts = [
        constants.map(|(name, value)| (format!("PROGRS_{name}"), value as usize)).into(),
        layout! { "progrs_str", Str { ptr, len } },
        layout! { "progrs_scores", Scores { ptr, len } },
        layout! { "progrs_rollout", Rollout {
            size, problem, answer, completion, columns, steps, step_count, recorded, cut_off
        } },
        layout! { "progrs_host", Host {
            size, context, log_level, fail, fail_rollout, explain, step_scores, accept_params, refuse_param, log,
            json_number, json_text
        } },
        layout! { "progrs_component", Component {
            size, kind, flags, name, summary, schema, data, resolve, create, destroy, verify, score, aggregate, center
        } },
        layout! { "progrs_plugin", Plugin { major, minor, size, components, component_count } },
    ];
    let assertion = |(c, rust): &(String, usize)| format!("_Static_assert({c} == {rust}, \"{c}\");\n");
    let assertions: String = facts.iter().flatten().map(assertion).collect();
    let sandbox = Sandbox::new();
    let file = sandbox.write("layout.c", format!("#include \"progrs_plugin.h\"\n{assertions}"));
    sandbox.compile(file, "layout.so", &["-pedantic"]);
}

fn registry_with(library: &Path, isolated: bool) -> Registry {
    let options =
        Options { isolated, worker: Some(env!("CARGO_BIN_EXE_progrs").into()), ..Options::default() };
    let mut registry = Registry::linked().unwrap();
    for component in host::load(library, &options).unwrap().components {
        registry.add(component).unwrap();
    }
    registry
}

/// Groups with awkward text, and with scores that use every bit.
fn awkward_groups() -> Vec<Group> {
    let completions = [
        "2 + 3 = 5\n\n5 + 4 = 9\n\n\\boxed{9}",
        "2 + 3 = 6\n\n6 + 4 = 10\n\nAnswer: 10",
        "",
        "é\0🙂\n\n2 × 3 = 6\n\n\"\\\n\n$\\boxed{\\frac{18}{2}}$",
        "1 + 1 = 2\n\n1 + 1 = 3\n\n1 + 2 = 3\n\n2 + 2 = 4\n\nThe answer is 7.",
    ];
    let group = |index: usize| {
        let scores = |rollout: usize| {
            (0..rollout).map(|k| ((index * 31 + rollout * 7 + k) as f64).sin().abs()).collect()
        };
        let group = Group::new(format!("problem {index}"), ["9", "10", "11"][index % 3], completions);
        Group { scores: Some((0..completions.len()).map(scores).collect()), ..group }
    };
    (0..24).map(group).collect()
}

#[test]
fn built_ins_give_the_same_bits_through_the_abi() {
    let (linked, groups) = (Registry::linked().unwrap(), awkward_groups());
    let hosts = [false, true].map(|isolated| registry_with(rust_plugin("testbed").as_ref(), isolated));
    let built_ins: Vec<_> = linked.iter().filter(|component| component.origin == "progrs-core").collect();
    assert!(Kind::ALL.iter().all(|&kind| built_ins.iter().any(|component| component.kind == kind)));
    for component in built_ins {
        let results = |registry: &Registry, prefix: &str| {
            let defaults = RewardConfig::default();
            let [verifier, scorer, coherence, centering] = Kind::ALL.map(|kind| {
                let name =
                    if kind == component.kind { &component.name } else { &defaults.component(kind).name };
                ComponentConfig::named(format!("{prefix}{name}"))
            });
            let config = RewardConfig { verifier, scorer, coherence, centering, ..defaults };
            let pipeline = config.build(registry, &Context { seed: u64::MAX }).unwrap();
            // `Debug` prints every field, and gives each float its own spelling.
            format!("{:?}", pipeline.score_all(&groups).unwrap())
        };
        let expected = results(&linked, "");
        for registry in &hosts {
            assert!(results(registry, "abi-") == expected, "{} differs", component.label());
        }
    }
}

#[test]
fn a_library_sees_which_rollouts_were_cut_off() {
    let config = RewardConfig { verifier: ComponentConfig::named("rust-faulty"), ..RewardConfig::default() };
    let group = Group::new("p", "8", ["8", "8", "8"]);
    let group = Group { cut_off: vec![false, true, false], scores: Some(vec![vec![]; 3]), ..group };
    for isolated in [false, true] {
        let registry = registry_with(rust_plugin("testbed").as_ref(), isolated);
        let scored = config.build(&registry, &Context::default()).unwrap().score(&group).unwrap();
        assert_eq!(json!(scored)["correct"], json!([true, false, true]));
    }
}

fn exercise_frozen_plugin(library: &Path, isolated: bool) {
    let registry = registry_with(library, isolated);
    let [verifier, scorer, coherence, centering] = Kind::ALL.map(|_| ComponentConfig::named("frozen"));
    let mut config = RewardConfig {
        verifier,
        scorer,
        coherence,
        centering,
        on_error: OnError::Exclude,
        ..RewardConfig::default()
    };
    let pipeline = config.build(&registry, &Context::default()).unwrap();
    let columns = Columns::from_iter([("also".into(), json!("seven and more"))]);
    let groups = [
        Group::new("p", "8", ["8", "a\n\nb", "é", ""]),
        Group { columns, scores: Some(vec![vec![0.5, 0.75]]), ..Group::new("p", "8", ["seven a"]) },
        Group::new("é", "8", ["8"]),
    ];
    let scored = pipeline.score_all(&groups).unwrap();
    let lines = json!(scored);
    assert_eq!(lines[0]["verdicts"], json!(["correct", "wrong", "wrong", "no_answer"]));
    assert_eq!(lines[0]["scores"], json!([[0.25], [0.25, 0.25], [0.0], []]));
    assert_eq!(lines[0]["centered"], json!([0.25, -0.4375, -0.5, -0.5]));
    assert_eq!((&lines[1]["correct"], &lines[1]["process"]), (&json!([true]), &json!([0.375])));
    assert_says(lines[2]["errors"][0].as_str().unwrap(), &["libfrozen.so", "the problem is not ASCII"]);
    let verdict = &scored[0].included().nth(2).unwrap().assessment.verdict;
    assert_eq!((verdict.extracted.as_deref(), &*verdict.reason), (Some("é"), "differs"));

    assert_says(
        &config.build(&registry, &Context { seed: 13 }).err().unwrap().to_string(),
        &["unlucky seed"],
    );
    config.centering.params.insert("level".into(), json!(-1));
    assert_eq!(config.resolve(&registry).unwrap_err().to_string(), "reward.centering.level: too low");
}

fn frozen_plugin(sandbox: &Sandbox) -> PathBuf {
    sandbox.compile(source("tests/fixtures/plugins/abi-1.0/plugin.c"), "libfrozen.so", &[])
}

#[test]
fn a_c_plugin_with_the_frozen_1_0_header_works_in_all_four_kinds() {
    let sandbox = Sandbox::new();
    let library = frozen_plugin(&sandbox);
    exercise_frozen_plugin(&library, false);
    exercise_frozen_plugin(&library, true);
}

/// This executable is the host under valgrind, as the binary's allocator would hide heap faults from it.
#[test]
#[ignore = "needs valgrind"]
fn valgrind_finds_no_fault_at_the_boundary() {
    const LIBRARY: &str = "PROGRS_TEST_UNDER_VALGRIND";
    if let Some(library) = std::env::var_os(LIBRARY) {
        exercise_frozen_plugin(library.as_ref(), false);
        let [verifier, scorer, coherence, centering] =
            Kind::ALL.map(|_| ComponentConfig::named("rust-faulty"));
        let config = RewardConfig { verifier, scorer, coherence, centering, ..RewardConfig::default() };
        let pipeline =
            config.build(&registry_with(rust_plugin("testbed").as_ref(), false), &Context::default());
        assert_eq!(pipeline.unwrap().score_all(&awkward_groups()).unwrap().len(), 24);
        return;
    }
    let sandbox = Sandbox::new();
    let mut valgrind = Command::new("valgrind");
    valgrind.args(["--error-exitcode=9", "--leak-check=full", "--errors-for-leak-kinds=definite"]);
    valgrind.arg("--show-leak-kinds=definite");
    valgrind
        .arg(std::env::current_exe().unwrap())
        .args(["--ignored", "valgrind_finds_no_fault_at_the_boundary"]);
    let output = succeed(valgrind.env(LIBRARY, frozen_plugin(&sandbox)));
    assert_says(&(output.stdout + &output.stderr), &["1 passed", "ERROR SUMMARY: 0 errors"]);
}
