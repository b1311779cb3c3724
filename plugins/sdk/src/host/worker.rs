//! The child that hosts an isolated library: the same loader, behind the line protocol.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use progrs_core::{Context, Descriptor, Instance, Result};
use serde_json::{Value, json};

use super::child::{REPLY_FD, succeeded};
use super::protocol::{self, Call, Description, Reply, Request, Resolved, encode_item, with_rollouts};
use super::remote::Program;
use super::{Fault, Options, Plugin, callbacks, library};

/// The first argument of a child. The log level and the library follow it.
const MARKER: &str = "--host-progrs-plugin";

/// The program that hosts libraries for this one, and the arguments that it needs before the marker.
static HOST: OnceLock<(PathBuf, Vec<OsString>)> = OnceLock::new();

/// Lets this program host isolated plugins. Call it first in `main`.
///
/// If this process was started as a plugin's host, it serves and exits. Otherwise it returns at once.
pub fn serve_if_child() {
    // The first name holds even if the program is installed again during a run.
    let this = if cfg!(target_os = "linux") { Ok("/proc/self/exe".into()) } else { std::env::current_exe() };
    if let Ok(this) = this {
        serve_through(this, Vec::new());
    }
    serve_if_asked(&std::env::args_os().skip(1).collect::<Vec<_>>());
}

/// For a library with no `main`: isolated plugins are hosted by `program`, which must pass what follows
/// `arguments` to [`serve_if_asked`]. Only a process's first choice counts.
pub fn serve_through(program: PathBuf, arguments: Vec<OsString>) {
    HOST.get_or_init(|| (program, arguments));
}

/// Serves and exits if `arguments` are those of a plugin's host, and otherwise returns.
pub fn serve_if_asked(arguments: &[OsString]) {
    if let [marker, level, library] = arguments
        && marker == MARKER
    {
        callbacks::CHILD_LOG_LEVEL.get_or_init(|| level.to_string_lossy().parse().unwrap_or(0));
        let served =
            serve(library.as_ref()).inspect_err(|error| eprintln!("error: hosting a plugin: {error}"));
        std::process::exit(served.is_err().into());
    }
}

/// How to start a child that hosts `library`.
pub fn program(library: &Path, hash: String, options: &Options) -> io::Result<Program> {
    let (executable, mut arguments) = match &options.worker {
        Some(worker) => (worker.clone(), Vec::new()),
        None => HOST.get().cloned().unwrap_or_else(|| ("progrs".into(), Vec::new())),
    };
    let library = std::path::absolute(library)?;
    arguments.extend([MARKER.into(), callbacks::log_level().to_string().into(), library.clone().into()]);
    Ok(Program {
        executable,
        arguments,
        files: vec![(library, hash)],
        advice: "; to isolate plugins, call `progrs_sdk::host::serve_if_child()` first in `main`, \
                 or put `progrs` on the PATH",
        options: options.clone(),
    })
}

fn serve(library: &Path) -> Result<()> {
    let requests = BufReader::new(File::from(io::stdin().as_fd().try_clone_to_owned()?));
    // SAFETY: the parent opened descriptor 3 for this, and `fcntl` fails if it did not. Descriptor 0 stays
    // open, but a plugin that reads it gets nothing of ours.
    let mut replies = unsafe {
        succeeded(libc::fcntl(REPLY_FD, libc::F_SETFD, libc::FD_CLOEXEC))?;
        succeeded(libc::dup2(File::open("/dev/null")?.as_raw_fd(), libc::STDIN_FILENO))?;
        // A scheduler signals every process of a job. The trainer needs this one until it has saved.
        for signal in [libc::SIGINT, libc::SIGTERM] {
            libc::signal(signal, keep_serving as *const () as usize);
        }
        File::from_raw_fd(REPLY_FD)
    };
    let mut worker = Worker { plugin: library::open(library, String::new(), None), instance: None };
    for line in requests.lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let id = request.id;
        let reply = match worker.answer(request) {
            Ok(results) => Reply { id, results, ..Reply::default() },
            Err(error) => {
                Reply { id, panicked: error.is::<Fault>(), error: Some(error.to_string()), results: vec![] }
            }
        };
        // SAFETY: a null stream means all streams. What C printed would otherwise be lost to a later crash.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        replies.write_all((serde_json::to_string(&reply)? + "\n").as_bytes())?;
    }
    Ok(())
}

/// Unlike `SIG_IGN`, a handler is not inherited by the programs that a plugin starts.
extern "C" fn keep_serving(_: libc::c_int) {}

struct Worker {
    plugin: Result<Plugin>,
    instance: Option<Instance>,
}

impl Worker {
    fn answer(&mut self, request: Request) -> Result<Vec<Value>> {
        if request.protocol != protocol::VERSION {
            let versions = format!("{} and not {}", protocol::VERSION, request.protocol);
            return Err(format!("the progrs that hosts it speaks protocol {versions}").into());
        }
        let plugin = self.plugin.as_ref().map_err(ToString::to_string)?;
        let component =
            || request.component.and_then(|index| plugin.components.get(index)).ok_or("no such component");
        let rollouts = request.rollouts.as_deref().unwrap_or_default();
        Ok(match (request.call, &self.instance) {
            (Call::Describe, _) => {
                let facts = |c: &Descriptor| (c.kind, c.name.clone(), c.summary.clone(), c.schema.clone());
                vec![json!(Description {
                    abi: plugin.abi,
                    components: plugin.components.iter().map(facts).collect()
                })]
            }
            (Call::Resolve, _) => {
                let resolved: Resolved =
                    (component()?.check)(&request.params).map_err(|e| (e.key, e.message));
                vec![json!(resolved)]
            }
            (Call::Build, _) => {
                self.instance = Some((component()?.build)(&request.params, &Context { seed: request.seed })?);
                vec![Value::Null]
            }
            (Call::Verify, Some(Instance::Verifier(verifier))) => {
                with_rollouts(rollouts, |batch| verifier.verify(batch))?
                    .into_iter()
                    .map(encode_item)
                    .collect()
            }
            (Call::Score, Some(Instance::Scorer(scorer))) => {
                with_rollouts(rollouts, |batch| scorer.score(batch))?.into_iter().map(encode_item).collect()
            }
            (Call::Aggregate, Some(Instance::Coherence(policy))) => {
                let solutions: Vec<&[f64]> = request.step_scores.iter().flatten().map(|p| &**p).collect();
                policy.aggregate(&solutions)?.into_iter().map(Value::from).collect()
            }
            (Call::Center, Some(Instance::Centering(centering))) => {
                let (scores, correct) =
                    (request.scores.unwrap_or_default(), request.correct.unwrap_or_default());
                centering.center(&scores, &correct)?.into_iter().map(Value::from).collect()
            }
            _ => return Err("no component of that kind has been built".into()),
        })
    }
}
