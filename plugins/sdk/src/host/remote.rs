//! A component in a child that is started again when it dies.

use std::borrow::Cow;
use std::collections::VecDeque;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use progrs_core::{Context, Descriptor, Error, Instance, Kind, ParamError, Params, Result};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::child::Child;
use super::protocol::{self, Call, Description, Reply, Request, Resolved, excerpt};
use super::{Fault, Options, Plugin, asking, hash_file, lock, worker};

const HOUR: Duration = Duration::from_secs(3600);

/// The shortest deadline for a child's first reply, which includes the time that it takes to start.
const STARTUP: Duration = Duration::from_secs(5);

/// How to start a child.
#[derive(Clone)]
pub struct Program {
    pub executable: PathBuf,
    pub arguments: Vec<OsString>,
    /// The files that hold its code, with their hashes. A restart must not change the reward unnoticed.
    pub files: Vec<(PathBuf, String)>,
    /// What to tell the user if the executable cannot be started.
    pub advice: &'static str,
    pub options: Options,
}

impl Program {
    fn start(&self) -> Result<Connection> {
        if let Some((file, _)) =
            self.files.iter().find(|(file, hash)| hash_file(file).ok().as_ref() != Some(hash))
        {
            return Err(format!("{} has changed since it was first loaded", file.display()).into());
        }
        let mut command = std::process::Command::new(&self.executable);
        command.args(&self.arguments);
        let child = Child::spawn(command).map_err(|error| {
            format!("`{}` could not be started: {error}{}", self.executable.display(), self.advice)
        })?;
        Ok(Connection { child, deadline: self.options.deadline, sent: 0, broken: false })
    }

    /// Asks a new child one question.
    fn ask<T: DeserializeOwned>(&self, request: Request) -> Result<T> {
        Ok(serde_json::from_value(self.start()?.call(request)?.remove(0))?)
    }
}

struct Connection {
    child: Child,
    deadline: Option<Duration>,
    sent: u64,
    /// The child has died, or its replies can no longer be matched to requests.
    broken: bool,
}

impl Connection {
    /// As many results as the request is owed.
    fn call(&mut self, request: Request) -> Result<Vec<Value>> {
        self.sent += 1;
        let request = Request { protocol: protocol::VERSION, id: self.sent, ..request };
        let mut line = serde_json::to_vec(&request)?;
        line.push(b'\n');
        self.broken = true;
        let deadline = self.deadline.map(|limit| if self.sent == 1 { limit.max(STARTUP) } else { limit });
        let line = self.child.exchange(&line, deadline)?;
        let reply: Reply = serde_json::from_slice(&line).map_err(|error| {
            let start = excerpt(String::from_utf8_lossy(&line).trim_end());
            Fault(format!("its reply is not one line of JSON with `id` and `results` ({error}): {start}"))
        })?;
        if reply.id != request.id {
            return Err(Fault(format!("it answered request {} with the id {}", request.id, reply.id)).into());
        }
        self.broken = false;
        match (reply.error, reply.results.len(), request.owed()) {
            (Some(error), ..) if reply.panicked => Err(Fault(error).into()),
            (Some(error), ..) => Err(error.into()),
            (None, found, owed) if found == owed => Ok(reply.results),
            (None, found, owed) => Err(format!("it returned {found} results for {owed} rollouts").into()),
        }
    }
}

/// Describes a library without loading it here. Each question about it is put to a child of its own.
pub fn describe(path: &Path, hash: String, options: &Options) -> Result<Plugin> {
    let program = worker::program(path, hash.clone(), options)?;
    let Description { abi, components } = program.ask(Request::new(Call::Describe))?;
    let describe = |(index, (kind, name, summary, schema))| {
        let label = format!("the {kind} `{name}` from {}", path.display());
        let (checker, builder) = (program.clone(), program.clone());
        let check = move |params: &Params| {
            let params = Cow::Borrowed(params);
            match checker.ask::<Resolved>(Request {
                component: Some(index),
                params,
                ..Request::new(Call::Resolve)
            }) {
                Ok(resolved) => resolved.map_err(|(key, message)| ParamError::new(key, message)),
                Err(cause) => Err(ParamError::new("", format!("{label} failed: {cause}"))),
            }
        };
        Descriptor {
            kind,
            name,
            summary,
            origin: path.display().to_string(),
            schema,
            check: Arc::new(check),
            build: Arc::new(move |params, context| {
                build(builder.clone(), kind, Some(index), params.clone(), context)
            }),
        }
    };
    Ok(Plugin { hash, abi, components: components.into_iter().enumerate().map(describe).collect() })
}

/// Starts `program`, and waits until it has shown that it answers. `component` is set for a library.
pub fn build(
    program: Program,
    kind: Kind,
    component: Option<usize>,
    params: Params,
    context: &Context,
) -> Result<Instance> {
    let mut remote = Remote { program, kind, component, params, seed: context.seed, state: Mutex::default() };
    remote.state = Mutex::new(State { connection: Some(remote.connect()?), restarts: VecDeque::new() });
    Ok(asking::instance(kind, move |request| remote.call(request)))
}

struct Remote {
    program: Program,
    kind: Kind,
    component: Option<usize>,
    params: Params,
    seed: u64,
    /// Callers on several threads take turns, and a deadline runs only during its own turn.
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    connection: Option<Connection>,
    restarts: VecDeque<Instant>,
}

impl Remote {
    fn address<'a>(&'a self, request: Request<'a>) -> Request<'a> {
        Request { seed: self.seed, params: Cow::Borrowed(&self.params), component: self.component, ..request }
    }

    /// Its error is never a [`Fault`], as no rollout is to blame.
    fn connect(&self) -> Result<Connection> {
        let mut connection = self.program.start()?;
        let (first, context) = match self.component {
            Some(_) => (Request::new(Call::Build), ""),
            None => (Request::empty(self.kind), "sent an empty batch, to be answered on file descriptor 3, "),
        };
        connection.call(self.address(first)).map_err(|cause| format!("{context}{}", self.identify(cause)))?;
        Ok(connection)
    }

    fn call(&self, request: Request) -> Result<Vec<Value>> {
        let mut state = lock(&self.state);
        let mut connection = match state.connection.take() {
            Some(connection) => connection,
            None => self.restart(&mut state.restarts)?,
        };
        let results = connection.call(self.address(request));
        state.connection = Some(connection).filter(|connection| !connection.broken);
        results.map_err(|error| self.identify(error))
    }

    /// Adds the command line, as every `command` component has the same name.
    fn identify(&self, error: Error) -> Error {
        if self.component.is_some() {
            return error;
        }
        let Program { executable, arguments, .. } = &self.program;
        let line = format!("{} {}", executable.display(), arguments.join(" ".as_ref()).display());
        let message = format!("{error} (the command is `{}`)", line.trim_end());
        if error.is::<Fault>() { Fault(message).into() } else { message.into() }
    }

    fn restart(&self, restarts: &mut VecDeque<Instant>) -> Result<Connection> {
        let limit = self.program.options.restarts;
        restarts.retain(|restart| restart.elapsed() < HOUR);
        if restarts.len() >= limit {
            return Err(format!("it has used up its {limit} restarts an hour (plugin_restarts)").into());
        }
        restarts.push_back(Instant::now());
        Ok(self.connect().map_err(|cause| format!("it could not be restarted: {cause}"))?)
    }
}
