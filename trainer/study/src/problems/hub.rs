//! Data sets on the Hugging Face hub. `hf-hub` reads `HF_ENDPOINT`, `HF_TOKEN` and `HF_HOME`.

use std::fs::{self, File};
use std::io::{self, BufWriter};
use std::path::{Path, PathBuf};

use hf_hub::{HFClient, HFClientSync, HFError, split_id};

use super::{DataError, Source, SourceTable, splits};

const CARD: &str = "README.md";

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
    ///
    /// The hub is not asked at all about a source that is cached: a run then starts without a network, and resumes
    /// on the same problems even if the branch has moved.
    pub(super) fn fetch(&self) -> Result<Vec<(String, PathBuf)>, DataError> {
        let offline = std::env::var("HF_HUB_OFFLINE")
            .is_ok_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
        let client =
            HFClient::builder().retry_max_attempts(3).build().map_err(|error| self.failure(&error))?;
        let listing = self.listing_path(client.cache_dir());
        let client = HFClientSync::from_inner(client).map_err(|error| self.failure(&error))?;
        match self.fetch_from(&client, &listing, true) {
            Err(_) if !offline => self.fetch_from(&client, &listing, false),
            cached => cached,
        }
    }

    /// Where the names of the data set's files are kept, beside those that have been downloaded. The cache itself
    /// cannot tell whether a split is whole.
    fn listing_path(&self, cache: &Path) -> PathBuf {
        let revision = self.revision.as_deref().unwrap_or("main");
        cache.join(format!("datasets--{}/.progrs/{revision}.json", self.id.replace('/', "--")))
    }

    fn fetch_from(
        &self,
        client: &HFClientSync,
        listing: &Path,
        cached: bool,
    ) -> Result<Vec<(String, PathBuf)>, DataError> {
        let (owner, name) = split_id(&self.id);
        let repo = client.dataset(owner, name);
        let download = |file: &str| {
            let request = repo.download_file().filename(file).maybe_revision(self.revision.clone());
            request.local_files_only(cached).send().map_err(|error| self.failure(&error))
        };
        let named = |file: &String| download(file).map(|path| (format!("{}/{file}", self.id), path));
        if let Some(file) = &self.file {
            return Ok(vec![named(file)?]);
        }
        let files: Vec<String> = if cached {
            let stored = fs::read(listing).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
            stored.ok_or_else(|| self.error("it is not cached, and HF_HUB_OFFLINE is set"))?
        } else {
            let info = repo.info().maybe_revision(self.revision.clone()).send();
            let listed = info.map_err(|error| self.failure(&error))?.siblings.unwrap_or_default();
            listed.into_iter().map(|file| file.rfilename).filter(|file| stays_inside(file)).collect()
        };
        let card = match files.iter().any(|file| file == CARD) {
            true => {
                fs::read_to_string(download(CARD)?).map_err(|error| self.error(format!("{CARD}: {error}")))?
            }
            false => String::new(),
        };
        let chosen = splits::choose(&files, &card, self.subset.as_deref(), self.split.as_deref());
        let fetched =
            chosen.map_err(|message| self.error(message))?.iter().map(named).collect::<Result<_, _>>()?;
        if !cached && let Err(error) = store_listing(listing, &files) {
            tracing::warn!("{}: {error}; `{}` will need the hub again", listing.display(), self.id);
        }
        Ok(fetched)
    }

    fn failure(&self, error: &HFError) -> DataError {
        self.error(match error {
            HFError::RepoNotFound { .. } | HFError::AuthRequired { .. } | HFError::Forbidden { .. } => format!(
                "it does not exist, or it needs an HF_TOKEN with access; a local file of that name is `./{}`",
                self.id
            ),
            HFError::LocalEntryNotFound { path } => format!("`{path}` is not cached, and HF_HUB_OFFLINE is set"),
            HFError::Request { .. } => format!("it is not cached, and the hub cannot be reached ({error})"),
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

/// Several processes may do this at once.
fn store_listing(path: &Path, files: &[String]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    fs::create_dir_all(folder)?;
    let draft = tempfile::Builder::new().make_in(folder, |draft| File::create_new(draft))?;
    serde_json::to_writer(BufWriter::new(draft.as_file()), files)?;
    Ok(draft.persist(path).map(drop)?)
}
