//! Named ranges, and recordings that leave calls out.

use serde_json::json;

use crate::export::IMPORT_ERRORS;
use crate::support::*;

#[test]
fn a_program_names_ranges_and_pauses_on_every_route() {
    let lab = Lab::new();
    let check = |_| {
        let ranges = &lab.report()["ranges"];
        assert_eq!(
            json!([ranges[0]["name"], ranges[1]["name"], ranges[1]["count"], ranges[2]]),
            json!(["whole <run>", "frame", 3, null])
        );
        assert_eq!((lab.pings(), &lab.errors()[0]["name"]), (3, &json!("clFlush")));
        assert_eq!(lab.calls(&["--function", "clEnqueueReadBuffer"])[0]["args"]["buffer"], "buffer#1");
        assert_has(&lab.read(&["report"]).out, &["recording paused"]);
    };
    lab.on_routes(&ROUTES, &[&program("marked")], check).ok();
    lab.record(&[&program("marked")]).ok();
    let nesting = "select parent.name, child.name, count(*) from slice child join slice parent on child.parent_id = parent.id where child.name in ('frame', 'clGetPlatformInfo') group by 1, 2";
    for file in ["t.json", "t.pftrace"] {
        lab.read(&["export", "-o", file]);
        assert_eq!(
            json!(lab.perfetto(file, &[IMPORT_ERRORS, nesting])),
            json!([[], [["frame", "clGetPlatformInfo", 3], ["whole <run>", "frame", 3]]])
        );
    }
}

fn with_python_module() -> Lab {
    Lab::new().with("PYTHONPATH", in_tests("../python").to_str().unwrap())
}

#[test]
fn the_python_example_names_ranges() {
    for python in ["/usr/bin/python3", &in_python_environment("bin/python")] {
        let (lab, example) = (with_python_module(), in_tests("../examples/ranges.py"));
        let check = |_| assert_has(&lab.read(&["report", "--csv"]).out, &["range,set-up,,1,", "range,step,,3,"]);
        assert_eq!(lab.on_routes(&ROUTES, &[python, "-B", example.to_str().unwrap()], check).ok().out, "127.875\n");
    }
}

#[test]
fn python_marks_before_its_first_call_through_exceptions_and_pauses() {
    let (lab, script) = (with_python_module(), in_tests("programs/marked.py"));
    let check = |_| {
        let report = lab.report();
        let mut names: Vec<_> = report["ranges"].as_array().unwrap().iter().map(|range| &range["name"]).collect();
        names.sort_by_key(|name| name.as_str());
        assert_eq!(json!(names), json!(["first", "größe \\udc80", "raises"]));
        assert_eq!(lab.count("clGetPlatformInfo"), 3);
    };
    lab.on_routes(&ROUTES, &["/usr/bin/python3", "-B", script.to_str().unwrap()], check).ok();
}

#[test]
fn a_narrowed_trace_keeps_failures_and_objects() {
    let (lab, long_run) = (Lab::new(), program("long_run"));
    let narrowed = |flags: &[&str], count, pause| {
        lab.cltrace(&[&["record", "-o", Lab::TRACE], flags, &[&long_run, count, pause]].concat()).ok();
        assert_eq!((lab.errors().len(), lab.count("clCreateBuffer,clReleaseMemObject")), (2, 2), "{flags:?}");
        assert_has(&lab.read(&["report"]).out, &[&format!("the trace leaves calls out: {}", flags.join(" "))]);
    };
    narrowed(&["--exclude", "clGetPlatformInfo"], "100", "0");
    assert_eq!(lab.pings(), 0);

    narrowed(&["--delay", "1", "--duration", "500ms"], "200", "10000");
    let starts: Vec<_> =
        lab.calls(&["--function", "clGetPlatformInfo"]).iter().map(|call| call["start_ns"].as_u64().unwrap()).collect();
    // The calls are at least 10 ms apart, so no more than this fit into the window.
    assert!((1..=51).contains(&starts.len()) && starts[0] > 500_000_000, "{starts:?}");

    narrowed(&["--max-size", "1MiB"], "1000000", "0");
    assert!((50_000..300_000).contains(&lab.pings()));
    lab.command(Route::Preload, &[&long_run, "1000000", "0"]).env("CLTRACE_MAX_SIZE", "1 MiB").run().ok();
    assert!(lab.file(Lab::TRACE).metadata().unwrap().len() <= 1 << 20 && lab.errors().len() == 2);
}

#[test]
fn a_narrowed_real_program_runs_the_same_and_gets_no_false_finding() {
    let lab = Lab::new();
    let untraced = lab.run(Route::Untraced, &ffmpeg()).ok().out;
    for flags in [["--exclude", "clGet*,clSetKernelArg,clEnqueue*"], ["--delay", "1h"]] {
        assert_eq!(lab.cltrace(&[&["record", "-o", Lab::TRACE], &flags[..], &ffmpeg()].concat()).ok().out, untraced);
        assert_eq!((lab.errors().len(), lab.count("clEnqueueNDRangeKernel"), lab.count("clCreateKernel")), (0, 0, 2));
        assert_eq!(lab.read(&["leaks", "--json"]).json()["leaks"], json!([]));
    }
}

#[test]
fn a_stretch_of_time_is_no_measure_of_the_program() {
    let (lab, pings) = (Lab::new(), program("pings"));
    lab.record(&[&pings, "5"]).ok();
    lab.read(&["baseline", "-o", "base.toml"]);
    lab.cltrace(&["record", "-o", Lab::TRACE, "--duration", "60", "--", &pings, "5"]).ok();
    let (written, checked) =
        (["baseline", "-o", "base.toml", Lab::TRACE], ["check", "--baseline", "base.toml", Lab::TRACE]);
    assert_has(&lab.cltrace(&written).err, &["cannot be a baseline", "--duration"]);
    assert_has(&lab.cltrace(&checked).out, &["FAIL trace: the trace leaves calls out: --duration"]);
}
