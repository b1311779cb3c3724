//! What a plugin is built against, embedded so that an installed program can write it out.

/// The C header.
pub const HEADER: &str = include_str!("../include/progrs_plugin.h");

/// `progrs-core` and `progrs-sdk`, exactly as this program was built from them.
pub static CRATES: [Crate; 2] = include!(concat!(env!("OUT_DIR"), "/crates.rs"));

/// A crate's sources.
pub struct Crate {
    /// The package's name.
    pub name: &'static str,
    /// Its `Cargo.toml`.
    pub manifest: &'static str,
    /// The `Cargo.toml` that it inherits from; empty if it has none.
    pub workspace: &'static str,
    /// Every other file that its library is built from: the path within the crate, and the contents.
    pub files: &'static [(&'static str, &'static [u8])],
}
