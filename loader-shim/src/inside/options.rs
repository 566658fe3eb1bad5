//! What the environment asks of the recording. It is read when the library loads, before the
//! program can change its directory or its variables.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;
use std::time::Duration;

use cltrace_schema::format::facts::Job;
use cltrace_schema::settings::steering::{self, Capture, Fault, Sanitize};
use cltrace_schema::settings::{self, DeviceTiming, Patterns, Run};

use crate::{job, machine};

pub struct Options {
    pub run: Run,
    /// This process is the first of its run.
    pub is_root: bool,
    /// `cltrace record` began the run.
    pub has_launcher: bool,
    pub output: Option<OsString>,
    pub backtrace: Patterns,
    pub backtrace_text: String,
    pub device_timing: DeviceTiming,
    pub faults: Vec<Fault>,
    pub syncs: bool,
    pub breaks_on_error: bool,
    pub keeps_binaries: bool,
    pub overrides: Option<PathBuf>,
    pub build_options: Option<String>,
    pub captures: Vec<Capture>,
    pub hashes_buffers: bool,
    pub sanitize: Option<Sanitize>,
    pub is_replayable: bool,
    pub delay: Option<Duration>,
    pub duration: Option<Duration>,
    pub excluded: Patterns,
    pub max_size: Option<u64>,
    /// The variables that change the program or narrow its trace.
    pub steering: Vec<(String, String)>,
    /// Why some variables are ignored.
    pub problems: Vec<String>,
    pub job: Option<Job>,
    pub started_in: PathBuf,
}

impl Options {
    pub fn reads_buffers(&self) -> bool {
        self.hashes_buffers || !self.captures.is_empty()
    }
}

#[derive(Default)]
struct VariableReader {
    steering: Vec<(String, String)>,
    problems: Vec<String>,
}

impl VariableReader {
    fn read<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let value = env::var(name).ok().filter(|value| !value.is_empty())?;
        let parsed =
            parse(&value).inspect_err(|problem| self.problems.push(format!("{name} is ignored: {problem}"))).ok()?;
        if steering::CHANGING.contains(&name) || steering::NARROWING.contains(&name) {
            self.steering.push((name.to_owned(), value));
        }
        Some(parsed)
    }

    fn is_on(&mut self, name: &str) -> bool {
        self.read_if_on(name, |_| Ok(())).is_some()
    }

    /// A value such as `0` or `off` counts as unset.
    fn read_if_on<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        if env::var(name).is_ok_and(|value| steering::is_on(&value)) { self.read(name, parse) } else { None }
    }
}

pub static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let inherited = env::var_os(settings::RUN).and_then(|value| Run::parse(&value));
    let (started_in, is_root) = (env::current_dir().unwrap_or_default(), inherited.is_none());
    let began = machine::clock_nanos(libc::CLOCK_REALTIME);
    let run = inherited.unwrap_or_else(|| Run { id: machine::unique_id(), began, directory: started_in.clone() });
    let mut variables = VariableReader::default();
    Options {
        is_root,
        has_launcher: env::var_os(settings::LAUNCHER).is_some(),
        output: env::var_os(settings::OUTPUT).filter(|output| !output.is_empty()),
        backtrace: variables.read(settings::BACKTRACE, steering::functions).unwrap_or_default(),
        backtrace_text: env::var(settings::BACKTRACE).unwrap_or_default(),
        device_timing: variables.read(settings::DEVICE_TIMING, settings::device_timing).unwrap_or_default(),
        faults: variables.read(steering::FAIL, |text| steering::list(text, steering::fault)).unwrap_or_default(),
        syncs: variables.is_on(steering::SYNC),
        breaks_on_error: variables.is_on(steering::BREAK_ON_ERROR),
        keeps_binaries: variables.is_on(steering::BINARIES),
        overrides: variables.read(steering::OVERRIDE, |folder| Ok(run.directory.join(folder))),
        build_options: variables.read(steering::BUILD_OPTIONS, |text| Ok(text.to_owned())),
        captures: variables.read(steering::CAPTURE, |text| steering::list(text, steering::capture)).unwrap_or_default(),
        hashes_buffers: variables.is_on(steering::HASH_BUFFERS),
        sanitize: variables.read_if_on(steering::SANITIZE, steering::sanitize).flatten(),
        is_replayable: variables.is_on(steering::REPLAYABLE),
        delay: variables.read(steering::DELAY, steering::time),
        duration: variables.read(steering::DURATION, steering::time),
        excluded: variables.read(steering::EXCLUDE, steering::functions).unwrap_or_default(),
        max_size: variables.read(steering::MAX_SIZE, steering::max_size),
        steering: variables.steering,
        problems: variables.problems,
        job: job::of_environment(),
        run,
        started_in,
    }
});
