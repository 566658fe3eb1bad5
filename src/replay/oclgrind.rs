//! Oclgrind as a device. It interprets kernels, and reports the source line of each bad access and each race.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use parking_lot::Mutex;

use crate::units::Text;

/// What Oclgrind gets unless the user has set it. Its own limits are those of a small device.
const SETTINGS: [(&str, &str); 6] = [
    ("OCLGRIND_DATA_RACES", "1"),
    ("OCLGRIND_MAX_ERRORS", "100"),
    ("OCLGRIND_GLOBAL_MEM_SIZE", "4294967295"),
    ("OCLGRIND_CONSTANT_MEM_SIZE", "134217728"),
    ("OCLGRIND_LOCAL_MEM_SIZE", "4194304"),
    ("OCLGRIND_MAX_WGSIZE", "4096"),
];

/// The file that Oclgrind reports into.
pub struct ReportLog {
    path: PathBuf,
    /// What was in the file before each new context, which empties it.
    earlier: Mutex<String>,
}

static LOG: OnceLock<ReportLog> = OnceLock::new();

/// One thing that Oclgrind has found, with the number of work-items that it was reported for.
#[derive(serde::Serialize)]
pub struct OclgrindReport {
    pub lines: Vec<Text>,
    pub count: u64,
}

pub fn is_meant(device: &str) -> bool {
    device.to_lowercase().contains("oclgrind")
}

/// Its runtime, which lies near its command and is seldom among the loader's drivers.
pub fn library() -> Result<PathBuf> {
    let command = which::which("oclgrind").ok().and_then(|command| command.canonicalize().ok());
    let prefix = command.as_deref().and_then(|command| command.ancestors().nth(2));
    let folders = ["lib/oclgrind", "lib64/oclgrind", "lib", "lib64"];
    let found = folders
        .iter()
        .filter_map(|folder| Some(prefix?.join(folder).join("liboclgrind-rt.so")))
        .find(|path| path.exists());
    found.context("Oclgrind is not installed; on Debian, install the package oclgrind")
}

impl ReportLog {
    /// Sets Oclgrind up, in case it is used.
    ///
    /// # Safety
    /// The process has no other thread.
    pub unsafe fn prepare(path: PathBuf) {
        // SAFETY: the caller's promise.
        unsafe {
            std::env::set_var("OCLGRIND_LOG", &path);
            for (name, value) in SETTINGS.into_iter().filter(|(name, _)| std::env::var_os(name).is_none()) {
                std::env::set_var(name, value);
            }
        }
        LOG.get_or_init(|| ReportLog { path, earlier: Mutex::default() });
    }
}

/// Must run before a context is made.
pub fn save_log() {
    if let Some((log, Ok(bytes))) = LOG.get().map(|log| (log, std::fs::read(&log.path))) {
        log.earlier.lock().push_str(&String::from_utf8_lossy(&bytes).replace('\0', ""));
        let _ = std::fs::write(&log.path, "");
    }
}

/// Takes what Oclgrind has reported so far. Reports of one kind at the same source lines are given once.
pub fn take_reports() -> Vec<OclgrindReport> {
    save_log();
    parse(&LOG.get().map(|log| std::mem::take(&mut *log.earlier.lock())).unwrap_or_default())
}

/// A report is a line at the margin, and indented lines after it.
fn parse(log: &str) -> Vec<OclgrindReport> {
    let mut found = Vec::<Vec<&str>>::new();
    for line in log.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("Oclgrind:")) {
        match found.last_mut().filter(|_| line.starts_with(char::is_whitespace)) {
            Some(report) => report.push(line.trim_start_matches('\t').trim_end()),
            None => found.push(vec![line]),
        }
    }
    let mut reports = indexmap::IndexMap::<_, OclgrindReport>::new();
    for lines in found {
        let kind = lines[0].split(" at ").next();
        let places = Vec::from_iter(
            lines.iter().copied().filter(|line| line.starts_with("At line") || line.starts_with("Kernel:")),
        );
        let new = || OclgrindReport { lines: lines.iter().map(Text::from).collect(), count: 0 };
        reports.entry((kind, places)).or_insert_with(new).count += 1;
    }
    reports.into_values().collect()
}
