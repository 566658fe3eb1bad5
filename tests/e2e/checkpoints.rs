//! Reading the late part of a long trace from a checkpoint.

use std::fs;

use cltrace_schema::format::block::Content;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::hostile;
use crate::support::blocks::Blocks;
use crate::support::*;

/// The blocks of a long run, and the time of each of its checkpoints.
fn long_run(lab: &Lab) -> (Blocks, Vec<u64>) {
    lab.record(&[&program("phases")]).ok();
    let blocks = blocks::split(&fs::read(lab.file(Lab::TRACE)).unwrap());
    let checkpoints = blocks.iter().filter(|(header, _)| header.content() == Some(Content::Checkpoint));
    let times: Vec<_> = checkpoints.map(|(header, _)| header.first_ticks.0).collect();
    assert!(!times.is_empty());
    (blocks, times)
}

/// What each reader says of the calls from `time` on.
fn readings(lab: &Lab, blocks: &Blocks, time: u64) -> [String; 4] {
    fs::write(lab.file(Lab::TRACE), blocks::join(blocks)).unwrap();
    let (from, to) = (format!("{time}ns"), format!("{}ns", time + 2_000_000));
    let [log, report, errors, leaks] = [
        &["log", "--json", "--from", &from, "--to", &to][..],
        &["report", "--json", "--from", &from],
        &["errors", "--json", "--from", &from],
        &["leaks", "--json"],
    ]
    .map(|reader| lab.read(reader).out);
    assert_has(&errors, &["real* x"]);
    assert_has(&leaks, &[r#""retains":[{"count":28,"name":"clRetainMemObject""#, "clSVMAlloc"]);
    [log, report, errors, leaks]
}

#[test]
fn a_checkpoint_changes_no_answer() {
    let lab = Lab::new();
    let (with, times) = long_run(&lab);
    let mut without = with.clone();
    without.retain(|(header, _)| header.content() != Some(Content::Checkpoint));
    for time in [times[0] - 1, times[0], times[0] + 100_000, times[times.len() - 1]] {
        assert!(readings(&lab, &with, time) == readings(&lab, &without, time), "from {time} of {times:?}");
    }
}

#[test]
fn a_late_range_needs_no_early_block_unless_the_checkpoint_is_stale() {
    let lab = Lab::new();
    let (mut blocks, times) = long_run(&lab);
    let from = format!("{}ns", times[0]);
    let late = ["log", "--function", "clEnqueue*", "--from", &from];
    let expected = lab.read(&late).out;
    assert_has(&expected, &["scale(x=buffer#", "by=0.5, n=999)"]);

    let first = blocks.iter().position(|(header, _)| header.content() == Some(Content::Calls)).unwrap();
    blocks[first].1.fill(0);
    fs::write(lab.file(Lab::TRACE), blocks::join(&blocks)).unwrap();
    assert_eq!(lab.read(&late).out, expected);

    blocks[first].1.pop();
    fs::write(lab.file(Lab::TRACE), blocks::join(&blocks)).unwrap();
    assert_has(&lab.cltrace(&[&late[..], &[Lab::TRACE]].concat()).ok().err, &["is damaged"]);
}

/// The checkpoints of another build, such as release 0.1.0, have another key.
#[test]
fn the_checkpoints_of_another_build_are_ignored() {
    let lab = Lab::new();
    let (mut blocks, times) = long_run(&lab);
    let expected = readings(&lab, &blocks, times[0]);
    for (header, _) in blocks.iter_mut().filter(|(header, _)| header.content() == Some(Content::Checkpoint)) {
        header.pair_ticks.0 ^= 1;
    }
    assert!(readings(&lab, &blocks, times[0]) == expected);

    // Only a reader that starts from the beginning meets this damage.
    blocks.iter_mut().find(|(header, _)| header.content() == Some(Content::Calls)).unwrap().1.fill(0);
    fs::write(lab.file(Lab::TRACE), blocks::join(&blocks)).unwrap();
    assert_has(&lab.cltrace(&["report", "--from", &format!("{}ns", times[0]), Lab::TRACE]).ok().err, &["is damaged"]);
}

#[test]
fn checkpoints_add_at_most_five_percent_to_a_trace() {
    for name in ["phases", "many_buffers"] {
        let lab = Lab::new();
        lab.record(&[&program(name)]).ok();
        let trace = fs::read(lab.file(Lab::TRACE)).unwrap();
        let headers = blocks::split(&trace).into_iter().map(|(header, _)| header);
        let checkpoints = headers.filter(|header| header.content() == Some(Content::Checkpoint));
        let bytes: usize = checkpoints.map(|header| header.span as usize).sum();
        assert!(20 * bytes <= trace.len() - bytes, "{name}: {bytes} of {} bytes", trace.len());
    }
}

#[test]
fn no_change_of_a_checkpoint_upsets_a_reader() {
    let lab = Lab::new();
    let (whole, times) = long_run(&lab);
    let (last, time) = (whole.len() - 1, times[times.len() - 1]);
    assert_eq!(whole[last].0.first_ticks.0, time);
    let range = format!("--from {time}ns --to {}ns", time + 500_000);
    let readers = ["log", "report", "errors", "leaks", "export -o x.pftrace"].map(|reader| format!("{reader} {range}"));
    let changes = prop::collection::vec((any::<Index>(), any::<u8>()), 1..12);
    let config = Config { cases: 150, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(changes, 0..readers.len()), |(changes, reader)| {
        let mut blocks = whole.clone();
        for (index, byte) in changes {
            // A number that keeps its length leaves the rest readable.
            let old = index.get_mut(&mut blocks[last].1);
            *old = *old & 0x80 | byte & 0x7f;
        }
        hostile::read(&lab, &readers[reader], &blocks::join(&blocks));
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn a_command_from_before_a_range_does_not_keep_a_reader_going() {
    let lab = Lab::new();
    lab.record(&[&program("stalled")]).ok();
    let from = lab.calls(&["--function", "clEnqueue*"])[0]["start_ns"].as_u64().unwrap() + 1;
    let range = ["report", "--json", "--from", &format!("{from}ns"), "--to", &format!("{}ns", from + 1_000_000)];
    let expected = lab.read(&range).json()["calls"].clone();

    let mut blocks = blocks::split(&fs::read(lab.file(Lab::TRACE)).unwrap());
    blocks.iter_mut().rfind(|(header, _)| header.content() == Some(Content::Calls)).unwrap().1.fill(0);
    fs::write(lab.file(Lab::TRACE), blocks::join(&blocks)).unwrap();
    assert_eq!(lab.read(&range).json()["calls"], expected);
    assert_has(&lab.cltrace(&["report", Lab::TRACE]).err, &["is damaged"]);
}
