//! Text to prompt ids and back, with the ids that end a completion.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::chat_template::ChatTemplate;
use crate::files::json::{self, Object};
use crate::files::{CHAT_TEMPLATE, GENERATION_CONFIG, SPECIAL_TOKENS, TOKENIZER_CONFIG};
use crate::{Error, ModelFiles, Result};

/// What the model is asked to continue.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Prompt {
    /// The text that was tokenised: for a chat, the rendered template.
    pub text: String,
    /// At least one token.
    pub ids: Vec<u32>,
}

/// A model's tokenizer, chat template and stop tokens.
pub struct Tokenizer {
    pub(crate) path: PathBuf,
    pub(crate) inner: tokenizers::Tokenizer,
    /// The template's file and what came of compiling it. A faulty one does not hinder plain prompts.
    template: Option<(PathBuf, Result<ChatTemplate, minijinja::Error>)>,
    stop_ids: Vec<u32>,
    /// The special tokens that decoding leaves out, by id.
    hidden: BTreeMap<u32, String>,
    pub(crate) bos_id: Option<u32>,
}

impl Tokenizer {
    /// Reads `tokenizer.json` and the settings beside it. Its own truncation and padding are turned off.
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let path = files.tokenizer_path()?;
        let malformed = |cause| Error::malformed(&path, cause);
        let mut inner: tokenizers::Tokenizer = json::read_text(&path)?.parse().map_err(malformed)?;
        inner.with_padding(None).with_truncation(None).map_err(malformed)?;

        let settings =
            |name| files.prompt_file(name).map_or_else(|| Ok(Object::new()), |path| json::read(&path));
        let config = settings(TOKENIZER_CONFIG)?;
        let mut special_tokens = named_tokens(&config);
        // transformers consults the older file only for tokenizers saved before this key existed.
        if !config.contains_key("added_tokens_decoder") {
            special_tokens.extend(named_tokens(&settings(SPECIAL_TOKENS)?));
        }

        let mut stop_ids =
            Vec::from_iter(special_tokens.get("eos_token").and_then(|eos| inner.token_to_id(eos)));
        for path in files.prompt_file(GENERATION_CONFIG).into_iter().chain([files.config_path()]) {
            stop_ids.extend(eos_ids(&path)?);
        }
        stop_ids.sort_unstable();
        stop_ids.dedup();

        let source = match files.prompt_file(CHAT_TEMPLATE) {
            Some(path) => Some((json::read_text(&path)?, path)),
            None => inline_template(&config).map(str::to_owned).zip(files.prompt_file(TOKENIZER_CONFIG)),
        };
        let template = source.map(|(source, path)| (path, ChatTemplate::compile(&source, &special_tokens)));
        let bos_id = special_tokens.get("bos_token").and_then(|bos| inner.token_to_id(bos));
        // Without its tags, reasoning would be graded as if it were the answer.
        let hidden = inner
            .get_added_tokens_decoder()
            .into_iter()
            .filter(|(_, token)| token.special && !["<think>", "</think>"].contains(&&*token.content));
        let hidden = hidden.map(|(id, token)| (id, token.content)).collect();
        Ok(Self { path, inner, template, stop_ids, hidden, bos_id })
    }

    /// Gives the chat template a variable, such as `enable_thinking`. Returns whether the template mentions it.
    pub fn define(&mut self, name: &str, value: &Value) -> bool {
        self.template
            .iter_mut()
            .flat_map(|(_, template)| template)
            .any(|template| template.define(name, value))
    }

    /// The ids and the text of the special tokens, which [`decode`](Self::decode) leaves out.
    pub fn special_tokens(&self) -> impl Iterator<Item = (u32, &str)> {
        self.hidden.iter().map(|(&id, text)| (id, &**text))
    }

    /// A user's turn, after the system's if there is one, in the model's chat template.
    ///
    /// The template alone decides on BOS, as in transformers' `apply_chat_template`.
    pub fn encode_chat(&self, system: Option<&str>, user: &str) -> Result<Prompt> {
        let turns: Vec<_> =
            system.map(|system| ("system", system)).into_iter().chain([("user", user)]).collect();
        self.encode_turns(&turns)
    }

    /// As [`encode_chat`](Self::encode_chat), for any turns, each a role and its content.
    pub fn encode_turns(&self, turns: &[(&str, &str)]) -> Result<Prompt> {
        let advice = "; set `prompt.chat = false` to prompt it with plain text";
        self.encode(self.render(turns, true, advice)?, false)
    }

    /// As [`ChatTemplate::render`]. `advice` ends the error of a model that has no template.
    pub(crate) fn render(&self, turns: &[(&str, &str)], awaited: bool, advice: &str) -> Result<String> {
        let Some((path, template)) = &self.template else {
            let cause = format!("the model has no chat template{advice}");
            return Err(Error::malformed(self.path.parent().unwrap_or(&self.path), cause));
        };
        let failed =
            |cause: &minijinja::Error| Error::malformed(path, format!("the chat template failed: {cause}"));
        template.as_ref().map_err(failed)?.render(turns, awaited).map_err(|cause| failed(&cause))
    }

    /// Text as it stands, with the special tokens that the tokenizer adds, as in `tokenizer(text)`.
    pub fn encode_plain(&self, text: &str) -> Result<Prompt> {
        self.encode(text.to_owned(), true)
    }

    /// The text of `ids`, without special tokens or ids that the tokenizer does not know.
    pub fn decode(&self, ids: &[u32]) -> Result<String> {
        let shown: Vec<u32> = ids.iter().copied().filter(|id| !self.hidden.contains_key(id)).collect();
        self.inner.decode(&shown, false).map_err(|cause| Error::malformed(&self.path, cause))
    }

    /// Every end-of-sequence id of `config.json`, `generation_config.json` and the tokenizer, ascending.
    pub fn stop_ids(&self) -> &[u32] {
        &self.stop_ids
    }

    fn encode(&self, text: String, add_special_tokens: bool) -> Result<Prompt> {
        let encoding = self.inner.encode_fast(text.as_str(), add_special_tokens);
        let ids = encoding.map_err(|cause| Error::malformed(&self.path, cause))?.get_ids().to_vec();
        if ids.is_empty() {
            return Err(Error::Invalid(format!("the prompt {text:?} has no tokens")));
        }
        Ok(Prompt { text, ids })
    }
}

/// Entries such as `"bos_token": "<s>"` and `"eos_token": {"content": "</s>"}`.
fn named_tokens(settings: &Object) -> BTreeMap<String, String> {
    let text = |token: &Value| Some(token.get("content").unwrap_or(token).as_str()?.to_owned());
    let named = settings.iter().filter(|(name, _)| name.ends_with("_token"));
    named.filter_map(|(name, token)| Some((name.clone(), text(token)?))).collect()
}

/// The template in `tokenizer_config.json`: the only one, or the one named `default`.
fn inline_template(config: &Object) -> Option<&str> {
    match config.get("chat_template")? {
        Value::Array(named) => named.iter().find(|entry| entry["name"] == "default")?["template"].as_str(),
        single => single.as_str(),
    }
}

fn eos_ids(path: &Path) -> Result<Vec<u32>> {
    let ids = match json::read(path)?.remove("eos_token_id") {
        None | Some(Value::Null) => Vec::new(),
        Some(Value::Array(ids)) => ids,
        Some(single) => vec![single],
    };
    let fault =
        |id: &Value| Error::malformed(path, format!("`eos_token_id` holds {id}, which is no token id"));
    ids.iter().map(|id| serde_json::from_value(id.clone()).map_err(|_| fault(id))).collect()
}
