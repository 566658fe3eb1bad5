//! Each test writes one stream record by record. A tick is a nanosecond, and a call is known by its only argument.

use cltrace_schema::api::rows;
use cltrace_schema::format::block::{BLOCK_HEADER_SIZE, BlockHeader, Content, Position};
use cltrace_schema::format::bytes::Out;
use cltrace_schema::format::calls::{OUTCOME_FIELDS, Outcome};
use cltrace_schema::format::header::FileHeader;
use cltrace_schema::format::{ClockPair, Frame, encode};
use zerocopy::IntoBytes;

use self::Written::*;
use super::*;
use crate::read::batch::CallSlice;

#[derive(Clone, Copy)]
enum Written {
    /// The call's argument and start.
    Entry(u64, u64),
    /// Likewise, for an entry that is repeated after nested calls or in a new block.
    Resumed(u64, u64),
    Exit(u64),
    NewThread(u32),
    Malformed,
}

/// A call's argument, start and end.
type Seen = (u64, u64, Option<u64>);

fn payload_of(records: &[Written], now: &mut u64) -> Vec<u8> {
    let mut payload = vec![0; 1 << 20];
    let mut out = Out::new(&mut payload);
    let (mut args, mut fields) = ([0], [0; OUTCOME_FIELDS]);
    encode::function(&mut out, rows().iter().find(|row| row.function.name == "clFinish").unwrap().function.signature);
    encode::site(&mut out, 0, Frame::default());
    encode::thread(&mut out, 1, b"main");
    for record in records {
        match *record {
            Entry(arg, start) => encode::entry(&mut out, 0, start - std::mem::replace(now, start), &mut args, &[arg]),
            Resumed(arg, start) => {
                encode::resume(&mut out, *now - start);
                encode::entry(&mut out, 0, 0, &mut args, &[arg]);
            }
            Exit(end) => {
                let outcome = Outcome::from_fields(&[0; OUTCOME_FIELDS]);
                encode::exit(&mut out, end - std::mem::replace(now, end), &mut fields, outcome, &[], &[]);
            }
            NewThread(tid) => encode::thread(&mut out, tid, b"other"),
            Malformed => out.byte(0),
        }
    }
    let len = out.written();
    payload[..len].to_vec()
}

fn trace_of(blocks: &[&[Written]]) -> Trace {
    let (mut bytes, mut now) = (FileHeader { length: 0, ..FileHeader::new(1, 1) }.as_bytes().to_vec(), 0);
    for (records, sequence) in blocks.iter().zip(0..) {
        let (first_ticks, payload) = (now, payload_of(records, &mut now));
        let position = Position { content: Content::Calls, process: 1, stream: 2, sequence };
        let header =
            BlockHeader::new(position, BLOCK_HEADER_SIZE + payload.len(), Ticks(first_ticks), ClockPair::default());
        bytes.extend([BlockHeader { committed: payload.len() as u32, ..header }.as_bytes(), &payload].concat());
    }
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Trace::open(&[file.path().to_owned()]).unwrap()
}

fn read(cursor: &mut Cursor, trace: &Trace, catalog: &mut Catalog, is_growing: bool) -> Vec<Seen> {
    let mut seen = Vec::new();
    while cursor.peek(trace, catalog, is_growing).is_some() {
        let indices = cursor.take(|_| true);
        let calls = CallSlice { trace, catalog, batch: &cursor.ready, indices };
        seen.extend(calls.map(|call| (call.at(0), call.start.0, call.end.map(|end| end.0))));
    }
    seen
}

fn read_all(trace: &Trace) -> Vec<Seen> {
    read(&mut Cursor::new(0), trace, &mut Catalog::default(), false)
}

/// Calls that each start at ten times their argument, and take 5 ticks.
fn short_calls(args: Range<u64>) -> (Vec<Written>, Vec<Seen>) {
    let records = args.clone().flat_map(|arg| [Entry(arg, 10 * arg), Exit(10 * arg + 5)]).collect();
    (records, args.map(|arg| (arg, 10 * arg, Some(10 * arg + 5))).collect())
}

#[test]
fn an_exit_in_the_next_block_ends_its_call() {
    let trace = trace_of(&[&[Entry(1, 10), Exit(15), Entry(2, 20)], &[Resumed(2, 20), Exit(90)]]);
    assert_eq!(read_all(&trace), [(1, 10, Some(15)), (2, 20, Some(90))]);
}

#[test]
fn a_call_comes_before_the_calls_nested_in_it_unless_there_are_too_many() {
    for (count, is_first) in [(2, true), (2 * BATCH_SIZES.end, true), (2 * MAX_NESTED, false)] {
        let (nested, expected) = short_calls(1..1 + count as u64);
        let records = [&[Entry(0, 1)], &nested[..], &[Resumed(0, 1), Exit(1_000_000)]].concat();
        let mut seen = read_all(&trace_of(&[&records]));
        let outer = seen.iter().position(|call| *call == (0, 1, Some(1_000_000))).unwrap();
        seen.remove(outer);
        assert!((outer == 0) == is_first && seen == expected, "{count} nested calls");
    }
}

#[test]
fn a_call_that_is_open_at_the_end_of_its_thread_never_returned() {
    let trace = trace_of(&[&[Entry(1, 10), NewThread(2), Entry(2, 20), Exit(25), Entry(3, 30)]]);
    assert_eq!(read_all(&trace), [(1, 10, None), (2, 20, Some(25)), (3, 30, None)]);
}

#[test]
fn an_open_call_is_held_back_while_the_trace_grows() {
    let trace = trace_of(&[&[Entry(1, 10), Exit(15), Entry(2, 20)]]);
    let (mut cursor, mut catalog) = (Cursor::new(0), Catalog::default());
    assert_eq!(read(&mut cursor, &trace, &mut catalog, true), [(1, 10, Some(15))]);
    assert!(cursor.has_open_calls());
    assert_eq!(read(&mut cursor, &trace, &mut catalog, false), [(2, 20, None)]);
}

#[test]
fn a_malformed_record_costs_only_the_rest_of_its_block() {
    let trace = trace_of(&[&[Entry(1, 10), Exit(15), Malformed, Entry(2, 20), Exit(25)], &[Entry(3, 30), Exit(35)]]);
    assert!(!trace.has_loss());
    assert_eq!(read_all(&trace), [(1, 10, Some(15)), (3, 30, Some(35))]);
    assert!(trace.has_loss());
}

#[test]
fn a_late_start_decodes_no_earlier_block() {
    let (late, expected) = short_calls(2..10);
    let trace = trace_of(&[&[Entry(1, 10), Exit(15), Malformed], &late]);
    let mut cursor = Cursor::starting(&trace, 0, Nanos(45), Nanos(50));
    assert_eq!(read(&mut cursor, &trace, &mut Catalog::default(), false), expected[3..]);
    assert!(!trace.has_loss());
}

#[test]
fn a_copy_goes_on_where_the_cursor_stood() {
    let (records, expected) = short_calls(1..3000);
    let (trace, mut cursor, mut catalog) = (trace_of(&[&records]), Cursor::new(0), Catalog::default());
    assert_eq!(cursor.peek(&trace, &mut catalog, false), Some(Nanos(10)));
    assert_eq!(cursor.take(|start| start <= Nanos(1000)), 0..100);
    let mut copy = cursor.without_payload().reloaded(&trace);
    assert_eq!(read(&mut copy, &trace, &mut catalog, false), expected[100..]);
}
