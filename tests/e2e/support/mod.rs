//! What the tests share: a scratch folder, ways to attach, and ways to read a trace.

pub mod blocks;
mod build;
mod lab;

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use build::{compile, interposable_driver, launches, legal_program, marked_line, program, scripted_driver};
pub use lab::{Lab, ROUTES, Route};
use serde_json::Value;

pub const CLTRACE: &str = env!("CARGO_BIN_EXE_cltrace");

pub fn in_tests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

/// A file of the Python environment that `scripts/test` makes.
pub fn in_python_environment(pattern: &str) -> String {
    let pattern = format!("{}/../test-python/{pattern}", env!("CARGO_TARGET_TMPDIR"));
    let found = glob::glob(&pattern).unwrap().next().unwrap_or_else(|| panic!("no {pattern}: run scripts/test"));
    found.unwrap().to_str().unwrap().to_owned()
}

/// The folder of NVIDIA's loader, which has no layers.
pub fn nvidia_loader() -> String {
    in_python_environment("lib/*/site-packages/nvidia/*/lib")
}

#[derive(Debug)]
pub struct Ran {
    pub status: std::process::ExitStatus,
    pub out: String,
    pub err: String,
}

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Ran {
        assert!(self.status.success(), "{self:#?}");
        self
    }

    /// All that an observer of the program sees.
    pub fn seen(&self) -> (std::process::ExitStatus, &str, &str) {
        (self.status, &self.out, &self.err)
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

impl From<Output> for Ran {
    fn from(output: Output) -> Ran {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        // The emulator of the Arm tests adds a line for each process that a signal ends.
        let err = text(&output.stderr).split_inclusive('\n').filter(|line| !line.starts_with("qemu: ")).collect();
        Ran { status: output.status, out: text(&output.stdout), err }
    }
}

pub trait Run {
    fn run(&mut self) -> Ran;
}

impl Run for Command {
    fn run(&mut self) -> Ran {
        self.output().unwrap_or_else(|error| panic!("{self:?}: {error}; run scripts/test")).into()
    }
}

pub fn named<'a>(calls: &'a [Value], name: &str) -> Vec<&'a Value> {
    calls.iter().filter(|call| call["name"] == name).collect()
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "no {part:?} in:\n{text}");
    }
}

#[track_caller]
pub fn wait_until(mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(60), "waited in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A negative pid is a process group.
pub fn kill(pid: i32, signal: i32) {
    // SAFETY: the call takes plain numbers.
    assert_eq!(unsafe { libc::kill(pid, signal) }, 0);
}

/// A short run of one of ffmpeg's OpenCL filters, which prints a checksum of each frame.
pub fn ffmpeg() -> Vec<&'static str> {
    let words = "ffmpeg -v error -init_hw_device opencl=gpu -filter_hw_device gpu -f lavfi -i testsrc=size=128x96:duration=0.4 \
        -vf format=rgba,hwupload,avgblur_opencl=2,hwdownload,format=rgba -f framemd5 -";
    words.split_whitespace().collect()
}
