//! `study.json`: what makes a folder a study, and which of its runs belong to it now.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::StudyError;
use crate::run::{At, RunError};

/// The version of a study folder's layout and files.
pub const FORMAT_VERSION: u32 = 1;

pub(super) const FILE: &str = "study.json";

/// The longest part of an arm's name that goes into its folder's.
const MAX_STEM: usize = 80;

/// A study's arms and seeds, as of its latest start.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Index {
    /// [`FORMAT_VERSION`].
    pub format: u32,
    /// The study file's stem, or the preset's name.
    pub name: String,
    /// The name of the arm that the others are compared with.
    pub baseline: String,
    /// Every arm is run with each of these.
    pub seeds: Vec<u64>,
    /// In the order of the study file.
    pub arms: Vec<IndexedArm>,
    /// The accuracy, from 0 to 1, whose cost in rollouts and tokens is reported.
    pub target_accuracy: Option<f64>,
}

/// An arm, and where its runs are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct IndexedArm {
    /// Any text.
    pub name: String,
    /// Only ASCII letters, digits, `.`, `_` and `-`, and no `.` or `-` at its start.
    pub folder: String,
}

impl IndexedArm {
    /// The folder depends on the name alone, so that an arm keeps its runs when others come and go.
    pub fn named(name: &str) -> Self {
        let words: Vec<&str> = name.split(|c| !is_plain(c)).filter(|word| !word.is_empty()).collect();
        let stem = words.join("-");
        let stem = stem.trim_start_matches(['.', '-']);
        let folder = if stem == name && name.len() <= MAX_STEM {
            name.into()
        } else {
            let hash: String = Sha256::digest(name)[..4].iter().map(|byte| format!("{byte:02x}")).collect();
            format!("{stem:.MAX_STEM$}_{hash}")
        };
        Self { name: name.into(), folder }
    }

    /// The run folder of one seed. It is absent until the run starts.
    pub fn run_dir(&self, study_dir: impl AsRef<Path>, seed: u64) -> PathBuf {
        super::RunId::new(self, seed).dir(study_dir.as_ref())
    }
}

fn is_plain(c: char) -> bool {
    c.is_ascii_alphanumeric() || "._-".contains(c)
}

impl Index {
    /// `None` if `dir` has no `study.json`. It takes no lock and writes nothing.
    pub fn read(dir: impl AsRef<Path>) -> Result<Option<Self>, StudyError> {
        let (dir, path) = (dir.as_ref(), dir.as_ref().join(FILE));
        let damaged = |problem: String| RunError::Damaged { path: path.clone(), problem };
        let bytes = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes.at(&path)?,
        };
        let json: Value = serde_json::from_slice(&bytes).map_err(|error| damaged(error.to_string()))?;
        if let Some(found) = json["format"].as_u64().filter(|&found| found != u64::from(FORMAT_VERSION)) {
            return Err(StudyError::Version { dir: dir.into(), found });
        }
        let index: Self = serde_json::from_value(json).map_err(|error| damaged(error.to_string()))?;
        match index.arms.iter().find(|arm| arm.folder.starts_with('.') || !arm.folder.chars().all(is_plain)) {
            Some(arm) => Err(damaged(format!("{:?} is not the name of an arm's folder", arm.folder)).into()),
            None => Ok(Some(index)),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn any_name_has_a_plain_folder_of_its_own(name in "[-./%=a\\\\ é]{1,200}", suffix in "[./ a]") {
            let folder = IndexedArm::named(&name).folder;
            prop_assert!(folder.chars().all(is_plain) && !folder.starts_with(['.', '-']) && folder.len() < 100);
            prop_assert_ne!(folder, IndexedArm::named(&(name + &suffix)).folder);
        }
    }

    #[test]
    fn a_plain_name_is_its_folder() {
        assert_eq!(IndexedArm::named("PROGRS-8").folder, "PROGRS-8");
    }
}
