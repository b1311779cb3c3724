//! Loading plugins, in this process or in a child, and running `command` components.
//!
//! [`load`] turns each component of a library into a [`Descriptor`], so that the rest of progrs cannot tell
//! it from a built-in. A call then passes through these modules:
//!
//! | | In process | Isolated | `command` |
//! |---|---|---|---|
//! | Finds the rollout behind a fault | `narrow` | `narrow` | `narrow` |
//! | Crosses to a child | | `asking`, `remote`, `child`, `worker` | `asking`, `remote`, `child` |
//! | Crosses the ABI | `adapter`, `callbacks` | `adapter`, `callbacks` | |
//! | Reports a crash or a hang | `watch` | `child` | `child` |
//!
//! Loading a library runs its code. Isolation contains faults; it is not a sandbox.

mod adapter;
mod asking;
mod callbacks;
mod child;
mod command;
pub mod conformance;
mod library;
mod narrow;
mod protocol;
mod remote;
mod schema;
mod stdout;
mod watch;
mod worker;

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use progrs_core::{Descriptor, Kind, OnError};
use sha2::{Digest, Sha256};

pub use asking::relay;
pub use command::{COMMAND, command_files};
pub use stdout::reserve_stdout;
pub use worker::{serve_if_asked, serve_if_child, serve_through};

/// How plugins are hosted.
#[derive(Clone, Debug)]
pub struct Options {
    /// Keep every library out of this process, and host each component in a child.
    pub isolated: bool,
    /// How long one call may take. A child that is late is killed. A library that is late in process cannot
    /// be stopped, so it is named on standard error and **the process exits**.
    pub deadline: Option<Duration>,
    /// How often a component's child may be started again within one hour.
    pub restarts: usize,
    /// What the pipeline does with a failed rollout. Under `Stop`, the search for the rollouts behind a
    /// fault ends at the first, and the rest of the batch fails untried.
    pub on_error: OnError,
    /// The program that hosts an isolated library. The default is this one if it calls [`serve_if_child`],
    /// or what it gave to [`serve_through`], and otherwise the `progrs` on the `PATH`.
    pub worker: Option<PathBuf>,
}

impl Default for Options {
    /// In process, with no deadline.
    fn default() -> Self {
        Self { isolated: false, deadline: None, restarts: 30, on_error: OnError::Exclude, worker: None }
    }
}

/// A library that cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("the plugin {} could not be loaded: {cause}", path.display())]
pub struct LoadError {
    /// The library.
    pub path: PathBuf,
    /// What is wrong with it.
    pub cause: progrs_core::Error,
}

/// A loaded library.
pub struct Plugin {
    /// The SHA-256 of its file.
    pub hash: String,
    /// The major and minor version of the ABI that it was built for.
    pub abi: (u32, u32),
    /// What it exports, with the library's path as their origin.
    pub components: Vec<Descriptor>,
}

/// Loads the library at `path`, which runs its code. A library in process is never unloaded.
pub fn load(path: &Path, options: &Options) -> Result<Plugin, LoadError> {
    let mut plugin = load_bare(path, options)?;
    plugin.components =
        plugin.components.into_iter().map(|c| narrow::wrap(c, options.on_error, options.isolated)).collect();
    Ok(plugin)
}

/// [`load`], but a panic, crash or hang fails its whole call and nothing is tried again.
pub fn load_bare(path: &Path, options: &Options) -> Result<Plugin, LoadError> {
    let load = || {
        let hash = hash_file(path)?;
        if options.isolated {
            return remote::describe(path, hash, options);
        }
        stdout::divert()?;
        watch::install()?;
        library::open(path, hash, options.deadline)
    };
    load().map_err(|cause| LoadError { path: path.into(), cause })
}

/// The component that runs a program, in each of the four kinds.
pub fn commands(options: &Options) -> impl Iterator<Item = Descriptor> {
    Kind::ALL.into_iter().map(|kind| narrow::wrap(command_bare(kind, options), options.on_error, true))
}

/// One of [`commands`], with faults as [`load_bare`] has them.
pub fn command_bare(kind: Kind, options: &Options) -> Descriptor {
    command::describe(kind, options.clone())
}

/// The SHA-256 of a file, in hexadecimal.
pub fn hash_file(path: &Path) -> io::Result<String> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("it is not a file"));
    }
    let (mut file, mut hasher, mut block) = (std::fs::File::open(path)?, Sha256::new(), vec![0; 1 << 16]);
    while let read @ 1.. = file.read(&mut block)? {
        hasher.update(&block[..read]);
    }
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

/// A call that ended without a result. Its batch is worth trying again, a rollout at a time.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Fault(String);

/// The tail of a message about a missed deadline.
const RAISE_DEADLINE: &str = "if it needs longer, raise plugin_deadline_seconds";

/// A lock here guards nothing that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
