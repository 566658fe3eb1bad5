//! The variables that load the shim into a program, beside the user's own preloads and layers.

use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use super::library::FILE_NAME;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Route {
    Preload,
    Layer,
}

pub fn attach(command: &mut Command, library: &Path, routes: &[Route]) {
    let own = || std::iter::once(library.as_os_str().as_bytes().to_vec());
    // The shim goes nearest to the program: first among preloads, and last among layers.
    if routes.contains(&Route::Preload) {
        command.env("LD_PRELOAD", join(own().chain(entries("LD_PRELOAD", b": "))));
        // A program with its own `__asan_default_options` hides the shim's.
        command.env(
            "ASAN_OPTIONS",
            join([b"verify_asan_link_order=0".to_vec()].into_iter().chain(entries("ASAN_OPTIONS", b""))),
        );
    }
    if routes.contains(&Route::Layer) {
        command.env("OPENCL_LAYERS", join(entries("OPENCL_LAYERS", b":").into_iter().chain(own())));
    }
}

/// The user's entries in a list, without any other copy of the shim, which would record every call again.
fn entries(variable: &str, separators: &[u8]) -> Vec<Vec<u8>> {
    let list = env::var_os(variable).unwrap_or_default();
    let is_foreign = |entry: &&[u8]| {
        !entry.is_empty() && Path::new(OsStr::from_bytes(entry)).file_name() != Some(FILE_NAME.as_ref())
    };
    list.as_bytes().split(|byte| separators.contains(byte)).filter(is_foreign).map(<[u8]>::to_vec).collect()
}

fn join(entries: impl Iterator<Item = Vec<u8>>) -> OsString {
    OsString::from_vec(entries.collect::<Vec<_>>().join(&b':'))
}
