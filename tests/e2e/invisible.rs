//! A traced program behaves as it does untraced, whatever it does around its calls.

use serde_json::json;

use crate::support::*;

#[test]
fn errno_is_left_alone() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("errno")], |_| assert_eq!(lab.pings(), 99_000));
    assert_eq!(ran.out, "changed 0 times\n");
}

#[test]
fn wild_pointers_are_labelled_and_never_followed() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("wild_pointers")], |_| {
        let calls = lab.calls(&["--failed"]);
        assert_eq!(calls.len(), 9);
        let launch = &calls[0]["args"];
        assert_eq!(launch["global_work_size"], json!([7, 8, 9]));
        assert_eq!(launch["global_work_offset"], "0xdead0000 (unreadable)");
        assert_eq!(launch["event"], "0xdead0000 (not written)");
        assert_eq!(calls[4]["args"]["strings"], json!(["0xdead0000 (unreadable)", "text"]));
        assert_has(&lab.read(&["errors"]).out, &["clSVMAlloc returned NULL"]);
    });
    ran.ok();
}

#[test]
fn a_sandbox_that_forbids_the_safe_read_costs_only_the_inputs_of_failures() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program("seccomp")], |_| {
        let calls = lab.calls(&[]);
        assert_eq!(
            named(&calls, "clCreateProgramWithSource")[0]["args"]["strings"],
            json!(["kernel void sandboxed() {}"])
        );
        assert_has(calls.last().unwrap()["args"]["options"].as_str().unwrap(), &["(unread)"]);
    });
}

#[test]
fn calls_from_callbacks_nest() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program("nested")], |_| {
        assert_eq!((lab.pings(), lab.count("clReleaseMemObject"), lab.errors().len()), (100_003, 4, 0));
        let calls = lab.calls(&["--function", "clReleaseMemObject"]);
        assert_eq!([0, 1].map(|index| &calls[index]["args"]["memobj"]), ["buffer#1", "buffer#2"]);
        let end =
            |index: usize| calls[index]["start_ns"].as_u64().unwrap() + calls[index]["duration_ns"].as_u64().unwrap();
        assert!(end(1) <= end(0));
    });
}

#[test]
fn callbacks_may_leave_by_longjmp_or_an_exception() {
    let lab = Lab::new();
    for program in [program("long_jump"), compile("programs/throw.cpp", "throw", &["-lOpenCL"])] {
        let ran = lab.on_routes(&ROUTES, &[&program], |_| {
            assert_eq!(lab.pings(), 5000);
            assert_has(&lab.read(&["log", "--failed"]).out, &["clReleaseMemObject(memobj=buffer#1) did not return"]);
        });
        ran.ok();
    }
}

#[test]
fn a_signal_handler_may_call_in_the_middle_of_a_call() {
    let lab = Lab::scripted();
    for route in [Route::Preload, Route::Layer, Route::Record] {
        let made: u64 = lab.run(route, &[&program("signal_handler")]).ok().out.trim().parse().unwrap();
        assert_eq!((lab.pings(), lab.errors().len()), (made, 0), "{route:?}");
    }
}

#[test]
fn address_sanitizer_starts_and_finds_no_leak() {
    let lab = Lab::scripted();
    let program = compile("programs/pings.c", "pings-asan", &["-fsanitize=address", "-lOpenCL"]);
    // Newer kernels randomise more address bits than GCC 12's runtime can bear.
    lab.on_routes(&ROUTES, &["setarch", "-R", &program, "50000"], |_| assert_eq!(lab.pings(), 50_000)).ok();
}

#[test]
fn signal_dispositions_masks_and_descriptors_are_inherited_as_they_were() {
    let lab = Lab::new();
    let show = "sh -c 'grep ^Sig[BI] /proc/self/status; ls /proc/self/fd'";
    let script =
        |launcher: &str| format!("exec env --ignore-signal=PIPE,HUP --block-signal=USR1 {launcher} {show} 7</dev/null");
    let [untraced, traced] = ["", &format!("{CLTRACE} record -q --")]
        .map(|launcher| lab.run(Route::Untraced, &["sh", "-c", &script(launcher)]));
    assert_eq!(traced.seen(), untraced.ok().seen());
}

#[test]
fn a_driver_that_writes_to_the_event_of_a_failed_command_does_not_crash_on_the_tracers() {
    for lab in [Lab::new(), Lab::scripted().with("SCRIPTED_DEVICE", "plain")] {
        let ran = lab.on_routes(&ROUTES, &[&program("failed_copy")], |_| assert_eq!(lab.errors()[0]["status"], -8));
        assert_eq!(ran.out, "-8\n");
    }
}
