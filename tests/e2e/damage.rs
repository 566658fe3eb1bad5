//! Files that are not whole traces.

use std::fs;

use cltrace::present::log::Log;
use cltrace::read::Trace;
use cltrace::walk::filter::Filter;
use cltrace::walk::{EachCall, Step, Walk};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::*;

fn recorded(route: Route, words: &[&str]) -> (Lab, Vec<u8>) {
    let lab = Lab::new();
    lab.run(route, words);
    let bytes = fs::read(lab.file(Lab::TRACE)).unwrap();
    (lab, bytes)
}

#[test]
fn what_is_no_trace_gets_one_line_and_status_2() {
    let (lab, mut newer) = recorded(Route::Record, &["true"]);
    newer[8] = 99;
    for (name, bytes) in
        [("empty", &b""[..]), ("foreign", b"{\"traceEvents\": []}"), ("newer", &newer), ("stub", &newer[..20])]
    {
        fs::write(lab.file(name), bytes).unwrap();
    }
    let cases = [
        ("missing", "No such file"),
        ("empty", "is empty"),
        ("foreign", "not a cltrace trace"),
        ("newer", "version 99"),
        ("stub", "cut inside"),
        (".", "not a regular file"),
    ];
    for (name, cause) in cases {
        for command in [&["log"][..], &["report"], &["errors"], &["export", "-o", "x.json"]] {
            let ran = lab.cltrace(&[command, &[name]].concat());
            assert_eq!((ran.status.code(), ran.out.as_str(), ran.err.lines().count()), (Some(2), "", 1), "{ran:?}");
            assert_has(&ran.err, &[name, cause]);
        }
    }
    assert!(!lab.file("x.json").exists());
}

/// The numbers of the pings that can be read from these bytes, and what is said about them.
fn pings_in(lab: &Lab, bytes: &[u8]) -> (Vec<u64>, String) {
    fs::write(lab.file("spoilt"), bytes).unwrap();
    let ran = lab.cltrace(&["log", "--function", "clGetPlatformInfo", "spoilt"]).ok();
    let number = |line: &str| line.split("param_value_size=").nth(1)?.split(',').next()?.parse().ok();
    (ran.out.lines().filter_map(number).collect(), ran.err)
}

#[test]
fn a_cut_trace_gives_all_that_is_left() {
    for route in [Route::Record, Route::Preload] {
        let (lab, bytes) = recorded(route, &[&program("pings"), "100000"]);
        let (numbers, notices) = pings_in(&lab, &bytes[..bytes.len() / 2]);
        assert!(numbers.len() > 20_000 && numbers.iter().copied().eq(0..numbers.len() as u64), "{}", numbers.len());
        assert_has(&notices, &["is cut"]);
        assert_eq!(notices.lines().count(), 1);
    }
}

#[test]
fn damage_costs_only_the_block_that_it_is_in() {
    for route in [Route::Record, Route::Preload] {
        let (lab, bytes) = recorded(route, &[&program("pings"), "100000"]);
        let blocks: Vec<_> = memchr::memmem::find_iter(&bytes, &cltrace_schema::format::block::MARKER).collect();
        let (start, end) = (blocks[5], blocks[6]);
        let spoil = |range: std::ops::Range<usize>, change: fn(u8) -> u8| {
            let mut bytes = bytes.clone();
            bytes[range].iter_mut().for_each(|byte| *byte = change(*byte));
            bytes
        };
        for spoilt in [
            spoil(start + 9..start + 10, |byte| !byte),
            spoil(start + 200..start + 201, |byte| !byte),
            spoil(start..end, |_| 0),
        ] {
            let (numbers, notices) = pings_in(&lab, &spoilt);
            assert!(
                (90_000..100_000).contains(&numbers.len()) && numbers.is_sorted() && numbers.last() == Some(&99_999)
            );
            assert_has(&notices, &["is damaged in 1 place"]);
        }
    }
}

#[test]
fn no_change_of_bytes_upsets_the_reader() {
    for route in [Route::Record, Route::Preload] {
        let (lab, bytes) = recorded(route, &["clinfo"]);
        let used: Vec<_> = (0..bytes.len()).filter(|at| bytes[*at] != 0).collect();
        let changes = prop::collection::vec((prop::sample::select(used), any::<u8>()), 1..4);
        let config = Config { cases: 500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let outcome = TestRunner::new(config).run(&(changes, 0..4 * bytes.len()), |(changes, len)| {
            let mut spoilt = bytes.clone();
            changes.into_iter().for_each(|(at, byte)| spoilt[at] = byte);
            spoilt.truncate(len);
            fs::write(lab.file("spoilt"), &spoilt).unwrap();
            let Ok(trace) = Trace::open(&[lab.file("spoilt")]) else {
                prop_assert!(spoilt.get(..64) != bytes.get(..64), "only a bad file header may make it refuse a trace");
                return Ok(());
            };
            let (mut log, mut text) = (Log::new(false, false), Vec::new());
            Walk::new(&Filter::default())
                .all(&trace, &mut EachCall(|step: &Step| Ok(log.write(&mut text, step, None)?)))
                .unwrap();
            // Every block of a finished trace has a checksum.
            let is_past_header = spoilt[..64] == bytes[..64];
            prop_assert!(route != Route::Record || spoilt == bytes || !is_past_header || !trace.notices().is_empty());
            Ok(())
        });
        outcome.unwrap();
    }
}

#[test]
fn a_lost_retain_is_no_proof_of_a_double_release() {
    let (lab, mut bytes) = recorded(Route::Preload, &[&program("retained")]);
    let retain = memchr::memmem::find(&bytes, b"clRetainMemObject").unwrap();
    bytes[retain] ^= 1;
    fs::write(lab.file("spoilt"), bytes).unwrap();
    let ran = lab.cltrace(&["errors", "spoilt"]).ok();
    assert_has(&ran.err, &["is damaged"]);
    assert!(ran.out.starts_with("0 errors in what was seen (damaged);"), "{}", ran.out);
}
