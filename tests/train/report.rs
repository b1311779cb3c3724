//! `progrs report` on what the trainer really writes.

use super::*;

#[test]
fn a_report_shows_all_that_a_run_logs_and_does_not_disturb_its_resume() {
    let project = Project::new();
    let evaluated = "eval.benchmarks=problems.jsonl";
    project.train("whole", &[evaluated, "eval.every=1"]);
    project.train("parts", &[evaluated, "eval.every=1", "train.steps=2"]);
    let before = files_in(&project.path("parts"));
    let table = project.0.run(&["report", "parts", "--target", "100%"]).succeeds().stdout;
    let mut added = files_in(&project.path("parts"));
    assert!(before.iter().all(|(path, bytes)| added.remove(path).as_ref() == Some(bytes)));

    let accuracy = 100.0 * number(&project.log("parts", "eval")[2]["pass_at_1"]);
    assert!(table.contains(&format!(" {accuracy:.1} ")), "{table}");
    // Three curves of accuracy and sixteen monitors, and then the page and three summaries.
    assert_eq!((added.keys().filter(|path| path.starts_with("figures")).count(), added.len()), (19, 23));
    let page = String::from_utf8_lossy(&added[Path::new("report.html")]);
    assert_eq!(page.matches("<article").count(), 4);
    assert!(page.contains("<li style=\"--p:"));

    project.train("parts", &[evaluated, "eval.every=1"]);
    project.assert_same_runs("whole", "parts");
}
