//! Opens a library in this process, and reads its table.

use std::error::Error;
use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use progrs_core::{Descriptor, Kind, Result};
use serde_json::{Value, json};

use super::Plugin;
use super::adapter::Table;
use super::watch::Watch;
use crate::abi;

const MAX_COMPONENTS: usize = 4096;

pub fn open(path: &Path, hash: String, deadline: Option<Duration>) -> Result<Plugin> {
    let origin = path.display().to_string();
    // The loader would search its own folders for a bare file name.
    let path = std::path::absolute(path)?;
    // SAFETY: the user asked for this library by its path, and so vouches that it is harmless to load and
    // that an entry point of this name follows the header. It is never unloaded, so its table stays valid.
    Watch::new(format!("the plugin {origin}"), deadline, false).run(|| unsafe {
        let library = Library::open(Some(&path), RTLD_NOW | RTLD_LOCAL).map_err(|error| {
            let cause = error.source().unwrap_or(&error).to_string();
            format!(
                "the system's loader says: {}",
                cause.trim_start_matches(&format!("{}: ", path.display()))
            )
        })?;
        let entry = ManuallyDrop::new(library).get::<abi::Entry>(abi::ENTRY).map_err(|_| {
            "it has no symbol `progrs_plugin_entry`; define one with `export!` in Rust or PROGRS_EXPORT in C"
        })?;
        let (abi, tables) = read_plugin(entry())?;
        let mut components = Vec::new();
        for (index, &table) in tables.iter().enumerate() {
            let described = describe(table, &origin, deadline);
            components.push(described.map_err(|cause| format!("its component {}: {cause}", index + 1))?);
        }
        Ok(Plugin { hash, abi, components })
    })
}

/// The version and the components. The version is read first, as nothing else has a known place without it.
unsafe fn read_plugin(plugin: *const abi::Plugin) -> Result<((u32, u32), &'static [*const abi::Component])> {
    if plugin.is_null() {
        return Err("its entry point panicked or returned no table".into());
    }
    // SAFETY: every version starts with these two fields.
    let (major, minor) = unsafe { ((*plugin).major, (*plugin).minor) };
    if major != abi::MAJOR {
        let ours = format!("{}.{}", abi::MAJOR, abi::MINOR);
        return Err(
            format!("it was built for plugin ABI {major}.{minor}, and this progrs has ABI {ours}").into()
        );
    }
    // SAFETY: this major version has `size` next, and it covers the fields that are read after it.
    let components = unsafe {
        check_size::<abi::Plugin>((*plugin).size)?;
        if (*plugin).component_count > MAX_COMPONENTS {
            return Err(format!("its table lists more than {MAX_COMPONENTS} components").into());
        }
        abi::Slice { ptr: (*plugin).components, len: (*plugin).component_count }.get()
    };
    Ok(((major, minor), components.filter(|list| !list.is_empty()).ok_or("it exports no components")?))
}

fn check_size<T>(size: usize) -> Result<()> {
    if size < size_of::<T>() {
        return Err(
            format!("`size` is {size}, where the struct has at least {} bytes", size_of::<T>()).into()
        );
    }
    Ok(())
}

unsafe fn describe(
    table: *const abi::Component,
    origin: &str,
    deadline: Option<Duration>,
) -> Result<Descriptor> {
    if table.is_null() {
        return Err("it is a null pointer".into());
    }
    // SAFETY: a component starts with its size, and lives with its C strings as long as the process.
    let (table, [name, summary, schema]) = unsafe {
        check_size::<abi::Component>((*table).size)?;
        let text = |ptr: *const c_char| (!ptr.is_null()).then(|| CStr::from_ptr(ptr).to_string_lossy());
        let table: &'static abi::Component = &*table;
        (table, [table.name, table.summary, table.schema].map(text))
    };
    let name = name.filter(|name| !name.is_empty()).ok_or("it has no name")?;
    let kind =
        abi::KINDS.decode(table.kind).ok_or(format!("`{name}` has the unknown kind {}", table.kind))?;
    let (function, present) = match kind {
        Kind::Verifier => ("verify", table.verify.is_some()),
        Kind::Scorer => ("score", table.score.is_some()),
        Kind::Coherence => ("aggregate", table.aggregate.is_some()),
        Kind::Centering => ("center", table.center.is_some()),
    };
    if !present {
        return Err(format!("the {kind} `{name}` has no `{function}` function").into());
    }
    let schema: Value = match schema {
        None => json!({ "type": "object" }),
        Some(text) => serde_json::from_str(&text)
            .map(Value::Object)
            .map_err(|error| format!("the schema of `{name}` is not a JSON object: {error}"))?,
    };
    let label = format!("the {kind} `{name}` from {origin}");
    let watch = Watch::new(label, deadline, table.flags & abi::THREAD_SAFE != 0);
    let table = Table { kind, functions: table, watch };
    Ok(Descriptor {
        kind,
        name: name.into(),
        summary: summary.unwrap_or_default().into(),
        origin: origin.into(),
        schema: schema.clone(),
        check: Arc::new(move |params| table.resolve(params, &schema)),
        build: Arc::new(move |params, context| table.create(params, context)),
    })
}
