//! `diff`, `baseline` and `check` raise no false alarm, and name each planted regression.

use std::fs;

use serde_json::json;

use crate::support::*;

fn record(lab: &Lab, name: &str, words: &[&str]) {
    lab.cltrace(&[&["record", "-q", "-o", name, "--"], words].concat());
}

/// A baseline from one run, and twenty more runs against it and against the first.
fn raises_no_alarm(words: &[&str]) {
    let lab = Lab::new();
    record(&lab, "first.cltrace", words);
    lab.cltrace(&["baseline", "first.cltrace", "-o", "b.toml"]).ok();
    for _ in 0..20 {
        lab.cltrace(&[&["check", "--baseline", "b.toml", "-o", Lab::TRACE, "--"], words].concat()).ok();
        lab.cltrace(&["diff", "first.cltrace", Lab::TRACE]).ok();
    }
}

#[test]
fn reruns_of_a_threaded_program_raise_no_alarm() {
    raises_no_alarm(&[&program("workers")]);
}

#[test]
fn nor_do_those_of_a_pyopencl_script() {
    raises_no_alarm(&["/usr/bin/python3", in_tests("programs/add.py").to_str().unwrap()]);
}

#[test]
fn nor_those_of_an_ffmpeg_filter() {
    raises_no_alarm(&ffmpeg());
}

#[test]
fn nor_those_of_a_clblast_test() {
    raises_no_alarm(&["clblast_test_xswap"]);
}

#[test]
fn each_planted_regression_is_caught_and_named() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    record(&lab, "good.cltrace", &[&pipeline]);
    lab.cltrace(&["baseline", "good.cltrace", "-o", "b.toml"]).ok();
    let line = |mark: &str| format!("pipeline.c:{}", marked_line("programs/pipeline.c", &format!(" {mark} ")));
    for (regression, in_check, in_diff) in [
        (
            "blocking_read",
            ["calls.clEnqueueReadBuffer: 11 calls, and the baseline allows 1", &line("blocking_read")],
            "+     clEnqueueReadBuffer(",
        ),
        ("rebuild", ["calls.clBuildProgram: 11 calls", "hazard.h:"], "builds of again"),
        (
            "work_size",
            ["the work size 4096/32 is new; the baseline has 4096/64", &line("work_size")],
            "local_work_size=[32]",
        ),
        (
            "leak",
            ["leaks.buffer from clCreateBuffer: 10 objects never released", &line("leak")],
            "leaked: buffer from clCreateBuffer",
        ),
        (
            "failure",
            ["offset 4 + size 16384 is past the 16384 bytes", &line("failure")],
            "clEnqueueWriteBuffer CL_INVALID_VALUE",
        ),
        (
            "dies",
            ["exit_status: the program was killed by signal 6", "crash between OpenCL calls"],
            "this loop runs 10 times in A and 5 times in B",
        ),
        ("fewer", ["min_launches: 5 launches, and the baseline needs at least 10", &line("fewer")], "launches of blur"),
    ] {
        let checked = lab.cltrace(&["check", "--baseline", "b.toml", "-o", Lab::TRACE, "--", &pipeline, regression]);
        let compared = lab.cltrace(&["diff", "good.cltrace", Lab::TRACE]);
        assert_eq!([checked.status.code(), compared.status.code()], [Some(1); 2], "{regression}");
        assert_has(&checked.out, &in_check);
        assert_has(&compared.out, &[in_diff]);
        assert!(regression != "blocking_read" || compared.out.matches(in_check[1]).count() >= 2, "{}", compared.out);
    }
    assert_has(
        &lab.cltrace(&["check", "--baseline", "b.toml", "--", &pipeline, "leaner"]).ok().out,
        &["better calls.clFinish: 0 calls", "passed"],
    );

    record(&lab, Lab::TRACE, &[&pipeline, "work_size"]);
    for ignored in ["work_size", "local_*", "blur", "clEnqueueNDRangeKernel"] {
        lab.cltrace(&["diff", "good.cltrace", Lab::TRACE, "--ignore", ignored]).ok();
        lab.cltrace(&["baseline", "good.cltrace", "-o", "ignoring.toml", "--ignore", ignored]).ok();
        lab.cltrace(&["check", Lab::TRACE, "--baseline", "ignoring.toml"]).ok();
        fs::remove_file(lab.file("ignoring.toml")).unwrap();
    }
}

#[test]
fn a_doubled_kernel_time_fails_a_time_budget_on_the_same_device_only() {
    let (lab, launches) = (Lab::scripted().with("SCRIPTED_DEVICE", "plain"), launches());
    // The scripted device takes as long as the kernel has items.
    record(&lab, "good.cltrace", &[&launches, "20", "10000", "5"]);
    record(&lab, Lab::TRACE, &[&launches, "20", "20000", "5"]);
    lab.cltrace(&["baseline", "good.cltrace", "-o", "b.toml", "--ignore", "work_size"]).ok();
    lab.read(&["check", "--baseline", "b.toml"]);
    lab.cltrace(&["baseline", "good.cltrace", "-o", "b.toml", "--times"]).ok();
    assert_has(
        &lab.cltrace(&["check", Lab::TRACE, "--baseline", "b.toml"]).out,
        &["FAIL kernels.even.max_median_time: the median time is 20.0 us, and the baseline allows 15.0 us"],
    );
    let times =
        &lab.cltrace(&["diff", "good.cltrace", Lab::TRACE, "--ignore", "work_size", "--json"]).ok().json()["times"];
    assert_eq!(
        json!([times[0]["is_significant"], times[2]["is_significant"], times[2]["b_ns"]]),
        json!([false, true, 20_000])
    );

    fs::write(
        lab.file("b.toml"),
        fs::read_to_string(lab.file("b.toml")).unwrap().replace("Scripted device", "Another"),
    )
    .unwrap();
    assert_has(
        &lab.read(&["check", "--baseline", "b.toml"]).out,
        &["skipped", "the baseline is for Another, and this run used Scripted device"],
    );
}

#[test]
fn a_cold_cache_is_pointed_out_and_passes_a_warm_baseline() {
    let (lab, cached) = (Lab::new(), program("cached"));
    ["cold.cltrace", "warm.cltrace"].into_iter().for_each(|name| record(&lab, name, &[&cached]));
    assert_has(
        &lab.cltrace(&["diff", "cold.cltrace", "warm.cltrace"]).out,
        &["kernel cache was cold in A and warm in B"],
    );
    lab.cltrace(&["baseline", "warm.cltrace", "-o", "b.toml"]).ok();
    lab.cltrace(&["check", "cold.cltrace", "--baseline", "b.toml"]).ok();
}

#[test]
fn a_baseline_is_stable_widens_with_runs_and_keeps_edits() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    let update = |traces: &[&str]| {
        let said = lab.cltrace(&[&["baseline", "-o", "b.toml"], traces].concat()).ok().out;
        (fs::read_to_string(lab.file("b.toml")).unwrap(), said)
    };
    ["good", "again", "blocking_read", "leak", "fewer"]
        .into_iter()
        .for_each(|name| record(&lab, name, &[&pipeline, name]));
    let (first, _) = update(&["good"]);
    assert!(first == update(&["again"]).0 && first.lines().count() < 70 && !first.contains(&pipeline), "{first}");
    assert_has(
        &update(&["good", "fewer", "leak"]).0,
        &["min_launches = 1\nmax_launches = 15", "\"buffer from clCreateBuffer\" = 20"],
    );
    assert_eq!(update(&["good"]).0, first);

    let edited = first
        .replace("peak_memory = \"16 KiB\"", "# Room for 4K frames.\npeak_memory = 64 MiB")
        .replace("\nclFinish = 10", "\nclFinish = 10 # one a frame")
        .replace("bytes_filled = 0\n", "");
    fs::write(lab.file("b.toml"), format!("\u{feff}{}", edited.replace('\n', "\r\n"))).unwrap();
    let (updated, said) = update(&["blocking_read"]);
    assert_has(
        &updated,
        &[
            "# Room for 4K frames.\r\npeak_memory = \"64 MiB\"",
            "clFinish = 10 # one a frame",
            "clEnqueueReadBuffer = 11\r\n",
        ],
    );
    assert!(!updated.contains("bytes_filled") && said.contains("budgets.peak_memory"), "{said}{updated}");
    assert_has(&update(&["fewer"]).0, &["clFinish = 5 # one a frame", "\"64 MiB\""]);

    fs::write(lab.file("b.toml"), "[budgets]\npeak_memroy = 1\n").unwrap();
    for command in [&["check", "good", "--baseline", "b.toml"], &["baseline", "good", "-o", "b.toml"]] {
        let ran = lab.cltrace(command);
        assert_eq!(
            (ran.status.code(), &*ran.err),
            (Some(2), "cltrace: error: b.toml:2: \"peak_memroy\" is no key here; the nearest is peak_memory\n")
        );
    }
}

#[test]
fn without_a_baseline_probes_pass_and_failures_and_empty_or_cut_traces_do_not() {
    let lab = Lab::new();
    lab.cltrace(&["check", "-o", Lab::TRACE, "--", "clinfo"]).ok();
    let whole = fs::read(lab.file(Lab::TRACE)).unwrap();
    fs::write(lab.file("cut"), &whole[..whole.len() - 10]).unwrap();
    for (args, reason) in [
        (&["cut"][..], "the calls in that part are missing"),
        (&["--", "true"], "no OpenCL call"),
        (&["--", &program("pipeline"), "failure"], "a new failure"),
    ] {
        let ran = lab.cltrace(&[&["check"], args].concat());
        assert!(ran.status.code() == Some(1) && ran.out.contains(reason), "{ran:?}");
    }
    assert_has(&lab.cltrace(&["baseline", "cut", "-o", "b.toml"]).err, &["cut cannot be a baseline"]);
}

#[test]
fn machines_get_json_junit_and_markdown_with_text_as_text() {
    let lab = Lab::new();
    std::os::unix::fs::symlink(program("hostile_text"), lab.file("```")).unwrap();
    let ran = lab.cltrace(&["check", "--json", "--junit", "j.xml", "--markdown", "s.md", "--", "./```"]);
    assert_eq!((ran.status.code(), &ran.json()["passed"]), (Some(1), &json!(false)));
    let script = "import xml.etree.ElementTree as t; s = t.parse('j.xml').getroot(); print(s.get('failures'), len(s.findall('testcase/failure')), '<script>' in ''.join(s.itertext()))";
    let failed = ran.json()["checks"].as_array().unwrap().iter().filter(|check| check["outcome"] == "failed").count();
    assert_eq!(
        lab.run(Route::Untraced, &["/usr/bin/python3", "-c", script]).ok().out,
        format!("{failed} {failed} True\n")
    );
    let markdown = fs::read_to_string(lab.file("s.md")).unwrap();
    assert!(
        markdown.starts_with("### cltrace check FAILED")
            && markdown.ends_with("\n``````\n")
            && !markdown.contains('\x1b'),
        "{markdown}"
    );
}

#[test]
fn an_injected_failure_reaches_the_program_and_not_the_driver() {
    let (lab, leaky) = (Lab::new(), program("leaky"));
    let ran = lab.cltrace(&[
        "record",
        "-o",
        Lab::TRACE,
        "--fail",
        "clCreateBuffer=CL_MEM_OBJECT_ALLOCATION_FAILURE@2",
        "--fail",
        "clSVMAlloc=-5",
        &leaky,
    ]);
    assert_has(
        &ran.err,
        &[
            "clCreateBuffer failed with CL_MEM_OBJECT_ALLOCATION_FAILURE (-4), injected by --fail",
            "memobj is NULL",
            "the tracer changed this run: --fail",
        ],
    );
    let made = lab.calls(&["--function", "clCreateBuffer,clSVMAlloc"]);
    let outcomes: Vec<_> =
        made[..5].iter().map(|call| json!([call["status"], call["result"].is_null(), call["injected"]])).collect();
    assert_eq!(
        json!(outcomes),
        json!([[0, false, null], [0, true, true], [0, true, true], [-4, true, true], [0, false, null]])
    );

    lab.cltrace(&["record", "-o", Lab::TRACE, "--fail", "clEnqueueMapBuffer=-12", &program("unchecked_map")]);
    assert_has(
        &lab.read(&["errors"]).out,
        &["Segmentation fault", "before it, a failure was injected by clEnqueueMapBuffer"],
    );

    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "plain").with("CLTRACE_FAIL", "clFinish=CL_OUT_OF_RESOURCES");
    let launches = launches();
    for route in ROUTES {
        assert_eq!(lab.run(route, &[&launches, "3", "1", "1"]).ok().out, "");
        assert_eq!(lab.errors()[0]["count"], 3);
        fs::remove_file(lab.file(Lab::TRACE)).unwrap();
    }
}

#[test]
fn bytes_have_a_unit_and_two_amounts_never_read_alike() {
    let lab = Lab::new();
    record(&lab, Lab::TRACE, &[&program("pipeline")]);
    for (limit, message) in
        [(1, "16.0 KiB, and the baseline allows 1 B"), (16383, "16384 B, and the baseline allows 16383 B")]
    {
        fs::write(lab.file("b.toml"), format!("[budgets]\nbytes_read = {limit}\n")).unwrap();
        assert_has(
            &lab.cltrace(&["check", "--baseline", "b.toml", Lab::TRACE]).out,
            &[message, "    16.0 KiB at pipeline.c:"],
        );
    }
}
