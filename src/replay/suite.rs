//! Several traces as the cases of a test suite.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde::{Deserialize, Serialize};

use super::is_replayable;
use crate::read::Trace;
use crate::read::file::{TraceFile, is_trace};
use crate::units::Text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ReplayVerdict {
    Passed,
    /// It cannot be replayed here.
    Refused,
    Failed,
}

/// The outcome of one replay in each form that may be wanted.
#[derive(Serialize, Deserialize)]
pub struct Rendered {
    pub verdict: ReplayVerdict,
    /// One line.
    pub summary: String,
    /// With styles.
    pub text: String,
    pub json: String,
}

pub struct SuiteCase {
    pub name: Text,
    pub seconds: f64,
    pub outcome: Rendered,
}

/// The files of each run. A folder stands for the traces in it. Traces that only have captures are read as one run,
/// unless they are in a folder.
pub fn runs(paths: &[PathBuf]) -> Result<Vec<Vec<PathBuf>>> {
    let has_data = |path: &PathBuf| {
        Trace::open(std::slice::from_ref(path)).is_ok_and(|trace| trace.processes.iter().any(is_replayable))
    };
    if paths.len() == 1 && !paths[0].is_dir() || !paths.iter().any(|path| path.is_dir() || has_data(path)) {
        return Ok(vec![paths.to_vec()]);
    }
    let mut runs = IndexMap::<_, Vec<_>>::new();
    for path in paths {
        for file in if path.is_dir() { traces_in(path)? } else { vec![path.clone()] } {
            // A file that cannot be read is a case of its own, which says why.
            let run = TraceFile::open(&file).map(|opened| opened.header.run).map_err(|_| file.clone());
            runs.entry(run).or_default().push(file);
        }
    }
    Ok(runs.into_values().collect())
}

fn traces_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let is_meant = |path: &PathBuf| path.extension().is_some_and(|ending| ending == "cltrace") || is_trace(path);
    let mut traces = Vec::from_iter(entries.flatten().map(|entry| entry.path()).filter(is_meant));
    ensure!(!traces.is_empty(), "{} holds no trace", folder.display());
    traces.sort();
    Ok(traces)
}

pub fn count(cases: &[SuiteCase], verdict: ReplayVerdict) -> usize {
    cases.iter().filter(|case| case.outcome.verdict == verdict).count()
}

pub fn write_junit(out: &mut impl Write, cases: &[SuiteCase]) -> io::Result<()> {
    // XML has no way to write these two.
    let plain =
        |text: &str| anstream::adapter::strip_str(text).to_string().replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let totals = [
        ("tests", cases.len()),
        ("failures", count(cases, ReplayVerdict::Failed)),
        ("errors", count(cases, ReplayVerdict::Refused)),
    ];
    let totals = totals.map(|(name, count)| (name, count.to_string()));
    let mut xml = quick_xml::Writer::new_with_indent(&mut *out, b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suite = xml.create_element("testsuite").with_attribute(("name", "cltrace replay"));
    suite.with_attributes(totals.iter().map(|(name, count)| (*name, &**count))).write_inner_content(|xml| {
        cases.iter().try_for_each(|SuiteCase { name, seconds, outcome }| {
            let (name, time) = (plain(&name.to_string()), format!("{seconds:.3}"));
            let case = xml.create_element("testcase").with_attributes([
                ("classname", "replay"),
                ("name", &name),
                ("time", &time),
            ]);
            let case = case.write_inner_content(|xml| {
                let message = ("message", &*plain(&outcome.summary));
                let element = match outcome.verdict {
                    ReplayVerdict::Passed => xml.create_element("system-out"),
                    ReplayVerdict::Refused => xml.create_element("error").with_attribute(message),
                    ReplayVerdict::Failed => xml.create_element("failure").with_attribute(message),
                };
                element.write_text_content(BytesText::new(&plain(&outcome.text))).map(drop)
            });
            case.map(drop)
        })
    })?;
    writeln!(out)
}
