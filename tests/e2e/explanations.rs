//! Failures are explained with the broken rule, the values and the line; correct programs get no finding.

use std::fs;

use serde_json::json;

use crate::support::*;

/// The messages of a reader, one for each finding.
fn messages(lab: &Lab, reader: &str) -> Vec<String> {
    lab.read(&[reader]).out.split("\n\n").map(str::to_owned).collect()
}

/// Whether a message's backtrace has this file and line.
fn is_at(message: &str, location: &str) -> bool {
    message.lines().any(|line| {
        line.ends_with(location) && (line.starts_with("  at ") || line.starts_with("     "))
            || line.contains(&format!("{location} (inlined)"))
    })
}

#[test]
fn every_reported_case_is_explained_at_its_line() {
    let files: Vec<_> = glob::glob(in_tests("cases/*.c").to_str().unwrap()).unwrap().map(Result::unwrap).collect();
    assert!(files.len() >= 36);
    for file in files {
        let (lab, name, source) =
            (Lab::new(), file.file_stem().unwrap().to_str().unwrap(), fs::read_to_string(&file).unwrap());
        let header = |key: &str| source.lines().find_map(|line| line.strip_prefix(&format!(" * {key}: "))).unwrap();
        let case = compile(&format!("cases/{name}.c"), name, &["-DCL_TARGET_OPENCL_VERSION=300", "-lOpenCL"]);
        let (reader, timeout, outcome) = match header("status") {
            "leak" => ("leaks", "60", "never released"),
            "hang" => ("errors", "2", "did not return: the program was stopped"),
            "crash" => ("errors", "60", "crash"),
            status => ("errors", "60", status),
        };
        let summary = lab.cltrace(&["record", "-o", Lab::TRACE, "--timeout", timeout, &case]).err;
        let location = format!("{name}.c:{}", marked_line(&format!("cases/{name}.c"), "/* FAILS */"));
        let all = messages(&lab, reader);
        // A kernel can crash the process before the program has reached its wait.
        let is_early_crash = |message: &&String| {
            message.contains("crash between") || message.contains("clEnqueueNDRangeKernel did not return")
        };
        let message = match all.iter().find(|message| is_at(message, &location)) {
            Some(message) if message.contains(header("call")) => message,
            _ => all.iter().find(is_early_crash).unwrap_or_else(|| panic!("nothing at {location} in {all:#?}")),
        };
        let explanation: String =
            message.lines().filter(|line| !line.starts_with("  with ") && !line.starts_with("       ")).collect();
        let mut facts: Vec<_> = header("facts").split(" | ").collect();
        // What a call's arguments point to is stored when it returns.
        if message.contains("clEnqueueNDRangeKernel did not return") {
            facts = vec![facts[0], "work sizes that were not recorded"];
        }
        assert_has(&explanation, &[facts, vec![outcome]].concat());
        assert!(!message.contains("prove no cause") && summary.contains(message.as_str()), "{message}\n{summary}");
    }
}

#[test]
fn so_are_other_mistakes_of_each_kind() {
    let lab = Lab::new();
    fs::create_dir(lab.file("include")).unwrap();
    fs::write(lab.file("include/outer.h"), "#include \"inner.h\"\n").unwrap();
    fs::write(lab.file("include/inner.h"), "\r\nconstant int broken = ;\r\n").unwrap();
    lab.record(&[&compile("programs/mistakes.c", "mistakes", &["-O0", "-lOpenCL"])]).ok();
    fs::remove_dir_all(lab.file("include")).unwrap();
    let (all, source) = (messages(&lab, "errors"), fs::read_to_string(in_tests("programs/mistakes.c")).unwrap());
    let (mut checked, mut wrong) = (0, Vec::new());
    for (line, number) in source.lines().zip(1..).skip(1) {
        let Some((_, facts)) = line.trim_end_matches(" */").split_once("; /* ") else { continue };
        checked += 1;
        let found: Vec<_> = all.iter().filter(|message| is_at(message, &format!("mistakes.c:{number}"))).collect();
        if !found
            .iter()
            .any(|message| facts.split(" | ").all(|fact| message.contains(fact)) && !message.contains("prove no cause"))
        {
            wrong.push(format!("line {number} wants {facts}:\n{}", found.into_iter().cloned().collect::<String>()));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert!(checked >= 43, "only {checked} lines of mistakes.c say what they expect");
}

#[test]
fn a_launch_that_never_returned_has_no_recorded_sizes() {
    let lab = Lab::new();
    lab.record(&[&program("crash_in_launch")]);
    let launch = "it launches kernel \"idle\" with work sizes that were not recorded, given n=7";
    assert_has(&lab.read(&["errors"]).out, &["clEnqueueNDRangeKernel did not return: crash", launch]);
}

#[test]
fn a_launch_shows_its_arguments_by_name_and_type() {
    let lab = Lab::new();
    lab.record(&[&program("wrong_gain")]).ok();
    assert_has(
        &lab.read(&["log"]).out,
        &["scale(x=buffer#1 (8000 B), gain=2.8e-45 (0x2), at=[-1, 7], tile=local (8 B))"],
    );
    assert_eq!(lab.calls(&["--function", "clEnqueue*"])[0]["kernel_args"]["at"], json!([-1, 7]));
    assert_eq!(lab.errors().len(), 0);
}

#[test]
fn growth_ranks_above_what_is_left_at_exit() {
    let lab = Lab::new();
    lab.record(&[&program("leaky")]).ok();
    let line = |mark| marked_line("programs/leaky.c", mark);
    let leaks = lab.read(&["leaks", "--json"]).json()["leaks"].clone();
    let row = |at: usize| json!([leaks[at]["kind"], leaks[at]["count"], leaks[at]["bytes"], leaks[at]["is_growth"]]);
    assert_eq!(
        json!([row(0), row(1), row(2), leaks[3]]),
        json!([["buffer", 20, 5120, true], ["buffer", 1, 1 << 20, false], ["allocation", 1, 100, false], null])
    );
    assert_eq!(
        json!([leaks[0]["backtrace"][0]["line"], leaks[0]["retains"][0]["site"]["line"]]),
        json!([line("looped"), line("retained")])
    );
    assert_has(&lab.read(&["leaks"]).out, &["20 creations and 20 retains, against 20 releases"]);
}

#[test]
fn python_failures_show_the_scripts_lines() {
    for python in ["/usr/bin/python3", &in_python_environment("bin/python")] {
        let lab = Lab::new();
        lab.record(&[python, in_tests("programs/mistakes.py").to_str().unwrap()]).ok();
        let all = messages(&lab, "errors");
        for (mark, fact) in [
            ("# launches", "1000 is not a multiple"),
            ("# reads", "past the 4000 bytes"),
            ("# builds", "undeclared identifier 'oops'"),
        ] {
            let location = format!("mistakes.py:{}", marked_line("programs/mistakes.py", mark));
            assert!(
                all.iter().any(|message| is_at(message, &location) && message.contains(fact)),
                "{location}: {all:#?}"
            );
        }
    }
}

#[test]
fn broken_drivers_are_named() {
    let crashing = compile("programs/broken_vendor.c", "libbroken.so", &["-shared", "-fPIC"]);
    for (library, facts) in [
        ("libabsent.so", ["0.icd names \"libabsent.so\"", "No such file"]),
        (&crashing, ["did not return: crash", "libbroken.so\": it crashes"]),
    ] {
        let lab = Lab::new().with_drivers(&[library]);
        lab.record(&["clinfo"]);
        assert_has(&lab.read(&["errors"]).out, &facts);
    }
    // Only the program has NVIDIA's loader, and only that one reads the variable.
    let lab = Lab::new().with("OCL_ICD_FILENAMES", &crashing);
    lab.record(&["env", &format!("LD_LIBRARY_PATH={}", nvidia_loader()), "clinfo"]);
    assert_has(&lab.read(&["errors"]).out, &["libbroken.so\": it crashes"]);
}

#[test]
fn probes_are_one_line_and_a_million_failures_one_group() {
    let lab = Lab::new();
    lab.record(&["clinfo"]).ok();
    let text = lab.read(&["errors"]).out;
    assert!(
        text.lines().count() == 2
            && text.contains("only probed what the driver supports")
            && text.contains("0 errors;"),
        "{text}"
    );
    assert_has(&lab.read(&["errors", "--probes"]).out, &["has no device of type"]);

    lab.record(&[&compile("../bench/callbench.c", "callbench", &["-lOpenCL"]), "fail", "1000000"]).ok();
    let errors = lab.errors();
    assert_eq!((errors.len(), &errors[0]["count"]), (1, &json!(1_000_000)));
}

#[test]
fn a_status_is_explained_without_a_trace() {
    let lab = Lab::new();
    let whole = lab.cltrace(&["explain", "-54"]).ok().out;
    assert_has(&whole, &["CL_INVALID_WORK_GROUP_SIZE (-54)", "not a multiple", "reqd_work_group_size"]);
    for spelling in ["54", "invalid_work_group_size", "CL_INVALID_WORK_GROUP_SIZE", "4294967242"] {
        assert_eq!(lab.cltrace(&["explain", spelling]).ok().out, whole);
    }
    let narrowed = lab.cltrace(&["explain", "-30", "clEnqueueFillBuffer"]).ok().out;
    assert!(narrowed.contains("pattern_size") && !narrowed.contains("param_name"), "{narrowed}");
    assert_has(&lab.cltrace(&["explain", "CL_INVALID_KERNAL"]).err, &["the nearest is CL_INVALID_KERNEL"]);
    assert_eq!(lab.cltrace(&["explain", "-25"]).status.code(), Some(2));
}

#[test]
fn failures_that_look_alike_are_each_examined() {
    let lab = Lab::new();
    lab.record(&[&program("alike")]).ok();
    let all = messages(&lab, "errors");
    assert_eq!(all.len(), 3, "{all:#?}");
    all.iter().zip(["missing_aaa", "missing_bbb", "2 errors"]).for_each(|(message, fact)| assert_has(message, &[fact]));
}

/// Each version of CPython gives such a stack in its own way, so `.ci/run` names several.
#[test]
fn a_script_that_has_released_the_gil_shows_its_lines() {
    let others = std::env::var("CLTRACE_TEST_PYTHONS").unwrap_or_default();
    for python in others.split_whitespace().chain(["/usr/bin/python3"]) {
        let lab = Lab::new();
        lab.record(&[python, in_tests("programs/without_gil.py").to_str().unwrap()]).ok();
        let errors = lab.errors();
        let frames = errors[0]["backtrace"].as_array().unwrap().iter();
        let script: Vec<_> = frames
            .filter(|frame| frame["file"].as_str().is_some_and(|file| file.ends_with("without_gil.py")))
            .map(|frame| json!([frame["function"], frame["line"]]))
            .collect();
        let at = |function, mark| json!([function, marked_line("programs/without_gil.py", mark)]);
        let expected =
            [at("zähle", "# fails"), at("<lambda>", "# sorts"), at("完了", "# sorts"), at("<module>", "# starts")];
        assert_eq!(script, expected, "{python}");
    }
}
