//! A library has its own copy of `tracing`, so its events reach the host through the `log` callback.

use std::fmt::{Debug, Write};
use std::sync::Once;

use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

use crate::abi;

/// Sends this library's events to the host from now on, unless the plugin has set a subscriber of its own.
pub fn forward_to(host: &abi::Host) {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let _ = tracing::subscriber::set_global_default(Forwarder { log: host.log, level: host.log_level });
    });
}

struct Forwarder {
    log: abi::Log,
    level: u32,
}

impl Subscriber for Forwarder {
    fn enabled(&self, metadata: &Metadata) -> bool {
        metadata.is_event() && abi::LEVELS.encode(*metadata.level()) <= self.level
    }

    fn event(&self, event: &Event) {
        let mut line = String::new();
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = match field.name() {
                "message" => write!(line, "{value:?} "),
                name => write!(line, "{name}={value:?} "),
            };
        });
        // SAFETY: the header lets a plugin keep `log`, and the text outlives the call.
        unsafe { (self.log)(abi::LEVELS.encode(*event.metadata().level()), line.trim_end().into()) }
    }

    fn new_span(&self, _: &Attributes) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
