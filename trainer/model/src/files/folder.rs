//! A folder of model files: the user's own, or a snapshot in the hub's cache.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

use super::hub::{self, Repository};
use super::{PICKLED_WEIGHTS, PICKLED_WEIGHTS_INDEX, WEIGHTS, WEIGHTS_INDEX, json};
use crate::{Error, Result};

#[derive(Debug, Clone)]
pub(super) struct Folder {
    /// Absolute.
    pub path: PathBuf,
    /// Where files that are not yet in `path` come from.
    pub repository: Option<Repository>,
}

#[derive(Deserialize)]
struct ShardIndex {
    weight_map: BTreeMap<String, String>,
}

impl Folder {
    /// An existing folder wins over a hub repository of the same name, as in transformers.
    pub fn open(id: &str, revision: &str) -> Result<Self> {
        let path = Path::new(id);
        let unavailable = |cause: &str| Error::Unavailable { id: id.to_owned(), cause: cause.to_owned() };
        if path.is_dir() {
            Ok(Self { path: path.canonicalize().map_err(Error::io(path))?, repository: None })
        } else if path.exists() {
            Err(unavailable("it is a file; give the folder that holds config.json"))
        } else if Repository::is_name(id) {
            let (repository, path) = Repository::open(id, revision)?;
            Ok(Self { path, repository: Some(repository) })
        } else {
            Err(unavailable("there is no such folder, and it is not a hub name of the form owner/name"))
        }
    }

    /// A file that is here already.
    pub fn find(&self, name: &str) -> Option<PathBuf> {
        Some(self.path.join(name)).filter(|path| path.exists())
    }

    /// A file that must exist, downloaded if need be.
    pub fn require(&self, name: &str) -> Result<PathBuf> {
        self.fetch(name)?.ok_or_else(|| self.missing(name))
    }

    /// The weight files of a whole model, downloaded if need be. Safetensors are preferred.
    pub fn weight_files(&self) -> Result<Vec<PathBuf>> {
        let names = [WEIGHTS, WEIGHTS_INDEX, PICKLED_WEIGHTS, PICKLED_WEIGHTS_INDEX];
        let here = names.iter().find_map(|name| self.find(name)).map(Ok);
        let found = here.or_else(|| names.iter().find_map(|name| self.fetch(name).transpose()));
        let index_path = found.ok_or_else(|| {
            self.missing(&format!(
                "{WEIGHTS}, {PICKLED_WEIGHTS} or index of shards (GGUF weights are not read)"
            ))
        })??;
        if index_path.extension().is_none_or(|extension| extension != "json") {
            return Ok(vec![index_path]);
        }
        let index: ShardIndex = json::typed(&index_path, &json::read(&index_path)?)?;
        let shards: BTreeSet<String> = index.weight_map.into_values().collect();
        let is_inside = |name: &str| Path::new(name).components().all(|c| matches!(c, Component::Normal(_)));
        if let Some(shard) = shards.iter().find(|shard| !is_inside(shard)) {
            return Err(Error::malformed(
                &index_path,
                format!("the shard `{shard}` lies outside the folder"),
            ));
        }
        shards.iter().map(|shard| self.require(shard)).collect()
    }

    fn fetch(&self, name: &str) -> Result<Option<PathBuf>> {
        match (self.find(name), &self.repository) {
            (None, Some(repository)) => repository.fetch(name),
            (found, _) => Ok(found),
        }
    }

    fn missing(&self, what: &str) -> Error {
        let (id, cause) = match &self.repository {
            Some(repository) if hub::offline() => {
                (repository.id.clone(), format!("HF_HUB_OFFLINE is set, and the cache has no {what}"))
            }
            Some(repository) => (repository.id.clone(), format!("the repository has no {what}")),
            None => (self.path.display().to_string(), format!("the folder has no {what}")),
        };
        Error::Unavailable { id, cause }
    }
}
