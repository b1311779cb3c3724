//! `progrs plugin new`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use progrs::Kind;
use progrs::sdk::sources::HEADER;

use super::vendor;
use crate::terminal;

/// Names that cargo, or the crates that a plugin depends on, have taken.
const TAKEN_IN_RUST: [&str; 10] = [
    "alloc",
    "core",
    "proc_macro",
    "progrs_core",
    "progrs_sdk",
    "schemars",
    "serde",
    "serde_json",
    "std",
    "test",
];

/// Write a plugin that builds at once, with a test and a config that trains with it
#[derive(clap::Args)]
pub struct Args {
    /// The folder to create. Its last part names the component and the library
    name: PathBuf,
    /// The component's role
    #[arg(long, default_value = "verifier", value_parser = super::kind_parser())]
    kind: Kind,
    /// The language to write it in
    #[arg(long, value_enum, default_value_t = Language::Rust, ignore_case = true)]
    lang: Language,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Language {
    Rust,
    C,
}

/// The template of this kind, in a folder of `templates/`.
macro_rules! by_kind {
    ($kind:expr, $folder:literal, $extension:literal) => {
        match $kind {
            Kind::Verifier => include_str!(concat!("templates/", $folder, "/verifier", $extension)),
            Kind::Scorer => include_str!(concat!("templates/", $folder, "/scorer", $extension)),
            Kind::Coherence => include_str!(concat!("templates/", $folder, "/coherence", $extension)),
            Kind::Centering => include_str!(concat!("templates/", $folder, "/centering", $extension)),
        }
    };
}

impl Args {
    pub fn run(self) -> anyhow::Result<()> {
        let folder = &self.name;
        let name = self.component_name()?;
        let is_free =
            !folder.exists() || fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none());
        ensure!(is_free, "{} already exists; choose another name, or remove it", folder.display());

        let (build, test, library) = match self.lang {
            // Cargo spells a library's name with underscores.
            Language::Rust => (
                "cargo build --release",
                "cargo test --release",
                format!("target/release/{}", library(&name.replace('-', "_"))),
            ),
            Language::C => ("make", "make test", format!("./lib{name}.so")),
        };
        let check = format!("progrs plugin check {library} --cases cases.jsonl");
        let commands = format!("    {build}\n    {test}\n    {check}\n    progrs train config.toml");
        let blanks = [
            ("@NAME@", name.into()),
            ("@KIND@", self.kind.to_string()),
            ("@LIBRARY@", library),
            ("@COMMANDS@", commands.clone()),
            ("@SERDE@", vendor::requirement("serde")?),
            ("@SCHEMARS@", vendor::requirement("schemars")?),
        ];
        for (file, template) in self.templates() {
            let text =
                blanks.iter().fold(template.to_owned(), |text, (blank, value)| text.replace(blank, value));
            write(&folder.join(file), text.as_bytes())?;
        }
        if self.lang == Language::Rust {
            vendor::files()?.iter().try_for_each(|(file, contents)| write(&folder.join(file), contents))?;
        }
        let (kind, folder) = (self.kind, folder.display());
        Ok(writeln!(
            terminal::text()?,
            "Wrote the {kind} `{name}`. Next, in the folder {folder}:\n\n{commands}"
        )?)
    }

    fn component_name(&self) -> anyhow::Result<&str> {
        let name = self.name.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
        ensure!(
            is_plain && name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.len() <= 64,
            "`{}` cannot name a plugin: use up to 64 ASCII letters, digits, `-` and `_`, starting with a letter",
            self.name.display()
        );
        let built_in = progrs::load(None, &[])?.registry.get(self.kind, name).is_some();
        ensure!(!built_in, "progrs has a {} named `{name}` already; choose another name", self.kind);
        let taken = self.lang == Language::Rust && TAKEN_IN_RUST.contains(&name.replace('-', "_").as_str());
        ensure!(!taken, "`{name}` is the name of a crate that a plugin is built with; choose another");
        Ok(name)
    }

    fn templates(&self) -> Vec<(&'static str, &'static str)> {
        let mut templates = vec![
            ("README.md", include_str!("templates/README.md")),
            ("config.toml", include_str!("templates/config.toml")),
            (".gitignore", include_str!("templates/gitignore")),
            ("cases.jsonl", by_kind!(self.kind, "cases", ".jsonl")),
        ];
        templates.extend_from_slice(&match self.lang {
            // Under its own name, the manifest would make `cargo package` leave its folder out.
            Language::Rust => vec![
                ("Cargo.toml", include_str!("templates/rust/manifest.toml")),
                ("src/lib.rs", by_kind!(self.kind, "rust", ".rs")),
            ],
            Language::C => vec![
                ("Makefile", include_str!("templates/c/Makefile")),
                ("plugin.c", by_kind!(self.kind, "c", ".c")),
                ("progrs_plugin.h", HEADER),
            ],
        });
        templates
    }
}

fn library(name: &str) -> String {
    format!("lib{name}{}", std::env::consts::DLL_SUFFIX)
}

fn write(path: &Path, contents: &[u8]) -> anyhow::Result<()> {
    let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents));
    written.with_context(|| format!("{} could not be written", path.display()))
}
