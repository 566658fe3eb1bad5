//! A verdict covers only what was seen, and a gate stays shut on the rest.

use std::fs;

use cltrace_schema::format::block::{BlockHeader, MARKER};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;

use crate::support::*;

fn runner(cases: u32) -> TestRunner {
    TestRunner::new(Config { cases, rng_seed: RngSeed::Fixed(15), failure_persistence: None, ..Config::default() })
}

/// Where each block of a trace lies, and its process.
fn blocks_of(trace: &[u8]) -> Vec<(std::ops::Range<usize>, u64)> {
    let block =
        |at: usize| BlockHeader::parse(&trace[at..]).map(|header| (at..at + header.span as usize, header.process));
    memchr::memmem::find_iter(trace, &MARKER).filter_map(block).collect()
}

/// Runs of three processes, of which only the second makes `check` fail.
fn bad_runs() -> Vec<String> {
    let (fates, pings) = (program("fates"), program("pings"));
    ["fail", "crash"].map(|fate| format!("{pings} 20000; {fates} {fate}; {pings} 10")).into()
}

#[test]
fn a_run_that_fails_never_passes_when_it_is_cut_damaged_or_loses_a_process() {
    let lab = Lab::new();
    for (script, route) in bad_runs().iter().flat_map(|script| [(script, Route::Record), (script, Route::Preload)]) {
        lab.run(route, &["sh", "-c", script]).ok();
        let bytes = fs::read(lab.file(Lab::TRACE)).unwrap();
        fs::remove_file(lab.file(Lab::TRACE)).unwrap();
        let blocks = blocks_of(&bytes);
        let outcome = runner(60).run(&(0..7, any::<[Index; 2]>(), 1..=255u8), |(harm, [first, second], bits)| {
            let (mut spoilt, (block, process)) = (bytes.clone(), first.get(&blocks).clone());
            let (at, other) = (first.index(bytes.len()), second.index(bytes.len()));
            let of_process = || blocks.iter().rev().filter(|(_, own)| *own == process).map(|(range, _)| range.clone());
            match harm {
                0 => spoilt.truncate(at),
                1 => spoilt.truncate(block.start),
                2 => spoilt[at.min(other)..=at.max(other)].fill(0),
                3 => spoilt[block].fill(0),
                4 => of_process().for_each(|range| spoilt[range].fill(0)),
                5 => of_process().for_each(|range| _ = spoilt.drain(range)),
                // Only a compacted trace has a checksum over every byte of its calls. A live block has one over the
                // part of its header that never changes.
                _ if route == Route::Record => spoilt[at] ^= bits,
                _ => spoilt[block.start + second.index(std::mem::offset_of!(BlockHeader, committed))] ^= bits,
            }
            fs::write(lab.file("spoilt"), &spoilt).unwrap();
            let ran = lab.cltrace(&["check", "spoilt"]);
            prop_assert!(matches!(ran.status.code(), Some(1 | 2)), "{route:?} {script}: {ran:?}");
            let ran = lab.cltrace(&["errors", "spoilt"]);
            prop_assert!(!ran.out.contains("0 errors;"), "{route:?} {script}: {ran:?}");
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn a_run_that_fails_never_passes_without_one_of_its_files() {
    let lab = Lab::new();
    for (number, script) in bad_runs().iter().enumerate() {
        lab.cltrace(&["record", "-o", &format!("run{number}.%p"), "--", "sh", "-c", script]).ok();
        let files: Vec<_> = lab.files().into_iter().filter(|name| name.starts_with(&format!("run{number}"))).collect();
        assert_eq!(files.len(), 3);
        for chosen in 1..8 {
            let read =
                files.iter().enumerate().filter(|(index, _)| chosen >> index & 1 == 1).map(|(_, name)| name.as_str());
            let ran = lab.cltrace(&["check"].into_iter().chain(read).collect::<Vec<_>>());
            assert_eq!(
                (ran.status.code(), ran.out.contains("--allow missing-file")),
                (Some(1), chosen != 7),
                "{ran:?}"
            );
        }
    }
}

#[test]
fn a_run_that_fails_never_passes_when_its_recording_is_narrowed() {
    let (lab, pipeline) = (Lab::new(), program("pipeline"));
    lab.record(&[&pipeline]).ok();
    lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml"]).ok();
    let check = |flags: &[&str], words: &[&str]| {
        lab.cltrace(&[&["check", "--baseline", "b.toml", "-o", Lab::TRACE], flags, &["--", &pipeline], words].concat())
    };
    let time = || (1..400u32).prop_map(|millis| format!("{millis}ms"));
    let functions = prop::sample::select(vec!["clEnqueue*", "clEnqueueReadBuffer", "clGet*", "clFinish", "*"]);
    let narrowing = prop_oneof![
        time().prop_map(|time| ("--delay", time)),
        time().prop_map(|time| ("--duration", time)),
        functions.prop_map(|names| ("--exclude", names.to_owned())),
    ];
    let outcome = runner(12).run(&narrowing, |(flag, value)| {
        let ran = check(&[flag, &value], &["blocking_read"]);
        prop_assert!(ran.status.code() == Some(1) && !ran.out.contains("better"), "{ran:?}");
        Ok(())
    });
    outcome.unwrap();

    let allowed = check(&["--exclude", "clEnqueueWrite*", "--allow", "narrowed"], &[]).ok();
    assert_has(
        &allowed.out,
        &["not seen: the trace leaves calls out", "cltrace check passed in what was seen (narrowed)"],
    );
    assert!(!allowed.out.contains("better"), "{allowed:?}");
    assert_has(
        &lab.cltrace(&["baseline", Lab::TRACE, "-o", "c.toml"]).err,
        &["cannot be a baseline", "--allow narrowed"],
    );
    // A limit that is not reached leaves nothing out.
    assert!(check(&["--max-size", "64MiB"], &[]).ok().out.starts_with("cltrace check passed: "));
    let full = lab.cltrace(&["check", "-o", Lab::TRACE, "--max-size", "1MiB", "--", &program("pings"), "400000"]);
    assert_has(&full.out, &["FAIL trace: the trace leaves calls out: --max-size 1MiB"]);
}

#[test]
fn every_reader_limits_its_verdict_to_what_it_saw() {
    let lab = Lab::new();
    lab.record(&[&program("pings"), "700000"]).ok();
    assert_eq!(lab.report()["run"]["coverage"], json!({"is_whole": true, "gaps": []}));
    let mut bytes = fs::read(lab.file(Lab::TRACE)).unwrap();
    fs::write(lab.file("cut"), &bytes[..bytes.len() / 2]).unwrap();
    // `leaks` starts at a checkpoint, after this block.
    let early = blocks_of(&bytes)[3].0.end - 1;
    bytes[early] ^= 1;
    fs::write(lab.file("damaged"), bytes).unwrap();
    for (input, kind) in [(&["cut"][..], "cut"), (&["damaged"], "damaged"), (&["--to", "1ms", Lab::TRACE], "filtered")]
    {
        let read = |words: &[&str]| lab.cltrace(&[words, input].concat()).ok();
        for reader in ["errors", "leaks", "report"] {
            assert_has(&read(&[reader]).out, &[&format!(" in what was seen ({kind})")]);
            assert_eq!(read(&[reader, "--json"]).json()["run"]["coverage"]["gaps"][0]["kind"], kind);
        }
        assert_has(&read(&["report", "--csv"]).out, &[&format!("\ngap,{kind},")]);
    }
    for export in ["x.json", "x.pftrace"] {
        lab.cltrace(&["export", "--to", "1ms", "-o", export, Lab::TRACE]).ok();
        let rows = lab.perfetto(export, &["select name from slice where category = 'coverage'"]);
        assert_has(&rows[0].to_string(), &["cltrace: only the calls that match --to are read"]);
    }
}

#[test]
fn nothing_is_claimed_of_an_end_that_was_not_seen() {
    let lab = Lab::new();
    let crash = compile("cases/crash-kernel-out-of-bounds.c", "crash-kernel-unseen", &["-w", "-lOpenCL"]);
    lab.record(&[&crash]);
    assert!(lab.read(&["errors", "--to", "1ms"]).out.starts_with("0 errors in what was seen (filtered); "));
    assert_eq!(lab.read(&["leaks", "--json"]).json()["leaks"], json!([]));
    assert_has(&lab.read(&["leaks"]).out, &["still held where the trace ends", "may not be leaks"]);

    lab.cltrace(&["record", "-o", Lab::TRACE, "--duration", "1ms", "--", &crash]);
    let narrowed = lab.read(&["errors"]).out;
    let script = format!("ulimit -f 256; {} 900000; exec {crash}", program("pings"));
    lab.record(&["bash", "-c", &script]);
    for text in [narrowed, lab.cltrace(&["errors", Lab::TRACE]).out] {
        assert_has(&text, &["was killed by signal", " in what was seen ("]);
        assert!(!text.contains("between") && !text.contains("last call") && !text.contains("no command"), "{text}");
    }
}

#[test]
fn unlike_failures_from_one_line_stay_apart() {
    let (lab, program) = (Lab::new(), program("many_failures"));
    lab.record(&[&program, "2500"]).ok();
    let counts: Vec<_> = lab.errors().iter().map(|error| error["count"].as_u64().unwrap()).collect();
    assert_eq!(counts, [2500, 2, 2]);
    assert_has(&lab.read(&["errors"]).out, &["identifier 'one'", "identifier 'two'"]);
    lab.cltrace(&["baseline", Lab::TRACE, "-o", "b.toml"]).ok();
    let check = |words: &[&str]| {
        lab.cltrace(&[&["check", "--baseline", "b.toml", "-o", Lab::TRACE, "--", &program], words].concat())
    };
    check(&["2500"]).ok();
    assert_has(
        &check(&["2500", "real"]).out,
        &["FAIL failures.clEnqueueNDRangeKernel CL_INVALID_WORK_GROUP_SIZE (real)"],
    );

    assert_has(&check(&["101000"]).out, &["FAIL trace: clEnqueueNDRangeKernel went wrong in too many ways"]);
    let errors = lab.errors();
    assert_eq!((&errors[1]["is_unexamined"], &errors[1]["causes"]), (&json!(true), &json!([])));
    assert_eq!(errors[0]["count"].as_u64().unwrap() + errors[1]["count"].as_u64().unwrap(), 101_000);
}

#[test]
fn failures_that_differ_only_in_an_arguments_value_are_one() {
    let lab = Lab::new();
    lab.record(&[&program("changing_value")]).ok();
    let counts: Vec<_> = lab.errors().iter().map(|error| error["count"].as_u64().unwrap()).collect();
    assert_eq!(counts, [150_000]);
}

#[test]
fn the_peak_counts_released_memory_that_is_still_in_use() {
    let lab = Lab::new();
    for (how, mebibytes) in [("queued", 21), ("sub-buffer", 21), ("finished", 2), ("unused", 2)] {
        lab.record(&[&program("released_early"), how]).ok();
        assert_eq!(lab.report()["peak_memory_bytes"], mebibytes << 20, "{how}");
    }
}
