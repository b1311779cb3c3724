//! Tells `progrs-sdk` where this crate's sources are, for `progrs plugin new` to copy into a plugin.

fn main() {
    let root = std::env::var("CARGO_MANIFEST_DIR").expect("cargo sets CARGO_MANIFEST_DIR");
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::metadata=root={root}");
}
