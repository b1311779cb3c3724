//! `progrs._native`, the compiled part of the Python package. Its types are in `progrs/_native.pyi`.
//!
//! Nothing here keeps a Python object, and no thread but the caller's touches the interpreter. So the
//! garbage collector, `fork` and the interpreter's end need to know nothing of Rust.

mod grading;
mod job;
mod json;
mod logs;
mod rows;
mod stages;

use std::ffi::OsString;
use std::path::PathBuf;

use progrs::sdk::host;
use pyo3::create_exception;
use pyo3::exceptions::{PyRuntimeError, PyValueError};
use pyo3::prelude::*;

create_exception!(progrs, ConfigError, PyValueError, "A config cannot be read, or has a bad key or value.");
create_exception!(progrs, ComponentError, PyRuntimeError, "A component could not be built, or failed.");

/// Has isolated plugins hosted by a command that passes its further arguments to `serve`.
#[pyfunction]
fn serve_through(program: PathBuf, arguments: Vec<OsString>) {
    host::serve_through(program, arguments);
}

/// Hosts the plugin that `arguments` name, and ends the process.
#[pyfunction]
fn serve(py: Python, arguments: Vec<OsString>) {
    py.detach(|| host::serve_if_asked(&arguments));
}

/// Whether a prompt leaves the model inside `<think>`.
#[pyfunction]
fn opens_think(prompt: &str) -> bool {
    progrs::opens_think(prompt)
}

#[pymodule(name = "_native")]
mod native {
    #[pymodule_export]
    use super::grading::{grade, grade_all};
    #[pymodule_export]
    use super::rows::{read_gold, read_problem};
    #[pymodule_export]
    use super::stages::Stages;
    #[pymodule_export]
    use super::{ComponentError, ConfigError, opens_think, serve, serve_through};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pymodule_init]
    fn init() {
        super::logs::start();
    }
}
