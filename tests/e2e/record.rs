//! `cltrace record` as a launcher.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Stdio;

use crate::support::*;

#[test]
fn the_summary_shows_failures_the_top_functions_and_what_to_run_next() {
    let lab = Lab::new();
    let ran = lab.cltrace(&["record", &program("inlined")]).ok();
    assert_eq!(ran.out, "");
    assert_has(
        &ran.err,
        &[
            "clFlush failed with CL_INVALID_COMMAND_QUEUE (-36), 3 times",
            "by time",
            "by count",
            "cltrace errors inlined.cltrace",
        ],
    );
}

#[test]
fn default_names_never_overwrite_and_traces_are_private() {
    let lab = Lab::new().with("SECRET_TOKEN", "hunter2");
    for _ in 0..2 {
        lab.cltrace(&["record", "-q", "--", &program("pings")]).ok();
    }
    lab.run(Route::Preload, &[&program("pings")]).ok();
    assert_eq!(lab.files(), ["pings.1.cltrace", "pings.cltrace", Lab::TRACE]);
    assert!(lab.files().iter().all(|name| lab.file(name).metadata().unwrap().permissions().mode() & 0o777 == 0o600));
    assert!(memchr::memmem::find(&fs::read(lab.file(Lab::TRACE)).unwrap(), b"hunter2").is_none());
}

#[test]
fn an_output_replaces_only_a_trace_and_only_for_a_program_that_exists() {
    let (lab, pings) = (Lab::new(), program("pings"));
    lab.record(&[&pings, "1"]).ok();
    lab.record(&[&pings, "2"]).ok();
    let missing = lab.record(&["./no-such-program"]);
    assert_eq!(
        (missing.status.code(), missing.err.as_str()),
        (Some(127), "cltrace: error: cannot run ./no-such-program: not found\n")
    );
    assert_eq!(lab.pings(), 2);

    fs::write(lab.file("main.c"), "precious").unwrap();
    let refused = lab.cltrace(&["record", "-o", "main.c", "--", &pings]);
    assert_eq!((refused.status.code(), fs::read(lab.file("main.c")).unwrap()), (Some(2), b"precious".to_vec()));
    assert_eq!(lab.record(&["./main.c"]).status.code(), Some(126));
}

#[test]
fn a_signal_reaches_the_program_once_whether_sent_to_the_launcher_or_the_group() {
    let lab = Lab::new();
    let (mut record, mut lines, _) =
        Lab::start(lab.command(Route::Record, &[&program("count_signals")]).process_group(0));
    let launcher = record.id() as i32;
    for pid in [launcher, -launcher, launcher, -launcher] {
        kill(pid, libc::SIGINT);
        assert_eq!(lines.next().unwrap(), "signal");
        // The launcher tells a signal to the group by its idle child, which it then replaces with a new one.
        wait_until(|| {
            let children = fs::read_to_string(format!("/proc/{launcher}/task/{launcher}/children")).unwrap();
            let status = |pid| fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
            children.split_whitespace().all(|pid| status(pid).contains("ShdPnd:\t0000000000000000"))
        });
    }
    drop(record.stdin.take());
    assert_eq!(record.wait().unwrap().code(), Some(4));
}

#[test]
fn log_and_follow_print_calls_while_the_program_runs() {
    let lab = Lab::new();
    let words = [CLTRACE, "record", "-q", "--log", "-o", Lab::TRACE, "--", &program("stepwise")];
    let (mut record, _output, _) = Lab::start(lab.command(Route::Untraced, &words).stderr(Stdio::piped()));
    let mut logged = BufReader::new(record.stderr.take().unwrap()).lines().map(Result::unwrap);
    let (mut follower, mut followed, first) =
        Lab::start(&mut lab.command(Route::Untraced, &[CLTRACE, "log", "--follow", Lab::TRACE]));
    assert_has(&first, &["clGetPlatformIDs"]);
    assert_has(&logged.next().unwrap(), &["clGetPlatformIDs"]);
    for count in [1, 2, 30_000, 5] {
        if count > 1 {
            writeln!(record.stdin.as_mut().unwrap(), "{count}").unwrap();
        }
        for number in 0..count {
            for line in [logged.next().unwrap(), followed.next().unwrap()] {
                assert_has(&line, &[&format!("param_value_size={number},"), "CL_SUCCESS"]);
            }
        }
    }
    drop(record.stdin.take());
    assert_eq!((logged.next(), followed.next()), (None, None));
    assert!(record.wait().unwrap().success() && follower.wait().unwrap().success());
}

#[test]
fn backtrace_adds_stacks_to_calls_that_succeed() {
    let lab = Lab::new();
    lab.cltrace(&["record", "-o", Lab::TRACE, "--backtrace", "clCreate*", "--", &program("inlined")]).ok();
    let calls = lab.calls(&[]);
    assert_eq!(named(&calls, "clCreateBuffer")[0]["backtrace"][1]["function"], "main");
    assert!(named(&calls, "clReleaseMemObject")[0].get("backtrace").is_none());

    let misspelt = lab.cltrace(&["record", "--backtrace", "clCreateBufer", "--", "true"]);
    assert_eq!(misspelt.status.code(), Some(2));
    assert_has(&misspelt.err, &["the nearest is clCreateBuffer"]);
}

#[test]
fn the_library_avoids_folders_that_the_linker_or_the_user_cannot_trust() {
    let lab = Lab::new();
    let (spaced, shared, good) = (lab.path("a b"), lab.path("shared"), lab.path("run"));
    fs::create_dir_all(shared.join(".cache/cltrace")).unwrap();
    fs::set_permissions(shared.join(".cache/cltrace"), PermissionsExt::from_mode(0o777)).unwrap();
    let lab = lab
        .with("XDG_CACHE_HOME", spaced.to_str().unwrap())
        .with("HOME", shared.to_str().unwrap())
        .with("XDG_RUNTIME_DIR", good.to_str().unwrap());
    assert!(lab.library().starts_with(good.to_str().unwrap()));
    let (library, whole) = (lab.library(), fs::read(lab.library()).unwrap());
    let mut flipped = whole.clone();
    flipped[whole.len() / 2] ^= 1;
    fs::write(&library, flipped).unwrap();
    assert!(fs::read(lab.library()).unwrap() == whole);
    fs::write(&library, "spoilt").unwrap();
    lab.record(&[&program("pings")]).ok();
    assert_eq!(lab.pings(), 5000);
}
