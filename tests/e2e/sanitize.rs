//! `record --sanitize`.

use std::sync::LazyLock;

use regex_lite::Regex;
use serde_json::Value;

use crate::support::{Lab, Route, assert_has, compile, ffmpeg, marked_line};

const MEMORY: &[&str] = &["--sanitize"];
const NAN: &[&str] = &["--sanitize=nan"];

/// One of `tests/sanitize`.
struct Scenarios {
    source: String,
    program: String,
}

static DEVICE: LazyLock<Scenarios> = LazyLock::new(|| Scenarios::new("device"));
static HOST: LazyLock<Scenarios> = LazyLock::new(|| Scenarios::new("host"));
static INVISIBLE: LazyLock<Scenarios> = LazyLock::new(|| Scenarios::new("invisible"));

/// PoCL, on which buffers are guarded as they are on a GPU.
fn lab_as_gpu() -> Lab {
    Lab::new().with("OPENCL_LAYERS", &compile("sanitize/as_gpu.c", "libas-gpu.so", &["-shared", "-fPIC"]))
}

fn hazards(lab: &Lab) -> Vec<Value> {
    lab.errors().into_iter().filter(|finding| finding["kind"] == "hazard").collect()
}

impl Scenarios {
    fn new(name: &str) -> Scenarios {
        let source = format!("sanitize/{name}.c");
        Scenarios { program: compile(&source, &format!("sanitize-{name}"), &["-lOpenCL"]), source }
    }

    /// The scenario has this hazard at its marked line, and its twin has nothing at all.
    #[track_caller]
    fn finds(&self, lab: &Lab, flags: &[&str], scenario: &str, hazard: &str, facts: &[&str]) {
        lab.record_with(flags, &[&self.program, scenario]).ok();
        let text = lab.read(&["errors"]).out;
        let found: Vec<_> = hazards(lab).into_iter().filter(|finding| finding["hazard"]["name"] == hazard).collect();
        assert_eq!(found.len(), 1, "{scenario}: {text}");
        let line = found[0]["backtrace"].as_array().unwrap().iter().find_map(|frame| frame["line"].as_u64());
        assert_eq!(line, Some(marked_line(&self.source, &format!("[{scenario}]")) as u64), "{text}");
        assert_has(&Vec::from_iter(text.split_whitespace()).join(" "), facts);
        assert_has(&self.stays_quiet(lab, flags, scenario), &["0 errors;"]);
    }

    /// The correct scenario behaves as it does untraced, and has no hazard. Returns what `errors` says.
    #[track_caller]
    fn stays_quiet(&self, lab: &Lab, flags: &[&str], scenario: &str) -> String {
        let words = [&self.program, scenario, "fixed"];
        let (untraced, sanitized) = (lab.run(Route::Untraced, &words), lab.record_with(flags, &words));
        assert_eq!((sanitized.status, &sanitized.out), (untraced.status, &untraced.out), "{scenario}");
        assert_ne!(untraced.status.code(), Some(2), "{untraced:?}");
        let text = lab.read(&["errors"]).out;
        assert!(hazards(lab).is_empty(), "{scenario}: {text}");
        text
    }
}

#[test]
fn writes_outside_a_buffer_are_found() {
    for lab in [Lab::new(), lab_as_gpu()] {
        DEVICE.finds(&lab, MEMORY, "past_end", "overrun", &["\"put\"", "offsets 412 to 415", "table[103]", "put:1"]);
        DEVICE.finds(&lab, MEMORY, "before_start", "underrun", &["offsets -8 to -5", "table[-2]"]);
        DEVICE.finds(&lab, MEMORY, "one_byte", "overrun", &["13 bytes", "offset 13,", "bytes[13]"]);
        DEVICE.finds(&lab, MEMORY, "guard_to_guard", "overrun", &["to[100]"]);
        DEVICE.finds(&lab, MEMORY, "sub_buffer", "overrun", &["the parent of buffer#2", "table[256]"]);
    }
}

#[test]
fn writes_outside_an_svm_allocation_are_found() {
    let lab = Lab::new();
    DEVICE.finds(&lab, MEMORY, "svm", "overrun", &["offsets 400 to 403", "table[90]"]);
    DEVICE.finds(&lab, MEMORY, "svm_copy", "overrun", &["clEnqueueSVMMemcpy writes past", "offset 403"]);
}

#[test]
fn an_overrun_is_found_however_commands_are_ordered() {
    for lab in [Lab::new(), lab_as_gpu()] {
        DEVICE.finds(&lab, MEMORY, "released", "overrun", &["table[1048576]"]);
        DEVICE.finds(&lab, MEMORY, "two_queues", "overrun", &["launch 1 of kernel \"put\""]);
        DEVICE.finds(&lab, MEMORY, "out_of_order", "overrun", &["table[100]"]);
        DEVICE.finds(&lab, MEMORY, "side_by_side", "overrun", &["launch 1 of kernel \"put\""]);
        DEVICE.finds(&lab, MEMORY, "threads", "overrun", &["table[100]"]);
    }
}

#[test]
fn sync_names_the_very_launch() {
    let lab = Lab::new();
    DEVICE.finds(&lab, MEMORY, "late_in_loop", "overrun", &["\"advance\"", "table[100]"]);
    DEVICE.finds(&lab, &["--sanitize", "--sync"], "late_in_loop", "overrun", &["it was launch 2900 of"]);
}

#[test]
fn the_guilty_launch_is_among_the_suspects() {
    let lab = Lab::new();
    let named = Regex::new(r#"launch (\d+) of kernel ."advance|"advance.", from launch (\d+) to (\d+)"#).unwrap();
    for (scenario, step) in [("suspects", 1), ("swapped", 2)] {
        lab.record_with(MEMORY, &[&DEVICE.program, scenario]).ok();
        let text = hazards(&lab)[0]["notes"].to_string();
        let found = named.captures(&text).unwrap_or_else(|| panic!("{text}"));
        let numbers: Vec<u64> = found.iter().skip(1).flatten().map(|number| number.as_str().parse().unwrap()).collect();
        let suspects: Vec<_> = (numbers[0]..=numbers[numbers.len() - 1]).step_by(step).collect();
        assert!(suspects.contains(&2900), "{text}");
        assert!(suspects.len() == 1 || text.contains(&format!("one of {} launches", suspects.len())), "{text}");
        assert_has(&DEVICE.stays_quiet(&lab, MEMORY, scenario), &["0 errors"]);
    }
}

#[test]
fn a_read_only_buffer_may_be_changed_only_by_the_host() {
    for lab in [Lab::new(), lab_as_gpu()] {
        DEVICE.finds(&lab, MEMORY, "read_only", "read_only_changed", &["`weights`", "launch 4 of"]);
        DEVICE.stays_quiet(&lab, MEMORY, "streamed");
    }
}

#[test]
fn the_first_nan_is_found_unless_it_was_given() {
    for lab in [Lab::new(), lab_as_gpu()] {
        DEVICE.finds(&lab, NAN, "first_nan", "first_nan", &["`out`", "1 NaN", "index 5", "launch 2 of"]);
        for scenario in ["nan_in_data", "nan_by_value"] {
            assert_has(&DEVICE.stays_quiet(&lab, NAN, scenario), &["(unchecked)", "held one already"]);
        }
    }
}

#[test]
fn host_memory_belongs_to_its_transfer() {
    let lab = Lab::new();
    HOST.finds(&lab, MEMORY, "read_early", "host_memory_touched", &["clEnqueueReadBuffer", "offset 32768"]);
    HOST.finds(&lab, MEMORY, "wrong_event", "host_memory_touched", &["clEnqueueReadBuffer"]);
    HOST.finds(&lab, MEMORY, "source_reused", "host_memory_touched", &["clEnqueueWriteBuffer"]);
    HOST.finds(&lab, MEMORY, "round_trip", "host_memory_touched", &["destination"]);
    HOST.finds(&lab, MEMORY, "image_early", "host_memory_touched", &["clEnqueueReadImage"]);
    HOST.finds(&lab, MEMORY, "small_source", "host_memory_changed", &["4 bytes"]);
    HOST.finds(&lab, MEMORY, "pinned_source", "host_memory_changed", &["65536 bytes"]);
}

#[test]
fn correct_uses_of_host_memory_stay_quiet() {
    for lab in [Lab::new(), Lab::rusticl()] {
        for scenario in ["ways_to_wait", "relay"] {
            assert_has(&HOST.stays_quiet(&lab, MEMORY, scenario), &["0 errors;"]);
        }
        assert_has(&HOST.stays_quiet(&lab, MEMORY, "shared"), &["user event", "gaps between", "less than a page"]);
    }
    assert_has(&HOST.stays_quiet(&Lab::new(), MEMORY, "own_faults"), &["signal 11"]);
}

#[test]
fn what_is_not_checked_qualifies_the_verdict() {
    let lab = Lab::new();
    for (scenario, reason) in [("host_pointer", "CL_MEM_USE_HOST_PTR"), ("never_waits", "1 launch whose end")] {
        assert_has(&DEVICE.stays_quiet(&lab, MEMORY, scenario), &["0 errors in what was seen (unchecked)", reason]);
    }
}

#[test]
fn the_program_sees_no_guards() {
    let labs = [
        (Lab::new(), &["queries", "contents", "rectangles", "images", "lifetimes", "shared_memory"][..]),
        (Lab::rusticl(), &["queries", "contents", "rectangles", "lifetimes"]),
        (lab_as_gpu(), &["queries", "shared_memory"]),
    ];
    for (lab, scenarios) in labs {
        scenarios.iter().for_each(|scenario| _ = INVISIBLE.stays_quiet(&lab, MEMORY, scenario));
    }
}

#[test]
fn the_trace_holds_the_calls_of_the_program() {
    let lab = lab_as_gpu();
    let calls = |flags| {
        lab.record_with(flags, &[&DEVICE.program, "sub_buffer", "fixed"]).ok();
        let brief =
            |call: &Value| ["buffer", "flags", "size", "buffer_create_info"].map(|name| call["args"][name].to_string());
        lab.calls(&[]).iter().map(|call| (call["name"].to_string(), brief(call))).collect::<Vec<_>>()
    };
    let sanitized = calls(MEMORY);
    assert!(sanitized.iter().any(|(_, [_, _, size, _])| size == "2048"), "{sanitized:?}");
    assert_eq!(sanitized, calls(&[]));
}

#[test]
fn a_sanitized_run_can_be_replayed() {
    for flags in [&["--sanitize", "--replayable"][..], &["--sanitize", "--capture", "put"]] {
        let lab = lab_as_gpu();
        DEVICE.finds(&lab, flags, "sub_buffer", "overrun", &["table[256]"]);
        lab.cltrace(&["replay", Lab::TRACE, "--kernel", "put:1"]).ok();
    }
}

#[test]
fn guards_stay_hidden_when_the_recording_cannot_begin() {
    let lab = Lab::new().with("CLTRACE_SANITIZE", "1");
    let words = [&INVISIBLE.program, "shared_memory"];
    let ran = crate::support::Run::run(lab.command(Route::Preload, &words).env("CLTRACE_OUTPUT", "no/such/folder/t"));
    assert_eq!(ran.ok().out, lab.run(Route::Untraced, &words).out);
}

#[test]
fn it_works_on_other_drivers() {
    for lab in [
        Lab::rusticl(),
        #[cfg(target_arch = "x86_64")]
        Lab::intel(),
    ] {
        DEVICE.finds(&lab, MEMORY, "past_end", "overrun", &["table[103]"]);
        HOST.finds(&lab, MEMORY, "read_early", "host_memory_touched", &["offset 32768"]);
    }
}

#[test]
fn ffmpeg_gives_the_same_frames() {
    let lab = Lab::new();
    assert_eq!(lab.record_with(NAN, &ffmpeg()).ok().out, lab.run(Route::Untraced, &ffmpeg()).out);
    assert_eq!(hazards(&lab), [] as [Value; 0]);
}
