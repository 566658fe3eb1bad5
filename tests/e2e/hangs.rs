//! A run that was stopped is explained, also when no call was in flight.

use serde_json::json;

use crate::support::*;

/// The text of `errors` for a run that is stopped once it says that it is stuck.
fn stopped(lab: &Lab, reason: &str) -> String {
    let (mut record, ..) = Lab::start(&mut lab.command(Route::Record, &[&program("stuck"), reason]));
    if reason == "long-list" {
        wait_until(|| lab.cltrace(&["log", "--failed", Lab::TRACE]).out.contains("clWaitForEvents"));
    }
    kill(record.id() as i32, libc::SIGTERM);
    record.wait().unwrap();
    assert_eq!(lab.cltrace(&["check", Lab::TRACE]).status.code(), Some(1));
    lab.read(&["errors"]).out
}

#[test]
fn a_poll_that_cannot_finish_gets_its_cause() {
    let line = format!("stuck.c:{}", marked_line("programs/stuck.c", "POLL"));
    for lab in [Lab::new(), Lab::rusticl()] {
        let text = stopped(&lab, "user-event");
        assert_has(
            &text,
            &[
                "error: clGetEventInfo kept polling event#2, which never completed",
                "waits for event#1, a user event",
                &line,
            ],
        );
        assert_has(
            &stopped(&lab, "failed"),
            &["kept polling event#1, which never completed", "event#1 has failed with CL_OUT_OF_RESOURCES"],
        );
    }
    assert_has(&stopped(&Lab::rusticl(), "unflushed"), &["is still CL_QUEUED and was never flushed", "call clFlush"]);
}

#[test]
fn a_sleeping_program_gets_its_last_calls_and_no_cause_that_is_not_proven() {
    let lab = Lab::new();
    let text = stopped(&lab, "callback");
    assert_has(&text, &["between OpenCL calls", "the last call was made by clSetEventCallback", "waits for event#1"]);
    assert_eq!(lab.errors()[0]["causes"], json!([]));

    let text = stopped(&lab, "finished");
    assert_has(&text, &["was killed by signal 15", "the last call was made by clFinish"]);
    assert!(!text.contains("polled") && !text.contains("user event") && !text.contains("unfinished"), "{text}");
}

#[test]
fn the_one_unset_event_of_a_long_list_is_named() {
    let text = stopped(&Lab::new(), "long-list");
    assert_has(&text, &["waits for event#502 (event 501 of 600 in the list)"]);
    assert!(text.lines().all(|line| line.len() < 500), "{text}");
}

#[test]
fn what_a_running_program_is_doing_is_no_error() {
    let lab = Lab::new();
    let (mut record, ..) = Lab::start(&mut lab.command(Route::Record, &[&program("stuck"), "user-event"]));
    let text = lab.read(&["errors"]).out;
    assert_has(&text, &["warning: clGetEventInfo ", "0 errors and 1 warning in what was seen (running)"]);
    assert_has(&lab.read(&["leaks"]).out, &["still held in what was seen (running)"]);
    assert_eq!(lab.read(&["leaks", "--json"]).json()["leaks"], json!([]));
    assert_has(&lab.cltrace(&["check", Lab::TRACE]).out, &["FAIL trace: the trace is still growing"]);
    kill(record.id() as i32, libc::SIGTERM);
    record.wait().unwrap();

    let (mut record, ..) = Lab::start(&mut lab.command(Route::Record, &[&program("busy")]));
    wait_until(|| lab.cltrace(&["log", "--failed", Lab::TRACE]).out.contains("clFinish"));
    let json = lab.read(&["errors", "--json"]).json();
    assert_eq!((&json["errors"], &json["running"][0]["name"]), (&json!([]), &json!("clFinish")));
    drop(record.stdin.take());
    assert!(record.wait().unwrap().success());
}

#[test]
fn commands_that_the_program_saw_finish_are_timed_and_not_blamed() {
    let lab = Lab::new();
    for how in ["callback", "poll"] {
        for (timing, timed) in [("on", 30), ("off", 0)] {
            lab.command(Route::Record, &[&program("unwaited"), how]).env("CLTRACE_DEVICE_TIMING", timing).run();
            assert_eq!(lab.report()["commands"]["timed"], timed, "{how}");
            assert_has(&lab.read(&["errors"]).out, &["crash between OpenCL calls", "no command was unfinished"]);
        }
    }
}

#[test]
fn every_launch_since_the_last_good_wait_is_a_suspect_of_a_late_fault() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "late");
    lab.record(&[&program("late_fault")]).ok();
    let text = lab.read(&["errors"]).out;
    let suspect = |name| format!("a suspect, since no wait for it has succeeded: kernel \"{name}\"");
    assert_has(&text, &["clFinish failed with CL_OUT_OF_RESOURCES", &suspect("first"), &suspect("second")]);
    // The scripted driver does not describe its kernels, so they count as unread. That remark accuses none of them.
    assert!(!text.replace("hazards may be missed in kernel \"innocent\"", "").contains("innocent"), "{text}");
}

#[test]
fn host_memory_of_another_context_does_not_fill_the_device() {
    let lab = Lab::stand_in();
    lab.record(&[&program("host_usm")]).ok();
    let errors = lab.errors();
    assert_eq!((errors.len(), &errors[0]["name"], &errors[0]["causes"]), (1, &json!("clFinish"), &json!([])));
    assert_eq!(lab.report()["peak_memory_bytes"], 0);
}
