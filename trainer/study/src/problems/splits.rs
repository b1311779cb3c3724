//! Which files of a hub data set make up a subset's split: what its card says, or else what their names do. Both are
//! read as the `datasets` library reads them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use globset::GlobBuilder;
use serde::Deserialize;

/// The formats that are read, in order of preference.
const EXTENSIONS: [&str; 5] = ["parquet", "jsonl", "json", "csv", "tsv"];
const METADATA: [&str; 5] =
    ["config.json", "dataset_info.json", "dataset_infos.json", "dataset_dict.json", "state.json"];
const DEFAULT: &str = "default";
/// The words in a path that put a file in each of the usual splits.
const KEYWORDS: [(&str, &[&str]); 3] = [
    ("train", &["train", "training"]),
    ("validation", &["validation", "valid", "dev", "val"]),
    ("test", &["test", "testing", "eval", "evaluation"]),
];

/// Files by the name of their split.
type Splits<'a> = BTreeMap<&'a str, Vec<&'a str>>;

/// The YAML at the top of `README.md`.
#[derive(Default, Deserialize)]
struct Card {
    configs: Option<Vec<Subset>>,
}

#[derive(Deserialize)]
struct Subset {
    config_name: String,
    #[serde(default)]
    default: bool,
    data_dir: Option<String>,
    data_files: Option<DataFiles>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum DataFiles {
    Train(Patterns),
    Splits(Vec<Split>),
}

#[derive(Deserialize)]
struct Split {
    split: String,
    path: Patterns,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Patterns {
    One(String),
    Several(Vec<String>),
}

/// The files to read, in order, of a data set that has `files` and whose `README.md` holds `card`.
pub(super) fn choose(
    files: &[String],
    card: &str,
    subset: Option<&str>,
    split: Option<&str>,
) -> Result<Vec<String>, String> {
    let is_data =
        |file: &&str| rank(file).is_some() && !METADATA.iter().any(|name| Path::new(file).ends_with(name));
    let mut files: Vec<&str> = files.iter().map(String::as_str).filter(is_data).collect();
    files.sort_unstable();
    if files.is_empty() {
        return Err("it has no Parquet, JSON, CSV or TSV file".into());
    }
    let subsets = Card::parse(card)?.configs.unwrap_or_default();
    let declared = subsets.iter().find(|declared| match subset {
        Some(name) => declared.config_name == name,
        None => subsets.len() == 1 || declared.default || declared.config_name == DEFAULT,
    });
    let chosen = match declared {
        Some(declared) => pick(declared.splits(&files)?, split)?,
        None if subsets.is_empty() => undeclared(&files, subset, split)?,
        None => one_table(&files, subset, split).map_err(|_| {
            format!("choose a `subset` among {}", list(subsets.iter().map(|subset| &*subset.config_name)))
        })?,
    };
    // A data set may hold the same table in several formats.
    let best = chosen.iter().filter_map(|file| rank(file)).min();
    Ok(chosen.into_iter().filter(|file| rank(file) == best).map(String::from).collect())
}

impl Card {
    fn parse(card: &str) -> Result<Self, String> {
        let mut lines = card.trim_start_matches('\u{feff}').trim_start().lines();
        if lines.next().map(str::trim_end) != Some("---") {
            return Ok(Self::default());
        }
        let yaml: Vec<_> = lines.take_while(|line| line.trim_end() != "---").collect();
        let card: Option<Self> = serde_yaml_ng::from_str(&yaml.join("\n"))
            .map_err(|error| format!("README.md: {error}; name a `file`"))?;
        Ok(card.unwrap_or_default())
    }
}

impl Subset {
    fn splits<'a>(&'a self, files: &[&'a str]) -> Result<Splits<'a>, String> {
        let folder = self.data_dir.as_deref().map(|dir| dir.trim_start_matches("./").trim_end_matches('/'));
        let folder =
            folder.filter(|&dir| !["", "."].contains(&dir)).map_or(String::new(), |dir| format!("{dir}/"));
        let matching = |patterns: &Patterns| -> Result<Vec<&'a str>, String> {
            let patterns = match patterns {
                Patterns::One(one) => std::slice::from_ref(one),
                Patterns::Several(several) => several,
            };
            let mut found = Vec::new();
            for pattern in patterns {
                let glob = GlobBuilder::new(pattern.trim_start_matches("./")).literal_separator(true).build();
                let glob = glob.map_err(|error| format!("README.md: {error}"))?.compile_matcher();
                found.extend(
                    files
                        .iter()
                        .filter(|file| file.strip_prefix(&folder).is_some_and(|file| glob.is_match(file))),
                );
            }
            Ok(found)
        };
        match &self.data_files {
            Some(DataFiles::Train(patterns)) => Ok([("train", matching(patterns)?)].into()),
            Some(DataFiles::Splits(splits)) => {
                splits.iter().map(|own| Ok((&*own.split, matching(&own.path)?))).collect()
            }
            None => Ok(by_names(files, &folder)),
        }
    }
}

/// The splits that the names of the files in `folder` imply, by the first of four rules that finds any.
fn by_names<'a>(files: &[&'a str], folder: &str) -> Splits<'a> {
    let sharded = |path: &'a str| {
        let (name, shard) = path.strip_prefix("data/")?.split_once("-of-")?.0.rsplit_once('-')?;
        (shard.len() == 5 && shard.bytes().all(|byte| byte.is_ascii_digit()) && !name.contains('/'))
            .then_some(name)
    };
    let keyword = |text: &str| {
        let words = || text.split(|c: char| "/-._ ".contains(c) || c.is_ascii_digit());
        KEYWORDS
            .into_iter()
            .find(|(_, keywords)| words().any(|word| keywords.contains(&word)))
            .map(|(split, _)| split)
    };
    let rules: [&dyn Fn(&'a str) -> Option<&'a str>; 4] =
        [&sharded, &|path| keyword(path.rsplit_once('/')?.0), &|path| keyword(path), &|_| Some("train")];
    let apply = |rule: &&dyn Fn(&'a str) -> Option<&'a str>| {
        let mut splits = Splits::new();
        for &file in files {
            file.strip_prefix(folder)
                .and_then(rule)
                .into_iter()
                .for_each(|split| splits.entry(split).or_default().push(file));
        }
        Some(splits).filter(|splits| !splits.is_empty())
    };
    rules.iter().find_map(apply).unwrap_or_default()
}

fn pick<'a>(splits: Splits<'a>, split: Option<&str>) -> Result<Vec<&'a str>, String> {
    let found = splits.iter().find(|(name, _)| split.map_or(splits.len() == 1, |split| split == **name));
    match found {
        Some((name, files)) if files.is_empty() => {
            Err(format!("no file that can be read is in its split `{name}`"))
        }
        Some((_, files)) => Ok(files.clone()),
        None => Err(format!("choose a `split` among {}", list(splits.keys().copied()))),
    }
}

/// With no subsets in its card, a data set has only `default`, and any other name is a folder's. `datasets` would join
/// the splits of all folders, which is done only if `default` is asked for by name.
fn undeclared<'a>(
    files: &[&'a str],
    subset: Option<&str>,
    split: Option<&str>,
) -> Result<Vec<&'a str>, String> {
    one_table(files, subset, split).or_else(|refusal| {
        let named = pick(by_names(files, ""), split);
        let is_in_one_folder = |files: &Vec<&str>| {
            files.iter().all(|file| Path::new(file).parent() == Path::new(files[0]).parent())
        };
        match subset {
            Some(DEFAULT) => named,
            None if split.is_some() => named.ok().filter(is_in_one_folder).ok_or(refusal),
            _ => Err(refusal),
        }
    })
}

/// The shards of the one table that lies in the folder `subset`, and has `split` in its path.
fn one_table<'a>(
    files: &[&'a str],
    subset: Option<&str>,
    split: Option<&str>,
) -> Result<Vec<&'a str>, String> {
    let words = |text: &str| format!("/{}/", text.replace(['-', '_', '.'], "/"));
    let is_wanted = |file: &&str| {
        subset.is_none_or(|subset| file.split('/').rev().skip(1).any(|folder| folder == subset))
            && split.is_none_or(|split| words(file).contains(&words(split)))
    };
    let wanted: Vec<&str> = files.iter().copied().filter(is_wanted).collect();
    match wanted.iter().map(|file| table_of(file)).collect::<BTreeSet<_>>().len() {
        0 => Err(format!(
            "no file has that `split` and `subset`; its files are {}",
            list(files.iter().copied())
        )),
        1 => Ok(wanted),
        _ => Err(format!("choose with `split`, `subset` or `file` among {}", list(wanted))),
    }
}

/// The place of a file's format among those that are read.
fn rank(file: &str) -> Option<usize> {
    EXTENSIONS.iter().position(|&known| Path::new(file).extension().is_some_and(|own| own == known))
}

fn list<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.into_iter().collect();
    format!("{}{}", names[..names.len().min(20)].join(", "), if names.len() > 20 { ", …" } else { "" })
}

/// A file's path without its extension and shard number: `data/train` for `data/train-00001-of-00002.parquet`.
fn table_of(file: &str) -> &str {
    let stem = file.rsplit_once('.').map_or(file, |(stem, _)| stem);
    let numbered = stem.rsplit_once("-of-").map_or(stem, |(start, _)| start);
    let bare = numbered.trim_end_matches(|c: char| c.is_ascii_digit());
    // Shards count from a padded zero, which tells `train-0001` from `aime-2024`.
    if numbered[bare.len()..].starts_with('0') { bare } else { stem }
}
