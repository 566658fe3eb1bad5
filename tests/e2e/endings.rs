//! However a program ends, every call that returned is in the trace, and one in flight is named.

use std::fs;
use std::io::Write;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::time::Duration;

use cltrace::read::Trace;
use cltrace::walk::filter::Filter;
use cltrace::walk::{EachCall, Step, Walk};
use serde_json::json;

use crate::support::*;

#[track_caller]
fn holds_all_pings(name: &str, pings: u64) -> Ran {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program(name)], |route| assert_eq!(lab.pings(), pings, "{route:?}"))
}

#[test]
fn abort() {
    assert_eq!(holds_all_pings("abort", 5000).status.signal(), Some(libc::SIGABRT));
}

#[test]
fn exit_without_handlers() {
    assert_eq!(holds_all_pings("quick_exit", 5000).status.code(), Some(3));
}

#[test]
fn exit_handlers_and_destructors() {
    holds_all_pings("at_exit", 5000).ok();
}

#[test]
fn thread_destructors() {
    holds_all_pings("thread_destructor", 5000).ok();
}

#[test]
fn main_ends_with_pthread_exit() {
    let lab = Lab::scripted();
    let ran = lab.on_routes(&ROUTES, &[&program("main_thread_exit")], |_| assert_eq!(lab.pings(), 300_000));
    assert_eq!(ran.ok().out, "flushed at exit\n");
}

#[test]
fn thousands_of_short_threads_share_a_few_blocks() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program("short_threads")], |_| {
        let mut tids: Vec<_> =
            named(&lab.calls(&[]), "clGetPlatformInfo").iter().map(|call| call["tid"].as_u64()).collect();
        assert_eq!(tids.len(), 8000);
        tids.sort();
        assert!(tids.chunk_by(|a, b| a == b).all(|same| same.len() == 2));
        assert!(lab.file(Lab::TRACE).metadata().unwrap().len() < 1 << 20);
    });
}

#[test]
fn closing_all_descriptors_loses_nothing_and_touches_no_file() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("close_all")], |_| {
        assert_eq!(lab.pings(), 500_000);
        assert_eq!(fs::read(lab.file("own.txt")).unwrap(), b"");
    });
    ran.ok();
}

#[test]
fn a_crash_in_the_driver_names_the_call() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("segfault")], |_| {
        assert_eq!(lab.pings(), 5000);
        let error = &lab.errors()[0];
        assert_eq!((&error["kind"], &error["name"]), (&json!("in_flight"), &json!("clCreateProgramWithSource")));
        assert_eq!(error["args"]["strings"], json!(["0x76206c656e72656b (unreadable)"]));
        assert_eq!(error["backtrace"][0]["line"], marked_line("programs/segfault.c", "HERE"));
    });
    assert_eq!(ran.status.signal(), Some(libc::SIGSEGV));
}

#[track_caller]
fn assert_hung_in_the_wait(lab: &Lab) {
    assert_eq!(lab.pings(), 5000);
    let error = &lab.errors()[0];
    assert_eq!((&error["name"], &error["args"]["event_list"]), (&json!("clWaitForEvents"), &json!(["event#1"])));
    assert_eq!(error["backtrace"][0]["line"], marked_line("programs/hang.c", "HERE"));
}

fn wait_for_the_hang(lab: &Lab) {
    wait_until(|| lab.cltrace(&["log", "--failed", Lab::TRACE]).out.contains("clWaitForEvents"));
}

#[test]
fn sigkill_of_the_program_the_launcher_or_the_group() {
    for victim in ["program", "launcher", "group"] {
        let lab = Lab::new();
        let (mut record, mut rest, first) =
            Lab::start(lab.command(Route::Record, &[&program("hang")]).process_group(0));
        wait_for_the_hang(&lab);
        let launcher = record.id() as i32;
        let pid = match victim {
            "program" => first.strip_prefix("waiting ").unwrap().parse().unwrap(),
            "launcher" => launcher,
            _ => -launcher,
        };
        kill(pid, libc::SIGKILL);
        assert_eq!((record.wait().unwrap().signal(), rest.next()), (Some(libc::SIGKILL), None));
        assert_hung_in_the_wait(&lab);
    }
}

#[test]
fn ctrl_c_on_a_terminal() {
    let lab = Lab::new();
    let line = format!("test -t 0 && exec {CLTRACE} record -o t.cltrace -- {}", program("hang"));
    let (mut terminal, screen, _) =
        Lab::start(&mut lab.command(Route::Untraced, &["script", "-qec", &line, "/dev/null"]));
    wait_for_the_hang(&lab);
    terminal.stdin.as_mut().unwrap().write_all(b"\x03").unwrap();
    assert_has(&screen.collect::<String>(), &["killed by signal 2", "clWaitForEvents did not return"]);
    assert_eq!(terminal.wait().unwrap().code(), Some(130));
    assert_hung_in_the_wait(&lab);
}

#[test]
fn timeout_ends_the_whole_tree() {
    let lab = Lab::new();
    let script = format!("{} stubborn; echo unreached", program("hang"));
    let ran = lab.cltrace(&["record", "-o", Lab::TRACE, "--timeout", "2", "--", "sh", "-c", &script]);
    assert_eq!(ran.status.code(), Some(124));
    assert_has(&ran.err, &["stopped by --timeout", "clWaitForEvents did not return"]);
    assert!(!ran.out.contains("unreached") && !ran.err.contains("still running"), "{ran:?}");
    assert_hung_in_the_wait(&lab);
}

#[test]
fn kills_at_random_moments_lose_and_repeat_nothing() {
    let (lab, program) = (Lab::scripted(), program("counted_threads"));
    let mut command = lab.command(Route::Preload, &[&program]);
    let rounds = std::env::var("CLTRACE_TEST_KILLS").map_or(100, |rounds| rounds.parse().unwrap());
    for round in 0..rounds {
        let (mut child, ..) = Lab::start(&mut command);
        std::thread::sleep(Duration::from_micros(round * 7919 % 8000));
        child.kill().and_then(|()| child.wait()).unwrap();

        let trace = Trace::open(&[lab.file(Lab::TRACE)]).unwrap();
        let mut returned = std::collections::HashMap::new();
        let walk = Walk::new(&Filter::default()).all(
            &trace,
            &mut EachCall(|call: &Step| {
                if let Some(number) = call.arg("param_value_size") {
                    let count = returned.entry(u64::from(call.thread.tid)).or_insert(0);
                    assert_eq!(number, *count, "round {round}");
                    *count += u64::from(call.succeeded());
                }
                Ok(())
            }),
        );
        assert!(walk.is_ok() && trace.notices().is_empty(), "round {round}: {:?}", trace.notices());
        let counts = fs::read(lab.file("counts")).unwrap();
        assert!(!counts.is_empty(), "round {round}");
        for thread in counts.chunks(16) {
            let [counted, tid] = [0, 8].map(|at| u64::from_le_bytes(thread[at..at + 8].try_into().unwrap()));
            let traced = returned.get(&tid).copied().unwrap_or(0);
            assert!(traced == counted || traced == counted + 1, "round {round}: {traced} of {counted}");
        }
        fs::remove_file(lab.file(Lab::TRACE)).unwrap();
    }
}

/// Runs two programs after `setup`, in a shell that has its own mounts.
fn assert_cut_short(setup: &str, reason: &str) {
    let (lab, pings) = (Lab::scripted(), program("pings"));
    let both = format!("sh -c '{pings} 900000 && {pings} 900000 7'");
    let preload = format!("LD_PRELOAD={} CLTRACE_OUTPUT=small/t.cltrace", lab.library());
    for launcher in [format!("{CLTRACE} record -q -o small/t.cltrace --"), preload] {
        let script = format!("rm -rf small; mkdir small; {setup}; {launcher} {both}; echo $?; cp small/t.cltrace .");
        let ran = lab.run(Route::Untraced, &["unshare", "-rm", "bash", "-c", &script]);
        assert_eq!((ran.out.as_str(), ran.err.lines().count()), ("done\ndone\n7\n", 1), "{ran:?}");
        assert_has(&ran.err, &["cut short", reason]);

        let report = lab.cltrace(&["report", "--json", Lab::TRACE]).ok();
        assert_has(&report.err, &["cut short", reason]);
        assert!((20_000..900_000).contains(&report.json()["calls"].as_u64().unwrap()), "{report:?}");
    }
}

#[test]
fn a_full_disk_stops_only_the_recording() {
    assert_cut_short("mount -t tmpfs -o size=512k none small", "No space left");
}

#[test]
fn a_size_limit_stops_only_the_recording() {
    assert_cut_short("ulimit -f 512", "File too large");
}

#[test]
fn an_unwritable_path_stops_only_the_recording() {
    let (lab, pings) = (Lab::new(), program("pings"));
    for path in ["/proc/nowhere/t.cltrace", "/dev/null"] {
        let recorded = lab.cltrace(&["record", "-o", path, "--", &pings, "9", "7"]);
        let preloaded = lab.command(Route::Preload, &[&pings, "9", "7"]).env("CLTRACE_OUTPUT", path).run();
        for ran in [recorded, preloaded] {
            assert_eq!(
                (ran.status.code(), ran.out.as_str(), ran.err.lines().count()),
                (Some(7), "done\n", 1),
                "{ran:?}"
            );
            assert_has(&ran.err, &["cannot write", path]);
        }
    }
}

#[test]
fn the_message_never_lands_in_a_file_that_took_stderrs_place() {
    let lab = Lab::scripted();
    let script = format!("ulimit -f 512; exec {}", program("close_all"));
    assert_eq!(lab.run(Route::Preload, &["bash", "-c", &script]).ok().err, "");
    assert_eq!(fs::read(lab.file("own.txt")).unwrap(), b"");
    assert_has(&lab.cltrace(&["report", Lab::TRACE]).err, &["cut short"]);
}

#[test]
fn a_trace_that_is_renamed_goes_on_growing() {
    let lab = Lab::new();
    let (mut child, _output, _) =
        Lab::start(lab.command(Route::Preload, &[&program("stepwise")]).env("CLTRACE_OUTPUT", "first"));
    fs::rename(lab.file("first"), lab.file(Lab::TRACE)).unwrap();
    child.stdin.take().unwrap().write_all(b"100000\n").unwrap();
    child.wait().unwrap();
    assert_eq!(lab.pings(), 100_001);
}

#[test]
fn large_pages_lose_nothing_and_their_trace_opens_anywhere() {
    for size in [16 << 10, 64 << 10] {
        let flags = ["-shared", "-fPIC", &format!("-DPAGE={size}")];
        let pages = compile("programs/large_pages.c", &format!("libpages-{size}.so"), &flags);
        let lab = Lab::scripted();
        let words = ["sh", "-c", &format!("{0} 30000 && {0} 20000", program("pings"))];
        let preload = format!("{}:{pages}", lab.library());
        assert_eq!(lab.command(Route::Preload, &words).env("LD_PRELOAD", preload).run().ok().err, "");
        assert_eq!(lab.pings(), 50000);
        let trace = fs::read(lab.file(Lab::TRACE)).unwrap();
        assert_eq!(memchr::memmem::find(&trace, &cltrace_schema::format::block::MARKER), Some(size));
    }
}
