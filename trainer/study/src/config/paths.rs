//! Making a config's paths absolute.

use std::path::{Component, Path, PathBuf};

/// `~/x` with the home folder written out. Neither TOML nor `--set key=~/x` expands it.
pub(super) fn expand_home(text: &str) -> PathBuf {
    match text.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => home.join(rest),
        None => text.into(),
    }
}

/// `text` as seen from `folder`, spelled the same whichever way `folder` was reached.
pub(super) fn absolute(text: &str, folder: &Path) -> std::io::Result<PathBuf> {
    let given = expand_home(text);
    if given.is_absolute() {
        return Ok(given);
    }
    let mut path = Path::new(".").join(folder).canonicalize()?;
    // Only a leading `..` may be folded, since only `path` is known to have no symbolic links.
    let mut parts = given.components().peekable();
    while let Some(part) = parts.next_if(|part| matches!(part, Component::CurDir | Component::ParentDir)) {
        if part == Component::ParentDir {
            path.pop();
        }
    }
    path.extend(parts);
    Ok(path)
}

/// Whether `text` can be nothing but a path.
fn is_explicit(text: &str) -> bool {
    let first = Path::new(text).components().next();
    text.starts_with("~/") || first.is_some_and(|part| !matches!(part, Component::Normal(_)))
}

/// Whether `text` is a model's folder rather than a hub name, which has at most one slash.
pub(super) fn is_model_folder(text: &str, folder: &Path) -> bool {
    is_explicit(text) || text.ends_with('/') || text.matches('/').count() > 1 || folder.join(text).is_dir()
}
