//! Compiles the C programs that the tests trace.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use cltrace_schema::api::rows;

use super::{Run, in_tests};

fn folder() -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("programs");
    fs::create_dir_all(&folder).unwrap();
    folder
}

/// Compiles `source`, which is relative to `tests/`. Tests may do so at once, so the result is renamed into place.
pub fn compile(source: &str, name: &str, flags: &[&str]) -> String {
    let compiler = if source.ends_with(".cpp") { "c++" } else { "cc" };
    let scratch = tempfile::NamedTempFile::new_in(folder()).unwrap().into_temp_path();
    let mut command = Command::new(compiler);
    command.args(["-g", "-O1", "-Wall", "-Wextra", "-Werror", "-pthread"]).arg(in_tests(source)).args(flags);
    command.arg("-o").arg(&scratch).run().ok();
    let path = folder().join(name);
    if fs::read(&path).ok() != fs::read(&scratch).ok() {
        scratch.persist(&path).unwrap();
    }
    path.to_str().unwrap().to_owned()
}

/// One of `tests/programs`, linked to the loader.
pub fn program(name: &str) -> String {
    compile(&format!("programs/{name}.c"), name, &["-lOpenCL"])
}

/// The line of a source that carries `mark`.
pub fn marked_line(source: &str, mark: &str) -> usize {
    1 + fs::read_to_string(in_tests(source)).unwrap().lines().position(|line| line.contains(mark)).unwrap()
}

fn driver(name: &str, flag: &str) -> String {
    let slots: BTreeMap<_, _> =
        rows().iter().map(|row| (row.function.name, row.slot.map_or(-1, |slot| slot as i32))).collect();
    let list: String = slots.iter().map(|(name, slot)| format!("FUNCTION({slot}, {name})\n")).collect();
    let scratch = tempfile::NamedTempFile::new_in(folder()).unwrap();
    fs::write(&scratch, list).unwrap();
    scratch.persist(folder().join("functions.inc")).unwrap();
    let include = format!("-I{}", folder().display());
    compile("driver/driver.c", name, &["-shared", "-fPIC", "-fvisibility=hidden", flag, &include])
}

pub fn scripted_driver() -> &'static str {
    static DRIVER: LazyLock<String> = LazyLock::new(|| driver("libscripted.so", "-Wl,-Bsymbolic"));
    &DRIVER
}

/// It accepts every call, and claims versions and extensions that no installed driver has.
pub fn stand_in_driver() -> &'static str {
    static DRIVER: LazyLock<String> =
        LazyLock::new(|| compile("legal/stand-in-driver.c", "libstand-in.so", &["-shared", "-fPIC", "-Wl,-Bsymbolic"]));
    &DRIVER
}

/// One of `tests/legal`, linked to the loader.
pub fn legal_program(name: &str) -> String {
    compile(&format!("legal/{name}.c"), &format!("legal-{name}"), &["-lOpenCL"])
}

/// Like Oclgrind, it fills a slot with an exported symbol, which a preloaded library takes over.
pub fn interposable_driver() -> String {
    driver("libinterposable.so", "-DINTERPOSABLE")
}

/// `launches.c` stands in for the C library's clock, so it must export its own.
pub fn launches() -> String {
    compile("programs/launches.c", "launches", &["-rdynamic", "-lOpenCL"])
}
