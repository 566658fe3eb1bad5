//! Builds this package twice. The outer build makes the cdylib by running cargo again with the
//! `inside` feature, and embeds it, because `cargo install` installs no libraries. The nested build
//! derives the wrappers from the API table.

mod nested;
mod opencl;
mod wrappers;

use std::env;
use std::path::PathBuf;

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=build");
    let write = |name, code: String| std::fs::write(out.join(name), code).expect("OUT_DIR is writable");
    write("opencl.rs", opencl::generate());
    if cfg!(feature = "inside") {
        write("plans.rs", wrappers::plans());
        write("wrappers.rs", wrappers::wrappers());
    } else {
        nested::build_library(&out);
    }
}
