//! The settings that make the tracer do more than watch, or watch less. All are off by default.

use std::time::Duration;

use super::Patterns;
use crate::api::{Returns, rows};
use crate::names;

pub const FAIL: &str = "CLTRACE_FAIL";
pub const SYNC: &str = "CLTRACE_SYNC";
pub const BREAK_ON_ERROR: &str = "CLTRACE_BREAK_ON_ERROR";
pub const BINARIES: &str = "CLTRACE_BINARIES";
pub const OVERRIDE: &str = "CLTRACE_OVERRIDE";
pub const BUILD_OPTIONS: &str = "CLTRACE_BUILD_OPTIONS";
pub const CAPTURE: &str = "CLTRACE_CAPTURE";
pub const HASH_BUFFERS: &str = "CLTRACE_HASH_BUFFERS";
pub const SANITIZE: &str = "CLTRACE_SANITIZE";
pub const REPLAYABLE: &str = "CLTRACE_REPLAYABLE";
pub const DELAY: &str = "CLTRACE_DELAY";
pub const DURATION: &str = "CLTRACE_DURATION";
pub const EXCLUDE: &str = "CLTRACE_EXCLUDE";
pub const MAX_SIZE: &str = "CLTRACE_MAX_SIZE";

/// Those that change what the program or the driver does.
pub const CHANGING: [&str; 9] =
    [FAIL, SYNC, BREAK_ON_ERROR, OVERRIDE, BUILD_OPTIONS, CAPTURE, HASH_BUFFERS, SANITIZE, REPLAYABLE];
/// Those that leave calls out of the trace.
pub const NARROWING: [&str; 4] = [DELAY, DURATION, EXCLUDE, MAX_SIZE];

/// The flag of `cltrace record` that gives a variable this value.
pub fn flag(variable: &str, value: &str) -> String {
    let name = variable.trim_start_matches("CLTRACE_").replace('_', "-").to_lowercase();
    match variable {
        SYNC | BREAK_ON_ERROR | HASH_BUFFERS | REPLAYABLE => format!("--{name}"),
        SANITIZE if sanitize(value) == Ok(Some(Sanitize::Nan)) => "--sanitize=nan".to_owned(),
        SANITIZE => "--sanitize".to_owned(),
        _ => format!("--{name} {}", shlex::try_quote(value).unwrap_or_default()),
    }
}

/// A trace needs this much for its first blocks and for what it keeps throughout.
const MIN_SIZE: u64 = 1 << 20;

/// Makes a function fail without reaching the driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Fault {
    pub function: &'static str,
    pub status: i32,
    /// The one call to fail in each process, counted from 1.
    pub nth: Option<u64>,
}

/// Chooses a launch to capture.
#[derive(Debug, Clone)]
pub struct Capture {
    pub kernels: Patterns,
    /// Which launch of each such kernel, counted from 1.
    pub nth: u64,
}

/// What `--sanitize` checks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sanitize {
    Memory,
    /// Memory, and also which launch makes the first NaN.
    Nan,
}

/// Reads `memory`, `nan`, or a switch.
pub fn sanitize(value: &str) -> Result<Option<Sanitize>, String> {
    match value {
        "nan" => Ok(Some(Sanitize::Nan)),
        "memory" | "1" | "on" | "yes" | "true" => Ok(Some(Sanitize::Memory)),
        _ if !is_on(value) => Ok(None),
        _ => Err("write memory or nan".to_owned()),
    }
}

pub fn is_on(value: &str) -> bool {
    !["", "0", "n", "no", "f", "false", "off"].contains(&value.trim().to_lowercase().as_str())
}

/// Reads a list with commas.
pub fn list<T>(text: &str, item: fn(&str) -> Result<T, String>) -> Result<Vec<T>, String> {
    text.split(',').map(str::trim).filter(|part| !part.is_empty()).map(item).collect()
}

fn ordinal(text: &str) -> Result<u64, String> {
    text.trim().parse().ok().filter(|nth| *nth > 0).ok_or_else(|| format!("{text:?} is no number from 1 up"))
}

/// Reads `FUNCTION=STATUS` or `FUNCTION=STATUS@N`.
pub fn fault(text: &str) -> Result<Fault, String> {
    let (name, rest) =
        text.split_once('=').ok_or("write FUNCTION=STATUS, as in clCreateBuffer=CL_OUT_OF_RESOURCES@3")?;
    let (status, nth) = rest.split_once('@').map_or((rest, None), |(status, nth)| (status, Some(nth)));
    let (function, status) = (function(name)?, self::status(status)?);
    let can_fail = rows().iter().any(|row| {
        row.function.name == function && (row.function.has_status() || row.function.returns == Returns::Allocation)
    });
    match (can_fail, status) {
        (false, _) => Err(format!("{function} has no status")),
        (_, 0) => Err("CL_SUCCESS is no failure".to_owned()),
        _ => Ok(Fault { function, status, nth: nth.map(ordinal).transpose()? }),
    }
}

/// Reads `KERNEL` or `KERNEL:N`.
pub fn capture(text: &str) -> Result<Capture, String> {
    let (name, nth) = text.rsplit_once(':').map_or((text, Ok(1)), |(name, nth)| (name, ordinal(nth)));
    Ok(Capture { kernels: Patterns::new(name), nth: nth? })
}

/// Reads names of functions, each of which must match one.
pub fn functions(text: &str) -> Result<Patterns, String> {
    let check = |pattern: &str| match Patterns::new(pattern) {
        patterns if rows().iter().any(|row| patterns.matches(row.function.name)) => Ok(()),
        _ => Err(format!(
            "no OpenCL function matches{}",
            names::suggestion(pattern, rows().iter().map(|row| row.function.name))
        )),
    };
    list(text, check).map(|_| Patterns::new(text))
}

pub fn function(text: &str) -> Result<&'static str, String> {
    let all = || rows().iter().map(|row| row.function.name);
    let found = all().find(|name| name.eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| format!("no OpenCL function has this name{}", names::suggestion(text, all())))
}

/// Reads a status as people type it: in any case, with or without its `CL_` or its sign.
pub fn status(text: &str) -> Result<i32, String> {
    let (text, all) = (text.trim().replace('\u{2212}', "-").to_uppercase(), names::group("status"));
    if let Ok(number) = text.parse::<i64>() {
        // A status may have been printed as unsigned.
        let number = i32::try_from(number)
            .or(u32::try_from(number).map(|number| number as i32))
            .map_err(|error| error.to_string())?;
        return Ok(if number > 0 && names::status_name(number).is_none() { -number } else { number });
    }
    let name = if all.iter().any(|known| known.name == text) {
        text
    } else {
        format!("CL_{}", text.trim_start_matches("CL_"))
    };
    let found = all.iter().find(|known| known.name == name).map(|known| known.value as i32);
    found.ok_or_else(|| {
        format!("no status has this name{}", names::suggestion(&name, all.iter().map(|known| known.name)))
    })
}

/// Reads seconds, or a number with a unit.
pub fn time(text: &str) -> Result<Duration, String> {
    match text.trim().parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).map_err(|error| error.to_string()),
        Err(_) => humantime::parse_duration(text).map_err(|_| "that is no time; write 1.5, 200ms or 2min".to_owned()),
    }
}

/// Reads bytes, or a number with a unit.
pub fn size(text: &str) -> Result<u64, String> {
    text.trim()
        .parse()
        .map(|size: bytesize::ByteSize| size.0)
        .map_err(|_| format!("{text:?} is no size; write 4096, 64 MiB or 2GB"))
}

pub fn max_size(text: &str) -> Result<u64, String> {
    Some(size(text)?).filter(|size| *size >= MIN_SIZE).ok_or_else(|| "the least is 1 MiB".to_owned())
}

/// What names a program's files in a folder for `extract` and `--override`: a hash of its source or,
/// for the files of one build, of its source and its options.
pub fn file_key(source_hash: u64, options: Option<&[u8]>) -> String {
    let of_options = options.map(|options| format!("-{:06x}", xxhash_rust::xxh3::xxh3_64(options) >> 40));
    format!("{:012x}{}", source_hash >> 16, of_options.unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn faults_are_read_or_refused_with_the_reason() {
        assert_eq!(
            fault("clcreatebuffer = -4 @ 3"),
            Ok(Fault { function: "clCreateBuffer", status: -4, nth: Some(3) })
        );
        for (text, reason) in [
            ("clCreateBuffer", "write FUNCTION=STATUS"),
            ("clCreateBufer=-4", "the nearest is clCreateBuffer"),
            ("clFinish=CL_OUT_OF_RESOURCE", "the nearest is CL_OUT_OF_RESOURCES"),
            ("clFinish=-5@0", "no number from 1 up"),
            ("clFinish=0", "no failure"),
            ("clSVMFree=-5", "has no status"),
        ] {
            assert!(fault(text).unwrap_err().contains(reason), "{text}");
        }
    }
}
