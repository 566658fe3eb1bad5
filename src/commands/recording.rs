//! The flags that control a recording. Each has an environment variable, through which the shim gets it.

use std::path::PathBuf;
use std::process::Command;

use clap::builder::FalseyValueParser;
use cltrace_schema::settings::{self, steering};

use crate::read::callers::Libraries;
use crate::units::Nanos;
use crate::walk::filter;

const CHANGE: &str = "Changing the program";
const LOOK: &str = "Looking inside";
const NARROW: &str = "Narrowing a long run (failures and objects are kept throughout)";

#[derive(clap::Args)]
pub struct Recording {
    /// The trace to write [default: PROGRAM.cltrace]. %p, %h and %r give a file for each pid, host or
    /// rank. A name that `export` takes, such as x.json, records x.cltrace and exports it
    #[arg(short, long, value_name = "FILE", env = settings::OUTPUT)]
    pub output: Option<PathBuf>,
    /// Print no summary
    #[arg(short, long, env = settings::QUIET, value_parser = FalseyValueParser::new())]
    pub quiet: bool,
    /// Print calls on stderr as they return
    #[arg(long, env = settings::LOG, value_parser = FalseyValueParser::new())]
    pub log: bool,
    /// End the program and its children after this long, and exit with status 124
    #[arg(long, value_name = "SECS", env = settings::TIMEOUT, value_parser = filter::time)]
    pub timeout: Option<Nanos>,
    /// Take backtraces of these functions too, such as 'clCreate*'. Failing calls always get one
    #[arg(long, value_name = "NAMES", env = settings::BACKTRACE, value_parser = checked(steering::functions))]
    backtrace: Vec<String>,
    /// Which commands to time on the device: auto (the default: all while that is cheap, else a sample), on, off, or a
    /// fraction of each kernel such as 1/16
    #[arg(long, value_name = "WHICH", env = settings::DEVICE_TIMING, value_parser = checked(settings::device_timing))]
    device_timing: Option<String>,
    #[command(flatten)]
    pub libraries: Libraries,

    /// Find writes outside a buffer, and host memory that is touched while a transfer owns it. With =nan, also the
    /// launch that makes the first NaN
    #[arg(long, value_name = "CHECKS", env = steering::SANITIZE, num_args = 0..=1, require_equals = true, default_missing_value = "memory", value_parser = checked(steering::sanitize), help_heading = LOOK)]
    sanitize: Option<String>,
    /// Store all data that goes to the device and comes back, for `replay` and `repro`
    #[arg(long, env = steering::REPLAYABLE, value_parser = FalseyValueParser::new(), help_heading = LOOK)]
    replayable: bool,
    /// Store each program's device binaries, for `extract`
    #[arg(long, env = steering::BINARIES, value_parser = FalseyValueParser::new(), help_heading = LOOK)]
    binaries: bool,
    /// Store a kernel's first or Nth launch with its memory before and after, for `extract` and `replay`
    #[arg(long, value_name = "KERNEL[:N]", env = steering::CAPTURE, value_parser = checked(|text| steering::list(text, steering::capture)), help_heading = LOOK)]
    capture: Vec<String>,
    /// Hash what each kernel writes, so that `diff` names the first launch whose results differ
    #[arg(long, env = steering::HASH_BUFFERS, value_parser = FalseyValueParser::new(), help_heading = LOOK)]
    hash_buffers: bool,
    /// Finish each command as it is enqueued, so that a late error or a crash is reported at the call that caused it
    #[arg(long, env = steering::SYNC, value_parser = FalseyValueParser::new(), help_heading = LOOK)]
    sync: bool,
    /// Stop in an attached debugger at each failing call
    #[arg(long, env = steering::BREAK_ON_ERROR, value_parser = FalseyValueParser::new(), help_heading = LOOK)]
    break_on_error: bool,

    /// Fail each call of a function, or its Nth, without reaching the driver
    #[arg(long, value_name = "FUNCTION=STATUS[@N]", env = steering::FAIL, value_parser = checked(|text| steering::list(text, steering::fault)), help_heading = CHANGE)]
    fail: Vec<String>,
    /// Build the sources and options that were edited in this folder from `extract`
    #[arg(long = "override", value_name = "DIR", env = steering::OVERRIDE, value_parser = checked(|folder| std::fs::read_dir(folder).map_err(|error| error.to_string())), help_heading = CHANGE)]
    overrides: Option<String>,
    /// Add these options to every build
    #[arg(long, value_name = "OPTIONS", env = steering::BUILD_OPTIONS, allow_hyphen_values = true, help_heading = CHANGE)]
    build_options: Option<String>,

    /// Begin to record after this long
    #[arg(long, value_name = "SECS", env = steering::DELAY, value_parser = checked(steering::time), help_heading = NARROW)]
    delay: Option<String>,
    /// Record for this long
    #[arg(long, value_name = "SECS", env = steering::DURATION, value_parser = checked(steering::time), help_heading = NARROW)]
    duration: Option<String>,
    /// Leave out these functions, such as 'clGet*'
    #[arg(long, value_name = "NAMES", env = steering::EXCLUDE, value_parser = checked(steering::functions), help_heading = NARROW)]
    exclude: Vec<String>,
    /// Keep each trace file below this size, such as 100MiB
    #[arg(long, value_name = "SIZE", env = steering::MAX_SIZE, value_parser = checked(steering::max_size), help_heading = NARROW)]
    max_size: Option<String>,
}

/// Validates a value with the shim's parser, and keeps its text. An empty value leaves the setting off.
fn checked<T: 'static>(parse: fn(&str) -> Result<T, String>) -> impl Fn(&str) -> Result<String, String> + Clone {
    move |text| if text.is_empty() { Ok(String::new()) } else { parse(text).map(|_| text.to_owned()) }
}

impl Recording {
    pub fn pass_to(&self, command: &mut Command) {
        let (switch, list) = (|is_on: bool| is_on.then(|| "1".to_owned()), |items: &[String]| Some(items.join(",")));
        let values = [
            (settings::BACKTRACE, list(&self.backtrace)),
            (settings::DEVICE_TIMING, self.device_timing.clone()),
            (steering::SANITIZE, self.sanitize.clone()),
            (steering::REPLAYABLE, switch(self.replayable)),
            (steering::BINARIES, switch(self.binaries)),
            (steering::CAPTURE, list(&self.capture)),
            (steering::HASH_BUFFERS, switch(self.hash_buffers)),
            (steering::SYNC, switch(self.sync)),
            (steering::BREAK_ON_ERROR, switch(self.break_on_error)),
            (steering::FAIL, list(&self.fail)),
            (steering::OVERRIDE, self.overrides.clone()),
            (steering::BUILD_OPTIONS, self.build_options.clone()),
            (steering::DELAY, self.delay.clone()),
            (steering::DURATION, self.duration.clone()),
            (steering::EXCLUDE, list(&self.exclude)),
            (steering::MAX_SIZE, self.max_size.clone()),
        ];
        command.envs(
            values.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?))),
        );
    }
}
