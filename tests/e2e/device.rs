//! Commands get the device's times, on the host's axis, and the program cannot tell.

use std::fs;

use serde_json::{Value, json};

use crate::export::IMPORT_ERRORS;
use crate::support::*;

/// The start, the end and the rest of each slice of a category, in order.
fn slices(lab: &Lab, category: &str) -> Vec<(u64, u64, Value)> {
    lab.read(&["export", "-o", "t.json"]);
    let mut export: Value = serde_json::from_slice(&fs::read(lab.file("t.json")).unwrap()).unwrap();
    let nanos = |micros: &Value| (micros.as_f64().unwrap() * 1e3).round() as u64;
    let events = export["traceEvents"].as_array_mut().unwrap().drain(..).filter(|event| event["cat"] == category);
    let mut slices: Vec<_> =
        events.map(|event| (nanos(&event["ts"]), nanos(&event["ts"]) + nanos(&event["dur"]), event)).collect();
    slices.sort_by_key(|(start, ..)| *start);
    slices
}

#[test]
fn the_program_cannot_tell_that_it_is_timed() {
    let lab = Lab::new();
    let ran = lab.on_routes(&ROUTES, &[&program("profiling_hidden")], |_| {
        assert_eq!(lab.report()["commands"], json!({"total": 10, "timed": 10, "skipped": 0, "unread": 0, "failed": 0}));
    });
    assert_has(&ran.ok().out, &["times -7", "times 0", "buffer destroyed 1\nreleased", "program built 1"]);
}

#[test]
fn the_tracer_never_flushes_or_waits_and_holds_few_events() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "plain");
    let ran = lab
        .on_routes(&ROUTES, &[&launches(), "30", "100", "10"], |_| assert_eq!(lab.report()["commands"]["timed"], 30));
    assert_eq!(ran.out, "clFinish\n".repeat(3));

    let lab = lab.with("SCRIPTED_COUNT_EVENTS", "1");
    let most_events: u64 = lab.record(&[&launches(), "200000", "1", "0"]).ok().out.trim().parse().unwrap();
    let commands = &lab.report()["commands"];
    assert!(most_events <= 1024, "{most_events}");
    assert_eq!(commands["timed"].as_u64().unwrap() + commands["unread"].as_u64().unwrap(), 200_000);
    assert!(commands["timed"].as_u64() > Some(199_000), "{commands}");
}

#[test]
fn kernel_times_are_those_of_the_programs_own_events() {
    let lab = Lab::new();
    let mut own: Vec<u64> =
        lab.record(&[&program("graph")]).ok().out.lines().map(|line| line.parse().unwrap()).collect();
    let kernels = slices(&lab, "device").into_iter().filter(|(.., event)| event["name"] == "spin");
    let mut traced: Vec<_> = kernels.map(|(start, end, _)| end - start).collect();
    own.sort_unstable();
    traced.sort_unstable();
    assert_eq!((own.len(), &traced), (20, &own));

    let report = lab.report();
    let (kernel, transfers) = (&report["kernels"][0], &report["transfers"]);
    assert_eq!(
        json!([kernel["name"], kernel["count"], kernel["total_ns"], kernel["local_bytes"]]),
        json!(["spin", 20, own.iter().sum::<u64>(), 512])
    );
    let row = |at: usize| json!([transfers[at]["direction"], transfers[at]["size"], transfers[at]["bytes"]]);
    assert_eq!(json!([row(0), row(1)]), json!([["write", "up to 1 MiB", 10 << 17], ["read", "up to 4 KiB", 40]]));
    assert_eq!(
        json!([report["peak_memory_bytes"], report["builds"][0]["kernels"], report["queues"][1]["commands"]["timed"]]),
        json!([2 << 17, ["spin"], 10])
    );
    assert_has(&lab.read(&["report", "--by-size"]).out, &["spin 1/1", "iB/s", "Wall time"]);
    assert_has(&lab.read(&["report", "--csv"]).out, &["\nkernel,spin,,20,", "\ntransfer,write,"]);
}

#[test]
fn perfetto_finds_every_command_flow_and_counter_in_each_format() {
    let lab = Lab::new().with("POCL_MAX_PTHREAD_COUNT", "4");
    lab.record(&[&program("graph")]).ok();
    let joined = "from flow join slice a on slice_out = a.id join slice b on slice_in = b.id";
    let statements = [
        IMPORT_ERRORS,
        "select name, count(*) from slice where category = 'device' group by 1 order by 1",
        &format!("select a.name, b.name, count(*), min(b.ts >= a.ts) {joined} group by 1, 2 order by 1, 2"),
        "select max(value), min(value) from counter join track on track_id = track.id where track.name like 'device memory%'",
        "select max(value) > 0, min(value), count(distinct track_id) from counter join track on track_id = track.id where track.name like 'queue#_ depth%'",
        "select count(*) > 0, max(depth) from slice where category = 'queue'",
        "select count(*) from slice where category = 'api'",
    ];
    let expected = json!([
        [],
        [["MarkerWithWaitList", 10], ["ReadBuffer", 10], ["WriteBuffer", 10], ["spin", 20]],
        [
            ["MarkerWithWaitList", "ReadBuffer", 10, 1],
            ["WriteBuffer", "spin", 20, 1],
            ["clEnqueueMarkerWithWaitList", "MarkerWithWaitList", 10, 1],
            ["clEnqueueNDRangeKernel", "spin", 20, 1],
            ["clEnqueueReadBuffer", "ReadBuffer", 10, 1],
            ["clEnqueueWriteBuffer", "WriteBuffer", 10, 1],
            ["spin", "MarkerWithWaitList", 20, 1],
        ],
        [[262_144.0, 0.0]],
        [[1, 0.0, 2]],
        [[1, 0]],
        [[lab.count("*")]],
    ]);
    for file in ["t.json", "t.json.gz", "t.pftrace"] {
        lab.read(&["export", "-o", file]);
        assert_eq!(json!(lab.perfetto(file, &statements)), expected, "{file}");
    }
}

#[test]
fn commands_lie_between_their_enqueue_and_their_wait_over_hours_of_drift() {
    const DURATION: u64 = 20_000_000_000;
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "drift");
    lab.record(&["env", "CLOCK_SPEED=10000", &launches(), "600", &DURATION.to_string(), "3"]).ok();
    let calls = lab.calls(&["--function", "clEnqueueNDRangeKernel,clFinish"]);
    let commands = slices(&lab, "device");
    assert!(commands.len() == 600 && commands[599].1 > 3 * 3_600_000_000_000);
    for (calls, commands) in calls.chunks(4).zip(commands.chunks(3)) {
        let time = |call: usize, field: &str| calls[call][field].as_u64().unwrap();
        for (index, (start, end, event)) in commands.iter().enumerate() {
            assert!(
                *start >= time(index, "start_ns") && *end <= time(3, "start_ns") + time(3, "duration_ns"),
                "{event}"
            );
            assert_eq!(event["args"]["duration_ns"], DURATION);
        }
        // Without a fit, the drift would have moved the last command by four seconds.
        assert!(commands[0].0 <= time(0, "start_ns") + time(0, "duration_ns") + 100_000_000, "{:?}", commands[0]);
    }
}

#[test]
fn nonsense_stamps_are_counted_and_not_drawn() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "nonsense");
    lab.record(&[&launches(), "10", "20000000", "5"]).ok();
    assert_has(
        &lab.read(&["report"]).out,
        &["10 commands: 10 with times that could not be read", "waiting for untimed commands"],
    );
    assert_eq!(slices(&lab, "device").len(), 0);
}

#[test]
fn a_sample_of_each_kernel_gives_an_estimate_and_off_gives_none() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "plain");
    let record =
        |which| lab.cltrace(&["record", "-o", Lab::TRACE, "--device-timing", which, &launches(), "322", "1000", "14"]);
    record("1/16").ok();
    for kernel in lab.report()["kernels"].as_array().unwrap() {
        assert_eq!(
            json!([kernel["count"], kernel["timed"], kernel["total_ns"], kernel["is_estimate"]]),
            json!([161, 11, 161_000, true])
        );
    }
    assert_has(&lab.read(&["report"]).out, &["~161 us", "are estimates"]);
    record("off").ok();
    assert_has(&lab.read(&["report"]).out, &["322 commands: 322 not timed"]);
    assert_has(&record("16").err, &["such as 1/16"]);
}

#[test]
fn the_wall_time_adds_up_and_a_busy_device_is_waited_for() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "plain");
    lab.record(&[&launches(), "8", "50000000", "4"]).ok();
    let mut wall = lab.report()["wall"].as_object().unwrap().clone();
    let (total, busy) = (wall.remove("total_ns").unwrap().as_u64().unwrap(), wall["waiting_busy_ns"].as_u64().unwrap());
    assert_eq!(wall.values().map(|part| part.as_u64().unwrap()).sum::<u64>(), total);
    let (waits, commands) = (lab.calls(&["--function", "clFinish"]), slices(&lab, "device"));
    let mut overlap = 0;
    for wait in &waits {
        let from = wait["start_ns"].as_u64().unwrap();
        let to = from + wait["duration_ns"].as_u64().unwrap();
        overlap += commands.iter().map(|(start, end, _)| to.min(*end).saturating_sub(from.max(*start))).sum::<u64>();
    }
    assert!(overlap > 0 && busy.abs_diff(overlap) < 1_000_000, "{overlap}: {wall:?}");
}

#[test]
fn each_habit_gets_its_advice_with_its_line() {
    let lab = Lab::new().with("POCL_MAX_PTHREAD_COUNT", "2");
    let advice_for = |habit| {
        lab.record(&[&program("habits"), habit]).ok();
        lab.report()["advice"].as_array().unwrap().clone()
    };
    for habit in [
        "wait_after_every_launch",
        "tiny_transfers",
        "buffer_churn",
        "repeated_build",
        "device_idle",
        "small_launch",
        "odd_local_size",
    ] {
        let all = advice_for(habit);
        let advice = all
            .iter()
            .find(|advice| advice["kind"] == habit)
            .unwrap_or_else(|| panic!("{habit}: {}", lab.read(&["report"]).out));
        let (file, mark) = if habit == "repeated_build" {
            ("hazard.h", "clBuildProgram".to_owned())
        } else {
            ("habits.c", format!(" {habit} "))
        };
        assert_eq!(advice["site"]["line"], marked_line(&format!("programs/{file}"), &mark), "{advice}");
        assert!(all.is_sorted_by_key(|advice| std::cmp::Reverse(advice["saving_ns"].as_u64())));
    }
    assert_eq!(json!(advice_for("none")), json!([]));
}

#[test]
fn a_late_error_names_what_was_running() {
    let lab = Lab::scripted().with("SCRIPTED_DEVICE", "fault");
    let ran = lab.on_routes(&[Route::Record], &[&launches(), "1", "4096", "1"], |_| {
        let line = format!("launches.c:{}", marked_line("programs/launches.c", "/* launches */"));
        let parts = [
            "clFinish failed with NVIDIA_KERNEL_FAULT (-9999)",
            "prove no cause",
            "outside its buffers",
            "unfinished: kernel \"even\"",
            "4096",
            &line,
        ];
        let text = lab.read(&["errors"]).out;
        assert_has(&text, &parts);
        assert_has(
            &text,
            &["the driver reported: Unknown error executing clFinish", "what it began ended with NVIDIA_KERNEL_FAULT"],
        );
    });
    assert_has(&ran.out, &["message: Unknown error"]);
}

#[test]
fn a_full_or_taken_device_is_explained() {
    let errors = |mode| {
        let lab = Lab::scripted().with("SCRIPTED_DEVICE", mode);
        lab.record(&[&launches(), "1", "1", "1"]);
        lab.read(&["errors"]).out
    };
    let line = format!("launches.c:{}", marked_line("programs/launches.c", "/* allocates */"));
    assert_has(
        &errors("full"),
        &["holds 1.17 MiB in context#1, and CL_DEVICE_GLOBAL_MEM_SIZE is 1.00 MiB", "1.17 MiB in 2 objects", &line],
    );
    assert_has(&errors("taken"), &["CL_DEVICE_AVAILABLE is CL_FALSE for \"Scripted device\""]);
}
