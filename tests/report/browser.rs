//! The page in a real browser, wide and narrow.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;

use super::*;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --allow-file-access-from-files --dump-dom";

#[test]
#[ignore = "needs chromium"]
fn chromium_shows_the_page_whole_and_runs_nothing() {
    let mut chromium = std::process::Command::new("chromium");
    let folder = Folder::awkward();
    let inspector = folder.0.write("inspect.html", include_str!("inspect.html"));
    chromium
        .args(FLAGS.split_whitespace())
        .arg(format!("--user-data-dir={}/profile", folder.0.path().display()));
    // Chromium does not start as root with its sandbox on.
    chromium.args((inspector.metadata().unwrap().uid() == 0).then_some("--no-sandbox"));
    let dom = Output::from(chromium.arg(&inspector).output().unwrap()).succeeds().stdout;
    let body = dom.split_once("<body>").and_then(|(_, rest)| rest.split_once("</body>")).expect(&dom).0;
    let seen: Value = serde_json::from_str(body).expect(body);

    assert!(seen["figures"].as_array().unwrap().iter().all(|width| width.as_u64() >= Some(440)), "{seen}");
    for (view, columns) in seen["views"].as_array().unwrap().iter().zip([3, 1]) {
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        assert_eq!(view["title"], "<trial> & error · progrs report");
        for (key, expected) in [
            ("overflow", 0),
            ("foreign", 0),
            ("hiddenResults", 0),
            ("deadLinks", 0),
            ("monitors", 11),
            ("figuresInFirstRow", columns),
        ] {
            assert_eq!(view[key], expected, "{key}");
        }
        assert_eq!(view["clippedLabels"], json!([]));
        assert_has(&text(&view["arms"]), &AWKWARD[..6]);
        assert_has(&text(&view["settings"]), &["prompt.system", SCRIPT]);
        assert_has(&text(&view["rollouts"][0]), &["correct", "S 0.87", "S̃ 0.87", "A 1.14", "sound", "0.75"]);
        assert_has(&text(&view["rollouts"][1]), &["wrong", "S 0.25", "S̃ 0.00", "A −0.71", SCRIPT]);
        assert_has(&text(&view["rollouts"][2]), &["excluded"]);
        // Four scores, and no shade for the two steps that have none.
        let shades: Vec<String> = view["shades"].as_array().unwrap().iter().map(text).collect();
        assert_eq!((BTreeSet::from_iter(&shades).len(), &shades[2]), (5, &shades[5]), "{shades:?}");
    }
}
