//! `log`, `report` and `errors`.

use std::collections::HashMap;
use std::fs;
use std::io::Write;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde_json::json;

use crate::support::*;

#[test]
fn errors_are_grouped_by_stack_in_order_with_inlined_frames() {
    let lab = Lab::new();
    lab.on_routes(&ROUTES, &[&program("inlined")], |_| {
        let errors = lab.errors();
        let groups: Vec<_> =
            errors.iter().map(|error| json!([error["name"], error["status"], error["count"]])).collect();
        assert_eq!(json!(groups), json!([["clFlush", -36, 3], ["clFinish", -36, 1], ["clFlush", -36, 1]]));
        let frames: Vec<_> = errors[0]["backtrace"]
            .as_array()
            .unwrap()
            .iter()
            .map(|frame| json!([frame["function"], frame["inlined"]]))
            .collect();
        assert_eq!(json!(frames), json!([["inner", true], ["outer", false], ["main", false]]));
        assert_eq!(errors[0]["backtrace"][0]["line"], marked_line("programs/inlined.c", "HERE"));
    });
}

#[test]
fn recorded_symbols_outlive_the_program_and_stale_ones_are_not_used() {
    for (route, keeps_symbols) in [(Route::Record, true), (Route::Preload, false)] {
        let lab = Lab::new();
        fs::copy(program("inlined"), lab.file("app")).unwrap();
        wait_until(|| lab.command(route, &["./app"]).status().is_ok_and(|status| status.success()));
        let before = lab.read(&["errors"]).out;
        fs::copy(program("pings"), lab.file("app")).unwrap();
        let after = lab.read(&["errors"]).out;
        assert_has(&before, &["inlined.c:"]);
        assert_eq!(
            (after == before, after.contains("has changed"), after.contains(".c:")),
            (keeps_symbols, !keeps_symbols, keeps_symbols)
        );
    }
}

#[test]
fn a_wait_list_is_recorded_as_it_was_before_the_driver_overwrote_it() {
    // PoCL aborts on this.
    let lab = Lab::scripted();
    lab.record(&[&program("event_alias")]).ok();
    let pairs: Vec<_> = lab
        .calls(&["--function", "clEnqueueMarker*"])
        .iter()
        .map(|call| json!([call["args"]["event_wait_list"], call["args"]["event"]]))
        .collect();
    assert_eq!(
        json!(pairs),
        json!([[null, "event#1"], [["event#1"], "event#2"], [["event#2"], "event#3"], [["event#3"], "event#4"]])
    );
}

#[test]
fn names_stay_apart_when_threads_reuse_addresses() {
    let lab = Lab::new();
    lab.record(&[&program("reuse_address")]).ok();
    let (mut latest, mut released) = (HashMap::new(), 0);
    for call in lab.calls(&["--function", "clCreateBuffer,clReleaseMemObject"]) {
        match call.get("result") {
            Some(name) => assert!(latest.insert(call["tid"].to_string(), name.clone()).is_none()),
            None => {
                assert_eq!(latest.remove(&call["tid"].to_string()).unwrap(), call["args"]["memobj"]);
                released += 1;
            }
        }
    }
    assert_eq!(released, 20_000);
}

#[test]
fn a_source_is_stored_once() {
    let lab = Lab::new();
    lab.run(Route::Preload, &[&program("same_source")]).ok();
    assert!(lab.file(Lab::TRACE).metadata().unwrap().len() < 400_000);
    let calls = lab.calls(&["--function", "clCreateProgramWithSource"]);
    let strings = &calls[49]["args"]["strings"];
    assert_eq!((strings[0].as_str().unwrap().len(), &strings[1]), (200_000, &json!("part 9")));
    assert_has(&lab.read(&["log"]).out, &["\"... (200000 bytes), \"part 9\"]"]);
}

#[test]
fn the_report_agrees_with_the_log_in_every_form() {
    let lab = Lab::new();
    lab.record(&[&program("pings"), "200"]).ok();
    let mut times: Vec<_> =
        named(&lab.calls(&[]), "clGetPlatformInfo").iter().map(|call| call["duration_ns"].as_u64().unwrap()).collect();
    times.sort();
    let total: u64 = times.iter().sum();
    let report = lab.read(&["report", "--json"]).json();
    for table in ["functions", "sites"] {
        let row = named(report[table].as_array().unwrap(), "clGetPlatformInfo")[0];
        let figures = ["count", "failures", "total_ns", "mean_ns", "median_ns", "p99_ns", "max_ns"]
            .map(|key| row[key].as_u64().unwrap());
        assert_eq!(figures, [200, 0, total, total / 200, times[99], times[197], times[199]]);
    }
    assert_has(
        &lab.read(&["report", "--csv"]).out,
        &["table,name,", "function,clGetPlatformInfo,,200,0,", &format!(",{total},")],
    );
    assert_has(&lab.read(&["report"]).out, &["201 OpenCL calls, 0 failed", "By call site", "hazard.h:"]);
}

#[test]
fn times_agree_with_the_wall_clock() {
    let lab = Lab::scripted();
    let (mut child, mut lines, _) = Lab::start(&mut lab.command(Route::Preload, &[&program("stepwise")]));
    let mut make_call = || {
        let before = Instant::now();
        writeln!(child.stdin.as_mut().unwrap(), "1").unwrap();
        assert_eq!(lines.next().unwrap(), "ok");
        before..Instant::now()
    };
    let first = make_call();
    std::thread::sleep(Duration::from_millis(500));
    let second = make_call();
    assert!(child.wait().unwrap().success());
    let starts: Vec<_> = lab.calls(&[]).iter().map(|call| call["start_ns"].as_u64().unwrap()).collect();
    let recorded = Duration::from_nanos(starts[starts.len() - 1] - starts[starts.len() - 2]);
    // The bounds hold however long either process was kept waiting. 1% is for the calibration of the clock.
    let bounds = (second.start - first.end).mul_f64(0.99)..(second.end - first.start).mul_f64(1.01);
    assert!(bounds.contains(&recorded), "{recorded:?} is not in {bounds:?}");
}

#[test]
fn filters_narrow_the_calls() {
    let lab = Lab::new();
    lab.record(&[&compile("../bench/callbench.c", "callbench", &["-lOpenCL"]), "arg", "10", "2"]).ok();
    let all = lab.calls(&[]);
    let worker = named(&all, "clSetKernelArg")[0];
    let count = |filters: &[&str]| lab.calls(filters).len();
    assert_eq!(count(&["--function", "clSet*", "--thread", &worker["tid"].to_string()]), 12);
    assert_eq!(count(&["--kernel", "bu*"]), 2 * 15);
    assert_eq!(lab.cltrace(&["log", Lab::TRACE, "--kernel", "other"]).ok().out, "");
    assert_eq!(
        (count(&["--process", &worker["pid"].to_string()]), count(&["--process", "1"]), count(&["--failed"])),
        (all.len(), 0, 0)
    );
    assert_eq!(
        count(&["--from", &format!("{}ns", all[2]["start_ns"]), "--to", &format!("{}ns", all[4]["start_ns"])]),
        2
    );
}

#[test]
fn a_closed_pipe_ends_a_reader_quietly() {
    let lab = Lab::new();
    lab.record(&[&program("pings"), "50000"]).ok();
    for flag in ["", "--json"] {
        let ran = lab
            .run(
                Route::Untraced,
                &["bash", "-o", "pipefail", "-c", &format!("{CLTRACE} log {flag} t.cltrace | head -1")],
            )
            .ok();
        assert_eq!((ran.out.lines().count(), ran.err.as_str()), (1, ""));
    }
}

#[test]
fn text_from_the_program_stays_text() {
    let lab = Lab::new().with("CLICOLOR_FORCE", "1");
    lab.record(&[&program("hostile_text"), "\x1b]0;owned\x07"]).ok();
    for command in [
        &["log"][..],
        &["log", "--json"],
        &["report"],
        &["report", "--json"],
        &["report", "--csv"],
        &["errors"],
        &["errors", "--json"],
    ] {
        let mut text = lab.read(command).out;
        for own_style in [
            "\x1b[0m",
            "\x1b[1m\x1b[31m",
            "\x1b[1m\x1b[33m",
            "\x1b[1m\x1b[36m",
            "\x1b[1m\x1b[34m",
            "\x1b[1m",
            "\x1b[2m",
            "\x1b[91m",
            "\x1b[94m",
        ] {
            text = text.replace(own_style, "");
        }
        assert!(!text.contains(|character: char| character.is_control() && character != '\n'), "{command:?}: {text:?}");
        assert!(!command.contains(&"--csv") || !text.contains(",=") && !text.contains(",\"="), "{command:?}: {text}");
    }
}

#[test]
fn long_work_shows_a_bar_on_a_terminal_and_nowhere_else() {
    let lab = Lab::new().with("TERM", "xterm");
    lab.record(&[&program("long_run"), "200000", "0"]).ok();
    // The first byte shows that the work has begun. It cannot end while the pipe is not read, so it takes long.
    let line = format!(
        "{CLTRACE} export {} --format json -o /dev/stdout | (head -c 1; sleep 0.6; cat) > /dev/null",
        Lab::TRACE
    );
    assert_has(&lab.run(Route::Untraced, &["script", "-qec", &line, "/dev/null"]).ok().out, &["reading ", "%, "]);
    assert_eq!(lab.run(Route::Untraced, &["sh", "-c", &line]).ok().err, "");
}

#[test]
fn the_html_export_reports_its_progress() {
    let lab = Lab::scripted();
    lab.record(&[&program("pings"), "200000"]).ok();
    let (trace, shares) = (cltrace::read::Trace::open(&[lab.file(Lab::TRACE)]).unwrap(), Mutex::new(Vec::new()));
    cltrace::view::snapshot::write(Vec::new(), &trace, &Default::default(), |share| shares.lock().push(share)).unwrap();
    let shares = shares.into_inner();
    assert!(shares.is_sorted() && shares[0] < 0.5 && (0.9..=1.0).contains(&shares[shares.len() - 1]), "{shares:?}");
}
