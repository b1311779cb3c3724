//! From problems to tokens, and from tokens back to completions.

use progrs_model::{ModelFiles, Prompt, Tokenizer};
use progrs_study::Config;
use progrs_study::config::PromptConfig;

use crate::Result;

/// The model's tokenizer, with the config's prompt and stop strings.
pub struct Prompter {
    tokenizer: Tokenizer,
    prompt: PromptConfig,
    stop: Vec<String>,
}

impl Prompter {
    /// Loads the tokenizer.
    pub fn new(files: &ModelFiles, config: &Config) -> Result<Self> {
        Ok(Self {
            tokenizer: Tokenizer::load(files)?,
            prompt: config.prompt.clone(),
            stop: config.rollout.stop.clone(),
        })
    }

    /// What the policy is given for a problem.
    pub fn prompt(&self, problem: &str) -> Result<Prompt> {
        let text = self.prompt.template.replace("{problem}", problem);
        let system = self.prompt.system.as_deref().filter(|system| !system.is_empty());
        Ok(if self.prompt.chat {
            self.tokenizer.encode_chat(system, &text)?
        } else {
            self.tokenizer.encode_plain(&text)?
        })
    }

    /// The tokens that end a completion.
    pub fn stop_ids(&self) -> &[u32] {
        self.tokenizer.stop_ids()
    }

    /// Whether the last token completed a stop string.
    pub(crate) fn reaches_stop(&self, tokens: &[u32]) -> bool {
        let stops_in = |text: String| self.stop.iter().any(|stop| text.contains(stop));
        !self.stop.is_empty() && self.tokenizer.decode(&tokens[self.tail(tokens)..]).is_ok_and(stops_in)
    }

    /// The text of a whole completion, less the stop token or stop string that ended it.
    pub(crate) fn text(&self, tokens: &[u32]) -> Result<String> {
        if let Some((_, body)) = tokens.split_last().filter(|(last, _)| self.stop_ids().contains(last)) {
            return Ok(self.tokenizer.decode(body)?);
        }
        let mut text = self.tokenizer.decode(tokens)?;
        let from = text.floor_char_boundary(
            self.tokenizer.decode(&tokens[..self.tail(tokens)])?.len().saturating_sub(4),
        );
        if let Some(at) = self.stop.iter().filter_map(|stop| text[from..].find(stop)).min() {
            text.truncate(from + at);
        }
        Ok(text)
    }

    /// Where the tokens start that a stop string could span. A token has at least a byte, and one more is
    /// taken because some tokenizers drop a leading space.
    fn tail(&self, tokens: &[u32]) -> usize {
        tokens.len().saturating_sub(self.stop.iter().map(String::len).max().unwrap_or(0) + 1)
    }
}
