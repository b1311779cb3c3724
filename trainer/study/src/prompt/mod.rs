//! The text of prompts, short of a model's chat template: the config's [`Template`], and worked [`Examples`].

mod examples;
mod template;

pub use examples::{Example, Examples};
pub use template::Template;
