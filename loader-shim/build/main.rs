//! Builds this package twice. The outer build makes the cdylib by running cargo again with the
//! `inside` feature, and embeds it, because `cargo install` installs no libraries. The nested build
//! derives the wrappers from the API table.

mod nested;
mod wrappers;

use std::env;
use std::path::PathBuf;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=build");
    if cfg!(feature = "inside") {
        std::fs::write(out.join("wrappers.rs"), wrappers::generate()).expect("OUT_DIR is writable");
    } else {
        nested::build_library(&out);
    }
}
