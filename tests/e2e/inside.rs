//! Looking inside a run: sources out and back in, captured launches, hashes, `--sync` and the debugger.

use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::*;

fn record(lab: &Lab, flags: &[&str], words: &[&str]) -> Ran {
    lab.cltrace(&[&["record", "-o", Lab::TRACE], flags, &["--"], words].concat())
}

fn only(lab: &Lab, pattern: &str) -> PathBuf {
    let found: Vec<_> = glob::glob(lab.file(pattern).to_str().unwrap()).unwrap().map(Result::unwrap).collect();
    assert_eq!(found.len(), 1, "{pattern}: {found:?}");
    found[0].clone()
}

fn edit(path: &PathBuf, old: &str, new: &str) {
    let text = fs::read_to_string(path).unwrap();
    assert_has(&text, &[old]);
    fs::write(path, text.replace(old, new)).unwrap();
}

fn with_header() -> Lab {
    let lab = Lab::new();
    fs::create_dir(lab.file("include")).unwrap();
    fs::write(lab.file("include/gain.h"), "#ifndef GAIN\n#define GAIN 2\n#endif\n").unwrap();
    lab
}

#[test]
fn extracted_sources_and_options_are_built_in_place_of_the_programs() {
    let (lab, awkward) = (with_header(), program("awkward_launch"));
    assert_eq!(record(&lab, &["--binaries"], &[&awkward]).ok().out, "3313.5\n");
    lab.read(&["extract", "-o", "out"]);
    assert!(
        fs::metadata(only(&lab, "out/mixer-*.0.bin")).unwrap().len() > 100
            && only(&lab, "out/*.log").is_file()
            && only(&lab, "out/*.include/gain.h").is_file()
    );
    assert_has(&record(&lab, &["--override", "out"], &[&awkward]).ok().err, &["it replaced nothing"]);

    let (source, options) = (only(&lab, "out/mixer-*.cl"), only(&lab, "out/*.options"));
    edit(&source, "+ bias;", "- bias;");
    fs::write(&source, format!("\u{feff}{}", fs::read_to_string(&source).unwrap().replace('\n', "\r\n"))).unwrap();
    let refused = lab.cltrace(&["extract", Lab::TRACE, "-o", "out"]);
    assert!(refused.status.code() == Some(2) && refused.err.contains("--force"), "{refused:?}");
    assert_eq!(record(&lab, &["--override", "out"], &[&awkward]).ok().out, "3310.5\n");
    edit(&options, "include\n", "include\r\n-D GAIN=0\r\n");
    assert_eq!(record(&lab, &["--override", "out"], &[&awkward]).ok().out, "1099.5\n");
    assert_has(
        &lab.read(&["report"]).out,
        &[
            "the tracer changed this run: --override out",
            "built program#1 with an edited source and the options \"-I include -D GAIN=0\"",
        ],
    );
    assert_eq!(record(&lab, &["--build-options", "-D GAIN=0"], &[&awkward]).ok().out, "1100.5\n");

    edit(&source, "- bias;", "- typo;");
    assert_has(
        &record(&lab, &["--override", "out"], &[&awkward]).err,
        &["undeclared identifier 'typo'", "tile[get_local_id(0)] - typo;"],
    );
}

#[test]
fn extract_follows_no_link_and_no_name_out_of_its_folder() {
    let lab = with_header();
    record(&lab, &["--capture", "mixer"], &[&program("awkward_launch")]).ok();
    fs::create_dir(lab.file("out")).unwrap();
    std::os::unix::fs::symlink(lab.file("include"), lab.file("out/mixer.1")).unwrap();
    assert_has(
        &lab.cltrace(&["extract", Lab::TRACE, "-o", "out", "--force"]).err,
        &["is a link, so nothing is written"],
    );
    assert_eq!([lab.file("out"), lab.file("include")].map(|folder| fs::read_dir(folder).unwrap().count()), [1, 1]);
}

#[test]
fn an_awkward_launch_is_captured_as_arrays_and_replayed() {
    let lab = with_header();
    assert_eq!(record(&lab, &["--capture", "mix*:2"], &[&program("awkward_launch")]).ok().out, "3313.5\n");
    fs::remove_dir_all(lab.file("include")).unwrap();
    lab.read(&["extract", "-o", "out"]);
    let script = "import numpy\nfor name in '1-part.before 1-part.after 3-secret.before 5-picture.before'.split():\n \
        a = numpy.load(f'out/mixer.2/{name}.npy'); print(a.dtype, a.shape, a.max())";
    let arrays = lab.run(Route::Untraced, &["/usr/bin/python3", "-c", script]).ok().out;
    assert_eq!(arrays, "float32 (8,) 1114.5\nfloat32 (8,) 3329.5\nint32 (8, 2) 100\nfloat32 (2, 8, 4) 1000.0\n");

    assert_has(
        &lab.read(&["replay"]).out,
        &["mixer on ", "over 10 runs", "whole: equal, 128 elements", "picture: equal"],
    );
    lab.read(&["replay", "--local", "2", "--device", "0", "--repeat", "1"]);
    let source = only(&lab, "out/*.cl");
    edit(&source, "+ bias;", "+ (i == 5 ? NAN : bias + i);");
    let replay =
        |more: &[&str]| lab.cltrace(&[&["replay", Lab::TRACE, "--source", source.to_str().unwrap()], more].concat());
    assert_eq!(replay(&[]).status.code(), Some(1));
    assert_has(
        &replay(&[]).out,
        &[
            "part: differs, in 7 of 8 elements",
            "first: [1] was 3305.5 and is 3306.5",
            "largest: [7] was 3329.5 and is 3336.5",
            "NaNs: 0 captured, 1 replayed",
        ],
    );
    assert_eq!(replay(&["--tolerance", "0.01", "--json"]).json()["outputs"][1][1]["mismatches"], 1);
    assert_has(&replay(&["--device", "absent"]).err, &["no such device; this machine has device 0 ("]);
}

#[test]
fn a_replay_on_a_driver_without_real_times_gives_the_hosts_and_says_so() {
    let lab = Lab::new();
    record(&lab, &["--capture", "blur"], &[&program("pipeline")]).ok();
    assert!(lab.read(&["replay", "--json"]).json()["time"]["median_ns"].as_u64() > Some(1000));

    // Like rusticl, this device answers with small constants. It prints each wait after the JSON.
    let lab = lab.with_drivers(&[scripted_driver()]).with("SCRIPTED_DEVICE", "nonsense");
    assert_has(&lab.cltrace(&["replay", Lab::TRACE]).out, &["the driver gives no device times; on the host, median "]);
    assert_has(&lab.cltrace(&["replay", Lab::TRACE, "--json"]).out, &[r#""time":null,"host_time":{"#]);
}

#[test]
fn what_cannot_be_replayed_is_refused_with_the_reason() {
    let (lab, awkward) = (with_header(), program("awkward_launch"));
    record(&lab, &["--capture", "walk"], &[&awkward, "svm"]).ok();
    assert_has(&lab.read(&["replay"]).out, &["node: equal, 2 elements"]);
    for (kernel, mode, reason) in [
        ("walk", "linked", "holds pointers to shared virtual memory"),
        ("walk", "gated", "a user event is unset"),
        ("wlak", "svm", "no kernel of that name"),
    ] {
        assert_has(&record(&lab, &["--capture", kernel], &[&awkward, mode]).ok().err, &[reason]);
        assert_eq!(lab.cltrace(&["replay", Lab::TRACE]).status.code(), Some(2));
    }
}

#[test]
fn ffmpegs_kernels_are_captured_replayed_overridden_and_hashed() {
    let (lab, ffmpeg) = (Lab::new(), ffmpeg());
    let untraced = lab.run(Route::Untraced, &ffmpeg).ok().out;
    assert_eq!(
        record(&lab, &["--capture", "avgblur_vert:3", "--hash-buffers", "--sync", "--binaries"], &ffmpeg).ok().out,
        untraced
    );
    assert_has(&lab.read(&["replay"]).out, &["dst: equal, 49152 elements"]);
    lab.read(&["extract", "-o", "out"]);
    fs::rename(lab.file(Lab::TRACE), lab.file("first.cltrace")).unwrap();
    record(&lab, &["--hash-buffers"], &ffmpeg).ok();
    lab.cltrace(&["diff", "first.cltrace", Lab::TRACE]).ok();

    edit(&only(&lab, "out/*.cl"), "(int2)(loc.x, yy)", "(int2)(loc.x, yy + 1)");
    assert_ne!(record(&lab, &["--hash-buffers", "--override", "out"], &ffmpeg).ok().out, untraced);
    assert_has(
        &lab.cltrace(&["diff", "first.cltrace", Lab::TRACE]).out,
        &["launch 1 of kernel \"avgblur_vert\" is the first whose results differ, in dst"],
    );
}

#[test]
fn sync_puts_a_crash_or_a_late_error_on_its_own_call_and_never_deadlocks() {
    let lab = with_header();
    let case = compile(
        "cases/crash-kernel-out-of-bounds.c",
        "crash-kernel-out-of-bounds",
        &["-DCL_TARGET_OPENCL_VERSION=300", "-lOpenCL"],
    );
    record(&lab, &["--sync"], &[&case]);
    let error = &lab.errors()[0];
    assert_eq!(
        json!([error["name"], error["fate"], error["backtrace"][0]["line"]]),
        json!([
            "clEnqueueNDRangeKernel",
            "crash",
            marked_line("cases/crash-kernel-out-of-bounds.c", "clEnqueueNDRange")
        ])
    );
    assert_has(&lab.read(&["errors"]).out, &["holds 1000 elements"]);
    assert_has(
        &record(&lab, &["--sync", "--timeout", "60"], &[&program("awkward_launch"), "gated"]).ok().err,
        &["did not wait for 1 command"],
    );
    record(&lab, &["--sync", "--timeout", "60"], &[&program("workers")]).ok();

    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "fault");
    record(&lab, &["--sync"], &[&launches(), "1", "64", "0"]).ok();
    let late: Vec<_> = lab.errors().into_iter().filter(|error| error["kind"] == "failed_later").collect();
    assert_eq!(
        json!([late.len(), late[0]["status"], late[0]["backtrace"][0]["line"]]),
        json!([1, -9999, marked_line("programs/launches.c", "/* launches */")])
    );
}

#[test]
fn a_debugger_stops_at_the_failing_call() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    let gdb = [
        "gdb",
        "-nx",
        "-batch",
        "-iex",
        "set debuginfod enabled off",
        "-ex",
        "run",
        "-ex",
        "backtrace",
        "--args",
        &pipeline,
        "failure",
    ];
    let line = format!("pipeline.c:{}", marked_line("programs/pipeline.c", "/* failure */"));
    assert_has(&record(&lab, &["--break-on-error"], &gdb).ok().out, &["SIGTRAP", &line]);
    assert_eq!(
        record(&lab, &["--break-on-error"], &[&pipeline, "failure"])
            .ok()
            .err
            .matches("no debugger is attached")
            .count(),
        1
    );
}
