//! A config's plugins and `command` components, as entries of a registry.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use progrs_core::{Kind, Registry};
use progrs_sdk::host::{self, Options};
use progrs_study::config::{Config, Isolation, Layers};

use crate::LoadError;

type Hashes = BTreeMap<String, String>;

/// Adds `command` and the components of the config's libraries. Returns the libraries' hashes.
pub(crate) fn add_to(registry: &mut Registry, layers: &Layers) -> Result<Hashes, LoadError> {
    let config = layers.config()?;
    let options = Options {
        isolated: config.isolation == Isolation::Process,
        deadline: Some(Duration::from_secs_f64(config.plugin_deadline_seconds))
            .filter(|limit| !limit.is_zero()),
        restarts: config.plugin_restarts,
        on_error: config.reward.on_error,
        worker: None,
    };
    host::commands(&options).try_for_each(|command| registry.add(command))?;
    let mut hashes = Hashes::new();
    for (index, path) in config.plugins.iter().enumerate() {
        if config.plugins[..index].contains(path) {
            continue;
        }
        let blame = |error: host::LoadError| layers.blame(&format!("plugins[{index}]"), &error.to_string());
        let plugin = host::load(path, &options).map_err(blame)?;
        plugin.components.into_iter().try_for_each(|component| registry.add(component))?;
        record(&mut hashes, "plugin", path, plugin.hash);
    }
    Ok(hashes)
}

/// The hashes of the files that the command lines of a resolved config name.
pub(crate) fn command_hashes(config: &Config, layers: &Layers) -> Result<Hashes, LoadError> {
    let mut hashes = Hashes::new();
    for kind in Kind::ALL.into_iter().filter(|&kind| config.reward.component(kind).name == host::COMMAND) {
        let files = host::command_files(&config.reward.component(kind).params)
            .map_err(|error| layers.blame(&format!("reward.{kind}.command"), &error.to_string()))?;
        for (path, hash) in files {
            record(&mut hashes, &format!("{kind} command"), &path, hash);
        }
    }
    Ok(hashes)
}

/// Files go by their names, so that a project can be moved. Two of one name share an entry.
fn record(hashes: &mut Hashes, role: &str, path: &Path, hash: String) {
    let name = format!("{role} {}", path.file_name().unwrap_or_default().display());
    hashes.entry(name).and_modify(|earlier| *earlier += &format!(" {hash}")).or_insert(hash);
}
