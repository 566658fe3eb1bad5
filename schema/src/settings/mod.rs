//! The environment variables that steer a recording, and what their values mean.
//! `cltrace record` sets them from its flags; without it, the user does.

pub mod steering;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use wildmatch::WildMatch;

pub const OUTPUT: &str = "CLTRACE_OUTPUT";
pub const BACKTRACE: &str = "CLTRACE_BACKTRACE";
pub const DEVICE_TIMING: &str = "CLTRACE_DEVICE_TIMING";
pub const QUIET: &str = "CLTRACE_QUIET";
pub const LOG: &str = "CLTRACE_LOG";
pub const TIMEOUT: &str = "CLTRACE_TIMEOUT";
/// Holds a [`Run`]. Users do not set it.
pub const RUN: &str = "CLTRACE_RUN";
/// Set by `cltrace record`. Users do not set it.
pub const LAUNCHER: &str = "CLTRACE_LAUNCHER";

/// The variables with which drivers add to the options of every build. A trace holds them.
pub const BUILD_VARIABLES: [&str; 4] =
    ["POCL_EXTRA_BUILD_FLAGS", "AMD_OCL_BUILD_OPTIONS", "AMD_OCL_BUILD_OPTIONS_APPEND", "OCLGRIND_BUILD_OPTIONS"];

/// The variables that ICD loaders read. A trace holds them.
pub const LOADER_VARIABLES: [&str; 8] = [
    "OCL_ICD_VENDORS",
    "OCL_ICD_FILENAMES",
    "OCL_ICD_PLATFORM_SORT",
    "OCL_ICD_DEFAULT_PLATFORM",
    "OCL_ICD_ASSUME_ICD_EXTENSION",
    "OPENCL_VENDOR_PATH",
    "OPENCL_LAYERS",
    "OPENCL_LAYER_PATH",
];

/// What the processes of one tree share.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    pub id: u64,
    /// When it began, in nanoseconds of the wall clock.
    pub began: u64,
    /// Where the first process started. A relative output is relative to this.
    pub directory: PathBuf,
}

impl Run {
    pub fn parse(value: &OsStr) -> Option<Run> {
        let (numbers, directory) = value.as_bytes().split_at_checked(32)?;
        let numbers = u128::from_str_radix(str::from_utf8(numbers).ok()?, 16).ok()?;
        Some(Run { id: (numbers >> 64) as u64, began: numbers as u64, directory: OsStr::from_bytes(directory).into() })
    }

    pub fn to_value(&self) -> OsString {
        let mut value = OsString::from(format!("{:016x}{:016x}", self.id, self.began));
        value.push(&self.directory);
        value
    }
}

/// Which commands are timed on the device.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum DeviceTiming {
    /// All while that is cheap, and otherwise a sample.
    #[default]
    Auto,
    Off,
    OneIn(u32),
}

impl DeviceTiming {
    /// As [`crate::format::facts::Process::device_timing`] holds it.
    pub fn number(self) -> u32 {
        match self {
            DeviceTiming::Auto => u32::MAX,
            DeviceTiming::Off => 0,
            DeviceTiming::OneIn(one_in) => one_in,
        }
    }

    pub fn from_number(number: u32) -> DeviceTiming {
        match number {
            u32::MAX => DeviceTiming::Auto,
            0 => DeviceTiming::Off,
            one_in => DeviceTiming::OneIn(one_in),
        }
    }
}

/// Reads `auto`, `on`, `off` or `1/N`.
pub fn device_timing(value: &str) -> Result<DeviceTiming, String> {
    match (value, value.strip_prefix("1/").map(str::parse)) {
        ("auto" | "", _) => Ok(DeviceTiming::Auto),
        ("on", _) => Ok(DeviceTiming::OneIn(1)),
        ("off", _) => Ok(DeviceTiming::Off),
        (_, Some(Ok(one_in @ 1..))) => Ok(DeviceTiming::OneIn(one_in)),
        _ => Err("write auto, on, off, or a fraction such as 1/16".to_owned()),
    }
}

/// Names with `*` and `?`, separated by commas.
#[derive(Debug, Clone, Default)]
pub struct Patterns(Vec<WildMatch>);

impl Patterns {
    pub fn new(list: &str) -> Patterns {
        Patterns(list.split(',').map(str::trim).filter(|pattern| !pattern.is_empty()).map(WildMatch::new).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn texts(&self) -> impl Iterator<Item = String> {
        self.0.iter().map(WildMatch::pattern)
    }

    pub fn matches(&self, name: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(name))
    }
}

/// A format that a trace can be exported to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Export {
    Chrome,
    ChromeGzip,
    Perfetto,
    Html,
    Parquet,
}

impl Export {
    pub const ALL: [(Export, &'static str); 5] = [
        (Export::Chrome, ".json"),
        (Export::ChromeGzip, ".json.gz"),
        (Export::Perfetto, ".pftrace"),
        (Export::Html, ".html"),
        (Export::Parquet, ".parquet"),
    ];

    /// The format that `output` asks for by its ending, and the trace that it is made from.
    pub fn of(output: &Path) -> Option<(Export, PathBuf)> {
        Export::ALL.into_iter().find_map(|(format, ending)| {
            let stem = output.as_os_str().as_bytes().strip_suffix(ending.as_bytes())?;
            Some((format, OsString::from_vec([stem, b".cltrace"].concat()).into()))
        })
    }
}

/// The name for a trace of `program` when no output is given. `number` is empty, or is like `.1`.
pub fn default_output(program: &Path, number: &str) -> OsString {
    let mut name = program.file_name().unwrap_or("program".as_ref()).to_owned();
    name.push(format!("{number}.cltrace"));
    name
}

/// Those names, in the order in which they are tried.
pub fn default_outputs(program: &Path) -> impl Iterator<Item = OsString> {
    let numbers = std::iter::once(String::new()).chain((1..).map(|attempt: u32| format!(".{attempt}")));
    numbers.map(|number| default_output(program, &number))
}

/// Where a process on another machine records instead of `trace`.
pub fn on_host(trace: &Path, host: &str) -> PathBuf {
    trace.with_extension(format!("{host}.cltrace"))
}

/// A part of an output name that differs between the processes of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Placeholder {
    Pid,
    Host,
    Rank,
}

/// Replaces `%p`, `%h` and `%r` in `name` with what `value` gives, and `%%` with `%`.
pub fn expand(name: &OsStr, mut value: impl FnMut(Placeholder) -> String) -> PathBuf {
    let mut expanded = Vec::new();
    let mut rest = name.as_bytes();
    while let [first, tail @ ..] = rest {
        let text = match rest {
            [b'%', b'p', ..] => value(Placeholder::Pid),
            [b'%', b'h', ..] => value(Placeholder::Host),
            [b'%', b'r', ..] => value(Placeholder::Rank),
            [b'%', b'%', ..] => "%".to_owned(),
            _ => {
                expanded.push(*first);
                rest = tail;
                continue;
            }
        };
        expanded.extend(text.bytes());
        rest = &rest[2..];
    }
    OsString::from_vec(expanded).into()
}

/// The name that [`expand`] turns into exactly `path`.
pub fn escape(path: &Path) -> OsString {
    let parts: Vec<_> = path.as_os_str().as_bytes().split(|byte| *byte == b'%').collect();
    OsString::from_vec(parts.join(&b"%%"[..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn placeholders_expand_and_escapes_survive() {
        let name = |placeholder| format!("{placeholder:?}");
        assert_eq!(expand("%h/%r-%p.100%%.%x%".as_ref(), name), Path::new("Host/Rank-Pid.100%.%x%"));
        assert_eq!(expand(&escape("a%p%%b".as_ref()), name), Path::new("a%p%%b"));
    }

    #[test]
    fn an_export_names_its_trace() {
        assert_eq!(Export::of("a.b.json.gz".as_ref()), Some((Export::ChromeGzip, "a.b.cltrace".into())));
        assert_eq!(Export::of("json".as_ref()), None);
    }
}
