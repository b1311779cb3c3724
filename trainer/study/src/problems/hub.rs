//! Data sets on the Hugging Face hub. `hf-hub` reads `HF_ENDPOINT`, `HF_TOKEN` and `HF_HOME`.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use hf_hub::{HFClientSync, HFError, split_id};

use super::{DataError, Source, SourceTable};

/// The formats that are read, in order of preference.
const EXTENSIONS: [&str; 5] = ["parquet", "jsonl", "json", "csv", "tsv"];
const METADATA: [&str; 4] = ["dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"];

/// One file of a hub data set, or the files of one split.
#[derive(Clone, Debug, PartialEq)]
pub struct HubData {
    /// `owner/name`.
    pub id: String,
    pub(super) file: Option<String>,
    pub(super) subset: Option<String>,
    pub(super) split: Option<String>,
    pub(super) revision: Option<String>,
}

impl HubData {
    pub(super) fn new(id: &str, table: &SourceTable) -> Result<Self, String> {
        let SourceTable { file, subset, split, revision, .. } = table.clone();
        if Source::is_path(&id.replace('.', "_")) || !id.contains('/') {
            return Err(format!("`hub` must be `owner/name`, not `{id}`"));
        }
        if file.is_some() && (subset.is_some() || split.is_some()) {
            return Err("`file` names one file, so it cannot go with `subset` or `split`".into());
        }
        if let Some(path) = file.iter().chain(&revision).find(|path| !stays_inside(path)) {
            return Err(format!("`{path}` is not a name within the data set"));
        }
        Ok(Self { id: id.into(), file, subset, split, revision })
    }

    /// Downloads what the cache lacks, and returns the files in order, each with its name for messages.
    pub(super) fn fetch(&self) -> Result<Vec<(String, PathBuf)>, DataError> {
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
        let client = HFClientSync::new().map_err(|error| self.failure(&error))?;
        let (owner, name) = split_id(&self.id);
        let repo = client.dataset(owner, name);
        let files = match &self.file {
            Some(file) => vec![file.clone()],
            None if offline => return Err(self.error("HF_HUB_OFFLINE is set, so name the cached `file`")),
            None => {
                let info = repo.info().maybe_revision(self.revision.clone()).send();
                let listed = info.map_err(|error| self.failure(&error))?.siblings.unwrap_or_default();
                self.choose(listed.into_iter().map(|file| file.rfilename).collect())?
            }
        };
        let download = |file: String| {
            let request = repo.download_file().filename(&file).maybe_revision(self.revision.clone());
            let path = request.local_files_only(offline).send().map_err(|error| self.failure(&error))?;
            Ok((format!("{}/{file}", self.id), path))
        };
        files.into_iter().map(download).collect()
    }

    /// The shards of the one table that `subset` and `split` leave.
    pub(super) fn choose(&self, mut files: Vec<String>) -> Result<Vec<String>, DataError> {
        let has_extension =
            |file: &str, extension: &str| Path::new(file).extension().is_some_and(|e| e == extension);
        files.retain(|file| EXTENSIONS.iter().any(|extension| has_extension(file, extension)));
        files.retain(|file| {
            stays_inside(file) && !METADATA.iter().any(|name| Path::new(file).ends_with(name))
        });
        files.sort();
        let is_wanted = |file: &&String| {
            let in_subset = |subset: &String| file.split('/').rev().skip(1).any(|folder| folder == subset);
            let words = |text: &str| format!("/{}/", text.replace(['-', '_', '.'], "/"));
            self.subset.as_ref().is_none_or(in_subset)
                && self.split.as_ref().is_none_or(|split| words(file).contains(&words(split)))
        };
        let wanted: Vec<&String> = files.iter().filter(is_wanted).collect();
        let tables: BTreeSet<&str> = wanted.iter().map(|file| table_of(file)).collect();
        let list = |files: Vec<&String>| {
            let shown: Vec<&str> = files.iter().take(20).map(|file| file.as_str()).collect();
            format!("{}{}", shown.join(", "), if files.len() > shown.len() { ", …" } else { "" })
        };
        match EXTENSIONS.iter().find(|extension| wanted.iter().any(|file| has_extension(file, extension))) {
            Some(best) if tables.len() == 1 => {
                Ok(wanted.into_iter().filter(|file| has_extension(file, best)).cloned().collect())
            }
            Some(_) => {
                Err(self.error(format!("choose with `split`, `subset` or `file` among {}", list(wanted))))
            }
            None if files.is_empty() => Err(self.error("it has no Parquet, JSON, CSV or TSV file")),
            None => Err(self.error(format!(
                "no file has that `split` and `subset`; its files are {}",
                list(files.iter().collect())
            ))),
        }
    }

    fn failure(&self, error: &HFError) -> DataError {
        self.error(match error {
            HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. } => format!(
                "it does not exist, or it needs an HF_TOKEN with access; a local file of that name is `./{}`",
                self.id
            ),
            HFError::LocalEntryNotFound { path } => format!("`{path}` is not cached, and HF_HUB_OFFLINE is set"),
            _ => error.to_string(),
        })
    }

    fn error(&self, message: impl Into<String>) -> DataError {
        DataError::Hub { id: self.id.clone(), message: message.into() }
    }
}

/// Whether joining `path` to a folder of the cache gives something in that folder.
fn stays_inside(path: &str) -> bool {
    path.split(['/', '\\']).all(|part| !matches!(part, "" | "." | ".."))
}

/// A file's path without its extension and shard number: `data/train` for `data/train-00001-of-00002.parquet`.
fn table_of(file: &str) -> &str {
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    let numbered = stem.rsplit_once("-of-").map_or(stem, |(start, _)| start);
    let bare = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
    // Shards count from a padded zero, which tells `train-0001` from `aime-2024`.
    if numbered[bare.len()..].starts_with('0') { bare } else { stem }
}
