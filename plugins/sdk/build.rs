//! Lists the files of this crate and of `progrs-core` for `sources.rs`, wherever cargo has put the two.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    if env::var_os("CARGO_FEATURE_HOST").is_none() {
        return Ok(());
    }
    let folder = |variable| PathBuf::from(env::var_os(variable).expect("cargo sets it"));
    let core = describe("progrs-core", &folder("DEP_PROGRS_CORE_ROOT"))?;
    let sdk = describe("progrs-sdk", &folder("CARGO_MANIFEST_DIR"))?;
    fs::write(folder("OUT_DIR").join("crates.rs"), format!("[{core}, {sdk}]"))
}

/// The crate at `root`, as an expression of the type `Crate`.
fn describe(name: &str, root: &Path) -> io::Result<String> {
    let mut files = vec![PathBuf::from("build.rs")];
    for folder in ["src", "include"].into_iter().filter(|folder| root.join(folder).exists()) {
        println!("cargo::rerun-if-changed={}", root.join(folder).display());
        collect(root, Path::new(folder), &mut files)?;
    }
    files.sort();
    let entry = |file: &PathBuf| format!("({file:?}, include_bytes!({:?})),", root.join(file));
    let files: String = files.iter().map(entry).collect();
    // `cargo package` writes out what a manifest inherits, and then there may be no workspace above it.
    let manifests = || root.ancestors().map(|folder| folder.join("Cargo.toml"));
    let is_workspace =
        |path: &PathBuf| fs::read_to_string(path).is_ok_and(|text| text.contains("[workspace.dependencies]"));
    let workspace =
        manifests().find(is_workspace).map_or("\"\"".into(), |path| format!("include_str!({path:?})"));
    let manifest = format!("include_str!({:?})", root.join("Cargo.toml"));
    Ok(format!("Crate {{ name: {name:?}, manifest: {manifest}, workspace: {workspace}, files: &[{files}] }}"))
}

fn collect(root: &Path, folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(root.join(folder))? {
        let name = entry?.file_name();
        let path = folder.join(&name);
        if root.join(&path).is_dir() {
            collect(root, &path, files)?;
        } else if !name.to_string_lossy().starts_with('.') {
            files.push(path);
        }
    }
    Ok(())
}
