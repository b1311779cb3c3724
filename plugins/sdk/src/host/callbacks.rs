//! What a plugin may call. Nothing that it passes is trusted, but that its pointers point to something.

use std::ffi::{CStr, c_char};
use std::io::Write;
use std::sync::{Mutex, OnceLock, PoisonError};

use progrs_core::{ParamError, Params};
use serde_json::Value;
use tracing::Level;

use super::{lock, watch};
use crate::abi::{self, Host, Str};

/// What outputs are filled with: a NaN that no arithmetic produces.
pub const UNWRITTEN: f64 = f64::from_bits(0x7ff8_0000_dead_beef);

const MAX_STEP_SCORES: usize = 1 << 20;

/// The parent's log level. A child has no subscriber, so with this set it logs to standard error.
pub static CHILD_LOG_LEVEL: OnceLock<u32> = OnceLock::new();

pub fn is_unwritten(slot: f64) -> bool {
    slot.to_bits() == UNWRITTEN.to_bits()
}

/// The code of the most detailed level that this process logs.
pub fn log_level() -> u32 {
    let own =
        || tracing::level_filters::LevelFilter::current().into_level().map_or(0, |l| abi::LEVELS.encode(l));
    CHILD_LOG_LEVEL.get().copied().unwrap_or_else(own)
}

/// All that a plugin said during one call.
#[derive(Default)]
pub struct Replies {
    pub failure: Option<String>,
    pub params: Option<Result<Params, ParamError>>,
    pub rollouts: Vec<RolloutReply>,
    /// Room that a second request replaced, and that the plugin may still write to.
    replaced: Vec<Vec<f64>>,
}

#[derive(Clone, Default)]
pub struct RolloutReply {
    pub failure: Option<String>,
    pub extracted: Option<String>,
    pub reason: String,
    pub scores: Option<Vec<f64>>,
}

impl Replies {
    /// An index outside the batch fails the call.
    fn rollout(&mut self, index: usize) -> Option<&mut RolloutReply> {
        let count = self.rollouts.len();
        if index >= count {
            self.failure =
                Some(format!("it gave a callback the index {index}, in a call with {count} rollouts"));
        }
        self.rollouts.get_mut(index)
    }
}

/// Runs `call` with callbacks that accept replies about `count` rollouts.
pub fn with_host(count: usize, call: impl FnOnce(&Host) -> u32) -> (u32, Replies) {
    let replies =
        Mutex::new(Replies { rollouts: vec![RolloutReply::default(); count], ..Replies::default() });
    let status = call(&Host {
        size: size_of::<Host>(),
        context: std::ptr::from_ref(&replies).cast_mut().cast(),
        log_level: log_level(),
        fail,
        fail_rollout,
        explain,
        step_scores,
        accept_params,
        refuse_param,
        log,
        json_number,
        json_text,
    });
    (status, replies.into_inner().unwrap_or_else(PoisonError::into_inner))
}

unsafe fn record<T>(host: *const Host, change: impl FnOnce(&mut Replies) -> T) -> T {
    // SAFETY: `host` is the one from `with_host`, whose call has not returned.
    let replies = unsafe { &*(*host).context.cast::<Mutex<Replies>>() };
    change(&mut lock(replies))
}

unsafe fn copy(text: Str) -> Option<String> {
    // SAFETY: the plugin's text outlives the callback.
    unsafe { text.get() }.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

unsafe extern "C" fn fail(host: *const Host, message: Str) {
    // SAFETY: the header asks for the call's `host`, and for text that outlives the callback.
    unsafe { record(host, |replies| replies.failure = Some(copy(message).unwrap_or_default())) }
}

unsafe extern "C" fn fail_rollout(host: *const Host, index: usize, message: Str) {
    // SAFETY: as in `fail`.
    unsafe {
        record(host, |replies| {
            replies.rollout(index).map(|r| r.failure = Some(copy(message).unwrap_or_default()))
        });
    }
}

unsafe extern "C" fn explain(host: *const Host, index: usize, extracted: Str, reason: Str) {
    // SAFETY: as in `fail`.
    unsafe {
        let evidence = (copy(extracted), copy(reason).unwrap_or_default());
        record(host, |replies| replies.rollout(index).map(|r| (r.extracted, r.reason) = evidence));
    }
}

unsafe extern "C" fn step_scores(host: *const Host, index: usize, count: usize) -> *mut f64 {
    let allocate = |replies: &mut Replies| {
        if count > MAX_STEP_SCORES {
            replies.failure =
                Some(format!("it asked for {count} step scores; the limit is {MAX_STEP_SCORES}"));
            return None;
        }
        let scores = &mut replies.rollout(index)?.scores;
        let earlier = scores.take();
        let room = scores.insert(vec![UNWRITTEN; count]).as_mut_ptr();
        replies.replaced.extend(earlier);
        Some(room)
    };
    // SAFETY: as in `fail`.
    unsafe { record(host, allocate) }.unwrap_or_default()
}

unsafe extern "C" fn accept_params(host: *const Host, params: Str) {
    // SAFETY: as in `fail`.
    unsafe {
        record(host, |replies| match serde_json::from_slice(params.get().unwrap_or_default()) {
            Ok(params) => replies.params = Some(Ok(params)),
            Err(error) => replies.failure = Some(format!("its parameters are not a JSON object: {error}")),
        });
    }
}

unsafe extern "C" fn refuse_param(host: *const Host, key: Str, message: Str) {
    // SAFETY: as in `fail`.
    unsafe {
        let refusal = ParamError::new(copy(key).unwrap_or_default(), copy(message).unwrap_or_default());
        record(host, |replies| replies.params = Some(Err(refusal)));
    }
}

unsafe extern "C" fn log(code: u32, message: Str) {
    // SAFETY: as in `fail`.
    let message = unsafe { copy(message) }.unwrap_or_default();
    let line = format!("{}: {message}", watch::running().unwrap_or("a plugin"));
    match (abi::LEVELS.decode(code).unwrap_or(Level::TRACE), CHILD_LOG_LEVEL.get()) {
        (level, Some(&wanted)) if code <= wanted => drop(writeln!(std::io::stderr(), "{level} {line}")),
        (_, Some(_)) => {}
        (Level::ERROR, None) => tracing::error!("{line}"),
        (Level::WARN, None) => tracing::warn!("{line}"),
        (Level::INFO, None) => tracing::info!("{line}"),
        (Level::DEBUG, None) => tracing::debug!("{line}"),
        (_, None) => tracing::trace!("{line}"),
    }
}

unsafe fn look_up(json: Str, key: *const c_char) -> Option<Value> {
    // SAFETY: the header asks for text and a C string that outlive the callback.
    let (json, key) = unsafe { (json.get()?, CStr::from_ptr(key.as_ref().map(|_| key)?).to_str().ok()?) };
    let mut all: Value = serde_json::from_slice(json).ok()?;
    let found = if key.starts_with('/') { all.pointer_mut(key) } else { all.get_mut(key) };
    found.map(Value::take).filter(|value| !value.is_null())
}

unsafe extern "C" fn json_number(json: Str, key: *const c_char) -> f64 {
    // SAFETY: as in `look_up`.
    let value = unsafe { look_up(json, key) };
    value.and_then(|value| value.as_f64().or(value.as_bool().map(f64::from))).unwrap_or(f64::NAN)
}

unsafe extern "C" fn json_text(json: Str, key: *const c_char, buffer: *mut c_char, capacity: usize) -> isize {
    // SAFETY: as in `look_up`.
    let text = unsafe { look_up(json, key) }.map(|value| match value {
        Value::String(text) => text,
        other => other.to_string(),
    });
    if !buffer.is_null() && capacity > 0 {
        let text = text.as_deref().unwrap_or_default();
        let fits = text.floor_char_boundary(capacity - 1);
        // SAFETY: the buffer holds `capacity` bytes, which is more than `fits`.
        unsafe {
            buffer.copy_from_nonoverlapping(text.as_ptr().cast(), fits);
            buffer.add(fits).write(0);
        }
    }
    text.map_or(-1, |text| text.len() as isize)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(json: &str, key: &CStr, capacity: usize) -> (isize, String) {
        let mut buffer = vec![1; capacity];
        // SAFETY: the buffer has that capacity, and `json_text` ends what it writes with a NUL.
        unsafe {
            let length = json_text(json.into(), key.as_ptr(), buffer.as_mut_ptr(), capacity);
            (length, CStr::from_ptr(buffer.as_ptr()).to_str().unwrap().to_owned())
        }
    }

    #[test]
    fn json_text_reads_names_and_pointers_and_cuts_between_characters() {
        let json = r#"{"word": "a\u00e9z", "list": [7, "x"], "nothing": null}"#;
        assert_eq!(text(json, c"word", 16), (4, "aéz".into()));
        assert_eq!(text(json, c"word", 3), (4, "a".into()));
        assert_eq!(text(json, c"/list/1", 16), (1, "x".into()));
        assert_eq!(text(json, c"list", 16), (7, r#"[7,"x"]"#.into()));
        assert_eq!(text(json, c"nothing", 16), (-1, String::new()));
    }

    #[test]
    fn an_index_outside_the_batch_fails_the_call() {
        let (_, replies) = with_host(2, |host| {
            // SAFETY: `host` is the call's.
            assert!(unsafe { (host.step_scores)(host, 2, 1) }.is_null());
            abi::OK
        });
        assert!(replies.failure.unwrap().contains("the index 2"));
    }
}
