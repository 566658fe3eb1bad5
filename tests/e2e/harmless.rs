//! The tracer does the program no harm, whatever the state of its stack, its memory or its trace.

use std::fs;
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::*;

const PRELOADS: [Route; 2] = [Route::Record, Route::Preload];

fn lines(call: &Value) -> Vec<u64> {
    call["backtrace"].as_array().unwrap().iter().filter_map(|frame| frame["line"].as_u64()).collect()
}

#[test]
fn a_stack_is_taken_whatever_lies_on_it() {
    let lab = Lab::scripted();
    let line = |mark| marked_line("programs/scrambled.c", mark) as u64;
    let ran = lab.on_routes(&PRELOADS, &[&program("scrambled")], |_| {
        let calls = lab.calls(&["--failed"]);
        // The frames past a signal's are found too.
        assert!(lines(&calls[0]).contains(&line("RAISE")), "{}", calls[0]);
        assert_eq!(calls[1..].iter().filter(|call| lines(call).first() == Some(&line("BODY"))).count(), 4000);
    });
    assert_eq!(ran.ok().out, "4002\n");
}

#[test]
fn python_gives_its_lines_after_a_subinterpreter() {
    let (lab, script) = (Lab::scripted(), in_tests("programs/subinterpreter.py"));
    let others = std::env::var("CLTRACE_TEST_PYTHONS").unwrap_or_default();
    for python in ["/usr/bin/python3"].into_iter().chain(others.split_whitespace()) {
        assert_eq!(lab.record(&[python, script.to_str().unwrap()]).ok().out, "-30\n");
        assert!(
            lines(&lab.errors()[0]).contains(&(marked_line("programs/subinterpreter.py", "HERE") as u64)),
            "{python}"
        );
    }
}

#[test]
fn fork_handlers_may_call_and_may_wait_for_a_thread_that_calls() {
    let lab = Lab::scripted();
    let library = compile("programs/fork_handlers.c", "libhandlers.so", &["-DLIBRARY", "-shared", "-fPIC", "-lOpenCL"]);
    let program = compile("programs/fork_handlers.c", "fork_handlers", &[&library, "-lOpenCL"]);
    let ran = lab.on_routes(&ROUTES, &["timeout", "60", &program], |route| {
        let pings = lab.calls(&["--function", "clGetPlatformInfo"]);
        let of_parent = pings.iter().filter(|call| call["pid"] == pings[0]["pid"]).count();
        assert_eq!((of_parent, pings.len()), (300, 500), "{route:?}");
    });
    assert_eq!(ran.ok().out, "done\n");
}

#[test]
fn signal_handlers_neither_deadlock_nor_pile_up_mappings() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &["timeout", "60", &program("interrupted")], |_| assert!(lab.pings() > 1500)).ok();
}

#[test]
fn a_signal_handler_may_interrupt_the_tracers_malloc() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program("interrupted_malloc")], |_| assert!(lab.pings() > 4000)).ok();
}

#[test]
fn without_host_memory_only_the_recording_stops() {
    let (lab, program) = (Lab::new(), program("no_memory"));
    let (untraced, traced) = (lab.run(Route::Untraced, &[&program]).ok(), lab.record(&[&program]).ok());
    assert_eq!((traced.out.as_str(), untraced.out.as_str()), ("started\n-6\n", "started\n-6\n"));
    assert_has(&traced.err, &["cut short", "Cannot allocate memory"]);
}

#[test]
fn a_trace_that_is_truncated_or_deleted_stops_only_the_recording() {
    let (lab, program) = (Lab::scripted(), program("stepwise"));
    let harms: [fn(&std::path::Path); 3] = [
        |path| fs::write(path, "").unwrap(),
        |path| fs::write(path, "precious").unwrap(),
        |path| fs::remove_file(path).unwrap(),
    ];
    for (route, (number, harm)) in
        PRELOADS.into_iter().flat_map(|route| harms.into_iter().enumerate().map(move |harm| (route, harm)))
    {
        let (mut child, _output, _) = Lab::start(lab.command(route, &[&program]).stderr(Stdio::piped()));
        harm(&lab.file(Lab::TRACE));
        child.stdin.take().unwrap().write_all(b"100000\n").unwrap();
        let ran = Ran::from(child.wait_with_output().unwrap()).ok();
        assert_eq!(ran.err.lines().count(), 1, "{route:?} {number}: {ran:?}");
        assert!(!lab.cltrace(&["check", Lab::TRACE]).status.success());
        if number == 1 {
            assert_eq!(fs::read(lab.file(Lab::TRACE)).unwrap(), b"precious");
        }
        let _ = fs::remove_file(lab.file(Lab::TRACE));
    }
}

#[test]
fn the_programs_own_bus_errors_and_their_handler_are_as_untraced() {
    let lab = Lab::scripted();
    let ran = lab.on_routes(&PRELOADS, &[&program("bus_error")], |_| assert_eq!(lab.pings(), 1));
    assert_eq!((ran.status.signal(), ran.out.lines().count()), (Some(libc::SIGBUS), 3));
}

#[test]
fn a_panic_stops_only_the_recording_and_keeps_its_message() {
    let library = format!("{}/../quick/libcltrace_loader_shim.so", env!("CARGO_TARGET_TMPDIR"));
    assert!(fs::exists(&library).unwrap(), "scripts/test builds the library that can be made to panic");
    let lab = Lab::new();
    let ran = lab.command(Route::Preload, &[&program("panic")]).env("LD_PRELOAD", library).run().ok();
    assert_eq!((ran.out.as_str(), ran.err.lines().count()), ("done\n", 1), "{ran:?}");
    for text in [ran.err, lab.cltrace(&["errors", Lab::TRACE]).err] {
        assert_has(&text, &["cut short", "a bug in cltrace: it panicked at ", "a test has asked for this"]);
    }
}

#[test]
fn a_crash_inside_the_tracer_is_not_put_on_the_program() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "brittle");
    lab.record(&[&program("fates"), "fail"]);
    let text = lab.read(&["errors"]).out;
    assert_has(&text, &["error: crash inside cltrace, as it recorded clCreateContext", "run it untraced"]);
    lab.record(&[&program("fates"), "crash"]);
    assert_eq!(lab.errors()[0]["is_in_tracer"], json!(false));
}

#[test]
fn dlerror_keeps_the_programs_message() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("linker_error")], |_| assert_eq!(lab.errors().len(), 1));
    assert_has(&ran.out, &["libnope.so: cannot open", "no other"]);
}

#[test]
fn valgrind_finds_nothing() {
    let lab = Lab::scripted();
    let valgrind = ["valgrind", "-q", "--leak-check=full", "--error-exitcode=9"];
    // The linker's own reads of the loader's search path are reported untraced too.
    let quiet = format!("--suppressions={}", in_tests("programs/valgrind.supp").display());
    for words in [&[&program("pings"), "20000"][..], &[&program("fates"), "fail"]] {
        assert_eq!(lab.record(&[&valgrind[..], &[&quiet], words].concat()).ok().err, "");
    }
}

#[test]
fn each_driver_gives_its_own_answer_about_a_queue_without_profiling() {
    for (lab, answer) in [(Lab::new(), "-7\n"), (Lab::rusticl(), "0\n")] {
        let ran = lab.on_routes(&ROUTES, &[&program("unasked_times")], |_| assert_eq!(lab.count("clEnqueue*"), 1));
        assert_eq!(ran.out, answer);
    }
}

#[test]
fn rusticl_runs_programs_as_it_does_untraced() {
    let lab = Lab::rusticl();
    for name in ["pipeline", "profiling_hidden", "nested", "errno"] {
        lab.on_routes(&ROUTES, &[&program(name)], |_| assert!(lab.count("cl*") > 10, "{name}"));
    }
}

#[test]
fn plugins_in_a_scope_of_their_own_are_recorded_once() {
    let plugin = compile("programs/private_scope.c", "libprivate.so", &["-DPLUGIN", "-shared", "-fPIC", "-lOpenCL"]);
    let host = compile("programs/private_scope.c", "private_scope", &[]);
    for lab in [Lab::scripted(), Lab::scripted().with("LD_LIBRARY_PATH", &nvidia_loader())] {
        for scope in ["deep", "namespace"] {
            let ran = lab.on_routes(&PRELOADS, &[&host, scope, &plugin, "list"], |route| {
                assert_eq!(lab.count("clGetPlatformIDs"), 1, "{scope} {route:?}");
                assert_eq!(
                    (lab.count("clFinish"), &lab.report()["run"]["processes"]),
                    (1, &json!(1)),
                    "{scope} {route:?}"
                );
            });
            ran.ok();
            lab.record(&[&host, scope, "libOpenCL.so.1", "clGetPlatformIDs"]).ok();
            assert_eq!(lab.count("cl*"), 1, "{scope}");
        }
    }
    let lab = Lab::scripted().with("WORK_AT_ONCE", "1");
    lab.cltrace(&["check", "-o", Lab::TRACE, "--", &host, "deep", &plugin]).ok();
    let ran = lab.with("LD_LIBRARY_PATH", &nvidia_loader()).cltrace(&[
        "check",
        "-o",
        Lab::TRACE,
        "--",
        &host,
        "deep",
        &plugin,
    ]);
    assert_has(&ran.out, &["FAIL trace", "libprivate.so was opened with RTLD_DEEPBIND"]);
}

#[test]
fn a_program_under_oclgrind_is_recorded_once() {
    let lab = Lab::new();
    lab.record(&[&program("pipeline")]).ok();
    let expected = lab.count("cl*");
    lab.record(&["oclgrind", &program("pipeline")]).ok();
    assert_eq!(lab.count("cl*"), expected);
    assert_has(lab.report()["devices"][0].as_str().unwrap(), &["Oclgrind"]);
}
