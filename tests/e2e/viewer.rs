//! The viewer in Chromium, served and as one file. `browser/scenarios.js` has the clicks.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::{Child, Stdio};

use cltrace::walk::filter::Filter;
use serde_json::{Value, json};

use crate::support::*;

/// Stops its process when the test ends, however that is.
struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn serve(lab: &Lab) -> (Running, String) {
    let (child, _, url) =
        Lab::start(lab.command(Route::Untraced, &[CLTRACE, "view", "--no-open", Lab::TRACE]).stderr(Stdio::null()));
    (Running(child), url)
}

fn drive(lab: &Lab, scenario: &str, url: &str) {
    let ran = lab.run(Route::Untraced, &["node", in_tests("browser/drive.js").to_str().unwrap(), scenario, url]);
    assert!(ran.status.success(), "{scenario} at {url}:\n{}", ran.err);
}

fn drive_served(lab: &Lab, scenario: &str) {
    let (_server, url) = serve(lab);
    drive(lab, scenario, &url);
}

fn drive_exported(lab: &Lab, scenario: &str) {
    lab.cltrace(&["export", Lab::TRACE, "-o", "run.html"]).ok();
    drive(lab, scenario, &format!("file://{}", lab.file("run.html").display()));
}

fn drive_both(scenario: &str, words: &[&str]) {
    let lab = Lab::new();
    lab.record(words);
    drive_served(&lab, scenario);
    drive_exported(&lab, scenario);
}

#[test]
fn from_the_overview_down_to_a_failing_call_and_its_buffers_history() {
    drive_both("failure", &[&program("pipeline"), "failure"]);
}

#[test]
fn the_timeline_moves_selects_and_adds_up() {
    drive_both("moving", &[&program("graph")]);
}

#[test]
fn a_million_calls_scroll_and_their_export_says_what_it_left_out() {
    let lab = Lab::new();
    lab.record(&[&program("long_run"), "1000000", "0"]).ok();
    drive_served(&lab, "million");
    drive_exported(&lab, "shortened");
    assert!(lab.file("run.html").metadata().unwrap().len() < 5 << 20);
}

#[test]
fn compiler_errors_are_in_place_and_text_stays_text() {
    drive_both("hostile", &[&program("hostile_text"), "</script><img src=x onerror=alert(1)>$SNAPSHOT"]);
}

#[test]
fn hangs_ranges_and_empty_cut_and_growing_traces_have_sensible_pages() {
    let lab = Lab::new();
    let mut hanging = Running(lab.command(Route::Record, &[&program("hang")]).stdout(Stdio::null()).spawn().unwrap());
    wait_until(|| lab.cltrace(&["log", Lab::TRACE]).out.contains("clWaitForEvents"));
    kill(hanging.0.id() as i32, libc::SIGTERM);
    hanging.0.wait().unwrap();
    drive_served(&lab, "hang");
    lab.record(&["true"]).ok();
    drive_served(&lab, "empty");
    drive_exported(&lab, "empty");
    lab.record(&[&program("marked")]).ok();
    drive_served(&lab, "ranges");
    let whole = fs::read(lab.file(Lab::TRACE)).unwrap();
    fs::write(lab.file(Lab::TRACE), &whole[..whole.len() - 10]).unwrap();
    drive_served(&lab, "cut");

    fs::remove_file(lab.file(Lab::TRACE)).unwrap();
    let _program = Running(lab.command(Route::Preload, &[&program("long_run"), "1000000", "1000"]).spawn().unwrap());
    wait_until(|| lab.cltrace(&["log", Lab::TRACE]).out.contains("clGetPlatformInfo"));
    drive_served(&lab, "growing");
}

#[test]
fn the_server_wants_its_token_and_a_local_host_and_serves_nothing_else() {
    let lab = Lab::new();
    lab.record(&["true"]).ok();
    let (_server, url) = serve(&lab);
    let [_, _, address, token, _] = url.split('/').collect::<Vec<_>>()[..] else { panic!("{url}") };
    assert!(address.starts_with("127.0.0.1:") && token.len() == 32 && !serve(&lab).1.contains(token));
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
fn the_filters_of_the_command_the_server_and_the_html_file_agree() {
    let lab = Lab::new();
    lab.record(&[&compile("browser/filters.c", "filters", &["-lOpenCL"])]).ok();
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
    let ((_server, url), script) = (serve(&lab), in_tests("browser/filters.js"));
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
            let calls = lab.calls(&flags);
            assert!(calls.len() < all.len() && calls.is_empty() == none.contains(filter), "{filter}: {}", calls.len());
            calls.iter().map(|call| call["start_ns"].clone()).collect()
        };
        assert_eq!(results[index], json!({"exported": expected, "served": expected}), "{filter}");
    }
}

#[test]
fn a_large_trace_shows_its_start_while_the_rest_loads() {
    let lab = Lab::scripted();
    lab.record(&[&program("pings"), "3000000"]).ok();
    drive_served(&lab, "preview");
}

#[test]
fn what_is_released_after_a_range_is_no_leak() {
    let lab = Lab::new();
    lab.record(&[&program("retained")]).ok();
    let retained = lab.calls(&["--function", "clRetainMemObject"])[0]["start_ns"].as_u64().unwrap();
    let trace = cltrace::read::Trace::open(&[lab.file(Lab::TRACE)]).unwrap();
    let filter = Filter { to: Some(cltrace::units::Nanos(retained)), ..Filter::default() };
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
    let list = |value: &Value| value.as_array().unwrap().clone();
    let number = |value: &Value| value.as_u64().unwrap();

    let drawn = |kind: &str| -> u64 {
        let lanes = list(&timeline["lanes"]).into_iter().zip(list(&snapshot["pictures"]));
        let count = |(_, picture): (Value, Value)| -> u64 {
            let slices = list(&picture["slices"]);
            assert!(slices.is_sorted_by_key(|slice| number(&slice[0])));
            assert!(slices.iter().all(|slice| number(&slice[0]) + number(&slice[1]) <= number(&timeline["end"])));
            slices.iter().map(|slice| number(&slice[3])).sum()
        };
        lanes.filter(|(lane, _)| lane["kind"] == kind).map(count).sum()
    };
    assert_eq!(snapshot["is_exact"], false);
    assert_eq!([drawn("calls"), drawn("running")], [number(&report["calls"]), number(&report["commands"]["timed"])]);

    let selections = list(&snapshot["selections"]);
    let launch = selections.iter().rfind(|selection| selection["call"]["name"] == "clEnqueueNDRangeKernel").unwrap();
    assert_eq!(launch["call"]["kernel_args"][2], json!(["n", "999"]));
    let arrows: Vec<_> =
        list(&launch["flows"]).iter().map(|flow| (flow["to"].clone(), flow["is_wait"].clone())).collect();
    assert_eq!(arrows, [false, true].map(|is_wait| (launch["command"][0].clone(), json!(is_wait))));
    for finding in list(&snapshot["overview"]["errors"]) {
        assert!(selections.iter().any(|selection| selection["call"]["span_id"]["time"] == finding["start_ns"]));
    }
}
