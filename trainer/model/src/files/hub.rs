//! Downloads from the Hugging Face hub into its standard cache.

use std::env;
use std::path::{Path, PathBuf};

use hf_hub::progress::{DownloadEvent, ProgressEvent, ProgressHandler};
use hf_hub::{HFClient, HFError, HFRepositorySync, RepoTypeModel};
use indicatif::{ProgressBar, ProgressStyle};

use super::{
    ADAPTER_CONFIG, ADAPTER_WEIGHTS, CONFIG, PICKLED_WEIGHTS, PICKLED_WEIGHTS_INDEX, PROMPT_FILES, TOKENIZER,
    WEIGHTS, WEIGHTS_INDEX,
};
use crate::{Error, Result};

/// Smaller files arrive too quickly to be worth announcing.
const ANNOUNCED_BYTES: u64 = 16 << 20;

/// One revision of a hub repository.
#[derive(Debug, Clone)]
pub(super) struct Repository {
    pub id: String,
    /// A commit once [`Repository::open`] has returned, so that all files come from the same one.
    pub revision: String,
}

impl Repository {
    /// Whether `id` has the form `name` or `owner/name`.
    pub fn is_name(id: &str) -> bool {
        let is_part = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        id.split('/').count() <= 2 && id.split('/').all(is_part)
    }

    /// Fetches all but the weights, and returns the snapshot folder.
    ///
    /// The hub is not asked at all about a model that is cached with its weights: a run then starts
    /// without a network, and resumes on the same commit even if the branch has moved.
    pub fn open(id: &str, revision: &str) -> Result<(Self, PathBuf)> {
        let mut repository = Self { id: id.to_owned(), revision: revision.to_owned() };
        let remote = repository.connect()?;
        let snapshot = repository.snapshot(&remote)?;
        repository.revision = snapshot.file_name().unwrap_or_default().to_string_lossy().into_owned();

        let has = |name: &str| snapshot.join(name).exists();
        if has(ADAPTER_WEIGHTS)
            || (has(TOKENIZER)
                && ([WEIGHTS, WEIGHTS_INDEX, PICKLED_WEIGHTS, PICKLED_WEIGHTS_INDEX].into_iter().any(has)))
        {
            return Ok((repository, snapshot));
        }
        for name in PROMPT_FILES {
            match repository.download(&remote, name) {
                Ok(_) => {}
                // Enough is cached to check a config; fetching the weights will report the network.
                Err(HFError::Request { .. }) if has(TOKENIZER) => break,
                Err(cause) => return Err(repository.failure(&cause)),
            }
        }
        Ok((repository, snapshot))
    }

    /// The cached path of a file, downloaded if need be, or `None` if the repository has no such file.
    pub fn fetch(&self, name: &str) -> Result<Option<PathBuf>> {
        self.download(&self.connect()?, name).map_err(|cause| self.failure(&cause))
    }

    fn snapshot(&self, remote: &Remote) -> Result<PathBuf> {
        let configs = [CONFIG, ADAPTER_CONFIG];
        let mut config = configs.iter().find_map(|name| self.cached(remote, name).ok());
        for name in configs {
            if config.is_none() {
                config = self.download(remote, name).map_err(|cause| self.failure(&cause))?;
            }
        }
        config.as_deref().and_then(Path::parent).map(Path::to_owned).ok_or_else(|| {
            self.unavailable(if offline() {
                "it is not a folder, it is not in the cache, and HF_HUB_OFFLINE is set".to_owned()
            } else {
                self.not_on_hub()
            })
        })
    }

    fn connect(&self) -> Result<Remote> {
        let client = HFClient::builder().retry_max_attempts(3).build_sync();
        let (owner, name) = hf_hub::split_id(&self.id);
        Ok(client.map_err(|cause| self.failure(&cause))?.model(owner, name))
    }

    fn cached(&self, remote: &Remote, name: &str) -> Result<PathBuf, HFError> {
        remote.download_file().filename(name).revision(&self.revision).local_files_only(true).send()
    }

    fn download(&self, remote: &Remote, name: &str) -> Result<Option<PathBuf>, HFError> {
        let found = match self.cached(remote, name) {
            Err(HFError::LocalEntryNotFound { .. }) if !offline() => {
                let progress = DownloadBar::new(format!("{}/{name}", self.id));
                let bar = progress.0.clone();
                let request = remote.download_file().filename(name).revision(&self.revision);
                let downloaded = request.progress(progress).send();
                bar.finish_and_clear();
                downloaded
            }
            cached => cached,
        };
        match found {
            Ok(path) => Ok(Some(path)),
            Err(HFError::EntryNotFound { .. } | HFError::LocalEntryNotFound { .. }) => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    fn not_on_hub(&self) -> String {
        format!("it is not a folder, and the hub has no such model at revision `{}`", self.revision)
    }

    fn failure(&self, cause: &HFError) -> Error {
        self.unavailable(match cause {
            HFError::AuthRequired { .. } | HFError::Forbidden { .. } => format!(
                "it is not a folder, and the hub refused it; check the name, and set HF_TOKEN for a private \
                 or gated model ({cause})"
            ),
            HFError::RepoNotFound { .. } | HFError::RevisionNotFound { .. } => self.not_on_hub(),
            HFError::Request { .. } => {
                format!("it is not a folder, it is not all cached, and the hub cannot be reached ({cause})")
            }
            _ => format!("the download failed: {cause}"),
        })
    }

    fn unavailable(&self, cause: String) -> Error {
        Error::Unavailable { id: self.id.clone(), cause }
    }
}

type Remote = HFRepositorySync<RepoTypeModel>;

/// Reads `HF_HUB_OFFLINE` as huggingface_hub does; the hf-hub crate ignores it.
pub(super) fn offline() -> bool {
    env::var("HF_HUB_OFFLINE").is_ok_and(|value| ["1", "ON", "YES", "TRUE"].contains(&&*value.to_uppercase()))
}

/// A progress bar on standard error, drawn only on a terminal.
struct DownloadBar(ProgressBar);

impl DownloadBar {
    fn new(label: String) -> Self {
        let style =
            ProgressStyle::with_template("{msg} {wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}")
                .expect("the template is valid");
        Self(ProgressBar::no_length().with_style(style).with_message(label))
    }
}

impl ProgressHandler for DownloadBar {
    fn on_progress(&self, event: &ProgressEvent) {
        let bar = &self.0;
        match event {
            ProgressEvent::Download(DownloadEvent::Start { total_bytes, .. }) => {
                if *total_bytes >= ANNOUNCED_BYTES {
                    tracing::info!("downloading {} ({} MB)", bar.message(), total_bytes / 1_000_000);
                }
                bar.set_length(*total_bytes);
            }
            ProgressEvent::Download(DownloadEvent::Progress { files }) => {
                bar.set_position(
                    files.iter().map(|file| file.bytes_completed).fold(bar.position(), u64::max),
                );
            }
            ProgressEvent::Download(DownloadEvent::AggregateProgress { bytes_completed, .. }) => {
                bar.set_position(*bytes_completed);
            }
            _ => {}
        }
    }
}
