//! Puts the input in place of the last checkpoint of a real trace, and reads the calls just after it.

#![no_main]

#[path = "../../tests/e2e/support/blocks.rs"]
mod blocks;

use std::os::unix::fs::FileExt;
use std::sync::LazyLock;

use clap::Parser;
use cltrace::commands::Cli;
use cltrace_schema::format::block::{BlockHeader, Content};
use cltrace_schema::format::header::HEADER_SIZE;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

const READERS: [&str; 6] = ["log", "log --json", "report", "errors", "leaks", "export -o DIR/x.pftrace"];

/// A trace without its last checkpoint, and that checkpoint. The calls take long to read, so most inputs get a
/// copy in which they are blank.
struct Host {
    folder: tempfile::TempDir,
    length: u64,
    header: BlockHeader,
    payload: Vec<u8>,
}

static HOST: LazyLock<Host> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("trace");
    std::fs::copy(std::env::var_os("LONG_TRACE").unwrap(), &path).unwrap();
    // A checkpoint is used only by the executable that wrote it.
    Cli::parse_from(["cltrace", "compact", path.to_str().unwrap()]).run().unwrap();
    let mut blocks = blocks::split(&std::fs::read(&path).unwrap());
    let (header, payload) = blocks.pop().unwrap();
    assert_eq!(header.content(), Some(Content::Checkpoint));
    let rest = blocks::join(&blocks);
    std::fs::write(path, &rest).unwrap();
    blocks.iter_mut().filter(|block| block.0.content() == Some(Content::Calls)).for_each(|block| block.1.fill(0));
    std::fs::write(folder.path().join("blank"), blocks::join(&blocks)).unwrap();
    Host { folder, length: rest.len() as u64, header, payload }
});

fuzz_target!(|bytes: &[u8]| {
    let sum: usize = bytes.iter().map(|byte| usize::from(*byte)).sum();
    let name = if sum.is_multiple_of(199) { "trace" } else { "blank" };
    let file = std::fs::File::options().write(true).open(HOST.folder.path().join(name)).unwrap();
    file.set_len(HOST.length).unwrap();
    file.write_all_at(&blocks::join(&vec![(HOST.header, bytes.to_vec())])[HEADER_SIZE..], HOST.length).unwrap();
    let reader = READERS[sum % READERS.len()];
    let from = HOST.header.first_ticks.0;
    let line = format!("cltrace {reader} --from {from}ns --to {}ns DIR/{name}", from + 200_000);
    let _ = Cli::parse_from(line.replace("DIR", HOST.folder.path().to_str().unwrap()).split(' ')).run();
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let size = if size < HOST.payload.len() / 2 && HOST.payload.len() <= most {
        data[..HOST.payload.len()].copy_from_slice(&HOST.payload);
        HOST.payload.len()
    } else {
        size
    };
    match data.get_mut((seed as usize >> 9) % size.max(1)) {
        // A number that keeps its length leaves the rest readable.
        Some(byte) if seed & 0x180 != 0 => *byte = *byte & 0x80 | seed as u8 & 0x7f,
        _ => return fuzzer_mutate(data, size, most),
    }
    size
});
