//! What the environment asks of the recording. It is read when the library loads, before the
//! program can change its directory or its variables.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::LazyLock;

use cltrace_schema::settings::{self, Patterns, Run};

use crate::machine;

/// Where MPI libraries and Slurm put a process's rank.
const RANK_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "MV2_COMM_WORLD_RANK", "SLURM_PROCID"];

pub struct Options {
    pub run: Run,
    /// This process is the first of its run.
    pub is_root: bool,
    pub output: Option<OsString>,
    pub backtrace: Patterns,
    pub device_timing: Result<u32, String>,
    pub rank: Option<u32>,
    pub started_in: PathBuf,
}

impl Options {
    /// One command in this many is timed, or none if it is 0.
    #[inline]
    pub fn device_timing(&self) -> u32 {
        *self.device_timing.as_ref().unwrap_or(&1)
    }
}

pub static OPTIONS: LazyLock<Options> = LazyLock::new(|| {
    let inherited = env::var_os(settings::RUN).and_then(|value| Run::parse(&value));
    let started_in = env::current_dir().unwrap_or_default();
    Options {
        is_root: inherited.is_none(),
        run: inherited.unwrap_or_else(|| Run { id: machine::unique_id(), directory: started_in.clone() }),
        output: env::var_os(settings::OUTPUT).filter(|output| !output.is_empty()),
        backtrace: Patterns::new(&env::var(settings::BACKTRACE).unwrap_or_default()),
        device_timing: settings::device_timing(&env::var(settings::DEVICE_TIMING).unwrap_or_default()),
        rank: RANK_VARIABLES.into_iter().find_map(|name| env::var(name).ok()?.parse().ok()),
        started_in,
    }
});
