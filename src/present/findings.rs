//! Findings as messages in the manner of a compiler's: what happened, the values, what to do, and where.

use std::collections::BTreeMap;
use std::io::{self, Write};

use rustc_hash::{FxHashMap, FxHashSet};

use super::builds::write_build_log;
use super::location::write_backtrace;
use super::style::{ERROR, FAINT, HELP, STRONG, Styled, WARNING};
use super::table::{WIDTH, write_wrapped};
use crate::analyse::findings::{Finding, FindingKind, FindingNote, ProcessOutcome, UnreadKernel};
use crate::analyse::run::Run;
use crate::read::callers::caller_in;
use crate::units::{Status, counted, listed, shortened};

/// What is left of a line for arguments, after its indent and commas.
const ARGUMENTS_WIDTH: usize = WIDTH - 10;
/// A long list is cut to this many bytes. That is a little more than a finding keeps of a string, so no string is cut twice.
const MAX_VALUE: usize = 420;
const MAX_KERNEL_NAME: usize = 24;

/// What happened, in one line.
pub fn headline(finding: &Finding) -> String {
    let (ending, subject) = (finding.ending.clone().unwrap_or_default(), finding.subject.clone().unwrap_or_default());
    let (name, status) = (finding.name, finding.status.map(Status));
    let what = match (finding.kind, status, finding.fate) {
        (FindingKind::Failed, Some(status), _) if finding.is_injected => {
            format!("{name} failed with {status}, injected by --fail")
        }
        (FindingKind::Failed, Some(status), _) => format!("{name} failed with {status}"),
        (FindingKind::Failed, None, _) => format!("{name} returned NULL"),
        (FindingKind::FailedLater, Some(status), _) => {
            format!("{name} succeeded, but what it began ended with {status}")
        }
        (FindingKind::Misuse | FindingKind::FailedLater, ..) => {
            format!("{name} breaks the specification, though this driver accepted it")
        }
        (FindingKind::Hazard, ..) => finding.hazard.iter().map(|hazard| hazard.summary.to_string()).collect(),
        (FindingKind::Message, ..) => format!("the driver reported: {subject}"),
        (FindingKind::Crash, ..) if finding.is_in_tracer => format!("crash inside cltrace: {ending}"),
        _ if finding.is_in_tracer => format!("crash inside cltrace, as it recorded {name}: {ending}"),
        (FindingKind::Crash, _, Some(ProcessOutcome::Crash)) if finding.is_unplaced => format!("crash: {ending}"),
        (FindingKind::Crash, _, Some(ProcessOutcome::Crash)) => format!("crash between OpenCL calls: {ending}"),
        (FindingKind::Crash | FindingKind::Stopped, ..) if finding.is_unplaced => ending.to_string(),
        (FindingKind::Crash | FindingKind::Stopped, ..) => format!("{ending}, between OpenCL calls"),
        (FindingKind::Polling, _, Some(ProcessOutcome::Running)) => format!("{name} is polling {subject}: {ending}"),
        (FindingKind::Polling, ..) => format!("{name} kept polling {subject}, which never completed: {ending}"),
        (FindingKind::InFlight, _, Some(ProcessOutcome::Crash)) => format!("{name} did not return: crash, {ending}"),
        (FindingKind::InFlight, _, Some(ProcessOutcome::Exited)) => format!("{name} did not return before {ending}"),
        (FindingKind::InFlight, _, Some(ProcessOutcome::Running)) => format!("{name} has not returned yet: {ending}"),
        (FindingKind::InFlight, _, Some(ProcessOutcome::Unrecorded)) => {
            format!("the trace has lost records, and has no return of {name}")
        }
        (FindingKind::InFlight, ..) => format!("{name} did not return: {ending}"),
    };
    // The count of a misuse is capped, so it is not shown.
    if finding.count > 1 && finding.kind != FindingKind::Misuse {
        format!("{what}, {} times", finding.count)
    } else {
        what
    }
}

/// What earlier findings of one output have said, and later ones need not repeat.
#[derive(Default)]
pub struct Said {
    notes: FxHashSet<String>,
    /// Each list, with the function for which it was shown.
    possible_causes: FxHashMap<Vec<&'static str>, &'static str>,
}

/// `all` are the findings that `follows` refers to.
pub fn write_finding(out: &mut impl Write, finding: &Finding, all: &[Finding], said: &mut Said) -> io::Result<()> {
    let label = match (finding.is_probe, finding.is_error()) {
        (true, _) => Styled(FAINT, "probe:"),
        (_, true) => Styled(ERROR, "error:"),
        _ if finding.is_possible() => Styled(FAINT, "possible:"),
        _ if finding.fate == Some(ProcessOutcome::Running) && finding.causes.is_empty() => Styled(FAINT, "running:"),
        _ => Styled(WARNING, "warning:"),
    };
    writeln!(out, "{label} {}", Styled(STRONG, headline(finding)))?;
    let help = format!("  {} ", Styled(HELP, "help:"));
    for cause in &finding.causes {
        let lines = [("  ", "  ", Some(&cause.text)), (&help, "        ", cause.help.as_ref())];
        for (first, rest, text) in lines.into_iter().filter_map(|(first, rest, text)| Some((first, rest, text?))) {
            match finding.kind {
                FindingKind::Hazard => write_wrapped(out, first, rest, &text.to_string())?,
                _ => writeln!(out, "{first}{text}")?,
            }
        }
    }
    if finding.is_unexamined {
        writeln!(
            out,
            "  these came after too many different failures and were not examined, so their causes may differ"
        )?;
    } else if finding.causes.is_empty() && finding.status.is_some() && !finding.is_injected {
        write_possible_causes(out, finding, said)?;
    }
    finding.builds.iter().try_for_each(|build| write_build_log(out, build))?;
    write_arguments(out, finding)?;
    write_backtrace(out, "  ", &finding.backtrace)?;
    write_notes(out, finding, said)?;
    for step in &finding.next_steps {
        writeln!(out, "{help}{}, run", step.purpose)?;
        step.commands.iter().try_for_each(|command| writeln!(out, "          {command}"))?;
    }
    finding.follows.and_then(|index| all.get(index)).map_or(Ok(()), |first| {
        let status = first.status.map(|status| format!(" with {}", Status(status))).unwrap_or_default();
        let site = caller_in(&first.backtrace).map(|site| format!(" at {site}")).unwrap_or_default();
        writeln!(out, "  {} this follows from {}{status}{site}, shown above", Styled(STRONG, "note:"), first.name)
    })
}

/// A list is shown only with the first finding that has it.
fn write_possible_causes(out: &mut impl Write, finding: &Finding, said: &mut Said) -> io::Result<()> {
    let causes = &finding.possible_causes;
    write!(out, "  the recorded values prove no cause")?;
    match said.possible_causes.get(causes) {
        _ if causes.is_empty() => writeln!(out),
        Some(first) => writeln!(out, "; the possible ones are listed for {first} above"),
        None => {
            said.possible_causes.insert(causes.clone(), finding.name);
            writeln!(out, "; it can be that\n  - {}", causes.join("\n  - "))
        }
    }
}

/// Several notes that an earlier finding has shown take one line. A hazard's notes name its other command, and stay.
fn write_notes(out: &mut impl Write, finding: &Finding, said: &mut Said) -> io::Result<()> {
    let mut notes: Vec<_> = finding.notes.iter().map(note_text).collect();
    let repeated = notes.iter().filter(|note| said.notes.contains(*note)).count();
    if repeated > 1 && finding.kind != FindingKind::Hazard {
        notes.retain(|note| !said.notes.contains(note));
        notes.push(format!("{repeated} notes from above apply here too"));
    }
    notes.iter().try_for_each(|note| writeln!(out, "  {} {note}", Styled(STRONG, "note:")))?;
    said.notes.extend(finding.notes.iter().map(note_text));
    Ok(())
}

pub fn note_text(note: &FindingNote) -> String {
    match &note.call {
        Some(call) if call.name.is_empty() => format!("{} at {}", note.text, call.site),
        Some(call) => format!("{} by {} at {}", note.text, call.name, call.site),
        None => note.text.to_string(),
    }
}

fn write_arguments(out: &mut impl Write, finding: &Finding) -> io::Result<()> {
    let mut lines: Vec<String> = Vec::new();
    for (name, value) in finding.args.iter().filter(|(name, _)| *name != "errcode_ret") {
        let argument = format!("{name}={}", shortened(&value.to_string(), MAX_VALUE));
        match lines.last_mut() {
            Some(line) if line.len() + argument.len() <= ARGUMENTS_WIDTH => *line += &format!(", {argument}"),
            _ => lines.push(argument),
        }
    }
    if lines.is_empty() {
        Ok(())
    } else {
        writeln!(out, "  {}", Styled(FAINT, format!("with {}", lines.join(",\n       "))))
    }
}

/// All the probes in one line.
pub fn probes_line(probes: &[Finding]) -> Option<String> {
    let mut functions = BTreeMap::new();
    probes.iter().for_each(|probe| *functions.entry(probe.name).or_insert(0) += probe.count);
    let parts = listed(functions.iter().map(|(name, count)| format!("{count} of {name}")));
    (!probes.is_empty()).then(|| {
        format!(
            "{} only probed what the driver supports: {parts}",
            counted(functions.values().sum::<u64>(), "failed call")
        )
    })
}

/// All the possible hazards in one line.
pub fn possible_hazards_line(possible: &[Finding]) -> Option<String> {
    let hazards = counted(possible.len(), "possible hazard");
    (!possible.is_empty()).then(|| format!("{hazards} that the trace does not prove: see `cltrace errors --possible`"))
}

/// Says which kernels the search for hazards knew little about.
pub fn write_unread_kernels(out: &mut impl Write, kernels: &[UnreadKernel]) -> io::Result<()> {
    let Some(first) = kernels.first() else { return Ok(()) };
    let others = if kernels.len() > 1 { format!(" and {} more", kernels.len() - 1) } else { String::new() };
    let name = shortened(&first.name.to_string(), MAX_KERNEL_NAME);
    writeln!(out, "hazards may be missed in kernel \"{name}\"{others}: there is no readable source")?;
    if kernels.iter().any(|kernel| kernel.is_binary) {
        let help = "turn off any cache of binaries, as with PYOPENCL_NO_CACHE=1 or OPENCV_OPENCL_CACHE_ENABLE=0";
        writeln!(out, "  {} {help}", Styled(HELP, "help:"))?;
    }
    Ok(())
}

/// How many errors and warnings there are.
pub fn verdict(findings: &[Finding], run: &Run) -> String {
    let errors = findings.iter().filter(|finding| finding.is_error()).count();
    run.coverage.qualify(match findings.len() - errors {
        0 => counted(errors, "error"),
        warnings => format!("{} and {}", counted(errors, "error"), counted(warnings, "warning")),
    })
}
