//! The viewer in Chromium and Firefox, served and as one file. `browser/scenarios/` has the clicks.

mod browsers;

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;

use browsers::{Running, drive_in_both_browsers, drive_served_and_exported, export, serve};
use cltrace::present::table::percent;
use cltrace::units::{Bytes, Nanos};
use cltrace::walk::filter::Filter;
use serde_json::{Value, json};

use crate::support::*;

const CASE_FLAGS: [&str; 2] = ["-DCL_TARGET_OPENCL_VERSION=300", "-lOpenCL"];

fn recorded(words: &[&str]) -> Lab {
    let lab = Lab::new();
    lab.record(words);
    lab
}

fn browser_program(name: &str) -> String {
    compile(&format!("browser/{name}.c"), &format!("browser-{name}"), &["-lOpenCL"])
}

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

#[test]
fn failures_are_easy_to_reach_and_filters_to_type() {
    let lab = recorded(&[&program("pipeline"), "failure"]);
    let hint = "no OpenCL function matches; the nearest is clFinish";
    assert_has(&lab.cltrace(&["log", "--function", "clFinsih", Lab::TRACE]).err, &[hint]);
    drive_served_and_exported(&lab, &[], &["failure", "triangles", "typing"], &json!({"hint": hint}));
    let (_server, url) = serve(&lab, &[]);
    drive_in_both_browsers(&url, "slowAnswers", &Value::Null);
}

#[test]
fn an_export_opens_in_a_sandbox_and_says_when_it_is_cut() {
    let lab = recorded(&[&program("pipeline"), "failure"]);
    let url = export(&lab, &[]);
    ["sandboxed", "cutFile"].iter().for_each(|scenario| drive_in_both_browsers(&url, scenario, &Value::Null));
}

#[test]
fn the_timeline_moves_and_the_tables_lead_to_their_launches() {
    let lab = recorded(&[&program("graph")]);
    let longest = Nanos(number(&lab.report()["kernels"][0]["max_ns"])).to_string();
    drive_served_and_exported(&lab, &[], &["moving", "tables"], &json!({"longest": longest}));
}

#[test]
fn totals_colours_and_tooltips_agree_with_the_calls() {
    let lab = recorded(&[&browser_program("frames")]);
    let waits = lab.calls(&["--function", "clFinish"]);
    let inside = |wait: &Value| number(&wait["start_ns"]) + number(&wait["duration_ns"]) / 2;
    let report = |from: u64, to: u64| {
        lab.read(&["report", "--json", &format!("--from={from}ns"), &format!("--to={to}ns")]).json()
    };

    let (from, to) = (inside(&waits[10]), inside(&waits[20]));
    let part = report(from, to);
    let row = |row: &Value| json!([row["name"], row["count"], Nanos(number(&row["total_ns"])).to_string()]);
    let rows: Vec<_> = list(&part["functions"]).iter().chain(list(&part["kernels"])).map(row).collect();
    let facts = json!({"from": from, "to": to, "rows": rows, "calls": part["calls"]});
    drive_served_and_exported(&lab, &[], &["totals", "merged"], &facts);

    let (from, to) = (inside(&waits[1]), inside(&waits[1499]));
    let part = report(from, to);
    let share = |name: &str| number(&named(list(&part["functions"]), name)[0]["total_ns"]) as f64 / (to - from) as f64;
    let facts = json!({"from": from, "to": to, "transfers": share("clEnqueueWriteBuffer"), "waits": share("clFinish")});
    drive_served_and_exported(&lab, &[], &["proportions"], &facts);
}

#[test]
fn the_page_rounds_times_sizes_and_shares_as_the_command_does() {
    let values: Vec<u64> = [1, 1000, 1024].into_iter().flat_map(|scale| (0..12_000).map(move |n| n * scale)).collect();
    let lab = Lab::new();
    fs::write(lab.file("values.json"), json!(values).to_string()).unwrap();
    let script = "const { time, bytes, percent } = await import(process.argv[1]);
        const values = JSON.parse((await import('fs')).readFileSync(process.argv[2]));
        console.log(values.map((value) => `${time(value)}, ${bytes(value)}, ${percent(value / 8000)}`).join('\\n'));";
    let [format, list] = [in_tests("../viewer/format.js"), lab.file("values.json")].map(|it| it.display().to_string());
    let shown = lab.run(Route::Untraced, &["node", "--input-type=module", "-e", script, &format, &list]).ok().out;
    assert_eq!(shown.lines().count(), values.len());
    for (line, value) in shown.lines().zip(values) {
        let share = percent(value as f64 / 8000.0);
        assert_eq!(line.replace('µ', "u"), format!("{}, {}, {share}", Nanos(value), Bytes(value)), "{value}");
    }
}

#[test]
fn a_troubled_run_is_shown_whole_and_the_user_keeps_their_place() {
    let lab = Lab::new();
    let (child, ..) = Lab::start(lab.command(Route::Record, &[&browser_program("troubles")]).stderr(Stdio::null()));
    let mut hanging = Running(child);
    wait_until(|| lab.cltrace(&["log", Lab::TRACE]).out.contains("clWaitForEvents"));
    kill(hanging.0.id() as i32, libc::SIGTERM);
    hanging.0.wait().unwrap();
    let scenarios =
        ["hangFirst", "rebuilt", "waitList", "manyPrograms", "restored", "back", "linksKeepTheView", "narrow"];
    drive_served_and_exported(&lab, &[], &scenarios, &Value::Null);
    let starts: Vec<_> = lab.calls(&[]).iter().map(|call| call["start_ns"].clone()).collect();
    let (_server, url) = serve(&lab, &[]);
    drive_in_both_browsers(&url, "holdingDown", &json!({"starts": starts}));
}

#[test]
fn a_trace_from_a_gpu_shows_its_failed_build_its_callers_and_what_was_sampled() {
    let lab = Lab::new();
    fs::copy(in_tests("browser/gpu.cltrace"), lab.file(Lab::TRACE)).unwrap();
    let launches = lab.calls(&["--function", "clEnqueueNDRangeKernel", "--kernel", "spread"]);
    let (from, to) = (&launches[150]["start_ns"], &launches[650]["start_ns"]);
    let report = lab.read(&["report", "--json", &format!("--from={from}ns"), &format!("--to={to}ns")]).json();
    let facts = json!({"from": from, "to": to, "total": Nanos(number(&report["kernels"][0]["total_ns"])).to_string()});
    drive_served_and_exported(&lab, &[], &["failedBuild", "callers", "sampled", "readsAndWrites"], &facts);
}

#[test]
fn a_hazard_joins_its_two_commands() {
    let lab = recorded(&[&compile("hazards/queues-no-dependency.c", "browser-race", &CASE_FLAGS)]);
    drive_served_and_exported(&lab, &[], &["hazard"], &json!({"help": lab.errors()[0]["causes"][0]["help"]}));
}

#[test]
fn a_history_goes_on_after_the_release() {
    let lab = recorded(&[&compile("cases/buffer-used-after-release.c", "browser-used-after-release", &CASE_FLAGS)]);
    drive_served_and_exported(&lab, &[], &["usedAfterRelease"], &Value::Null);
}

#[test]
fn an_export_that_leaves_calls_out_keeps_all_that_it_links_to() {
    let lab = Lab::new();
    lab.record_with(&["--build-options=-w"], &[&browser_program("middle")]).ok();
    drive_in_both_browsers(&export(&lab, &[]), "everyLink", &json!({"calls": lab.report()["calls"]}));
    assert!(lab.file("run.html").metadata().unwrap().len() < 3 << 20);
}

#[test]
fn millions_of_calls_scroll_and_show_their_start_while_they_load() {
    let lab = recorded(&[&program("long_run"), "2100000", "0"]);
    let (_server, url) = serve(&lab, &[]);
    drive_in_both_browsers(&url, "millions", &json!({"calls": 2_100_007}));
}

#[test]
fn compiler_errors_are_in_place_and_text_stays_text() {
    let lab = recorded(&[&program("hostile_text"), "</script><img src=x onerror=alert(1)>$SNAPSHOT"]);
    drive_served_and_exported(&lab, &[], &["hostile"], &Value::Null);
}

#[test]
fn named_ranges_and_an_empty_trace_have_sensible_pages() {
    drive_served_and_exported(&recorded(&["true"]), &[], &["empty"], &Value::Null);
    drive_served_and_exported(&recorded(&[&program("marked")]), &[], &["ranges"], &Value::Null);
}

#[test]
fn every_page_says_what_a_filtered_or_cut_reading_lacks() {
    let lab = recorded(&[&program("pipeline")]);
    let build = &lab.calls(&["--function", "clBuildProgram"])[0]["start_ns"];
    let facts = json!({"gap": "only the calls that match --kernel and --from", "kind": "filtered", "time": build});
    drive_served_and_exported(&lab, &["--kernel=blur", "--from=1ns"], &["coverage", "leftOut"], &facts);
    let whole = fs::read(lab.file(Lab::TRACE)).unwrap();
    fs::write(lab.file(Lab::TRACE), &whole[..whole.len() - 10]).unwrap();
    drive_served_and_exported(&lab, &[], &["coverage"], &json!({"gap": "is cut", "kind": "cut"}));
}

#[test]
fn a_live_trace_grows_even_after_it_is_moved() {
    let lab = Lab::new();
    let _program = Running(lab.command(Route::Preload, &[&program("long_run"), "1000000", "5000"]).spawn().unwrap());
    wait_until(|| lab.cltrace(&["log", Lab::TRACE]).out.contains("clGetPlatformInfo"));
    let (_server, url) = serve(&lab, &[]);
    drive_in_both_browsers(&url, "growing", &json!({"trace": lab.file(Lab::TRACE)}));
}

#[test]
fn the_server_wants_its_token_and_a_local_host_and_serves_nothing_else() {
    let lab = Lab::new();
    lab.record(&["true"]).ok();
    let (_server, url) = serve(&lab, &[]);
    let [_, _, address, token, _] = url.split('/').collect::<Vec<_>>()[..] else { panic!("{url}") };
    assert!(address.starts_with("127.0.0.1:") && token.len() == 32 && !serve(&lab, &[]).1.contains(token));
    let status = |request: &str, host: &str| {
        let (mut stream, mut answer) = (TcpStream::connect(address).unwrap(), String::new());
        write!(stream, "{request} HTTP/1.1\r\nHost: {host}\r\nContent-Length: 1\r\nConnection: close\r\n\r\n{{")
            .unwrap();
        stream.read_to_string(&mut answer).unwrap();
        answer[9..12].to_owned()
    };
    for (request, host, expected) in [
        (format!("GET /{token}/"), "localhost:9000", "200"),
        (format!("GET /{token}/"), "example.test", "403"),
        (format!("GET /{token}/"), "localhost.example.test:80", "403"),
        ("GET /".to_owned(), address, "403"),
        (format!("POST /{}/ask", "0".repeat(32)), address, "403"),
        (format!("GET /{token}/../{}", Lab::TRACE), address, "404"),
        (format!("POST /{token}/ask"), address, "400"),
    ] {
        assert_eq!(status(&request, host), expected, "{request} for {host}");
    }
    let taken = lab.cltrace(&["view", "--no-open", "--port", address.rsplit(':').next().unwrap(), Lab::TRACE]);
    assert!(taken.status.code() == Some(2) && taken.err.contains("cannot listen on port"), "{taken:?}");
}

#[test]
fn builds_name_their_kernels_as_written() {
    let lab = recorded(&[&browser_program("filters")]);
    drive_in_both_browsers(&export(&lab, &[]), "demangled", &Value::Null);
    assert_has(&lab.report()["builds"][0]["kernels"].to_string(), &["add()"]);
    lab.cltrace(&["record", "-q", "-o", "other", "--build-options=-w", "--", &browser_program("filters")]).ok();
    assert_has(&lab.cltrace(&["diff", Lab::TRACE, "other"]).out, &["builds of add() from source"]);
}

#[test]
fn the_filters_of_the_command_the_server_and_the_html_file_agree() {
    let lab = Lab::new();
    lab.record(&[&browser_program("filters")]).ok();
    lab.read(&["export", "-o", "run.html"]);
    let all = lab.calls(&[]);
    let [child, thread] = named(&all, "clFlush")[..] else { panic!("{all:#?}") };
    let middle = all[all.len() / 2]["start_ns"].as_u64().unwrap();
    let (seconds, nanos) = (middle / 1_000_000_000, middle % 1_000_000_000);
    let some = [
        json!({"function": "clFlush"}),
        json!({"function": "clCreate*, clF?nish"}),
        json!({"kernel": "blur"}),
        json!({"kernel": "blur*"}),
        json!({"kernel": "add()"}),
        json!({"kernel": "_Z3*"}),
        json!({"kernel": "*"}),
        json!({"thread": thread["tid"].to_string()}),
        json!({"thread": format!("{},{}", thread["tid"], child["tid"])}),
        json!({"process": child["pid"].to_string()}),
        json!({"failed": true}),
        json!({"from": format!("{middle}ns")}),
        json!({"to": format!("{middle}ns")}),
        json!({"to": format!("{seconds}.{nanos:09}")}),
        json!({"from": format!("{seconds}s {}us {}ns", nanos / 1000, nanos % 1000), "to": "1h"}),
        json!({"failed": true, "kernel": "blur*", "process": thread["pid"].to_string()}),
    ];
    let none = [json!({"kernel": "blu"}), json!({"kernel": "b.ur"}), json!({"process": "1"}), json!({"from": "9h"})];
    let invalid = [json!({"from": "soon"}), json!({"to": "-1"}), json!({"to": "5x"}), json!({"thread": "1*"})];

    let filters = [&some[..], &none, &invalid].concat();
    let ((_server, url), script) = (serve(&lab, &[]), in_tests("browser/filters.js"));
    let words = ["node", script.to_str().unwrap(), "run.html", &url, &json!(filters).to_string()];
    let results = lab.run(Route::Untraced, &words).ok().json();
    for (index, filter) in filters.iter().enumerate() {
        let flag = |(name, value): (&String, &Value)| match value.as_str() {
            Some(value) => format!("--{name}={value}"),
            None => format!("--{name}"),
        };
        let flags: Vec<_> = filter.as_object().unwrap().iter().map(flag).collect();
        let flags: Vec<_> = flags.iter().map(String::as_str).collect();
        let expected = if invalid.contains(filter) {
            assert_eq!(lab.cltrace(&["log", flags[0], Lab::TRACE]).status.code(), Some(2), "{filter}");
            json!("error")
        } else {
            let log = lab.cltrace(&[&["log", "--json", Lab::TRACE], &flags[..]].concat()).ok().out;
            let calls: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
            assert!(calls.len() < all.len() && calls.is_empty() == none.contains(filter), "{filter}: {}", calls.len());
            calls.iter().map(|call| call["start_ns"].clone()).collect()
        };
        assert_eq!(results[index], json!({"exported": expected, "served": expected}), "{filter}");
    }
}

#[test]
fn what_is_released_after_a_range_is_no_leak() {
    let lab = Lab::new();
    lab.record(&[&program("retained")]).ok();
    let retained = lab.calls(&["--function", "clRetainMemObject"])[0]["start_ns"].as_u64().unwrap();
    let trace = cltrace::read::Trace::open(&[lab.file(Lab::TRACE)]).unwrap();
    let filter = Filter { to: Some(Nanos(retained)), ..Filter::default() };
    let leaks = cltrace::view::overview::of(&trace, &filter, None).unwrap()["leaks"].clone();
    assert_eq!(leaks.as_array().unwrap().iter().map(|leak| &leak["kind"]).collect::<Vec<_>>(), ["context"]);
}

#[test]
fn an_export_that_is_drawn_in_parts_has_every_call_and_the_last_launch_with_its_arrows() {
    let lab = Lab::new();
    lab.record(&[&program("phases")]).ok();
    lab.read(&["export", "-o", "run.html"]);
    let html = fs::read_to_string(lab.file("run.html")).unwrap();
    let packed = html.split(['>', '<']).find(|part| part.starts_with("H4sI")).unwrap();
    let packed = base64::Engine::decode(&base64::prelude::BASE64_STANDARD, packed).unwrap();
    let snapshot: Value = serde_json::from_reader(flate2::read::GzDecoder::new(&packed[..])).unwrap();
    let (timeline, report) = (&snapshot["overview"]["timeline"], lab.report());

    let drawn = |kind: &str| -> u64 {
        let lanes = list(&timeline["lanes"]).iter().zip(list(&snapshot["pictures"]));
        let count = |(_, picture): (&Value, &Value)| -> u64 {
            let slices = list(&picture["slices"]);
            assert!(slices.is_sorted_by_key(|slice| number(&slice[0])));
            assert!(slices.iter().all(|slice| number(&slice[0]) + number(&slice[1]) <= number(&timeline["end"])));
            slices.iter().map(|slice| slice[3].as_u64().unwrap_or(1)).sum()
        };
        lanes.filter(|(lane, _)| lane["kind"] == kind).map(count).sum()
    };
    assert_eq!(snapshot["commands"], Value::Null);
    assert_eq!([drawn("calls"), drawn("running")], [number(&report["calls"]), number(&report["commands"]["timed"])]);

    let selections = list(&snapshot["selections"]);
    let launch = selections.iter().rfind(|selection| selection["call"]["name"] == "clEnqueueNDRangeKernel").unwrap();
    assert_eq!(launch["call"]["kernel_args"][2], json!(["n", "999"]));
    let arrows: Vec<_> = list(&launch["waits"]).iter().map(|wait| &wait["to"]).collect();
    assert_eq!(arrows, [&launch["command"]["span_id"]]);
    for finding in list(&snapshot["overview"]["errors"]) {
        assert!(selections.iter().any(|selection| selection["call"]["span_id"]["time"] == finding["start_ns"]));
    }
}
