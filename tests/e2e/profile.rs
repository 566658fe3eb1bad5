//! Sampled device timing, and the advice of `report`.

use serde_json::{Value, json};

use crate::support::*;

fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[test]
fn on_a_gpu_short_kernels_are_sampled_and_never_outlast_the_run() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "gpu");
    // Each kernel holds the device for 4 us, and its stamps say 7.
    lab.record(&[&launches(), "20000", "4000", "50"]).ok();
    let report = lab.report();
    assert!(number(&report["commands"]["timed"]) < 5000, "{}", report["commands"]);
    let total: u64 = report["kernels"].as_array().unwrap().iter().map(|kernel| number(&kernel["total_ns"])).sum();
    assert!((20_000 * 3900..=number(&report["span_ns"])).contains(&total), "{total} in {}", report["span_ns"]);
    assert!(
        (total * 9 / 10..=total + 20_000).contains(&number(&report["queues"][0]["busy_ns"])),
        "{}",
        report["queues"]
    );
    assert_has(&lab.read(&["report"]).out, &["are estimates", "so they overstate a"]);
}

#[test]
fn estimates_are_within_five_percent_and_cheap_timing_is_whole() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "gpu");
    lab.record(&[&launches(), "2000", "100000", "50"]).ok();
    for kernel in lab.report()["kernels"].as_array().unwrap() {
        assert!(
            kernel["is_estimate"] == true && number(&kernel["total_ns"]).abs_diff(100_000_000) < 5_000_000,
            "{kernel}"
        );
    }
    for (device, count, items) in [("gpu", 100, "1"), ("gpu", 160, "3000000"), ("plain", 5000, "1")] {
        let lab = Lab::scripted().with("SCRIPTED_DEVICE", device);
        lab.record(&[&launches(), &count.to_string(), items, "2"]).ok();
        assert_eq!(lab.report()["commands"]["timed"], count, "{device} {items}");
    }
}

#[test]
fn compiling_is_building_wherever_it_happens_and_the_tracers_time_is_its_own() {
    const COMPILING: u64 = 30_000_000;
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "compiling");
    lab.record(&[&program("compiles")]).ok();
    let report = lab.report();
    let totals = |at: usize| json!([report["kernels"][at]["name"], report["kernels"][at]["total_ns"]]);
    assert_eq!(json!([totals(0), totals(1)]), json!([["slow", 2_000_000], ["quick", 4000]]));
    assert!(number(&report["wall"]["building_ns"]).min(number(&report["builds"][0]["total_ns"])) >= COMPILING);
    // Only the tracer asks for the limits of the two kernels.
    let wall = &report["wall"];
    assert!(
        number(&wall["tracer_ns"]) >= 2 * COMPILING && number(&wall["outside_ns"]) < number(&wall["tracer_ns"]),
        "{wall}"
    );
    assert_has(&lab.read(&["report"]).out, &["cltrace's own work", "first launches of slow and quick", "no advice"]);
}

#[test]
fn starting_a_real_driver_has_its_own_row_and_probes_are_no_failures() {
    let lab = Lab::new();
    lab.record(&["clinfo"]).ok();
    let (report, errors) = (lab.report(), lab.read(&["errors", "--json"]).json());
    assert!(number(&report["wall"]["start_up_ns"]) > 0, "{}", report["wall"]);
    let count =
        |findings: &Value| findings.as_array().unwrap().iter().map(|finding| number(&finding["count"])).sum::<u64>();
    assert!(count(&errors["probes"]) > 0);
    assert_eq!([&report["probes"], &report["failures"]].map(number), [&errors["probes"], &errors["errors"]].map(count));
    let rows = lab.read(&["report", "--top", "1"]).out;
    assert_eq!(rows.lines().skip_while(|line| *line != "By function").position(|line| line.contains("more")), Some(3));
}

#[test]
fn several_habits_do_not_hide_each_other_and_their_twin_gets_none() {
    let (lab, habits) = (Lab::new(), ["round_trip", "repeated_upload", "queue_churn", "repeated_build"]);
    let advice_for = |named: &[&str]| {
        lab.record(&[&[&*program("transfers")], named].concat()).ok();
        let all = lab.report()["advice"].as_array().unwrap().clone();
        all.into_iter().filter(|advice| habits.iter().any(|habit| advice["kind"] == *habit)).collect::<Vec<_>>()
    };
    let all = advice_for(&habits);
    for habit in habits {
        let advice = all.iter().find(|advice| advice["kind"] == habit).unwrap_or_else(|| panic!("{habit}: {all:#?}"));
        if habit != "repeated_build" {
            assert_eq!(advice["site"]["line"], marked_line("programs/transfers.c", &format!("/* {habit} */")));
        }
    }
    assert_eq!(json!(advice_for(&[])), json!([]));
}

#[test]
fn a_round_trip_is_found_without_device_times() {
    let lab = Lab::new().with("CLTRACE_DEVICE_TIMING", "off");
    lab.record(&[&program("transfers"), "round_trip"]).ok();
    let advice = lab.report()["advice"].clone();
    assert!(advice.as_array().unwrap().iter().any(|advice| advice["kind"] == "round_trip"), "{advice:#}");
}
