//! The plugin's side of the ABI: what [`export!`](crate::export!) expands to.

mod entries;
mod logs;

use std::ffi::{CString, c_char};
use std::marker::PhantomData;
use std::sync::OnceLock;

use progrs_core::{Centering, CoherencePolicy, Component, Descriptor, OutcomeVerifier, ProcessScorer};

use crate::abi;

/// Makes this library a plugin with the listed [`Component`]s: `export!(MyVerifier, MyScorer)`.
///
/// Each type is exported once for each of the four traits that it implements. A library has one `export!`.
/// For a list that is only known when the library loads, `export!(descriptors = f)` takes a
/// `fn() -> Vec<Descriptor>`.
///
/// A type that implements none of the traits does not compile:
///
/// ```compile_fail,E0080
/// progrs_sdk::export!(String);
/// ```
#[macro_export]
macro_rules! export {
    (descriptors = $describe:expr) => {
        const _: () = {
            #[unsafe(no_mangle)]
            extern "C" fn progrs_plugin_entry() -> *const $crate::abi::Plugin {
                $crate::export::entry($describe)
            }
        };
    };
    ($($component:ty),+ $(,)?) => {
        $crate::export!(descriptors = || {
            #[allow(unused_imports)]
            use $crate::export::NoRole as _;
            let roles = [$(const {
                type Roles = $crate::export::Roles<$component>;
                let roles = [Roles::VERIFIER, Roles::SCORER, Roles::COHERENCE, Roles::CENTERING];
                assert!(
                    !matches!(roles, [None, None, None, None]),
                    concat!(
                        "`", stringify!($component), "` must implement Component, and one of ",
                        "OutcomeVerifier, ProcessScorer, CoherencePolicy and Centering"
                    )
                );
                roles
            }),+];
            roles.into_iter().flatten().flatten().map(|describe| describe()).collect()
        });
    };
}

type Role = Option<fn() -> Descriptor>;

/// Which of the four traits `C` implements. An inherent constant exists only where its bounds hold, and
/// there it hides the `None` of [`NoRole`].
pub struct Roles<C>(PhantomData<C>);

pub trait NoRole {
    const VERIFIER: Role = None;
    const SCORER: Role = None;
    const COHERENCE: Role = None;
    const CENTERING: Role = None;
}

impl<C> NoRole for Roles<C> {}

impl<C: Component + OutcomeVerifier> Roles<C> {
    pub const VERIFIER: Role = Some(Descriptor::verifier::<C>);
}

impl<C: Component + ProcessScorer> Roles<C> {
    pub const SCORER: Role = Some(Descriptor::scorer::<C>);
}

impl<C: Component + CoherencePolicy> Roles<C> {
    pub const COHERENCE: Role = Some(Descriptor::coherence::<C>);
}

impl<C: Component + Centering> Roles<C> {
    pub const CENTERING: Role = Some(Descriptor::centering::<C>);
}

/// The library's table, which is built once and lives as long as the process. Null if `describe` panics.
pub fn entry(describe: fn() -> Vec<Descriptor>) -> *const abi::Plugin {
    static PLUGIN: OnceLock<&abi::Plugin> = OnceLock::new();
    let build = || &*Box::leak(Box::new(plugin(describe())));
    std::panic::catch_unwind(|| std::ptr::from_ref(*PLUGIN.get_or_init(build))).unwrap_or_default()
}

fn plugin(descriptors: Vec<Descriptor>) -> abi::Plugin {
    let leak = |descriptor| Box::into_raw(Box::new(component(descriptor))).cast_const();
    let components = descriptors.into_iter().map(leak).collect::<Vec<_>>().leak();
    abi::Plugin {
        major: abi::MAJOR,
        minor: abi::MINOR,
        size: size_of::<abi::Plugin>(),
        components: components.as_ptr(),
        component_count: components.len(),
    }
}

fn component(descriptor: Descriptor) -> abi::Component {
    abi::Component {
        size: size_of::<abi::Component>(),
        kind: abi::KINDS.encode(descriptor.kind),
        // The four traits require `Sync`.
        flags: abi::THREAD_SAFE,
        name: c_string(&descriptor.name),
        summary: c_string(&descriptor.summary),
        schema: c_string(&descriptor.schema.to_string()),
        data: Box::into_raw(Box::new(descriptor)).cast(),
        resolve: Some(entries::resolve),
        create: Some(entries::create),
        destroy: Some(entries::destroy),
        verify: Some(entries::verify),
        score: Some(entries::score),
        aggregate: Some(entries::aggregate),
        center: Some(entries::center),
    }
}

fn c_string(text: &str) -> *const c_char {
    CString::new(text).expect("a component's name and summary contain no NUL").into_raw()
}
