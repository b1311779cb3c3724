//! Runs a pipeline's work on a thread of its own, while the caller's thread stays Python's.
//!
//! The caller waits without the GIL. It wakes to run the pipeline's Python callables, which so keep its
//! thread's state (signals, PyTorch's device and modes), and to look for Ctrl-C, which so need not wait for a
//! PRM, a server or a plugin.

use std::cell::RefCell;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;
use std::{env, panic, process, thread};

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuildError, ThreadPoolBuilder};
use serde_json::Value;

use crate::{json, logs};

const TICK: Duration = Duration::from_millis(50);

/// What a main thread has, as a plugin may count on it.
const STACK_BYTES: usize = 8 << 20;

/// A request for a callable, and where its results go.
type Question = (String, Sender<Vec<Value>>);

thread_local! {
    static CALLER: RefCell<Option<Sender<Question>>> = const { RefCell::new(None) };
}

/// Tells long work whether to go on.
pub struct Caller(Weak<()>);

impl Caller {
    pub fn is_waiting(&self) -> bool {
        self.0.strong_count() > 0
    }
}

/// Does `work`, and passes what it [asks](ask) to `answer`. An exception from that or from a signal's
/// handler is returned at once, and the work is left to end by itself.
pub fn run<T: Send + 'static>(
    answer: &Bound<PyAny>,
    work: impl FnOnce(Caller) -> T + Send + 'static,
) -> PyResult<T> {
    let (py, waiting, (asker, mut questions)) = (answer.py(), Arc::new(()), mpsc::channel());
    let caller = Caller(Arc::downgrade(&waiting));
    let work = move || {
        CALLER.set(Some(asker));
        let result = work(caller);
        CALLER.set(None);
        result
    };
    let pool = pool_after_fork().map_err(|error| PyOSError::new_err(error.to_string()))?;
    let job =
        thread::Builder::new().name("progrs".into()).stack_size(STACK_BYTES).spawn(move || match pool {
            Some(pool) => pool.install(work),
            None => work(),
        })?;
    loop {
        let question;
        (question, questions) = py.detach(move || (questions.recv_timeout(TICK), questions));
        logs::deliver(py)?;
        match question {
            Ok((request, reply)) => {
                let results = answer.call1((request,))?;
                let results = results.try_iter()?.map(|result| json::from_python(&result?));
                reply.send(results.collect::<PyResult<_>>()?).expect("the job waits for its answer");
            }
            Err(RecvTimeoutError::Timeout) => py.check_signals()?,
            Err(RecvTimeoutError::Disconnected) => break,
        }
    }
    Ok(job.join().unwrap_or_else(|cause| panic::resume_unwind(cause)))
}

/// From within a job: has the caller's thread answer `request`.
pub fn ask(request: String) -> progrs::Result<Vec<Value>> {
    let (reply, results) = mpsc::channel();
    CALLER.with_borrow(|caller| {
        caller.as_ref().ok_or("no job is running").map(|to| to.send((request, reply)))
    })??;
    Ok(results.recv()?)
}

/// A forked process may have inherited rayon's global pool without its threads, and would wait on it for
/// ever. Its jobs get a pool each, by default of one thread, as forked workers come one to a core.
fn pool_after_fork() -> Result<Option<ThreadPool>, ThreadPoolBuildError> {
    static FIRST_PROCESS: OnceLock<u32> = OnceLock::new();
    let build = || {
        let threads = if env::var_os("RAYON_NUM_THREADS").is_some() { 0 } else { 1 };
        ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build()
    };
    (*FIRST_PROCESS.get_or_init(process::id) != process::id()).then(build).transpose()
}
