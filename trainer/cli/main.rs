//! The `progrs` command.

fn main() {}
