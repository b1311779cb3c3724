//! The copies of `progrs-core` and `progrs-sdk` that a Rust plugin builds against, as no registry has them.

use anyhow::Context;
use progrs::sdk::sources::{CRATES, Crate};
use toml::{Table, Value};

/// The files of both crates, by their paths within a plugin's folder.
pub fn files() -> anyhow::Result<Vec<(String, Vec<u8>)>> {
    let mut files = Vec::new();
    for source in &CRATES {
        let path = |file: &str| format!("vendor/{}/{file}", source.name);
        files.push((path("Cargo.toml"), toml::to_string(&standalone(source)?)?.into()));
        files.extend(source.files.iter().map(|(file, contents)| (path(file), contents.to_vec())));
    }
    Ok(files)
}

/// The version requirement that `progrs-core` has on another crate, and that a plugin must share.
pub fn requirement(name: &str) -> anyhow::Result<String> {
    let manifest = Value::Table(standalone(&CRATES[0])?);
    let version = || manifest.get("dependencies")?.get(name)?.get("version")?.as_str();
    Ok(version().with_context(|| format!("progrs-core does not depend on {name}"))?.into())
}

/// A manifest for the library alone, which inherits nothing and finds our other crate next to it.
fn standalone(source: &Crate) -> anyhow::Result<Table> {
    let mut manifest: Table = source.manifest.parse()?;
    let workspace = source.workspace.parse::<Table>()?.remove("workspace");
    // A packaged manifest turns off the discovery of targets, and spells out `[lib]`.
    manifest.retain(|section, _| ["package", "lib", "features", "dependencies"].contains(&section));
    for (section, entries) in manifest.iter_mut().filter(|(section, _)| *section != "features") {
        for (key, entry) in entries.as_table_mut().into_iter().flatten() {
            let inherits = entry.as_table_mut().and_then(|own| own.remove("workspace")).is_some();
            let inherited = || {
                let found =
                    workspace.as_ref().and_then(|workspace| workspace.get(section)?.get(key)).cloned();
                found.with_context(|| format!("{}: its workspace has no {section}.{key}", source.name))
            };
            if section == "dependencies" {
                let base = if inherits { inherited()? } else { Table::new().into() };
                *entry = dependency(key, [base, entry.clone()]).into();
            } else if inherits {
                *entry = inherited()?;
            }
        }
    }
    Ok(manifest)
}

/// Merges what the workspace and the crate say of a dependency.
fn dependency(name: &str, layers: [Value; 2]) -> Table {
    let mut merged = Table::new();
    for layer in layers {
        let Value::Table(layer) = layer else {
            merged.insert("version".into(), layer);
            continue;
        };
        for (key, value) in layer {
            match (merged.get_mut(&key), value) {
                (Some(Value::Array(features)), Value::Array(more)) => features.extend(more),
                (_, value) => drop(merged.insert(key, value)),
            }
        }
    }
    if CRATES.iter().any(|ours| ours.name == name) {
        merged.insert("path".into(), format!("../{name}").into());
    }
    merged
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packaged_manifest_and_an_inheriting_one_give_the_same() {
        let of =
            |manifest, workspace| standalone(&Crate { name: "x", manifest, workspace, files: &[] }).unwrap();
        let inheriting = of(
            r#"package.version.workspace = true
               lib.path = "src/lib.rs"
               lints.workspace = true
               dependencies.progrs-core.workspace = true
               dependencies.libc = { workspace = true, optional = true }
               dependencies.serde = { workspace = true, features = ["rc"] }"#,
            r#"workspace.package.version = "0.1.0"
               [workspace.dependencies]
               progrs-core = { version = "0.1.0", path = "progrs-core", default-features = false }
               libc = "0.2"
               serde = { version = "1", features = ["derive"] }"#,
        );
        let packaged = of(
            r#"package.version = "0.1.0"
               lib.path = "src/lib.rs"
               test = [{ name = "t", path = "tests/t.rs" }]
               dependencies.progrs-core = { version = "0.1.0", default-features = false }
               dependencies.libc = { version = "0.2", optional = true }
               dependencies.serde = { version = "1", features = ["derive", "rc"] }"#,
            "",
        );
        assert_eq!(inheriting, packaged);
        assert!(packaged.contains_key("lib") && !packaged.contains_key("test"));
        assert_eq!(packaged["dependencies"]["progrs-core"]["path"].as_str(), Some("../progrs-core"));
    }
}
