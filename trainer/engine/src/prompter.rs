//! From problems to tokens, and from tokens back to completions.

use progrs_core::opens_think;
use progrs_model::{ModelFiles, Prompt, Tokenizer};
use progrs_study::Config;
use progrs_study::config::PromptConfig;
use progrs_study::problems::{Problem, ProblemSet};
use progrs_study::prompt::{Example, Examples, Template};

use crate::{Error, Result};

/// What lies between two examples in plain text.
const GAP: &str = "\n\n";

/// The model's tokenizer, with the config's prompt and stop strings.
pub struct Prompter {
    tokenizer: Tokenizer,
    prompt: PromptConfig,
    pub(crate) template: Template,
    pub(crate) examples: Examples,
    /// Those of `prompt.template_variables` that the chat template does not mention.
    pub(crate) unread_variables: Vec<String>,
    stop: Vec<String>,
    stop_ids: Vec<u32>,
    open_think: bool,
}

impl Prompter {
    /// Loads the tokenizer and any worked examples. The template may name any column of `sets`.
    pub fn new<'a>(
        files: &ModelFiles,
        config: &Config,
        sets: impl IntoIterator<Item = &'a ProblemSet>,
    ) -> Result<Self> {
        let prompt = config.prompt.clone();
        let mut tokenizer = Tokenizer::load(files)?;
        let unread = prompt.template_variables.iter().filter(|(name, value)| !tokenizer.define(name, value));
        let unread_variables = unread.map(|(name, _)| name.clone()).collect();
        let examples = config.examples_source().map(|source| Examples::load(source, prompt.examples));

        let problems: Vec<_> = sets.into_iter().flat_map(|set| &set.problems).collect();
        let is_column = |name: &str| problems.iter().any(|problem| problem.column(name).is_some());
        let mut stop = config.rollout.stop.clone();
        if !prompt.chat && prompt.examples > 0 && !prompt.label().is_empty() {
            stop.push(format!("{GAP}{}", prompt.label()));
        }
        let mut prompter = Self {
            stop_ids: stop_ids(&tokenizer, &config.rollout.stop)?,
            template: Template::new(&prompt.template, is_column),
            examples: examples.transpose()?.unwrap_or_default(),
            tokenizer,
            prompt,
            unread_variables,
            stop,
            open_think: false,
        };
        let any = Problem { problem: "?".into(), ..Problem::default() };
        prompter.open_think = prompter.prompt(&any).is_ok_and(|prompt| opens_think(&prompt.text));
        Ok(prompter)
    }

    /// What the policy is given for a problem.
    pub fn prompt(&self, problem: &Problem) -> Result<Prompt> {
        let worked = |example: &Example| (self.template.render(&example.problem), example.solution.clone());
        let examples: Vec<_> = self.examples.before(problem).map(worked).collect();
        let asked = self.template.render(problem);
        if !self.prompt.chat {
            let space = if asked.ends_with(char::is_whitespace) { "" } else { " " };
            let before: String = examples
                .iter()
                .map(|(problem, solution)| format!("{problem}{space}{solution}{GAP}"))
                .collect();
            return Ok(self.tokenizer.encode_plain(&(before + &asked))?);
        }
        let system = self.prompt.system.as_deref().filter(|system| !system.is_empty());
        let mut turns = Vec::from_iter(system.map(|system| ("system", system)));
        turns.extend(
            examples.iter().flat_map(|(problem, solution)| [("user", &**problem), ("assistant", solution)]),
        );
        turns.push(("user", &asked));
        Ok(self.tokenizer.encode_turns(&turns)?)
    }

    /// Whether its prompts leave the model inside `<think>`.
    pub fn opens_think(&self) -> bool {
        self.open_think
    }

    /// The tokens that end a completion.
    pub fn stop_ids(&self) -> &[u32] {
        &self.stop_ids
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

/// The model's own, and the special tokens among `stops`. Those are in no decoded text, so no string could find them.
fn stop_ids(tokenizer: &Tokenizer, stops: &[String]) -> Result<Vec<u32>> {
    let mut ids = tokenizer.stop_ids().to_vec();
    for stop in stops {
        match tokenizer
            .special_tokens()
            .filter(|(_, token)| stop.contains(token))
            .max_by_key(|(_, token)| token.len())
        {
            Some((id, token)) if stop.trim() == token.trim() => {
                ids.extend((!ids.contains(&id)).then_some(id))
            }
            Some((_, token)) => {
                let cause =
                    format!("{stop:?} joins the special token {token} to other text; list that token alone");
                return Err(Error::Invalid(format!("rollout.stop: {cause}")));
            }
            None => {}
        }
    }
    Ok(ids)
}
