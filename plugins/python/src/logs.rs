//! Carries `tracing` events, from any thread, to Python's logger `progrs`.

use std::fmt::Debug;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::prelude::*;
use tracing::field::Field;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::prelude::*;

/// A plugin's own thread may log while no call is there to deliver it. Past this many, events are dropped.
const MAX_PENDING: usize = 10_000;

/// The name of a logger's method, and the message for it.
type Record = (&'static str, String);

fn pending() -> MutexGuard<'static, Vec<Record>> {
    static PENDING: Mutex<Vec<Record>> = Mutex::new(Vec::new());
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Queue;

impl<S: Subscriber> Layer<S> for Queue {
    fn on_event(&self, event: &Event, _: Context<S>) {
        let method = match *event.metadata().level() {
            Level::ERROR => "error",
            Level::WARN => "warning",
            _ => "info",
        };
        let mut parts = Vec::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            parts.push(if field.name() == "message" {
                format!("{value:?}")
            } else {
                format!("{field}={value:?}")
            });
        });
        let mut pending = pending();
        if pending.len() < MAX_PENDING {
            pending.push((method, parts.join(" ")));
        }
    }
}

/// Starts to collect our events from `info` and other crates' from `warn`.
pub fn start() {
    let filter = Targets::new().with_default(Level::WARN).with_target("progrs", Level::INFO);
    // Only a second import can have set a subscriber, and it is this one.
    let _ = tracing::subscriber::set_global_default(tracing_subscriber::registry().with(Queue).with(filter));
}

/// Logs what has been collected.
pub fn deliver(py: Python) -> PyResult<()> {
    let records = std::mem::take(&mut *pending());
    for (method, message) in records {
        py.import("logging")?.call_method1("getLogger", ("progrs",))?.call_method1(method, (message,))?;
    }
    Ok(())
}
