//! Time, bytes and memory on the user's own line.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

/// The row whose caller is the line that carries `mark`.
#[track_caller]
fn row_at<'a>(rows: &'a Value, source: &str, mark: &str) -> &'a Value {
    let line = marked_line(&format!("callers/{source}"), mark);
    let is_it = |row: &&Value| {
        row["caller"]["line"] == line && row["caller"]["file"].as_str().is_some_and(|file| file.ends_with(source))
    };
    rows.as_array().unwrap().iter().find(is_it).unwrap_or_else(|| panic!("no row for {mark} in {rows:#}"))
}

#[track_caller]
fn assert_fits(text: &str) {
    assert!(text.lines().all(|line| line.chars().count() <= 100), "{text}");
}

fn python(lab: &Lab, script: &str) {
    lab.record(&[&in_python_environment("bin/python"), "-B", script]).ok();
}

#[test]
fn through_opencl_hpp_every_reader_names_the_programs_line() {
    for level in ["-O0", "-O2"] {
        let lab = Lab::new();
        lab.record(&[&compile("callers/stages.cpp", &format!("stages{level}"), &[level, "-lOpenCL"])]).ok();
        let at = |mark| format!("stages.cpp:{}", marked_line("callers/stages.cpp", mark));
        let report = lab.read(&["report", "--json", "--tree"]).json();
        let row = |rows, mark| row_at(rows, "stages.cpp", mark);
        let callers = &report["callers"];
        assert_eq!(row(callers, "/* writes */")["bytes"], 4 * ((4 << 20) + 4096));
        assert_eq!(row(callers, "/* launches */")["launches"], 8);
        assert_eq!(row(callers, "/* launches */")["device_ns"], report["kernels"][0]["total_ns"]);
        assert_eq!(row(callers, "/* holds */")["peak_bytes"], 4 << 20);
        assert_eq!(row(callers, "/* leaks */")["peak_objects"], 4);
        assert_eq!(row(&row(&report["tree"], "/* large */")["children"], "/* writes */")["bytes"], 16 << 20);
        for rows in [callers, &report["tree"]] {
            let calls = rows.as_array().unwrap().iter().map(|row| row["calls"].as_u64().unwrap());
            assert_eq!(calls.sum::<u64>(), report["calls"]);
        }

        let text = lab.read(&["report", "--top", "100"]).out;
        assert_has(&text, &[&format!("at {} with_step, in clBuildProgram", at("/* builds */")), "only in -DSTEP"]);
        assert!(!text.contains("_ZN") && !text.contains("std::"), "{text}");
        assert_fits(&text);
        assert_has(&lab.read(&["report", "--by", "function"]).out, &["\n  run (stages.cpp) "]);
        assert_has(&lab.read(&["leaks"]).out, &["in cl::Buffer::Buffer (opencl.hpp)\n  at main  ", &at("/* leaks */")]);
        assert_has(&lab.read(&["errors"]).out, &["  at main  ", &at("/* fails */")]);
        let launch = &lab.calls(&["--function", "clEnqueueNDRangeKernel"])[0];
        assert!(launch["caller"].as_str().unwrap().ends_with(&at("/* launches */")), "{launch}");
        lab.read(&["export", "-o", "t.json"]);
        assert_has(&fs::read_to_string(lab.file("t.json")).unwrap(), &[&at("/* launches */")]);
    }
}

#[test]
fn through_pyopencl_the_scripts_lines_have_the_costs_and_the_memory() {
    let lab = Lab::new();
    python(&lab, in_tests("callers/solver.py").to_str().unwrap());
    let callers = &lab.report()["callers"];
    let row = |mark| row_at(callers, "solver.py", mark);
    assert_eq!(json!([row("# launches")["launches"], row("# downloads")["bytes"]]), json!([20, 20 << 18]));
    assert!(row("# holds")["peak_objects"].as_u64() >= Some(19), "{callers:#}");

    let tree = lab.read(&["report", "--tree"]).out;
    let tree = &tree[tree.find("Call tree").unwrap()..tree.find("Device memory").unwrap()];
    assert_eq!(tree.matches(" smooth ").count(), 1, "recursion is folded: {tree}");
    assert_fits(&lab.read(&["report"]).out);
    let modules = lab.read(&["report", "--json", "--by", "module"]).json();
    assert_eq!(json!([modules["callers"][0]["name"], modules["callers"][0]["launches"]]), json!(["solver.py", 20]));
}

#[test]
fn a_library_of_the_programs_own_can_be_skipped() {
    let lab = Lab::new();
    lab.record(&[&compile("callers/layers.c", "layers", &["-lOpenCL"])]).ok();
    assert_eq!(row_at(&lab.report()["callers"], "layers.c", "/* inside */")["bytes"], 5100);
    let callers = &lab.read(&["report", "--json", "--library", "gpu_*"]).json()["callers"];
    let bytes = ["/* small */", "/* large */"].map(|mark| &row_at(callers, "layers.c", mark)["bytes"]);
    assert_eq!(json!(bytes), json!([100, 5000]));
}

#[test]
fn a_stripped_program_gets_the_nearest_exported_function() {
    let lab = Lab::new();
    lab.record(&[&compile("callers/layers.c", "layers-stripped", &["-s", "-rdynamic", "-lOpenCL"])]).ok();
    let fill = &lab.calls(&["--function", "clEnqueueFillBuffer"])[0];
    assert!(fill["caller"].as_str().unwrap().starts_with("gpu_fill layers-stripped+0x"), "{fill}");

    lab.record(&ffmpeg()).ok();
    let launch = &lab.calls(&["--function", "clEnqueueNDRangeKernel"])[0];
    let (function, module) = launch["caller"].as_str().unwrap().split_once(' ').unwrap();
    assert!(function.starts_with("av") && module.starts_with("libavfilter.so"), "{launch}");
}

#[test]
fn one_added_line_is_one_change_and_moved_lines_are_none() {
    let lab = Lab::new().with("OPENCV_OPENCL_DEVICE", ":CPU:");
    let original = fs::read_to_string(in_tests("callers/frames.py")).unwrap();
    let record = |text: &str| {
        fs::write(lab.file("frames.py"), text).unwrap();
        python(&lab, "frames.py");
    };
    record(&original);
    lab.read(&["baseline", "-o", "base.toml"]);
    let baseline = fs::read_to_string(lab.file("base.toml")).unwrap();
    assert_has(&baseline, &["format = 2", "[callers]\n\"frames.py <module>\" = [\n"]);

    let moved = format!("\n\n{original}");
    record(&moved);
    lab.read(&["check", "--baseline", "base.toml"]);

    record(&moved.replace("# here", "blurred = cv2.UMat(blurred.get())"));
    let check = |flags: &[&str]| lab.cltrace(&[&["check", Lab::TRACE, "--baseline", "base.toml"], flags].concat());
    let line = marked_line("callers/frames.py", "# here") + 2;
    let text = check(&["--junit", "j.xml"]).out;
    assert!(text.starts_with(&format!("new line frames.py:{line} <module>\n    adds ")), "{text}");
    assert_eq!(check(&["--json"]).json()["changes"].as_array().unwrap().len(), 1, "{text}");
    assert_has(&fs::read_to_string(lab.file("j.xml")).unwrap(), &[&format!("frames.py:{line}")]);
}

#[test]
fn the_log_follows_one_object_and_names_the_nearest_kernel() {
    let lab = Lab::new();
    lab.record(&[&launches(), "4", "8", "4"]).ok();
    let calls = lab.calls(&["--object", "buffer#2"]);
    let names: Vec<_> = calls.iter().map(|call| json!([call["name"], call["kernel_name"]])).collect();
    let launch = json!(["clEnqueueNDRangeKernel", "odd"]);
    assert_eq!(json!(names), json!([["clCreateBuffer", null], ["clSetKernelArg", null], launch, launch]));
    let complaint = |words: &[&str]| lab.cltrace(&[words, &[Lab::TRACE]].concat());
    assert_has(&complaint(&["log", "--object", "buffer#9"]).err, &["no call that is read names buffer#9"]);
    assert_has(&complaint(&["log", "--object", "bufer#1"]).err, &["the nearest is buffer"]);

    let hint = "--kernel evn matches no kernel; the nearest is even";
    assert_has(&complaint(&["log", "--kernel", "odd,evn"]).err, &[hint]);
    assert_has(&complaint(&["report", "--kernel", "evn"]).out, &[hint]);
    assert_has(&complaint(&["errors", "--kernel", "gemm*"]).out, &["the kernels are even and odd"]);
}
