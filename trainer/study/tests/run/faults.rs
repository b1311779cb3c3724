//! Kills, full disks and damage.

use std::io::{self, BufRead, BufReader};
use std::process::{Command, Stdio};
use std::time::Duration;

use rand::{Rng, SeedableRng};
use tempfile::tempdir;

use super::*;

/// Set in a copy of this executable that a test starts, to the folder in which it should train.
const CHILD: &str = "PROGRS_TEST_RUN";

/// This executable, running only `test`, after the shell commands in `limits`.
fn child(test: &str, dir: &Path, limits: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", &format!("{limits} exec \"$0\" --exact faults::{test} --nocapture")]);
    command
        .arg(std::env::current_exe().unwrap())
        .env(CHILD, dir)
        .stdout(Stdio::piped())
        .stderr(Stdio::null());
    command
}

#[test]
fn a_run_killed_at_any_instant_ends_as_one_left_alone() {
    const STEPS: usize = 3;
    if let Some(dir) = std::env::var_os(CHILD) {
        println!("\nready");
        return train(dir.as_ref(), STEPS, STEPS).unwrap();
    }
    let start = std::time::Instant::now();
    let (expected, whole_run) = (undisturbed(STEPS), start.elapsed());
    let mut random = rand_chacha::ChaCha8Rng::seed_from_u64(0);
    for _ in 0..15 {
        let home = tempdir().unwrap();
        let dir = home.path().join("run");
        for _ in 0..3 {
            let mut trainer =
                child("a_run_killed_at_any_instant_ends_as_one_left_alone", &dir, "").spawn().unwrap();
            let mut lines = BufReader::new(trainer.stdout.take().unwrap()).lines();
            assert!(lines.any(|line| line.unwrap() == "ready"));
            std::thread::sleep(
                whole_run.min(Duration::from_millis(200)).mul_f64(random.random::<f64>().powi(2)),
            );
            trainer.kill().unwrap();
            assert!(matches!(trainer.wait().unwrap().code(), None | Some(0)));
        }
        train(&dir, STEPS, STEPS).unwrap();
        assert_eq!(contents(&dir), expected);
    }
}

/// The windows that are too short for a random kill to be sure of hitting.
#[test]
fn each_state_between_two_renames_is_recovered() {
    fn rename(dir: &Path, from: &str, to: &str) {
        fs::rename(dir.join(from), dir.join(to)).unwrap();
    }
    fn litter(dir: &Path, file: &str) {
        fs::create_dir_all(dir.join(file).parent().unwrap()).unwrap();
        fs::write(dir.join(file), "{\"hal").unwrap();
    }
    let during_creation: [&[&str]; 2] = [&[".progrs.lock"], &[".progrs.lock", ".manifest.json.partial"]];
    for files in during_creation {
        let dir = tempdir().unwrap();
        files.iter().for_each(|file| litter(dir.path(), file));
        fs::write(dir.path().join(".progrs.lock"), "").unwrap();
        train(dir.path(), 4, 4).unwrap();
        assert_eq!(contents(dir.path()), undisturbed(4));
    }
    let states: [fn(&Path); 6] = [
        |dir| litter(dir, ".model.partial/state"),
        |dir| {
            litter(dir, ".model.partial/state");
            rename(dir, "model", ".model.replaced")
        },
        |dir| litter(dir, ".model.replaced/state"),
        |dir| litter(dir, "checkpoints/.step-000004.partial/state"),
        |dir| rename(dir, "checkpoints/step-000002", "checkpoints/.step-000002.replaced"),
        |dir| fs::write(dir.join("metrics.jsonl"), "1\n2\n3\n{\"hal").unwrap(),
    ];
    for interrupt in states {
        let dir = tempdir().unwrap();
        train(dir.path(), 2, 2).unwrap();
        drop(open(dir.path(), 4).unwrap());
        let before = contents(dir.path());
        interrupt(dir.path());
        assert_eq!(open(dir.path(), 4).unwrap().checkpoint().unwrap().step, 2);
        assert_eq!(contents(dir.path()), before);
    }
}

#[test]
fn a_save_that_fills_the_disk_leaves_the_last_one_and_no_litter() {
    let dir = tempdir().unwrap();
    train(dir.path(), 2, 2).unwrap();
    let mut run = open(dir.path(), 4).unwrap();
    let before = contents(dir.path());
    let fill = |dir: &Path| save("half")(dir).and(Err(io::Error::from(io::ErrorKind::StorageFull).into()));
    for result in [run.save_checkpoint(2, fill), run.save_checkpoint(3, fill), run.save_model(4, fill)] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains("could not save") && message.contains("no storage space"), "{message}");
    }
    assert_eq!((run.checkpoint().unwrap().step, run.finished_at()), (2, None));
    assert_eq!(contents(dir.path()), before);
}

/// A limit on the size of files makes the system cut writes short, as a full disk does.
#[test]
fn writes_that_are_cut_short_lose_nothing() {
    const STEPS: usize = 60;
    if let Some(dir) = std::env::var_os(CHILD) {
        return println!("\n{}", train(dir.as_ref(), STEPS, STEPS).unwrap_err());
    }
    let dir = tempdir().unwrap();
    for (blocks, file) in [(0, "manifest.json"), (1, "manifest.json"), (8, "rollouts.jsonl")] {
        let limits = format!("trap '' XFSZ; ulimit -f {blocks};");
        let output = child("writes_that_are_cut_short_lose_nothing", dir.path(), &limits).output().unwrap();
        let printed = String::from_utf8(output.stdout).unwrap();
        assert!(output.status.success() && printed.contains(&format!("{file}: File too large")), "{printed}");
    }
    assert!(read(dir.path().join("rollouts.jsonl")).ends_with("\"\n"));
    assert!(open(dir.path(), STEPS).unwrap().checkpoint().is_some());
    train(dir.path(), STEPS, STEPS).unwrap();
    assert_eq!(contents(dir.path()), undisturbed(STEPS));
}

#[test]
fn a_log_that_was_removed_to_make_room_still_has_each_later_step_once() {
    let dir = tempdir().unwrap();
    train(dir.path(), 6, 4).unwrap();
    fs::remove_file(dir.path().join("metrics.jsonl")).unwrap();
    train(dir.path(), 6, 5).unwrap();
    train(dir.path(), 6, 6).unwrap();
    assert_eq!(read(dir.path().join("metrics.jsonl")), "5\n6\n");
}

#[test]
fn a_damaged_checkpoint_or_manifest_is_reported_and_nothing_is_changed() {
    for file in
        ["checkpoints/step-000002/more/copy", "checkpoints/step-000002/checkpoint.json", "manifest.json"]
    {
        let dir = tempdir().unwrap();
        train(dir.path(), 6, 3).unwrap();
        fs::write(dir.path().join(file), "").unwrap();
        let before = contents(dir.path());
        assert!(matches!(open(dir.path(), 6), Err(RunError::Damaged { .. })), "{file}");
        assert_eq!(contents(dir.path()), before);
    }
}
