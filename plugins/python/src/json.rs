//! Python's values as JSON, which is how rows, overrides and a callable's results reach the other crates.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyBytes, PyFloat, PyInt, PyIterator, PyMapping, PySequence, PyString};
use serde_json::Value;

/// Below what `serde_json` reads back, and reached at once by a value that contains itself.
const MAX_DEPTH: usize = 100;

/// Arrays, tensors and iterators become lists, NaN and the infinities null, and a lone surrogate U+FFFD. Whatever JSON
/// has no form for becomes its `str`: a `Fraction`, a path, a date, an integer beyond 64 bits.
pub fn from_python(value: &Bound<PyAny>) -> PyResult<Value> {
    convert(value, 0)
}

fn convert(value: &Bound<PyAny>, depth: usize) -> PyResult<Value> {
    let spelled = |value: &Bound<PyAny>| Ok::<_, PyErr>(value.str()?.to_string_lossy().into_owned());
    let inner = |value: &Bound<PyAny>| convert(value, depth + 1);
    Ok(if depth > MAX_DEPTH {
        return Err(PyValueError::new_err(format!("a value is nested more than {MAX_DEPTH} deep")));
    } else if value.is_none() {
        Value::Null
    } else if let Ok(text) = value.cast::<PyString>() {
        text.to_string_lossy().into()
    } else if let Ok(truth) = value.cast::<PyBool>() {
        truth.is_true().into()
    } else if let Ok(number) = value.cast::<PyFloat>() {
        number.value().into()
    } else if value.is_instance_of::<PyInt>() {
        let whole =
            value.extract::<i64>().map(Value::from).or_else(|_| value.extract::<u64>().map(Value::from));
        whole.or_else(|_| spelled(value).map(Value::from))?
    } else if let Ok(bytes) = value.cast::<PyBytes>() {
        String::from_utf8_lossy(bytes.as_bytes()).into()
    } else if value.cast::<PySequence>().is_ok() || value.cast::<PyIterator>().is_ok() {
        value.try_iter()?.map(|item| inner(&item?)).collect::<PyResult<_>>()?
    } else if let Ok(mapping) = value.cast::<PyMapping>() {
        let entry = |entry: Bound<PyAny>| Ok((spelled(&entry.get_item(0)?)?, inner(&entry.get_item(1)?)?));
        Value::Object(mapping.items()?.iter().map(entry).collect::<PyResult<_>>()?)
    } else if let Some(unpack) = value.getattr_opt("tolist")? {
        match inner(&unpack.call0()?)? {
            // NumPy's `float32(0.1)` means the 0.1 that it prints, not 0.10000000149.
            wide if wide.is_f64() => spelled(value)?.parse::<f64>().map_or(wide, Value::from),
            unpacked => unpacked,
        }
    } else {
        spelled(value)?.into()
    })
}
