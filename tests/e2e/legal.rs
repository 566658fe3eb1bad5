//! Calls that a version or an extension makes legal get no finding, and a failure gets no cause that is not its own.

use std::fs;

use crate::support::*;

/// Runs a program of `tests/legal`. A line with the comment `WRONG` must get a finding with a cause, and one with
/// `UNPROVEN` a finding without, each with the facts that follow the word. No other line may get one.
#[track_caller]
fn judge(lab: &Lab, name: &str) {
    let program = compile(&format!("legal/{name}.c"), &format!("legal-{name}"), &["-O0", "-lOpenCL"]);
    lab.record(&[&program]).ok();
    let text = lab.read(&["errors"]).out;
    let source = fs::read_to_string(in_tests(&format!("legal/{name}.c"))).unwrap();
    let mut marked = 0;
    for (line, number) in source.lines().zip(1..) {
        let comment =
            line.trim_end_matches(" */").split_once("; /* ").and_then(|(_, comment)| comment.split_once(": "));
        let Some((verdict, facts)) = comment else { continue };
        let is_here = |message: &&str| {
            message.lines().any(|line| line.starts_with("  at ") && line.ends_with(&format!("/{name}.c:{number}")))
        };
        let message = text.split("\n\n").find(is_here).unwrap_or_else(|| panic!("nothing at line {number}:\n{text}"));
        assert_has(message, &facts.split(" | ").collect::<Vec<_>>());
        assert_eq!(message.contains("prove no cause"), verdict == "UNPROVEN", "{message}");
        marked += 1;
    }
    assert_eq!(lab.errors().len(), marked, "{text}");
}

#[test]
fn the_stand_in_driver_fails_only_when_told_to() {
    let (lab, program) = (Lab::stand_in(), legal_program("plain-launch"));
    lab.record(&[&program]).ok();
    assert_eq!(lab.errors().len(), 0);
    lab.record(&[&program, "-5"]).ok();
    assert_eq!(lab.errors()[0]["status"], -5);
}

#[test]
fn a_kernel_may_have_larger_groups_than_its_device_states() {
    let lab = Lab::stand_in();
    judge(&lab, "amd-group-size");
    assert_eq!(lab.errors()[0]["args"]["kernel"], "kernel#1");
}

#[test]
fn the_default_device_queue_is_retained_by_each_creation() {
    judge(&Lab::stand_in(), "default-device-queue");
}

#[test]
fn levels_of_a_mipmap_do_not_overlap() {
    judge(&Lab::stand_in(), "mip-copy");
}

#[test]
fn planes_take_their_sizes_from_their_image() {
    judge(&Lab::stand_in(), "nv12-planes");
}

#[test]
fn imported_memory_has_rules_of_its_own() {
    judge(&Lab::stand_in(), "imported-memory");
}

#[test]
fn a_cause_must_explain_the_status_that_the_driver_gave() {
    judge(&Lab::stand_in(), "other-status");
}

#[test]
fn a_format_that_the_device_lacks_is_not_called_undefined() {
    judge(&Lab::new(), "lacking-formats");
}

#[test]
fn pointers_that_the_driver_has_not_read_do_not_crash_the_tracer() {
    let lab = Lab::stand_in();
    lab.on_routes(&ROUTES, &[&legal_program("ignored-pointers")], |_| {
        assert_eq!(lab.errors().len(), 0);
        let signals = lab.calls(&["--function", "clEnqueueSignal*"]);
        assert_has(signals[1]["args"]["sema_payload_list"].as_str().unwrap(), &["unreadable"]);
    })
    .ok();
}

#[test]
fn only_a_version_that_the_device_has_told_can_forbid_a_call() {
    let causes = |version, extensions| {
        let lab = Lab::stand_in().with("STAND_IN_VERSION", version).with("STAND_IN_EXTENSIONS", extensions);
        lab.record(&[&legal_program("versions")]).ok();
        let errors = lab.errors();
        assert_eq!(errors.iter().filter(|error| error["kind"] == "failed").count(), 2);
        errors.iter().filter_map(|error| error["causes"][0]["text"].as_str()).collect::<Vec<_>>().join("\n")
    };
    let old = ["100 is not a multiple", "global_work_size[0] is 0", "no intermediate language"];
    assert_has(&causes("OpenCL 1.2 stand-in", ""), &old);
    assert!(!causes("OpenCL 1.2 stand-in", "?").contains(old[2]));
    assert_eq!(causes("OpenCL 2.1 stand-in", ""), "");
    assert_eq!(causes("", ""), "");
}

#[test]
fn a_command_buffers_state_is_named_by_its_revision() {
    let state = |lab: Lab| {
        lab.record(&[&legal_program("command-buffer-state")]).ok();
        lab.calls(&["--function", "clGetCommandBufferInfoKHR"])[0]["args"]["param_value"].clone()
    };
    assert_eq!(state(Lab::stand_in().with("STAND_IN_REVISION", "7")), "CL_COMMAND_BUFFER_STATE_PENDING_KHR");
    assert_eq!(state(Lab::stand_in().with("STAND_IN_REVISION", "8")), "CL_COMMAND_BUFFER_STATE_FINALIZED_KHR");
    assert_eq!(state(Lab::stand_in()), 2);
}

#[test]
fn help_for_a_missing_include_goes_by_where_the_file_is() {
    let (lab, program) = (Lab::new(), legal_program("include-folder"));
    fs::create_dir(lab.file("inc")).unwrap();
    fs::write(lab.file("inc/common.h"), "#define X 1\n").unwrap();
    let folder = lab.file("inc").display().to_string();
    for (options, help) in [
        (format!("-I\"{folder}\""), "keeps the quotes around the folder: try without them"),
        (format!("-I{folder}/other"), "add -I and the absolute path"),
        ("-I other".to_owned(), "a relative -I folder"),
    ] {
        lab.record(&[&program, &options]).ok();
        assert_has(&lab.read(&["errors"]).out, &[help]);
    }
}
