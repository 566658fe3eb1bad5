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

/// Debian's loader with another folder built in, as conda's installer makes one.
fn relocated_loader(lab: &Lab) -> String {
    let mut bytes = fs::read(format!("/usr/lib/{}-linux-gnu/libOpenCL.so.1", std::env::consts::ARCH)).unwrap();
    let start = memchr::memmem::find(&bytes, b"/etc/OpenCL/vendors\0").unwrap();
    bytes[start..][..19].copy_from_slice(b"/no/such/cl/vendors");
    fs::write(lab.file("libOpenCL.so.1"), bytes).unwrap();
    lab.file("").display().to_string()
}

/// What a program gets from `clGetPlatformIDs`, and what `errors` and `doctor` say, with only these variables set.
fn without_platform(lab: &Lab, variables: &str) -> (String, String, String) {
    let run = |command: String| {
        let line = format!("unset OCL_ICD_VENDORS; {variables} {CLTRACE} {command}");
        lab.run(Route::Untraced, &["sh", "-c", &line]).out
    };
    let status = run(format!("record -q -o {} {}", Lab::TRACE, legal_program("no-platform")));
    (status, lab.read(&["errors"]).out, run("doctor".to_owned()))
}

#[test]
fn a_loader_looks_in_the_folder_that_it_was_built_with() {
    let lab = Lab::new();
    let variables = format!("LD_LIBRARY_PATH={} OCL_ICD_FILENAMES=libpocl.so.2", relocated_loader(&lab));
    let (status, errors, doctor) = without_platform(&lab, &variables);
    assert_eq!(status, "-1001\n");
    let facts = ["in /no/such/cl/vendors, and", "OCL_ICD_FILENAMES is set, but this loader does not read it"];
    assert_has(&errors, &facts);
    assert_has(&doctor, &["/no/such/cl/vendors: No such file", "libpocl.so.2 (this loader ignores it)"]);
}

#[test]
fn nvidias_loader_has_its_own_variables_and_needs_a_slash() {
    let lab = Lab::new();
    let folder = lab.path("vendors").display().to_string();
    let variables = format!("LD_LIBRARY_PATH={} OPENCL_VENDOR_PATH={folder} OCL_ICD_VENDORS={folder}", nvidia_loader());
    let (status, errors, doctor) = without_platform(&lab, &variables);
    assert_eq!(status, "-1001\n");
    assert_has(&errors, &["needs a slash at the end", "OPENCL_VENDOR_PATH is set, but this loader does not read it"]);
    assert_has(&doctor, &["needs a slash at the end"]);
    assert_eq!(without_platform(&lab, &format!("{variables}/")).0, "0\n");
}

/// As after `pip install pyopencl[pocl]` on a machine that has no driver of its own.
#[test]
fn the_loader_in_pyopencls_wheel_and_its_own_drivers_serve_doctor_and_replay() {
    let lab = Lab::new();
    lab.cltrace(&["record", "--replayable", "-o", Lab::TRACE, "--", &program("pipeline")]).ok();
    let (libraries, loader) = (lab.path("pyopencl/.libs"), in_python_environment("lib/*/*/pyopencl/.libs/libOpenCL*"));
    fs::create_dir_all(&libraries).unwrap();
    fs::write(lab.path("pyopencl/__init__.py"), "raise SystemExit").unwrap();
    fs::copy(loader, libraries.join("libOpenCL-1234.so.1")).unwrap();
    // A driver that only that folder has. Its functions are PoCL's.
    fs::write(lab.file("bundled.c"), "").unwrap();
    let flags = ["-shared", "-Wl,--no-as-needed", "-l:libpocl.so.2"];
    let driver = compile(lab.file("bundled.c").to_str().unwrap(), "libbundled.so", &flags);
    fs::copy(driver, libraries.join("libbundled.so")).unwrap();
    fs::write(libraries.join("bundled.icd"), "libbundled.so\n").unwrap();
    let folder = lab.path("").display().to_string();
    let lab = lab.with_drivers(&[]);
    assert_eq!(lab.cltrace(&["doctor"]).status.code(), Some(1));

    let lab = lab.with("PYTHONPATH", &folder);
    let out = lab.cltrace(&["doctor"]).ok().out;
    let (system, pyopencl) = out.split_once("Loader of pyopencl").unwrap();
    assert_has(system, &["no .icd file in"]);
    assert_has(
        pyopencl,
        &["libOpenCL-1234", "/.libs/libbundled.so loads", "Portable Computing", "ok    cltrace record"],
    );
    assert!(!pyopencl.contains("FAIL"), "{out}");
    lab.cltrace(&["replay", Lab::TRACE]).ok();
    assert_has(
        &lab.with("CLTRACE_LOADER", "libOpenCL.so.1").cltrace(&["replay", Lab::TRACE]).err,
        &["no OpenCL device"],
    );
}
