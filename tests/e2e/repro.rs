//! `repro`: the C program builds alone, does what the trace did, and holds nothing else.

use std::fs;

use crate::replay::{record, record_scenes, with_rusticl};
use crate::support::*;

/// Writes the reproducer, builds it and runs it. Returns its C too.
#[track_caller]
fn reproduce(lab: &Lab, flags: &[&str]) -> (String, Ran) {
    let _ = fs::remove_dir_all(lab.file("out"));
    lab.cltrace(&[&["repro", Lab::TRACE, "-o", "out"], flags].concat()).ok();
    run_in_folder(lab, "cc -Wall -Werror -Wno-unused-variable repro.c -lOpenCL").ok();
    (fs::read_to_string(lab.file("out/repro.c")).unwrap(), run_in_folder(lab, "exec ./a.out"))
}

fn run_in_folder(lab: &Lab, command: &str) -> Ran {
    lab.run(Route::Untraced, &["sh", "-c", &format!("cd out && {command}")])
}

#[track_caller]
fn assert_nothing_unrelated(lab: &Lab) {
    assert_eq!(run_in_folder(lab, "grep -rl -e 'TOP SECRET' -e private_work .").out, "");
}

#[test]
fn a_failure_prints_its_status() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["unrelated", "plain", "bad_size"]).ok();
    let (source, ran) = reproduce(&lab, &[]);
    assert_has(&source, &["global size 256 is not a multiple of local size 100", "(size_t[]){100}"]);
    assert_has(&ran.out, &["clEnqueueNDRangeKernel failed with CL_INVALID_WORK_GROUP_SIZE (-54)"]);
    assert_eq!(ran.status.code(), Some(1));
    assert_nothing_unrelated(&lab);
}

#[test]
fn each_kind_of_mistake_fails_with_its_recorded_status() {
    let lab = Lab::new();
    for case in
        ["binary-from-other-driver", "build-host-type", "info-size-too-small", "profiling-not-enabled", "read-past-end"]
    {
        lab.record(&[&compile(&format!("cases/{case}.c"), case, &["-DCL_TARGET_OPENCL_VERSION=300", "-lOpenCL"])]);
        let error = &lab.errors()[0];
        let [name, status] = ["name", "status_name"].map(|key| error[key].as_str().unwrap());
        assert_has(&reproduce(&lab, &[]).1.out, &[&format!("{name} failed with {status}")]);
    }
}

#[test]
fn an_overrun_that_the_sanitizer_has_found_is_reproduced() {
    let lab = Lab::new();
    record_scenes(&lab, &["--sanitize"], &["unrelated", "overrun"]);
    assert_has(&reproduce(&lab, &[]).0, &["Launch 1 of spill"]);
    assert_has(&run_in_folder(&lab, "oclgrind ./a.out").err, &["Invalid write of size 4"]);
    assert_nothing_unrelated(&lab);
}

#[test]
fn a_crash_crashes_again() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["unrelated", "crash"]);
    assert_eq!(reproduce(&lab, &[]).1.status.code(), None);
    assert_nothing_unrelated(&lab);
}

#[test]
fn a_race_keeps_its_two_commands_unordered() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["unrelated", "race"]).ok();
    let (source, ran) = reproduce(&lab, &[]);
    let between = source
        .split("clEnqueueNDRangeKernel(queue1")
        .nth(1)
        .unwrap()
        .split("clEnqueueReadBuffer(queue2")
        .next()
        .unwrap();
    assert!(!between.contains("clFinish"), "{source}");
    assert_has(&ran.out, &["of 256 elements differ"]);
    assert_nothing_unrelated(&lab);
}

#[test]
fn a_launch_checks_its_own_result() {
    let lab = Lab::new();
    for (scene, launch, reference) in [
        ("mappings", "scale:1", "the recorded run"),
        ("chained", "scale:2", "the recorded run"),
        ("threads", "scale:1", "the recorded run"),
        ("long_chain", "scale:2", "a replay on"),
        ("long_chain", "scale:60", "a replay on"),
    ] {
        record_scenes(&lab, &[], &["unrelated", scene]).ok();
        let (source, ran) = reproduce(&lab, &["--kernel", launch]);
        assert!(source.contains(reference) && source.lines().count() < 90, "{source}");
        assert_has(&ran.ok().out, &["out: 0 of 256 elements differ"]);
        assert_nothing_unrelated(&lab);
    }
    let wrong = run_in_folder(&lab, "sed -i 's/GAIN 2/GAIN 3/' *.cl && ./a.out");
    assert_eq!(wrong.status.code(), Some(1));
    assert_has(&wrong.out, &["out[0] is 177, and should be 118"]);
}

#[test]
fn a_wrong_result_on_another_driver_is_handed_over() {
    let lab = Lab::new().with("PYOPENCL_NO_CACHE", "1");
    let script = in_tests("replay/missing_barrier.py");
    record(&lab, &[], &[&in_python_environment("bin/python"), script.to_str().unwrap()]).ok();
    reproduce(&lab, &["--kernel", "swap"]).1.ok();
    assert_eq!(run_in_folder(&with_rusticl(lab), "./a.out llvmpipe 1e-4").status.code(), Some(1));
}

#[test]
fn a_captured_launch_of_any_kind_of_argument_is_reproduced() {
    let lab = Lab::new();
    fs::create_dir(lab.file("include")).unwrap();
    fs::write(lab.file("include/gain.h"), "#define GAIN 2\n").unwrap();
    for flag in ["--capture=mixer:2", "--replayable"] {
        lab.cltrace(&["record", "-o", Lab::TRACE, flag, "--", &program("awkward_launch")]).ok();
        assert_has(&reproduce(&lab, &["--kernel", "mixer:2"]).1.ok().out, &["0 of 128 elements differ"]);
    }
}

#[test]
fn names_from_the_trace_stay_text() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["hostile_name"]).ok();
    let ran = reproduce(&lab, &[]).1;
    assert!(ran.out.contains("CL_INVALID_KERNEL_NAME") && !ran.out.contains("INJECTED"), "{ran:?}");
}

#[test]
fn a_correct_run_has_nothing_to_reproduce() {
    let lab = Lab::new();
    record_scenes(&lab, &[], &["plain"]).ok();
    assert_has(&lab.cltrace(&["repro", Lab::TRACE, "-o", "out"]).err, &["no failure, crash or hazard", "--kernel"]);
    assert!(!lab.file("out").exists());
}
