//! Every key that a baseline accepts is enforced, and its limits do not depend on timing.

use std::collections::BTreeSet;
use std::fs;

use toml_edit::{DocumentMut, Item, value};

use crate::support::*;

/// The names of the checks that fail.
#[track_caller]
fn failed(lab: &Lab, baseline: &str) -> Vec<String> {
    fs::write(lab.file("edited.toml"), baseline).unwrap();
    let ran = lab.cltrace(&["check", Lab::TRACE, "--baseline", "edited.toml", "--json"]);
    let checks = ran.json()["checks"].as_array().unwrap().clone();
    let failed = checks.iter().filter(|check| check["outcome"] == "failed");
    let names: Vec<_> = failed.map(|check| check["name"].as_str().unwrap().to_owned()).collect();
    assert_eq!(ran.status.code(), Some((!names.is_empty()).into()));
    names
}

fn paths(item: &Item, above: &[String]) -> Vec<Vec<String>> {
    let Some(table) = item.as_table_like() else { return vec![above.to_vec()] };
    table.iter().flat_map(|(key, inner)| paths(inner, &[above, &[key.to_owned()]].concat())).collect()
}

#[test]
fn every_key_that_is_written_fails_the_check_when_it_is_tightened() {
    let lab = Lab::new();
    lab.record(&[&program("everything")]).ok();
    lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml", "--times"]).ok();
    let written: DocumentMut = fs::read_to_string(lab.file("b.toml")).unwrap().parse().unwrap();
    assert_eq!(failed(&lab, &written.to_string()), [""; 0]);
    let mut kinds = BTreeSet::new();
    for path in paths(written.as_item(), &[]) {
        let mut edited = written.clone();
        let item = path.iter().fold(edited.as_item_mut(), |item, key| &mut item[key]);
        let last = path.last().unwrap().as_str();
        *item = match last {
            _ if path[0] == "callers" => continue,
            "format" | "written" | "ignore" | "device" => continue,
            "exit_status" => value(1),
            "min_launches" => value(item.as_integer().unwrap() + 1),
            "work_sizes" => value("2/auto"),
            "max_median_time" => value("1 ns"),
            _ => value(item.as_integer().map_or(1, |limit| limit - 1)),
        };
        if let Some(other) =
            [("min_launches", "max_launches"), ("max_launches", "min_launches")].iter().find(|pair| pair.0 == last)
        {
            edited["kernels"][&path[1]][other.1] = value("any");
        }
        assert_eq!(failed(&lab, &edited.to_string()), [path.join(".")]);
        kinds.insert(if ["budgets", "kernels"].contains(&&*path[0]) { last } else { &path[0] }.to_owned());
    }
    // The exit status, 7 budgets, 4 keys of a kernel, calls, failures and leaks.
    assert_eq!(kinds.len(), 15, "{kinds:?}");
}

#[test]
fn so_does_a_limit_on_a_function_that_is_added_by_hand() {
    let lab = Lab::new();
    lab.record(&[&program("everything")]).ok();
    lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml"]).ok();
    let written = fs::read_to_string(lab.file("b.toml")).unwrap();
    for function in ["clEnqueueNDRangeKernel", "clCreateProgramWithSource"] {
        let with_limit = |limit: u64| written.replace("[calls]\n", &format!("[calls]\n{function} = {limit}\n"));
        assert_eq!(failed(&lab, &with_limit(1)), [""; 0]);
        assert_eq!(failed(&lab, &with_limit(0)), [format!("calls.{function}")]);
    }
}

#[test]
fn an_empty_or_cut_baseline_is_refused_and_an_empty_file_can_be_written() {
    let lab = Lab::new();
    lab.record(&[&program("pipeline")]).ok();
    fs::write(lab.file("b.toml"), "").unwrap();
    let refusal = || {
        let ran = lab.cltrace(&["check", Lab::TRACE, "--baseline", "b.toml"]);
        assert_eq!(ran.status.code(), Some(2));
        ran.err
    };
    assert_has(&refusal(), &["b.toml:1: the baseline is empty"]);
    lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml"]).ok();
    let whole = fs::read_to_string(lab.file("b.toml")).unwrap();
    for end in ["exit_status", "[budgets]", "[calls]", "[kernels]", "max_launches"] {
        fs::write(lab.file("b.toml"), &whole[..whole.find(end).unwrap()]).unwrap();
        assert_has(&refusal(), &["b.toml:", "the baseline is "]);
    }
}

#[test]
fn a_name_that_is_ignored_by_hand_lifts_its_own_limits_only() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    lab.record(&[&pipeline]).ok();
    lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml"]).ok();
    let whole = fs::read_to_string(lab.file("b.toml")).unwrap();
    let ignoring = |name: &str| whole.replace("ignore = []", &format!("ignore = [{name:?}]"));
    lab.record(&[&pipeline, "work_size"]).ok();
    for name in ["blur", "work_size", "local_work_size"] {
        assert_eq!(failed(&lab, &ignoring(name)), [""; 0], "{name}");
    }
    assert_eq!(failed(&lab, &ignoring("clFinish")), ["kernels.blur.work_sizes"]);
}

#[test]
fn leaks_and_the_peak_do_not_depend_on_when_callbacks_run() {
    let (lab, deferred) = (Lab::new(), program("deferred"));
    let baselines = ["now", "late"].map(|timing| {
        lab.record(&[&deferred, timing]).ok();
        lab.cltrace(&["baseline", Lab::TRACE, "-o", timing, "--ignore", "clWaitForEvents"]).ok();
        fs::read_to_string(lab.file(timing)).unwrap()
    });
    assert_eq!(baselines[0], baselines[1]);
    assert_has(&lab.cltrace(&["leaks", Lab::TRACE]).out, &["2 buffers"]);
    lab.record(&[&deferred, "late", "leak"]).ok();
    assert!(failed(&lab, &baselines[0]).contains(&"leaks.buffer from clCreateBuffer".to_owned()));
    lab.record(&[&deferred, "late", "more"]).ok();
    assert_eq!(failed(&lab, &baselines[0]), ["budgets.peak_memory"]);
}

#[test]
fn time_budgets_are_refused_without_device_times() {
    let lab = Lab::new();
    lab.record_with(&["--device-timing", "off"], &[&program("pipeline")]).ok();
    let ran = lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml", "--times"]);
    assert!(ran.status.code() == Some(2) && ran.err.contains("time budgets need device times"), "{ran:?}");
    assert_has(&lab.cltrace(&["diff", Lab::TRACE, Lab::TRACE]).ok().out, &["A has no device times for its kernels"]);
}
