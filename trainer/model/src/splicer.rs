//! Encoding text that a model wrote, so that it cannot pass for a special token.

use tokenizers::AddedToken;

use crate::{Error, ModelFiles, Result, Tokenizer};

/// Stands for a [`Part`] while the template is rendered. Unicode keeps it out of all text for such uses.
const SLOT: char = '\u{fdd0}';

/// A piece of a turn's content.
#[derive(Clone, Copy, Debug)]
pub enum Part<'a> {
    /// Text, which stays text whatever it spells.
    Text(&'a str),
    /// A token, inserted by its id.
    Marker(u32),
}

/// A role, such as `user`, and its content.
pub type Turn<'a> = (&'a str, Vec<Part<'a>>);

/// A tokenizer for which special tokens come only from the chat template, or by id.
///
/// Text that spells no special token gets the ids that transformers gives it.
pub struct Splicer {
    tokenizer: Tokenizer,
    /// The same, but it matches no special token.
    literal: tokenizers::Tokenizer,
}

impl Splicer {
    /// Reads the model's tokenizer and chat template.
    pub fn load(files: &ModelFiles) -> Result<Self> {
        let tokenizer = Tokenizer::load(files)?;
        let mut literal = tokenizer.inner.clone();
        literal.set_encode_special_tokens(true);
        Ok(Self { tokenizer, literal })
    }

    /// The id of the added token `marker`, which from now on no text can produce.
    pub fn reserve(&mut self, marker: &str) -> Result<u32> {
        let id = self
            .literal
            .token_to_id(marker)
            .ok_or_else(|| self.lacks(&format!("marker token `{marker}`")))?;
        self.literal
            .add_special_tokens([AddedToken::from(marker, true)])
            .map_err(|cause| self.fault(cause))?;
        Ok(id)
    }

    /// The id of `text`, which must be one ordinary token.
    pub fn single(&self, text: &str) -> Result<u32> {
        match self.text(text)?[..] {
            [id] => Ok(id),
            _ => Err(self.lacks(&format!("single token for {text:?}"))),
        }
    }

    /// The id of the tokenizer's `bos_token`, or the error for a caller that needs one.
    pub fn bos(&self) -> Result<u32> {
        self.tokenizer.bos_id.ok_or_else(|| self.lacks("`bos_token`"))
    }

    /// The ids of `text` alone.
    pub fn text(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self.literal.encode_fast(text, false).map_err(|cause| self.fault(cause))?.get_ids().to_vec())
    }

    /// The ids of a setting, such as a separator, in which special tokens are meant as such.
    pub fn trusted(&self, text: &str) -> Result<Vec<u32>> {
        Ok(self
            .tokenizer
            .inner
            .encode_fast(text, false)
            .map_err(|cause| self.fault(cause))?
            .get_ids()
            .to_vec())
    }

    /// The ids of a whole conversation in the chat template, and the index of each marker among them.
    pub fn chat(&self, turns: &[Turn]) -> Result<(Vec<u32>, Vec<usize>)> {
        let contents: Vec<String> = turns.iter().map(|(_, parts)| parts.iter().map(slot).collect()).collect();
        let slotted: Vec<_> =
            turns.iter().zip(&contents).map(|((role, _), content)| (*role, &**content)).collect();
        let frame = self.tokenizer.render(&slotted, false, "")?;
        let parts: Vec<&Part> = turns.iter().flat_map(|(_, parts)| parts).collect();
        if frame.matches(SLOT).count() != parts.len() {
            return Err(self.fault("the chat template does not show each turn exactly once"));
        }

        let (mut ids, mut marks, mut parts) = (Vec::new(), Vec::new(), parts.into_iter());
        for (stretch, special) in self.stretches(&frame)? {
            // Text is encoded together with the template's around it, as tokens may span the two.
            let mut pieces = stretch.split(SLOT);
            let mut text = pieces.next().unwrap_or_default().to_owned();
            for (piece, part) in pieces.zip(&mut parts) {
                match *part {
                    Part::Text(content) => text += content.trim(),
                    Part::Marker(id) => {
                        ids.extend(self.text(&std::mem::take(&mut text))?);
                        marks.push(ids.len());
                        ids.push(id);
                    }
                }
                text += piece;
            }
            ids.extend(self.text(&text)?.into_iter().chain(special));
        }
        Ok((ids, marks))
    }

    /// Cuts `frame` into stretches of text, each with the special token that follows it.
    fn stretches<'a>(&self, frame: &'a str) -> Result<Vec<(&'a str, Option<u32>)>> {
        let inner = &self.tokenizer.inner;
        let encoding = inner.encode(frame, false).map_err(|cause| self.fault(cause))?;
        let added = inner.get_added_vocabulary().get_added_tokens_decoder();
        let (mut stretches, mut start) = (Vec::new(), 0);
        for (id, &(from, to)) in encoding.get_ids().iter().zip(encoding.get_offsets()) {
            // An `unk_token` is special too, and may stand for a slot.
            if added.get(id).is_some_and(|token| token.special && frame[from..to].contains(&token.content)) {
                stretches.push((&frame[start..from], Some(*id)));
                start = to;
            }
        }
        stretches.push((&frame[start..], None));
        Ok(stretches)
    }

    fn lacks(&self, what: &str) -> Error {
        self.fault(format!("the tokenizer has no {what}"))
    }

    fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::malformed(&self.tokenizer.path, cause)
    }
}

/// What the template sees of a part. The white space around a text is left for it to trim or keep.
fn slot(part: &Part) -> String {
    let Part::Text(text) = *part else { return SLOT.into() };
    let (before, rest) = text.split_at(text.len() - text.trim_start().len());
    format!("{before}{SLOT}{}", &rest[rest.trim_end().len()..])
}
