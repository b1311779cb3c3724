//! A model's files in the layout of transformers and PEFT: finding, reading and saving them.

mod adapter;
mod folder;
mod hub;
pub(crate) mod json;
mod tensors;

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use candle_core::Tensor;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

pub use self::adapter::LoraSpec;
pub(crate) use self::adapter::add_update;
use self::folder::Folder;
pub use self::tensors::{TensorFiles, write_tensors};
use crate::{Architecture, Error, Result};

const OUTPUT: &str = "lm_head.weight";
const CONFIG: &str = "config.json";
const WEIGHTS: &str = "model.safetensors";
const WEIGHTS_INDEX: &str = "model.safetensors.index.json";
const PICKLED_WEIGHTS: &str = "pytorch_model.bin";
const PICKLED_WEIGHTS_INDEX: &str = "pytorch_model.bin.index.json";
const ADAPTER_CONFIG: &str = "adapter_config.json";
const ADAPTER_WEIGHTS: &str = "adapter_model.safetensors";
pub(crate) const GENERATION_CONFIG: &str = "generation_config.json";
pub(crate) const TOKENIZER: &str = "tokenizer.json";
pub(crate) const TOKENIZER_CONFIG: &str = "tokenizer_config.json";
pub(crate) const SPECIAL_TOKENS: &str = "special_tokens_map.json";
pub(crate) const CHAT_TEMPLATE: &str = "chat_template.jinja";

/// The files that say how text becomes a prompt and where a completion ends. The tokenizer comes last,
/// so that an interrupted download is not taken for a complete one.
const PROMPT_FILES: [&str; 5] =
    [GENERATION_CONFIG, TOKENIZER_CONFIG, SPECIAL_TOKENS, CHAT_TEMPLATE, TOKENIZER];

/// Where a model's files are: a whole model, or a LoRA adapter together with the model that it adapts.
#[derive(Debug, Clone)]
pub struct ModelFiles {
    base: Folder,
    adapter: Option<Folder>,
    /// The modules that stand in for the output layer, if any do.
    head: Option<&'static [&'static str]>,
}

impl ModelFiles {
    /// Finds the folder or hub repository `id`, and fetches everything but its weights.
    ///
    /// `revision` is a branch, tag or commit, and means nothing for a folder. An adapter is followed to
    /// its `base_model_name_or_path`.
    pub fn locate(id: &str, revision: &str) -> Result<Self> {
        let folder = Folder::open(id, revision)?;
        match folder.find(ADAPTER_CONFIG) {
            Some(config) => Self::new(adapter::open_base(&config)?, Some(folder)),
            None => Self::new(folder, None),
        }
    }

    /// As [`locate`](Self::locate), for an adapter whose model is `base`, whatever its own config says.
    pub fn locate_adapter(id: &str, revision: &str, base: &str) -> Result<Self> {
        let folder = Folder::open(id, revision)?;
        folder.require(ADAPTER_CONFIG)?;
        Self::new(Folder::open(base, "main")?, Some(folder))
    }

    fn new(base: Folder, adapter: Option<Folder>) -> Result<Self> {
        base.require(CONFIG)?;
        Ok(Self { base, adapter, head: None })
    }

    /// The same files, as a decoder under a head that the caller reads and computes.
    ///
    /// `config.json` may then name any class, an adapter may also change `modules`, and
    /// [`Decoder::load`](crate::Decoder::load) leaves out the output layer.
    pub fn with_head(self, modules: &'static [&'static str]) -> Self {
        Self { head: Some(modules), ..self }
    }

    pub(crate) fn has_own_head(&self) -> bool {
        self.head.is_some()
    }

    /// `config.json`, as the type `T`. An error names the key at fault.
    pub fn config<T: DeserializeOwned>(&self) -> Result<T> {
        json::typed(&self.config_path(), &json::read(&self.config_path())?)
    }

    /// Whether the weights are here, so that [`weights`](Self::weights) would download nothing.
    pub fn has_weights(&self) -> bool {
        Folder { repository: None, ..self.base.clone() }.weight_files().is_ok()
            || self.base.repository.is_none()
    }

    /// The decoder that `config.json` describes. Anything that it cannot compute is refused by name.
    pub fn architecture(&self) -> Result<Architecture> {
        Architecture::read(&self.config_path(), self.has_own_head())
    }

    /// The weights of the whole model, downloaded if need be. They do not include an adapter's.
    pub fn weights(&self) -> Result<TensorFiles> {
        TensorFiles::open(&self.base.weight_files()?)
    }

    /// Whether the output layer has weights of its own. As in transformers, it does if the checkpoint's differ from the
    /// embedding, whatever the config says. Downloads the weights if need be.
    pub fn is_untied(&self) -> Result<bool> {
        let (Architecture { tied_embeddings, vocab_size, hidden_size, .. }, weights) =
            (self.architecture()?, self.weights()?);
        let values = |name| -> Result<Vec<f32>> {
            Ok(weights.read(name, &[vocab_size, hidden_size])?.flatten_all()?.to_vec1()?)
        };
        Ok(!tied_embeddings
            || weights.shape(OUTPUT).is_some() && values(OUTPUT)? != values("model.embed_tokens.weight")?)
    }

    /// A BLAKE3 hash of every byte of the configs, tokenizer and weights, wherever they lie.
    ///
    /// Downloads the weights if need be.
    pub fn fingerprint(&self) -> Result<String> {
        let mut paths = vec![self.config_path()];
        paths.extend(PROMPT_FILES.iter().filter_map(|name| self.prompt_file(name)));
        paths.extend(self.base.weight_files()?);
        let mut hasher = blake3::Hasher::new();
        if let Some((spec, _)) = self.adapter()? {
            // Not the adapter's config as a whole, which holds the base model's path.
            hasher.update(&spec.alpha.to_le_bytes());
            paths.extend(self.adapter.iter().filter_map(|folder| folder.find(ADAPTER_WEIGHTS)));
        }
        for hash in paths.par_iter().map(|path| hash_file(path)).collect::<Result<Vec<_>>>()? {
            hasher.update(hash.as_bytes());
        }
        Ok(hasher.finalize().to_string())
    }

    /// Writes this model with the f32 `tensors` as its weights, as a folder that transformers loads.
    pub fn save_model(&self, dir: &Path, tensors: &[(String, Tensor)]) -> Result<()> {
        self.save_model_as(dir, self.config()?, tensors)
    }

    /// As [`save_model`](Self::save_model), with another `config.json`.
    pub fn save_model_as(
        &self,
        dir: &Path,
        mut config: Map<String, Value>,
        tensors: &[(String, Tensor)],
    ) -> Result<()> {
        self.save_prompt_files(dir)?;
        // transformers 4 reads the first and 5 the second; either would round the weights on loading.
        for key in ["torch_dtype", "dtype"] {
            config.insert(key.to_owned(), "float32".into());
        }
        if tensors.iter().any(|(name, _)| name == OUTPUT) {
            config.insert("tie_word_embeddings".to_owned(), false.into());
        }
        json::write(&dir.join(CONFIG), &config.into())?;
        write_tensors(&dir.join(WEIGHTS), tensors)
    }

    /// Where `config.json` is.
    pub fn config_path(&self) -> PathBuf {
        self.base.path.join(CONFIG)
    }

    /// One of [`PROMPT_FILES`]. An adapter that brings a tokenizer of its own overrides its base's.
    pub(crate) fn prompt_file(&self, name: &str) -> Option<PathBuf> {
        let adapter = self.adapter.as_ref().filter(|folder| folder.find(TOKENIZER).is_some());
        match adapter {
            Some(folder) if name == GENERATION_CONFIG => folder.find(name).or_else(|| self.base.find(name)),
            Some(folder) => folder.find(name),
            None => self.base.find(name),
        }
    }

    pub(crate) fn tokenizer_path(&self) -> Result<PathBuf> {
        self.prompt_file(TOKENIZER).map_or_else(|| self.base.require(TOKENIZER), Ok)
    }

    fn save_prompt_files(&self, dir: &Path) -> Result<()> {
        fs::create_dir_all(dir).map_err(Error::io(dir))?;
        for name in PROMPT_FILES {
            if let Some(source) = self.prompt_file(name) {
                let target = dir.join(name);
                fs::write(&target, json::read_text(&source)?).map_err(Error::io(&target))?;
            }
        }
        Ok(())
    }
}

fn hash_file(path: &Path) -> Result<blake3::Hash> {
    let mut hasher = blake3::Hasher::new();
    File::open(path).and_then(|file| hasher.update_reader(file)).map_err(Error::io(path))?;
    Ok(hasher.finalize())
}
