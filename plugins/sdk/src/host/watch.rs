//! Knows which plugin is running in this process, and says so if it crashes, exits or hangs.
//!
//! None of the three can be survived here. The process ends as it would have, but with the plugin's name.

use std::cell::Cell;
use std::collections::BTreeSet;
use std::ffi::{c_int, c_void};
use std::process;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread::{self, ThreadId};
use std::time::Duration;

use super::{RAISE_DEADLINE, lock};

/// The signals that a faulty program brings on itself.
const FAULTS: [c_int; 6] =
    [libc::SIGSEGV, libc::SIGABRT, libc::SIGBUS, libc::SIGILL, libc::SIGFPE, libc::SIGTRAP];

const TICK: Duration = Duration::from_millis(100);

const ADVICE: &str = ". With isolation = \"process\", progrs survives this and names the rollout.\n";

static CALLS: Mutex<Vec<Call>> = Mutex::new(Vec::new());
static EARLIER_HANDLERS: OnceLock<[libc::sigaction; FAULTS.len()]> = OnceLock::new();

thread_local! {
    static RUNNING: Cell<Option<&'static str>> = const { Cell::new(None) };
}

struct Call {
    thread: ThreadId,
    watch: Watch,
    /// Counted in ticks rather than read from a clock, so that time spent suspended does not count.
    waited: Duration,
}

/// The conditions under which one plugin's code is run.
#[derive(Clone, Copy)]
pub struct Watch {
    pub label: &'static str,
    deadline: Option<Duration>,
    thread_safe: bool,
}

impl Watch {
    /// The label is kept for as long as the library is, which is for good, but only once however often that loads.
    pub fn new(label: String, deadline: Option<Duration>, thread_safe: bool) -> Self {
        static LABELS: Mutex<BTreeSet<&str>> = Mutex::new(BTreeSet::new());
        let mut labels = lock(&LABELS);
        let label = labels.get(&*label).copied().unwrap_or_else(|| label.leak());
        labels.insert(label);
        Self { label, deadline, thread_safe }
    }

    pub fn run<T>(self, plugin: impl FnOnce() -> T) -> T {
        // One lock for all plugins, as two that are not thread-safe may share a library that is not.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = (!self.thread_safe).then(|| lock(&TURN));
        let thread = thread::current().id();
        lock(&CALLS).push(Call { thread, watch: self, waited: Duration::ZERO });
        RUNNING.set(Some(self.label));
        let result = plugin();
        RUNNING.set(None);
        lock(&CALLS).retain(|call| call.thread != thread);
        result
    }
}

/// The plugin that this thread is in or else, as plugins start threads too, one that any thread is in.
/// Neither blocks nor allocates.
pub fn running() -> Option<&'static str> {
    RUNNING.get().or_else(|| Some(CALLS.try_lock().ok()?.first()?.watch.label))
}

/// Starts watching, once per process. A forked one inherits the handlers, but not the thread.
pub fn install() -> std::io::Result<()> {
    static WATCHED: AtomicU32 = AtomicU32::new(0);
    if WATCHED.swap(process::id(), Ordering::Relaxed) != process::id() {
        thread::Builder::new().name("plugin-deadline".into()).spawn(enforce_deadlines)?;
    }
    EARLIER_HANDLERS.get_or_init(|| {
        // SAFETY: all zeros is a valid `sigaction`, and the handlers do only what a signal handler may.
        unsafe {
            libc::atexit(on_exit);
            FAULTS.map(|signal| {
                let [mut ours, mut earlier]: [libc::sigaction; 2] = std::mem::zeroed();
                ours.sa_sigaction = on_fault as *const () as usize;
                // On the spare stack that Rust gives each thread, so that a stack overflow is reported too.
                ours.sa_flags = libc::SA_SIGINFO | libc::SA_ONSTACK;
                libc::sigaction(signal, &ours, &mut earlier);
                earlier
            })
        }
    });
    Ok(())
}

/// Words for a signal that ended a plugin.
pub fn signal_name(signal: c_int) -> Option<&'static str> {
    Some(match signal {
        libc::SIGSEGV => "a segmentation fault (SIGSEGV)",
        libc::SIGABRT => "an abort (SIGABRT)",
        libc::SIGBUS => "a bus error (SIGBUS)",
        libc::SIGILL => "an illegal instruction (SIGILL)",
        libc::SIGFPE => "an arithmetic fault (SIGFPE)",
        libc::SIGTRAP => "a trap (SIGTRAP)",
        _ => return None,
    })
}

/// Writes to standard error with no lock and no allocation.
fn report(label: &str, what: &str, detail: &str) {
    for part in ["\nerror: ", label, what, detail, ADVICE] {
        // SAFETY: the pointer and the length are those of one string.
        unsafe { libc::write(libc::STDERR_FILENO, part.as_ptr().cast(), part.len()) };
    }
}

fn fail(label: &str, what: &str, detail: &str) -> ! {
    report(label, what, detail);
    // SAFETY: always sound. Exit handlers are skipped, as the plugin may hold their locks.
    unsafe { libc::_exit(1) }
}

extern "C" fn on_fault(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    let earlier = FAULTS.iter().position(|&fault| fault == signal).zip(EARLIER_HANDLERS.get());
    // SAFETY: these functions may be called from a signal handler, and the kernel's `info` is valid.
    unsafe {
        libc::signal(signal, libc::SIG_DFL);
        if let Some(label) = running() {
            let what = if RUNNING.get().is_some() {
                " crashed with "
            } else {
                " was running when another thread crashed with "
            };
            report(label, what, signal_name(signal).unwrap_or_default());
        } else if let Some((index, handlers)) = earlier {
            libc::sigaction(signal, &handlers[index], std::ptr::null_mut());
            // A faulting instruction faults again on return, which gives that handler the real address.
            if (*info).si_code > 0 && signal != libc::SIGTRAP {
                return;
            }
        }
        libc::raise(signal);
    }
}

extern "C" fn on_exit() {
    if let Some(label) = RUNNING.get() {
        fail(label, " ended the process by calling exit", "");
    }
}

fn enforce_deadlines() {
    loop {
        thread::sleep(TICK);
        for call in lock(&CALLS).iter_mut() {
            if let Some(deadline) = call.watch.deadline.filter(|&deadline| call.waited >= deadline) {
                fail(call.watch.label, " did not answer within ", &format!("{deadline:?}; {RAISE_DEADLINE}"));
            }
            call.waited += TICK;
        }
    }
}
