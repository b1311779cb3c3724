//! The structs and constants that cross a library boundary.
//!
//! This is the Rust face of `include/progrs_plugin.h`, which documents every field. A test compares the two
//! layouts. A minor version may only append fields to the structs that have a `size`.
#![allow(missing_docs, reason = "the header is the one place that documents the ABI")]

use std::ffi::{CStr, c_char, c_void};

use progrs_core::{Kind, Outcome};

pub const MAJOR: u32 = 1;
pub const MINOR: u32 = 1;

/// The one symbol that a plugin exports.
pub const ENTRY: &CStr = c"progrs_plugin_entry";

pub const OK: u32 = 0;
pub const FAILED: u32 = 1;
pub const PANICKED: u32 = 2;

pub const THREAD_SAFE: u32 = 1;

/// The code of each kind.
pub const KINDS: Codes<Kind, 4> = Codes([Kind::Verifier, Kind::Scorer, Kind::Coherence, Kind::Centering]);

/// The code of each verdict.
pub const VERDICTS: Codes<Outcome, 5> =
    Codes([Outcome::Correct, Outcome::Wrong, Outcome::NoAnswer, Outcome::Undecided, Outcome::BadGold]);

/// The code of each log level.
pub const LEVELS: Codes<tracing::Level, 5> = {
    use tracing::Level;
    Codes([Level::ERROR, Level::WARN, Level::INFO, Level::DEBUG, Level::TRACE])
};

/// Values that cross as numbers. They count from 1, so that zeroed memory is none of them.
pub struct Codes<T, const N: usize>([T; N]);

impl<T: Copy + PartialEq, const N: usize> Codes<T, N> {
    pub fn encode(&self, value: T) -> u32 {
        self.0.iter().position(|&known| known == value).map_or(0, |index| index as u32 + 1)
    }

    pub fn decode(&self, code: u32) -> Option<T> {
        self.0.get(code.checked_sub(1)? as usize).copied()
    }
}

/// A borrowed array.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct Slice<T> {
    pub ptr: *const T,
    pub len: usize,
}

pub type Str = Slice<u8>;
pub type Scores = Slice<f64>;

impl<T> Slice<T> {
    pub const NULL: Self = Self { ptr: std::ptr::null(), len: 0 };

    pub fn new(items: &[T]) -> Self {
        Self { ptr: items.as_ptr(), len: items.len() }
    }

    /// The items; `None` for a null pointer.
    ///
    /// # Safety
    /// A pointer that is not null points to `len` items, which do not change during `'a`.
    pub unsafe fn get<'a>(self) -> Option<&'a [T]> {
        // SAFETY: the caller's promise.
        (!self.ptr.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.ptr, self.len) })
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Self {
        Self::new(text.as_bytes())
    }
}

#[repr(C)]
pub struct Rollout {
    pub size: usize,
    pub problem: Str,
    pub answer: Str,
    pub completion: Str,
    pub columns: Str,
    pub steps: *const Str,
    pub step_count: usize,
    pub recorded: Scores,
    /// Since 1.1.
    pub cut_off: u32,
}

#[repr(C)]
pub struct Host {
    pub size: usize,
    pub context: *mut c_void,
    pub log_level: u32,
    pub fail: unsafe extern "C" fn(*const Host, Str),
    pub fail_rollout: unsafe extern "C" fn(*const Host, usize, Str),
    pub explain: unsafe extern "C" fn(*const Host, usize, Str, Str),
    pub step_scores: unsafe extern "C" fn(*const Host, usize, usize) -> *mut f64,
    pub accept_params: unsafe extern "C" fn(*const Host, Str),
    pub refuse_param: unsafe extern "C" fn(*const Host, Str, Str),
    pub log: Log,
    pub json_number: unsafe extern "C" fn(Str, *const c_char) -> f64,
    pub json_text: unsafe extern "C" fn(Str, *const c_char, *mut c_char, usize) -> isize,
}

pub type Log = unsafe extern "C" fn(u32, Str);
pub type Resolve = unsafe extern "C" fn(*const Component, *const Host, Str) -> u32;
pub type Create = unsafe extern "C" fn(*const Component, *const Host, Str, u64, *mut *mut c_void) -> u32;
pub type Destroy = unsafe extern "C" fn(*mut c_void);
pub type Verify =
    unsafe extern "C" fn(*mut c_void, *const Host, *const *const Rollout, usize, *mut u32) -> u32;
pub type Score = unsafe extern "C" fn(*mut c_void, *const Host, *const *const Rollout, usize) -> u32;
pub type Aggregate = unsafe extern "C" fn(*mut c_void, *const Host, *const Scores, usize, *mut f64) -> u32;
pub type Center =
    unsafe extern "C" fn(*mut c_void, *const Host, *const f64, *const u8, usize, *mut f64) -> u32;
pub type Entry = unsafe extern "C" fn() -> *const Plugin;

#[repr(C)]
pub struct Component {
    pub size: usize,
    pub kind: u32,
    pub flags: u32,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub schema: *const c_char,
    pub data: *const c_void,
    pub resolve: Option<Resolve>,
    pub create: Option<Create>,
    pub destroy: Option<Destroy>,
    pub verify: Option<Verify>,
    pub score: Option<Score>,
    pub aggregate: Option<Aggregate>,
    pub center: Option<Center>,
}

// SAFETY: a component's table never changes once the entry point has returned it.
unsafe impl Sync for Component {}

#[repr(C)]
pub struct Plugin {
    pub major: u32,
    pub minor: u32,
    pub size: usize,
    pub components: *const *const Component,
    pub component_count: usize,
}

// SAFETY: as for `Component`.
unsafe impl Sync for Plugin {}
