//! Runs one of the readers on a trace. Most mutations change one block's records and keep its checks valid.

#![no_main]

#[path = "../../tests/e2e/support/blocks.rs"]
mod blocks;

use clap::Parser;
use cltrace::commands::Cli;
use libfuzzer_sys::{fuzz_mutator, fuzz_target, fuzzer_mutate};

const READERS: [&str; 17] = [
    "log",
    "log --json",
    "report",
    "report --tree",
    "errors",
    "errors --possible",
    "leaks",
    "check",
    "export -o DIR/x.json",
    "export -o DIR/x.pftrace",
    "export -o DIR/x.html",
    "export -o DIR/x.parquet",
    "repro -o DIR/x",
    "baseline -o DIR/x.toml",
    "extract -o DIR/x",
    "diff DIR/trace",
    "compact",
];

fuzz_target!(|bytes: &[u8]| {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("trace"), bytes).unwrap();
    let reader = READERS[bytes.iter().map(|byte| usize::from(*byte)).sum::<usize>() % READERS.len()];
    let line = format!("cltrace {reader} DIR/trace").replace("DIR", folder.path().to_str().unwrap());
    let _ = Cli::parse_from(line.split(' ')).run();
});

fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    let mut blocks = blocks::split(&data[..size]);
    if blocks.is_empty() || seed.is_multiple_of(16) {
        return fuzzer_mutate(data, size, most);
    }
    let index = seed as usize / 16 % blocks.len();
    let payload = &mut blocks[index].1;
    let len = payload.len();
    payload.resize(len + 64, 0);
    let len = fuzzer_mutate(payload, len, len + 64);
    payload.truncate(len);
    let trace = blocks::join(&blocks);
    let len = trace.len().min(most);
    data[..len].copy_from_slice(&trace[..len]);
    len
});
