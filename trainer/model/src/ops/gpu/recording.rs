//! Work that is done again and again on the same tensors, as a decoding step is.
//!
//! Its calls are listed first, with every tensor that they need allocated and kept. The graph that is then captured
//! holds only kernels, and if there can be no graph, the list serves in its place.

use std::cell::RefCell;
use std::sync::atomic::Ordering::Relaxed;

use candle_core::{Result, Tensor};

use super::Gpu;
use super::driver::{Call, Graph};

thread_local! {
    static CALLS: RefCell<Option<Vec<Call>>> = const { RefCell::new(None) };
}

/// Adds `call` to what this thread is recording, or else hands it back.
pub(super) fn intercept(call: Call) -> Option<Call> {
    CALLS.with_borrow_mut(|calls| match calls {
        Some(calls) => {
            calls.push(call);
            None
        }
        None => Some(call),
    })
}

pub(super) struct Recording {
    /// It comes before the calls that keep its tensors, so that it is dropped first.
    graph: Option<Box<dyn Graph>>,
    calls: Vec<Call>,
    has_run: bool,
    output: Tensor,
}

impl Recording {
    /// Lists the calls of `work`, without running them.
    pub fn new(work: impl FnOnce() -> Result<Tensor>) -> Result<Self> {
        CALLS.set(Some(Vec::new()));
        let output = work();
        let calls = CALLS.take().unwrap_or_default();
        Ok(Self { graph: None, calls, has_run: false, output: output? })
    }

    /// Runs the calls on what their tensors now hold. The next run overwrites the result.
    pub fn run(&mut self, gpu: &Gpu) -> Result<Tensor> {
        // The first run loads the kernels, which cannot be done in a capture.
        if self.has_run && self.graph.is_none() && gpu.uses_graphs.load(Relaxed) {
            match gpu.driver.capture(&self.calls) {
                Ok(graph) => self.graph = Some(graph),
                Err(cause) => {
                    gpu.uses_graphs.store(false, Relaxed);
                    tracing::warn!(
                        "a CUDA graph could not be captured, so decoding goes on without graphs, which is slower and \
                         gives the same tokens: {cause}"
                    );
                }
            }
        }
        match &mut self.graph {
            Some(graph) => graph.replay()?,
            None => self.calls.iter().try_for_each(|call| gpu.run(call))?,
        }
        self.has_run = true;
        Ok(self.output.clone())
    }
}
