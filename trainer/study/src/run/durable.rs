//! Replacing and removing files and folders so that a kill or a power cut leaves the old or the new one whole.
//!
//! `.NAME.partial` is being written or removed, and is never read. `.NAME.replaced` is the whole old `NAME`
//! for as long as there is no `NAME`. [`recover`] deals with both.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde::Serialize;

use super::RunError;
use super::error::At;

const PARTIAL: &str = ".partial";
const REPLACED: &str = ".replaced";

fn aside(path: &Path, suffix: &str) -> PathBuf {
    path.with_file_name(format!(".{}{suffix}", path.file_name().unwrap_or_default().display()))
}

/// Where `path` is written before it is renamed into place.
pub(crate) fn partial(path: &Path) -> PathBuf {
    aside(path, PARTIAL)
}

/// Gives the file these contents. If it has them already, nothing is written, so a full disk is no obstacle.
pub(crate) fn write_file(path: &Path, contents: &str) -> Result<(), RunError> {
    if fs::read(path).is_ok_and(|present| present == contents.as_bytes()) {
        return Ok(());
    }
    let draft = partial(path);
    let write = || {
        let mut file = File::create(&draft)?;
        file.write_all(contents.as_bytes())?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        sync_parent(path)
    };
    write().inspect_err(|_| drop(remove(&draft))).at(path)
}

pub(crate) fn write_json(path: &Path, value: &impl Serialize) -> Result<(), RunError> {
    write_file(path, &(serde_json::to_string_pretty(value).map_err(io::Error::from).at(path)? + "\n"))
}

/// Has `fill` write into an empty folder, which then takes the place of `path`.
pub(super) fn write_folder(
    path: &Path,
    fill: impl FnOnce(&Path) -> progrs_core::Result<()>,
) -> Result<(), RunError> {
    let (draft, old) = (partial(path), aside(path, REPLACED));
    let write = || -> progrs_core::Result<()> {
        fs::create_dir(&draft)?;
        fill(&draft)?;
        for entry in walk(&draft)?.iter().chain([&draft]) {
            sync(entry)?;
        }
        if path.exists() {
            fs::rename(path, &old)?;
        }
        fs::rename(&draft, path)?;
        Ok(sync_parent(path)?)
    };
    let written = write().map_err(|cause| RunError::Save { path: path.into(), cause });
    written.and(settle(path).at(path))
}

/// Removes a folder, which stops being visible all at once.
pub(super) fn remove_folder(path: &Path) -> io::Result<()> {
    fs::rename(path, partial(path))?;
    remove(&partial(path))
}

/// Clears up after an interrupted change to any entry of `folder` whose name `is_ours`.
pub(super) fn recover(folder: &Path, is_ours: impl Fn(&str) -> bool) -> Result<(), RunError> {
    for entry in names(folder)? {
        let hidden = entry.strip_prefix('.').unwrap_or_default();
        if let Some(name) =
            hidden.strip_suffix(PARTIAL).or(hidden.strip_suffix(REPLACED)).filter(|name| is_ours(name))
        {
            settle(&folder.join(name)).at(&folder.join(&entry))?;
        }
    }
    Ok(())
}

fn settle(path: &Path) -> io::Result<()> {
    let old = aside(path, REPLACED);
    if old.exists() && !path.exists() {
        fs::rename(&old, path)?;
    }
    remove(&old)?;
    remove(&partial(path))
}

/// The names in a folder; none if there is no such folder.
pub(crate) fn names(folder: &Path) -> Result<Vec<String>, RunError> {
    let name = |entry: io::Result<fs::DirEntry>| Ok(entry?.file_name().to_string_lossy().into_owned());
    match fs::read_dir(folder) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        entries => entries.and_then(|entries| entries.map(name).collect()).at(folder),
    }
}

/// Every file and folder below `folder`.
pub(super) fn walk(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            found.extend(walk(&entry.path())?);
        }
        found.push(entry.path());
    }
    Ok(found)
}

/// Makes the name `path` itself durable.
pub(super) fn sync_parent(path: &Path) -> io::Result<()> {
    sync(&Path::new(".").join(path.parent().unwrap_or(path)))
}

fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

fn remove(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Ok(metadata) if metadata.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
}
