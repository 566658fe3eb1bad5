//! Runs the nested build that makes the cdylib.

use std::env;
use std::path::Path;
use std::process::Command;

/// The library is optimised whatever the outer profile, since it runs in other people's programs.
/// It must unwind, so that a callback's C++ exception passes through a wrapper.
const PROFILE: [&str; 6] =
    ["opt-level=3", "incremental=false", "lto='fat'", "codegen-units=1", "panic='unwind'", "strip='debuginfo'"];

pub fn build_library(out: &Path) {
    // A change to the schema rebuilds this script, which depends on it, and so reruns it too.
    println!("cargo::rerun-if-changed=src");
    let variable = |name| env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"));
    let target = variable("TARGET");

    let mut cargo = Command::new(variable("CARGO"));
    cargo.args(["rustc", "--release", "--lib", "--crate-type=cdylib", "--features=inside"]);
    cargo.args(["--manifest-path", &variable("CARGO_MANIFEST_PATH"), "--target", &target]);
    cargo.arg("--target-dir").arg(out.join("target"));
    for setting in PROFILE {
        cargo.arg(format!("--config=profile.release.{setting}"));
    }
    // A loader may close a layer whose wrappers and exit handlers are still in use.
    cargo.args(["--", "-Clink-arg=-Wl,-z,nodelete"]);
    // Clippy lints the nested code in a run of its own.
    cargo.env_remove("RUSTC_WORKSPACE_WRAPPER").env_remove("CARGO_BUILD_BUILD_DIR");
    assert!(cargo.status().expect("cargo runs").success(), "the nested build of the cdylib failed");

    let library = out.join("target").join(target).join("release/libcltrace_loader_shim.so");
    let bytes = std::fs::read(&library).expect("the nested build made the library");
    println!("cargo::rustc-env=CLTRACE_LIBRARY={}", library.display());
    println!("cargo::rustc-env=CLTRACE_LIBRARY_HASH={:016x}", cltrace_schema::format::blob_key(&bytes));
}
