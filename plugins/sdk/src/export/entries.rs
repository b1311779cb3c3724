//! The C functions that stand for a Rust component. Each catches panics.
//!
//! Every `unsafe` block here rests on one promise: the host calls these functions as the header describes,
//! with a table from [`entry`](super::entry) and a state from [`create`].

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use progrs_core::{Columns, Context, Descriptor, Instance, Item, Result, Rollout};

use crate::abi::{self, Host, Slice, Str};

const WRONG_KIND: &str = "the component is of another kind";

/// Runs `body`, and turns its error or panic into a status and a message.
unsafe fn guarded(host: *const Host, body: impl FnOnce(&Host) -> Result<()>) -> u32 {
    // SAFETY: see the module's comment.
    let host = unsafe { &*host };
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        super::logs::forward_to(host);
        body(host).map_err(|error| error.to_string())
    }));
    let (status, message) = match outcome {
        Ok(Ok(())) => return abi::OK,
        Ok(Err(message)) => (abi::FAILED, message),
        Err(panic) => {
            let text = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(|s| &**s));
            (abi::PANICKED, text.unwrap_or("no message").to_owned())
        }
    };
    // SAFETY: see the module's comment.
    unsafe { (host.fail)(host, message.as_str().into()) };
    status
}

unsafe fn text<'a>(text: Str) -> &'a str {
    // SAFETY: the host's text is UTF-8, and outlives the call.
    unsafe { std::str::from_utf8_unchecked(text.get().unwrap_or_default()) }
}

unsafe fn items<'a, T>(ptr: *const T, len: usize) -> &'a [T] {
    // SAFETY: the host's arrays outlive the call.
    unsafe { Slice { ptr, len }.get().unwrap_or_default() }
}

/// A copy in which the fields that an older host lacks are zero.
unsafe fn whole(rollout: *const abi::Rollout) -> abi::Rollout {
    let mut copy = std::mem::MaybeUninit::<abi::Rollout>::zeroed();
    // SAFETY: the host's struct starts with its size, and zero is a value of every field.
    unsafe {
        let size = (*rollout).size.min(size_of::<abi::Rollout>());
        rollout.cast::<u8>().copy_to_nonoverlapping(copy.as_mut_ptr().cast(), size);
        copy.assume_init()
    }
}

fn one_each<T>(results: Vec<T>, count: usize) -> Result<Vec<T>> {
    match results.len() {
        found if found == count => Ok(results),
        found => Err(format!("it returned {found} results for {count} rollouts").into()),
    }
}

/// Calls `component` on the batch, reports the rollouts that it fails, and hands the rest to `write`.
unsafe fn per_rollout<T>(
    host: &Host,
    batch: &[*const abi::Rollout],
    component: impl FnOnce(&[Rollout]) -> Result<Vec<Item<T>>>,
    mut write: impl FnMut(usize, T),
) -> Result<()> {
    // SAFETY: see the module's comment.
    unsafe {
        let batch: Vec<abi::Rollout> = batch.iter().map(|&rollout| whole(rollout)).collect();
        let batch = || batch.iter();
        let steps: Vec<&str> = batch().flat_map(|r| items(r.steps, r.step_count)).map(|&s| text(s)).collect();
        // A group's rollouts share their columns, which are parsed once.
        let (mut columns, mut owners) = (Vec::<Columns>::new(), Vec::with_capacity(batch().len()));
        let mut previous = None;
        for json in batch().map(|rollout| text(rollout.columns)) {
            if previous.replace(json) != Some(json) {
                columns.push(serde_json::from_str(json)?);
            }
            owners.push(columns.len() - 1);
        }
        let mut steps = &steps[..];
        let view = |(rollout, owner): (&abi::Rollout, usize)| Rollout {
            problem: text(rollout.problem),
            answer: text(rollout.answer),
            completion: text(rollout.completion),
            cut_off: rollout.cut_off != 0,
            steps: steps.split_off(..rollout.step_count).unwrap_or_default(),
            recorded: rollout.recorded.get(),
            columns: &columns[owner],
        };
        let rollouts: Vec<Rollout> = batch().zip(owners).map(view).collect();
        for (index, item) in one_each(component(&rollouts)?, rollouts.len())?.into_iter().enumerate() {
            match item {
                Ok(result) => write(index, result),
                Err(message) => (host.fail_rollout)(host, index, message.as_str().into()),
            }
        }
    }
    Ok(())
}

pub unsafe extern "C" fn resolve(component: *const abi::Component, host: *const Host, params: Str) -> u32 {
    // SAFETY: see the module's comment.
    unsafe {
        guarded(host, |host| {
            let descriptor = &*(*component).data.cast::<Descriptor>();
            match (descriptor.check)(&serde_json::from_str(text(params))?) {
                Ok(all) => (host.accept_params)(host, serde_json::to_string(&all)?.as_str().into()),
                Err(error) => (host.refuse_param)(host, (*error.key).into(), (*error.message).into()),
            }
            Ok(())
        })
    }
}

pub unsafe extern "C" fn create(
    component: *const abi::Component,
    host: *const Host,
    params: Str,
    seed: u64,
    state: *mut *mut c_void,
) -> u32 {
    // SAFETY: see the module's comment.
    unsafe {
        guarded(host, |_| {
            let descriptor = &*(*component).data.cast::<Descriptor>();
            let instance = (descriptor.build)(&serde_json::from_str(text(params))?, &Context { seed })?;
            state.write(Box::into_raw(Box::new(instance)).cast());
            Ok(())
        })
    }
}

pub unsafe extern "C" fn destroy(state: *mut c_void) {
    // SAFETY: `create` made the box, and the host destroys a state once.
    let instance = unsafe { Box::from_raw(state.cast::<Instance>()) };
    // The panic hook has printed the message, and no call is left to fail.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(instance)));
}

pub unsafe extern "C" fn verify(
    state: *mut c_void,
    host: *const Host,
    rollouts: *const *const abi::Rollout,
    count: usize,
    verdicts: *mut u32,
) -> u32 {
    // SAFETY: see the module's comment. `per_rollout` only gives indices below `count`.
    unsafe {
        guarded(host, |host| {
            let Instance::Verifier(verifier) = &*state.cast() else { return Err(WRONG_KIND.into()) };
            let write = |index, verdict: progrs_core::Verdict| {
                verdicts.add(index).write(abi::VERDICTS.encode(verdict.outcome));
                let extracted = verdict.extracted.as_deref().map_or(Str::NULL, Str::from);
                (host.explain)(host, index, extracted, (*verdict.reason).into());
            };
            per_rollout(host, items(rollouts, count), |batch| verifier.verify(batch), write)
        })
    }
}

pub unsafe extern "C" fn score(
    state: *mut c_void,
    host: *const Host,
    rollouts: *const *const abi::Rollout,
    count: usize,
) -> u32 {
    // SAFETY: see the module's comment. The host reports a request for room that it refuses.
    unsafe {
        guarded(host, |host| {
            let Instance::Scorer(scorer) = &*state.cast() else { return Err(WRONG_KIND.into()) };
            let write = |index, scores: Vec<f64>| {
                let room = (host.step_scores)(host, index, scores.len());
                if !room.is_null() {
                    room.copy_from_nonoverlapping(scores.as_ptr(), scores.len());
                }
            };
            per_rollout(host, items(rollouts, count), |batch| scorer.score(batch), write)
        })
    }
}

pub unsafe extern "C" fn aggregate(
    state: *mut c_void,
    host: *const Host,
    solutions: *const abi::Scores,
    count: usize,
    process: *mut f64,
) -> u32 {
    // SAFETY: see the module's comment.
    unsafe {
        guarded(host, |_| {
            let Instance::Coherence(policy) = &*state.cast() else { return Err(WRONG_KIND.into()) };
            let solutions: Vec<&[f64]> =
                items(solutions, count).iter().map(|s| items(s.ptr, s.len)).collect();
            process.copy_from_nonoverlapping(one_each(policy.aggregate(&solutions)?, count)?.as_ptr(), count);
            Ok(())
        })
    }
}

pub unsafe extern "C" fn center(
    state: *mut c_void,
    host: *const Host,
    process: *const f64,
    correct: *const u8,
    count: usize,
    centered: *mut f64,
) -> u32 {
    // SAFETY: see the module's comment.
    unsafe {
        guarded(host, |_| {
            let Instance::Centering(centering) = &*state.cast() else { return Err(WRONG_KIND.into()) };
            let correct: Vec<bool> = items(correct, count).iter().map(|&flag| flag != 0).collect();
            let results = one_each(centering.center(items(process, count), &correct)?, count)?;
            centered.copy_from_nonoverlapping(results.as_ptr(), count);
            Ok(())
        })
    }
}
