//! The benchmarks that are known by name.

use super::HubData;

/// A benchmark, and where the hub keeps it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Preset {
    /// What a config calls it.
    pub name: &'static str,
    aliases: &'static [&'static str],
    /// The hub data set.
    pub id: &'static str,
    /// The file within it.
    pub file: &'static str,
}

/// Every preset.
pub const PRESETS: [Preset; 8] = [
    Preset { name: "math500", aliases: &[], id: "HuggingFaceH4/MATH-500", file: "test.jsonl" },
    Preset { name: "amc23", aliases: &["amc2023"], id: "math-ai/amc23", file: "test-00000-of-00001.parquet" },
    Preset {
        name: "aime24",
        aliases: &["aime2024"],
        id: "HuggingFaceH4/aime_2024",
        file: "data/train-00000-of-00001.parquet",
    },
    Preset { name: "aime25", aliases: &["aime2025"], id: "math-ai/aime25", file: "test.jsonl" },
    Preset { name: "minerva_math", aliases: &["minerva"], id: "math-ai/minervamath", file: "test.jsonl" },
    Preset { name: "olympiadbench", aliases: &[], id: "math-ai/olympiadbench", file: "test.parquet" },
    Preset {
        name: "gsm8k",
        aliases: &["gsm8k_test"],
        id: "openai/gsm8k",
        file: "main/test-00000-of-00001.parquet",
    },
    Preset {
        name: "gsm8k_train",
        aliases: &[],
        id: "openai/gsm8k",
        file: "main/train-00000-of-00001.parquet",
    },
];

impl Preset {
    /// The preset of this name, whatever its letter case and punctuation: `MATH-500` is `math500`.
    pub fn find(name: &str) -> Option<&'static Self> {
        let bare = |name: &str| name.replace(['-', '_', ' '], "").to_lowercase();
        PRESETS
            .iter()
            .find(|preset| preset.aliases.iter().chain([&preset.name]).any(|own| bare(own) == bare(name)))
    }

    pub(super) fn data(&self, revision: Option<String>) -> HubData {
        HubData { id: self.id.into(), file: Some(self.file.into()), subset: None, split: None, revision }
    }
}
