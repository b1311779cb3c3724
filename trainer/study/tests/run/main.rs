//! Run folders: resuming, refusing, and surviving kills and full disks.

mod faults;
mod resume;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use progrs_study::Config;
use progrs_study::run::{Log, RunError, RunFolder};

fn config(steps: usize) -> Config {
    let mut config = Config::default();
    (config.train.steps, config.train.checkpoint_every) = (steps, 2);
    config
}

fn inputs() -> BTreeMap<String, String> {
    [("data", "d1"), ("model", "m1"), ("plugin libx.so", "p1")]
        .map(|(name, hash)| (name.into(), hash.into()))
        .into()
}

fn open(dir: &Path, steps: usize) -> Result<RunFolder, RunError> {
    RunFolder::open(dir, &config(steps), inputs())
}

/// Writes `state` as two files, one of them in a folder.
fn save(state: &str) -> impl FnOnce(&Path) -> progrs_core::Result<()> {
    move |dir| {
        fs::write(dir.join("state"), state)?;
        fs::create_dir(dir.join("more"))?;
        Ok(fs::write(dir.join("more/copy"), state)?)
    }
}

/// A trainer whose state is the list of its steps. It stops after step `until`, as if it were killed.
fn train(dir: &Path, steps: usize, until: usize) -> Result<(), RunError> {
    let mut run = open(dir, steps)?;
    if run.finished_at().is_some() {
        return Ok(());
    }
    let (done, mut state) =
        run.checkpoint().map_or((0, String::new()), |saved| (saved.step, read(saved.dir.join("more/copy"))));
    for step in done + 1..=steps.min(until) {
        state += &format!("{step} ");
        run.append(Log::Metrics, &step)?;
        run.append(Log::Rollouts, &state)?;
        if step % 2 == 0 || step == steps {
            run.save_checkpoint(step, save(&state))?;
        }
    }
    if until >= steps {
        run.save_checkpoint(steps, save(&state))?;
        run.append(Log::Eval, &steps)?;
        run.save_model(steps, save(&state))?;
    }
    Ok(())
}

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// Everything below `dir`, with `dir`'s own name taken out. The event file has times of day, so only its folder is listed.
fn contents(dir: &Path) -> BTreeMap<PathBuf, String> {
    let (mut found, mut pending) = (BTreeMap::new(), vec![dir.to_owned()]);
    while let Some(folder) = pending.pop() {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let text = if path.is_dir() { String::new() } else { read(&path) };
            found.insert(
                path.strip_prefix(dir).unwrap().into(),
                text.replace(dir.canonicalize().unwrap().to_str().unwrap(), ""),
            );
            pending.extend(Some(path).filter(|path| path.is_dir() && !path.ends_with("tensorboard")));
        }
    }
    found
}

/// What a run that is left alone writes.
fn undisturbed(steps: usize) -> BTreeMap<PathBuf, String> {
    let dir = tempfile::tempdir().unwrap();
    train(dir.path(), steps, steps).unwrap();
    contents(dir.path())
}

fn checkpoints(dir: &Path) -> Vec<String> {
    let names = fs::read_dir(dir.join("checkpoints"))
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.collect::<std::collections::BTreeSet<_>>().into_iter().collect()
}
