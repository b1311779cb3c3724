//! Ctrl-C and SIGTERM as a request to save and stop.

use std::io;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

/// Wrappers such as `timeout` deliver one signal twice, so only a later Ctrl-C means "now".
const ECHO: Duration = Duration::from_secs(1);

/// The first signal that has arrived since [`catch`](Self::catch).
#[derive(Clone, Default)]
pub struct Interrupt(Arc<OnceLock<(i32, Instant)>>);

impl Interrupt {
    /// From now on a signal is only noted. A second Ctrl-C still ends the process at once.
    pub fn catch(&self) -> io::Result<()> {
        let (mut signals, this) = (Signals::new([SIGINT, SIGTERM])?, self.clone());
        std::thread::spawn(move || {
            for signal in &mut signals {
                let (_, first) = this.0.get_or_init(|| {
                    tracing::info!("saving and stopping; press Ctrl-C again to stop without saving");
                    (signal, Instant::now())
                });
                if signal == SIGINT && first.elapsed() > ECHO {
                    this.exit();
                }
            }
        });
        Ok(())
    }

    pub fn is_requested(&self) -> bool {
        self.0.get().is_some()
    }

    /// Exits as shells expect after a signal, so that a script does not take the work for done.
    pub fn exit(&self) -> ! {
        std::process::exit(128 + self.0.get().map_or(SIGINT, |&(signal, _)| signal))
    }
}
