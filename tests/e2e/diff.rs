//! `diff` finds a change of any kind of value, keeps equal runs equal, and says what it could not compare.

use serde_json::{Value, json};

use crate::support::*;

fn record(lab: &Lab, name: &str, flags: &[&str], words: &[&str]) {
    lab.cltrace(&[&["record", "-q", "-o", name], flags, &["--"], words].concat());
}

#[track_caller]
fn differing(lab: &Lab, a: &str, b: &str) -> String {
    let ran = lab.cltrace(&["diff", a, b]);
    assert!(ran.status.code() == Some(1) && ran.out.starts_with("The two runs behave differently."), "{b}: {ran:#?}");
    ran.out
}

#[track_caller]
fn same(lab: &Lab, a: &str, b: &str) -> Value {
    lab.cltrace(&["diff", a, b]).ok();
    lab.cltrace(&["diff", a, b, "--json"]).json()
}

fn opencv(lab: Lab) -> (Lab, String, String) {
    let cache = lab.path("opencv");
    let lab = lab.with("OPENCV_OPENCL_DEVICE", ":CPU:").with("OPENCV_OPENCL_CACHE_DIR", cache.to_str().unwrap());
    (lab, in_python_environment("bin/python"), in_tests("programs/frames.py").to_str().unwrap().to_owned())
}

#[test]
fn a_change_of_each_kind_of_value_is_shown_with_its_line() {
    let (lab, variations) = (Lab::new(), program("variations"));
    ["plain", "again"].into_iter().for_each(|name| record(&lab, name, &[], &[&variations]));
    same(&lab, "plain", "again");
    for (change, shown) in [
        ("source", "line 5 of the source: x[0] = y[0] * GAIN + 1; in A, x[0] = y[0] * GAIN + 2; in B"),
        ("include", "line 1 of the included file gain.h: #define GAIN 2 in A, #define GAIN 3 in B"),
        ("options", "options: \"-I <path> -D BY=/2\" in A, \"-I <path> -D BY=/3\" in B"),
        ("properties", "properties.CL_QUEUE_PROPERTIES: 0 in A, CL_QUEUE_PROFILING_ENABLE in B"),
        ("flags", "flags: 0 in A, CL_MEM_ALLOC_HOST_PTR in B"),
        ("description", "image_desc.image_width: 4 in A, 8 in B"),
        ("format", "image_format.image_channel_data_type: CL_FLOAT in A, CL_SIGNED_INT32 in B"),
        ("buffers", "argument 0 (x) of apply: buffer#1 (256 B) in A, buffer#2 (256 B) in B"),
        ("member", "argument 2 (s) of apply, bytes 8 to 11: 0x1 in A, 0x3e7 in B"),
        ("fraction", "argument 2 (s) of apply, bytes 16 to 19: 0x40000000 in A, 0x40400000 in B"),
        ("vector", "argument 3 (v) of apply: [0.0, 0.0, 1.0] in A, [0.0, 0.0, 2.0] in B"),
        ("seed", "argument 4 (seed) of apply: 139637976731648 in A, 139637976731649 in B"),
        ("sampler", "argument 5 (how) of apply: sampler#1 in A, sampler#2 in B"),
        ("allocation", "arg_value: byte 0 of allocation 1 in A, byte 0 of allocation 2 in B"),
        ("pointer", "arg_value: byte 0 of allocation 1 in A, byte 128 of allocation 1 in B"),
        ("indirect", "the addresses in param_value: byte 0 of allocation 1 in A, byte 0 of allocation 2 in B"),
        ("local", "arg_size: 64 in A, 128 in B"),
        ("pattern", "pattern: 0x0 in A, 0x1 in B"),
        ("image", "image: image#1 (512 B) in A, image#2 (512 B) in B"),
        ("color", "fill_color, bytes 12 to 15: 0x0 in A, 0x3f800000 in B"),
        ("origin", "origin: [0, 0, 0] in A, [1, 0, 0] in B"),
        ("queue", "command_queue: queue#1 in A, queue#2 in B"),
        ("kernel", "kernel: kernel#1 in A, kernel#2 in B"),
        ("wait", "event_wait_list: [event#1] in A, [event#2] in B"),
        ("work_offset", "global_work_offset: [0] in A, [1] in B"),
        ("offset", "offset: 0 in A, 4 in B"),
        ("unmap", "it is given another object"),
        ("query", "param_name: CL_MEM_SIZE in A, CL_MEM_FLAGS in B"),
    ] {
        record(&lab, change, &[], &[&variations, change]);
        let source = std::fs::read_to_string(in_tests("programs/variations.c")).unwrap();
        let is_marked =
            |line: &str| line.split_once("/* ").is_some_and(|(_, marks)| marks.split(' ').any(|mark| mark == change));
        let line = 2 + source.lines().skip(1).position(is_marked).unwrap();
        assert_has(&differing(&lab, "plain", change), &[shown, &format!("variations.c:{line}\n")]);
    }
    record(&lab, "ending", &[], &[&variations, "ending"]);
    assert_has(&differing(&lab, "plain", "ending"), &["exited with status 1"]);

    let rows = &lab.cltrace(&["diff", "plain", "offset", "--json"]).json()["calls"][0];
    assert_eq!(rows[1]["changes"], json!([{"what": "offset", "a": "0", "b": "4"}]));
    assert_has(&lab.cltrace(&["diff", "plain", "seed", "--ignore", "seed"]).ok().out, &["what --ignore matches: seed"]);
    let refused = lab.cltrace(&["diff", "plain", "seed", "--ignore", "clFinnish"]);
    assert!(refused.status.code() == Some(2) && refused.err.contains("the nearest is clFinish"), "{refused:?}");
}

#[test]
fn order_and_objects_count_beside_other_threads_and_processes() {
    let (lab, teams) = (Lab::new(), program("teams"));
    for mode in ["threads", "processes", "callbacks", "polling"] {
        record(&lab, "plain", &[], &[&teams, mode]);
        for _ in 0..3 {
            record(&lab, "again", &[], &[&teams, mode]);
            same(&lab, "plain", "again");
        }
        for change in ["order", "buffers"] {
            record(&lab, change, &[], &[&teams, mode, change]);
            let line = format!("teams.c:{}", marked_line("programs/teams.c", &format!("/* {change} */")));
            assert_has(&differing(&lab, "plain", change), &[&line]);
        }
    }
    assert_has(&same(&lab, "plain", "again")["coverage"].to_string(), &["polling: "]);
    record(&lab, "impatient", &[], &[&teams, "polling", "impatient"]);
    assert_has(&differing(&lab, "plain", "impatient"), &["yes  no  polls for events"]);
}

#[test]
fn which_worker_takes_which_job_does_not_count() {
    let (lab, shared_jobs) = (Lab::new(), program("shared_jobs"));
    let schedules = ["010101", "101010", "000111", "011001"];
    schedules.into_iter().for_each(|schedule| record(&lab, schedule, &[], &[&shared_jobs, schedule]));
    for schedule in &schedules[1..] {
        assert_has(&same(&lab, schedules[0], schedule)["coverage"].to_string(), &["the order of calls in 2 threads"]);
    }
    record(&lab, "larger", &[], &[&shared_jobs, "000111", "larger"]);
    assert_has(&differing(&lab, schedules[0], "larger"), &["in any order", "global_work_size: [1] in A, [2] in B"]);
}

#[test]
fn results_are_counted_as_equal_different_or_not_compared() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    for name in ["hashed", "again", "fewer"] {
        record(&lab, name, &["--hash-buffers"], &[&pipeline, name]);
    }
    record(&lab, "edited", &["--hash-buffers", "--build-options", "-D TURNS=1"], &[&pipeline]);
    record(&lab, "plain", &[], &[&pipeline]);
    let text = lab.cltrace(&["diff", "hashed", "again"]).ok().out;
    assert_has(&text, &["The two runs behave the same.\n", "10 launches compared: 10 equal, 0 different"]);
    assert_has(
        &differing(&lab, "hashed", "edited"),
        &["launch 1 of kernel \"blur\" is the first whose results differ, in x"],
    );
    assert_has(&differing(&lab, "hashed", "fewer"), &["5 equal", "the results of 5 launches: only one run has them"]);
    for (a, b, lacking) in [("hashed", "plain", "B"), ("plain", "plain", "A and B")] {
        let reason = format!("the results of 10 launches: record {lacking} with --hash-buffers");
        assert_eq!(same(&lab, a, b)["coverage"]["gaps"], json!([{"kind": "not-compared", "text": reason}]));
    }
    record(&lab, "gated", &["--hash-buffers"], &[&program("deferred"), "late"]);
    let gated = same(&lab, "gated", "gated");
    assert_eq!(json!([gated["launches"]["equal"], gated["launches"]["not_hashed"]]), json!([0, 8]));
    assert_has(&gated["coverage"].to_string(), &["the tracer could not wait for them"]);
}

#[test]
fn opencv_equals_itself_whatever_its_cache_and_its_callbacks_do() {
    let (lab, python, frames) = opencv(Lab::new());
    let words = [&*python, &frames];
    ["cold", "warm"].into_iter().for_each(|name| record(&lab, name, &["--hash-buffers"], &words));
    let across = same(&lab, "cold", "warm");
    assert!(across["launches"]["equal"].as_u64() >= Some(12), "{across}");
    assert_has(&across.to_string(), &["cold in A and warm in B", "the code of the programs that B loaded as binaries"]);

    record(&lab, "slow", &["--backtrace", "*"], &words);
    lab.cltrace(&["baseline", "slow", "-o", "b.toml"]).ok();
    for _ in 0..3 {
        lab.cltrace(&[&["check", "--baseline", "b.toml", "-o", "quick", "--"][..], &words].concat()).ok();
        same(&lab, "slow", "quick");
    }

    // Only a run that builds from source knows the arguments' names.
    let lab = lab.with("OPENCV_OPENCL_CACHE_ENABLE", "0");
    record(&lab, "uncached", &["--hash-buffers"], &words);
    let uncached = lab.cltrace(&["diff", "warm", "uncached", "--json"]).json();
    assert_eq!(json!([uncached["results"], uncached["launches"]]), json!([null, across["launches"]]));
}

#[test]
fn so_does_pyopencl_with_a_cold_and_a_warm_cache() {
    let lab = Lab::new();
    let cache = lab.path("cache");
    let lab = lab.with("XDG_CACHE_HOME", cache.to_str().unwrap());
    for name in ["cold", "warm"] {
        record(&lab, name, &[], &["/usr/bin/python3", in_tests("programs/add.py").to_str().unwrap()]);
    }
    assert_has(&same(&lab, "cold", "warm")["notes"].to_string(), &["cold in A and warm in B"]);
}

#[test]
fn another_device_is_a_difference_unless_it_is_ignored() {
    let (lab, launches) = (Lab::new(), launches());
    record(&lab, "pocl", &[], &[&launches, "2", "64", "0"]);
    let lab = lab.with_drivers(&[scripted_driver()]).with("SCRIPTED_DEVICE", "plain");
    record(&lab, "scripted", &[], &[&launches, "2", "64", "0"]);
    assert_has(&differing(&lab, "pocl", "scripted"), &["Scripted device  device"]);
    let ignoring = lab.cltrace(&["diff", "pocl", "scripted", "--ignore", "device", "--json"]).json();
    assert!(ignoring["totals"].as_array().unwrap().iter().all(|change| change["what"] != "device"), "{ignoring}");
}

#[test]
fn runs_differ_when_one_process_ends_differently() {
    let (lab, teams) = (Lab::new(), program("teams"));
    ["plain", "child_fails"].into_iter().for_each(|name| record(&lab, name, &[], &[&teams, "processes", name]));
    assert_has(&differing(&lab, "plain", "child_fails"), &["0  1  a process exited with status 1"]);
}

#[test]
fn a_trace_that_hides_calls_is_never_the_same_as_another_or_as_itself() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    record(&lab, "whole", &[], &[&pipeline]);
    record(&lab, "narrowed", &["--exclude", "clFinish"], &[&pipeline]);
    let whole = std::fs::read(lab.file("whole")).unwrap();
    std::fs::write(lab.file("cut"), &whole[..whole.len() - 10]).unwrap();
    for (gap, other) in [("cut", "whole"), ("cut", "cut"), ("narrowed", "whole"), ("narrowed", "narrowed")] {
        let (text, data) = (lab.cltrace(&["diff", other, gap]), lab.cltrace(&["diff", other, gap, "--json"]).json());
        assert!(
            text.status.code() == Some(1) && text.out.starts_with("The two runs cannot be compared in full."),
            "{text:?}"
        );
        assert_has(&text.out, &["Not compared\n", "  B: "]);
        let found = json!([data["verdict"], data["is_same"], data["coverage"]["gaps"][0]["kind"]]);
        assert_eq!(found, json!(["inconclusive", false, gap]));
    }
    let allowed = lab.cltrace(&["diff", "narrowed", "narrowed", "--allow", "narrowed"]).ok();
    assert_has(&allowed.out, &["The two runs behave the same in what was seen (narrowed, not-compared)."]);
}
