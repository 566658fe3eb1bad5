//! `cltrace doctor`

use std::fs;

use crate::support::*;

#[test]
fn a_healthy_machine() {
    let ran = Lab::new().cltrace(&["doctor"]).ok();
    assert_has(
        &ran.out,
        &[
            "libOpenCL.so",
            "0.icd: libpocl",
            "Portable Computing Language",
            ", driver ",
            "supports layers",
            "cltrace record: ",
        ],
    );
    assert!(!ran.out.contains("FAIL"));
}

#[test]
fn a_loader_without_layers() {
    let ran = Lab::new().with("LD_LIBRARY_PATH", &nvidia_loader()).cltrace(&["doctor"]).ok();
    assert_has(&ran.out, &["/nvidia/", "loaded no layer", "ok    cltrace record"]);
}

#[test]
fn each_broken_vendor_file_has_its_cause() {
    let lab = Lab::new();
    fs::write(lab.file("crash.c"), "__attribute__((constructor)) void crash(void) { __builtin_trap(); }").unwrap();
    let crashing = compile(lab.file("crash.c").to_str().unwrap(), "libcrash.so", &["-shared", "-fPIC"]);
    let ran = lab.with_drivers(&["libgone.so", "libm.so.6", &crashing, "libpocl.so.2\r", ""]).cltrace(&["doctor"]);
    assert_eq!(ran.status.code(), Some(1));
    assert_has(
        &ran.out,
        &["libgone.so: cannot open", "not an OpenCL driver", "it crashes", "carriage return", "the file is empty"],
    );
}
