//! Mistakes after which every call succeeds are found in a default trace, and their correct twins get no finding.

use std::fs;

use regex_lite::Regex;
use serde_json::{Value, json};

use crate::support::*;

/// Compiles one of `tests/hazards`, or its correct twin.
fn build(name: &str, is_fixed: bool) -> String {
    let twin = if is_fixed { "FIXED" } else { "UNFIXED" };
    let flags = ["-DCL_TARGET_OPENCL_VERSION=300", "-Wno-missing-field-initializers", &format!("-D{twin}"), "-lOpenCL"];
    compile(&format!("hazards/{name}.c"), &format!("hazard-{}-{twin}", name.replace('/', "-")), &flags)
}

fn findings(lab: &Lab, options: &[&str]) -> Value {
    lab.read(&[&["errors", "--json"], options].concat()).json()
}

/// The messages of `errors`, each as one line.
fn messages(lab: &Lab) -> Vec<String> {
    let words = |message: &str| message.split_whitespace().collect::<Vec<_>>().join(" ");
    lab.read(&["errors"]).out.split("\n\n").map(words).collect()
}

fn is_at(finding: &Value, file: &str, line: usize) -> bool {
    let is_in_file = |frame: &&Value| frame["file"].as_str().is_some_and(|path| path.ends_with(file));
    finding["backtrace"].as_array().unwrap().iter().find(is_in_file).is_some_and(|frame| frame["line"] == line)
}

#[track_caller]
fn assert_quiet(lab: &Lab, program: &str) {
    lab.record(&[program]).ok();
    let found = findings(lab, &[]);
    let is_quiet = ["errors", "possible_hazards", "unread_kernels"].iter().all(|list| found[list] == json!([]));
    assert!(is_quiet, "{program}:\n{}", lab.read(&["errors", "--possible"]).out);
}

#[test]
fn each_sample_is_found_at_its_line_and_its_twin_is_quiet() {
    let files: Vec<_> = glob::glob(in_tests("hazards/*.c").to_str().unwrap()).unwrap().map(Result::unwrap).collect();
    assert!(files.len() >= 9);
    for file in files {
        let (lab, name) = (Lab::new(), file.file_stem().unwrap().to_str().unwrap());
        let source = fs::read_to_string(&file).unwrap();
        let facts = source.lines().find_map(|line| line.strip_prefix(" * facts: ")).unwrap();
        let summary = lab.cltrace(&["record", "-o", Lab::TRACE, &build(name, false)]).ok().err;
        let (line, all) = (marked_line(&format!("hazards/{name}.c"), "/* FAILS */"), messages(&lab));
        let index =
            lab.errors().iter().position(|error| error["kind"] == "hazard" && is_at(error, &format!("{name}.c"), line));
        let index = index.unwrap_or_else(|| panic!("no hazard at line {line} of {name} in {all:#?}"));
        assert_has(&all[index], &facts.split(" | ").collect::<Vec<_>>());
        assert_has(&summary, &[lab.errors()[index]["hazard"]["summary"].as_str().unwrap()]);
        assert_eq!(lab.cltrace(&["check", Lab::TRACE]).status.code(), Some(1), "{name}");
        assert_quiet(&lab, &build(name, true));
        lab.cltrace(&["check", Lab::TRACE]).ok();
    }
}

/// Each line that is marked gets its hazard, no other line gets any, and the twin is quiet.
fn check_variants(lab: Lab, name: &str) {
    let file = format!("{name}.c");
    lab.record(&[&build(&format!("variants/{name}"), false)]).ok();
    let source = fs::read_to_string(in_tests("hazards/variants").join(&file)).unwrap();
    let mut found: Vec<_> = lab.errors().into_iter().zip(messages(&lab)).collect();
    assert!(!found.is_empty());
    let mark = Regex::new(r"; /\* (\w+): (.*) \*/$").unwrap();
    let mut missing = Vec::new();
    for (expected, line) in source.lines().zip(1..).filter_map(|(text, line)| Some((mark.captures(text)?, line))) {
        let is_it = |(error, message): &(Value, String)| {
            let has_facts = expected[2].split(" | ").all(|fact| message.contains(fact));
            error["hazard"]["name"] == expected[1] && is_at(error, &file, line) && has_facts
        };
        match found.iter().position(is_it) {
            Some(index) => _ = found.remove(index),
            None => missing.push(format!("line {line}: {}", &expected[0])),
        }
    }
    let unexpected: Vec<_> = found.into_iter().map(|(_, message)| message).collect();
    assert!(missing.is_empty() && unexpected.is_empty(), "missing: {missing:#?}\nunexpected: {unexpected:#?}");
    assert_quiet(&lab, &build(&format!("variants/{name}"), true));
}

#[test]
fn races_are_found_through_each_kind_of_memory() {
    check_variants(Lab::new(), "races");
}

#[test]
fn unwritten_memory_forbidden_uses_and_overruns_are_found() {
    check_variants(Lab::new(), "contents");
}

#[test]
fn uses_of_mapped_freed_and_returned_memory_are_found() {
    check_variants(Lab::new(), "lifetimes");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn mistakes_with_unified_shared_memory_are_found() {
    check_variants(Lab::intel(), "usm");
    let lab = Lab::intel().with("LAUNCH_AFTER_FREE", "1");
    lab.record(&[&build("variants/usm", true)]);
    assert_has(
        &messages(&lab).concat(),
        &["given cells, which points to shared memory that was freed", "launch_after_free"],
    );
}

#[test]
fn correct_patterns_are_quiet() {
    assert_quiet(&Lab::new(), &build("variants/correct", true));
}

#[test]
fn a_kernel_without_source_is_named() {
    let lab = Lab::new();
    lab.record(&[&build("variants/from-binary", false)]).ok();
    assert_eq!(findings(&lab, &[])["unread_kernels"], json!([{"name": "fill", "is_binary": true}]));
    assert_has(&lab.read(&["errors"]).out, &["may be missed in kernel \"fill\":", "cache of binaries", "0 errors;"]);
}

#[test]
fn a_second_driver_gives_the_same_race() {
    let lab = Lab::rusticl();
    // Traced or not, this driver can crash at the exit, while its own threads release the kernel.
    lab.record(&[&build("queues-no-dependency", false)]);
    let race = &lab.errors()[0];
    assert_eq!((&race["hazard"]["name"], &race["other"]["name"]), (&json!("race"), &json!("clEnqueueNDRangeKernel")));
    assert!(race["other"]["start_ns"].as_u64() < race["start_ns"].as_u64());
}

#[test]
fn a_filter_chooses_among_hazards_and_makes_none() {
    let lab = Lab::new();
    let count = |options: &[&str]| findings(&lab, options)["errors"].as_array().unwrap().len();
    lab.record(&[&build("variants/races", false)]).ok();
    assert_eq!((count(&["--kernel", "sample"]), count(&["--function", "clEnqueueReadImage"])), (1, 1));
    for twin in ["races", "contents", "lifetimes"] {
        lab.record(&[&build(&format!("variants/{twin}"), true)]).ok();
        assert_eq!(count(&["--function", "clEnqueue*Kernel,clEnqueueRead*"]), 0);
        for launch in lab.calls(&["--function", "clEnqueueNDRangeKernel"]).iter().step_by(3) {
            let time = format!("{}ns", launch["start_ns"]);
            assert_eq!((count(&["--from", &time]), count(&["--to", &time])), (0, 0), "{twin} at {time}");
        }
    }
}

#[test]
fn a_trace_without_its_waits_proves_nothing_and_fails_nothing() {
    let (lab, program) = (Lab::new(), build("variants/correct", true));
    lab.cltrace(&["record", "-o", Lab::TRACE, "--exclude", "clFinish,clWaitForEvents", &program]).ok();
    assert_eq!(lab.errors(), [""; 0]);
    assert_has(&lab.read(&["errors"]).out, &["possible hazard", "0 errors in what was seen"]);
    assert_has(&lab.read(&["errors", "--possible"]).out, &["possible: kernel \"bump\"", "may lack calls"]);
    lab.cltrace(&["check", "--allow", "narrowed", Lab::TRACE]).ok();
}

#[test]
fn a_crash_in_a_kernel_gets_the_commands_that_narrow_it_down() {
    let (lab, program) = (Lab::new(), build("variants/wild-index", false));
    lab.record(&[&program]);
    let replay = "cltrace replay suspect.cltrace --kernel scatter:3 --device oclgrind";
    let record =
        ["--sync", "--sanitize", "--replayable -o suspect.cltrace"].map(|flags| format!("record {flags} -- {program}"));
    assert_has(
        &lab.read(&["errors"]).out,
        &[&record[0], &record[1], &record[2], replay, &replay.replace("scatter", "tidy")],
    );
}
