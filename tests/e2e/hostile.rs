//! Traces whose checksums hold and whose contents lie. Each reader runs under a cap on memory and time.

use std::fs;

use cltrace_schema::format::ClockPair;
use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, Content, Position};
use cltrace_schema::format::bytes::Out;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use zerocopy::IntoBytes;

use crate::support::*;

const READERS: [&str; 11] = [
    "log",
    "log --json",
    "report",
    "errors",
    "leaks",
    "export -o x.json",
    "export -o x.pftrace",
    "export -o x.html",
    "extract --force -o x",
    "diff whole",
    "compact",
];

/// Requires an answer or a refusal, and no raw control character.
pub fn read(lab: &Lab, reader: &str, trace: &[u8]) -> Ran {
    fs::write(lab.file("hostile"), trace).unwrap();
    let words = ["prlimit", "--data=536870912", "--cpu=60", CLTRACE].into_iter().chain(reader.split(' '));
    let ran = lab.run(Route::Untraced, &words.chain(["hostile"]).collect::<Vec<_>>());
    assert!(matches!(ran.status.code(), Some(0..=2)), "{reader}: {} {}", ran.status, ran.err);
    let is_raw = |character: char| character.is_control() && character != '\n';
    assert!(!ran.out.contains(is_raw) && !ran.err.contains(is_raw), "{reader}: {ran:?}");
    ran
}

#[test]
fn no_change_of_records_upsets_a_reader() {
    let (lab, whole) = (Lab::new(), fs::read(in_tests("fixtures/format-1.cltrace")).unwrap());
    fs::write(lab.file("whole"), &whole).unwrap();
    let blocks = blocks::split(&whole);
    let changes = prop::collection::vec((any::<Index>(), any::<Index>(), any::<u8>()), 1..6);
    let config = Config { cases: 600, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&(changes, prop::sample::select(&READERS[..])), |(changes, reader)| {
        let mut blocks = blocks.clone();
        for (block, place, byte) in changes {
            let payload = &mut block.get_mut(&mut blocks).1;
            if !payload.is_empty() {
                *place.get_mut(payload) = byte;
            }
        }
        read(&lab, reader, &blocks::join(&blocks));
        Ok(())
    });
    outcome.unwrap();
}

fn block(content: Content, payload: Vec<u8>) -> (BlockHeader, Vec<u8>) {
    let position = Position { content, process: 1, stream: content as u32, sequence: 0 };
    (BlockHeader::new(position, 0, Default::default(), ClockPair::default()), payload)
}

fn varint(value: usize) -> Vec<u8> {
    let mut bytes = [0; 16];
    let mut out = Out::new(&mut bytes);
    out.varint(value as u64);
    let len = out.written();
    bytes[..len].to_vec()
}

/// A thread, a function and its site, followed by `records`.
fn calls(signature: &str, records: &[&[u8]]) -> (BlockHeader, Vec<u8>) {
    let start = [b"\x03\x01\0\x01", &varint(signature.len())[..], signature.as_bytes(), b"\x02\0\0\0"].concat();
    block(Content::Calls, [start, records.concat()].concat())
}

#[test]
fn a_long_chain_of_links_needs_no_deep_stack() {
    let (first, next) = (b"\x09\x01\x01\x02\xb2\x01\x20\x42\0", b"\x08\x01\xa2\x01\x20\x20".repeat(200_000));
    let chain = calls("clLinkProgram(input_programs: program[1]) -> new program", &[first, &next]);
    assert_has(&read(&Lab::new(), "leaks", &blocks::join(&vec![chain])).out, &["200001 objects"]);
}

#[test]
fn calls_that_never_return_take_bounded_memory() {
    let parameters: Vec<_> = (0..16).map(|place| format!("a{place}: u64")).collect();
    let entries = calls(&format!("clX({}) -> status", parameters.join(", ")), &[&b"\x08\0".repeat(3_000_000)]);
    assert_eq!(read(&Lab::new(), "report --json", &blocks::join(&vec![entries])).json()["calls"], 3_000_000);
}

#[test]
fn one_call_that_makes_many_objects_takes_linear_time() {
    let handles: Vec<u64> = (1..=400_000).collect();
    let head = varint((handles.as_bytes().len() << 2 | 1) * 2);
    let call =
        calls("clX(kernels: out new kernel[1]) -> status", &[b"\x09\x01\x01\x02\x90\x01", &head, handles.as_bytes()]);
    let (lab, trace) = (Lab::new(), blocks::join(&vec![call]));
    assert_has(&read(&lab, "log --json", &trace).out, &["kernel#400000"]);
    assert_has(&read(&lab, "leaks", &trace).out, &["kernel#1 and later ones"]);
}

#[test]
fn one_string_listed_many_times_is_cut_off() {
    let (key, text) = (7usize, vec![b'a'; 4 << 20]);
    let blob = block(Content::Blobs, [key.as_bytes(), &varint(text.len()), &text].concat());
    let list = [text.len(), key].repeat(300);
    let exit = [b"\x09\x01\x01\x02\x90\x01", &varint((list.as_bytes().len() << 2 | 1) * 2)[..], list.as_bytes()];
    let trace = blocks::join(&vec![blob, calls("clX(s: text[1]) -> status", &exit)]);
    assert!(read(&Lab::new(), "log --json", &trace).out.contains("... 283 more"));
}

#[test]
fn a_block_that_expands_too_much_is_damage() {
    let (header, payload) = calls("clX() -> status", &[&b"\x08\x01\x80\x01".repeat(1 << 20)]);
    let stored = zstd::bulk::compress(&payload, 1).unwrap();
    let mut header = BlockHeader { committed: stored.len() as u32, expanded: payload.len() as u32, ..header }
        .with_span(BLOCK_HEADER_SIZE + stored.len());
    header.checksum = header.checksum_of(&stored);
    let ran = read(&Lab::new(), "log", &[&blocks::join(&Vec::new()), header.as_bytes(), &stored].concat());
    assert_eq!(ran.out, "");
    assert_has(&ran.err, &["is damaged"]);
}
