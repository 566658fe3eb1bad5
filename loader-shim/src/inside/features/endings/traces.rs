//! Finds the trace that another process of the run has recorded into, without allocating.

use std::ffi::CStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use cltrace_schema::format::facts::Fact;
use cltrace_schema::settings::{self, Export, Placeholder};

use crate::inside::options::OPTIONS;
use crate::inside::write::output;
use crate::machine;
use crate::trace_file::Appender;

/// No path holds this byte, so it can mark where a number goes.
const MARK: u8 = 0;

enum Names {
    /// The output, and the name that a process on another machine takes. A mark stands for the pid.
    Given([PathBuf; 2]),
    /// This program's default name. A mark stands for nothing, and then for `.1`, `.2` and so on.
    Default(PathBuf),
}

struct Known {
    names: Names,
    machine: u64,
}

static KNOWN: OnceLock<Known> = OnceLock::new();

pub fn prepare() {
    let (mark, directory) = (char::from(MARK).to_string(), &OPTIONS.run.directory);
    let names = match &OPTIONS.output {
        Some(output) => {
            let value = |part| if part == Placeholder::Pid { mark.clone() } else { output::placeholder(part) };
            let output = directory.join(settings::expand(output, value));
            let trace = Export::of(&output).map_or(output, |(_, trace)| trace);
            Names::Given([trace.clone(), settings::on_host(&trace, &machine::host_name())])
        }
        None => Names::Default(directory.join(settings::default_output(&output::program(), &mark))),
    };
    let _ = KNOWN.set(Known { names, machine: machine::id() });
}

/// Adds a fact to the trace of the process `pid`, and returns whether there may be one.
pub fn append(pid: u32, fact: impl Fn() -> Fact) -> bool {
    let Some(Known { names, machine }) = KNOWN.get() else { return false };
    let append_to = |name: &Path, number: std::fmt::Arguments| loop {
        let mut path = [0; libc::PATH_MAX as usize];
        let trace = Appender::open(fill(&mut path, name, number)?)?;
        let has_room = OPTIONS.max_size.is_none_or(|limit| trace.header.next < limit - limit / 32);
        if !trace.may_hold(OPTIONS.run.id, *machine, pid) || !has_room {
            return io::Result::Ok(false);
        }
        if trace.append(&fact())? {
            return Ok(true);
        }
    };
    match names {
        Names::Given(names) => names.iter().any(|name| append_to(name, format_args!("{pid}")).unwrap_or(false)),
        Names::Default(name) => (0..)
            .map(|attempt| match attempt {
                0 => append_to(name, format_args!("")),
                _ => append_to(name, format_args!(".{attempt}")),
            })
            .map_while(Result::ok)
            .any(|is_stored| is_stored),
    }
}

fn fill<'a>(buffer: &'a mut [u8], name: &Path, number: std::fmt::Arguments) -> io::Result<&'a CStr> {
    let mut rest = &mut *buffer;
    for (index, part) in name.as_os_str().as_bytes().split(|byte| *byte == MARK).enumerate() {
        if index > 0 {
            rest.write_fmt(number)?;
        }
        rest.write_all(part)?;
    }
    CStr::from_bytes_until_nul(buffer).map_err(|_| io::ErrorKind::InvalidFilename.into())
}
