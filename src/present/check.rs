//! The outcome of a check as text, JUnit XML and Markdown.

use std::io::{self, Write};

use quick_xml::events::{BytesDecl, BytesText, Event};

use super::findings::{Said, write_finding};
use super::leaks::write_leak;
use super::style::{ERROR, GOOD, STRONG, Styled, WARNING};
use super::table::write_wrapped;
use crate::analyse::compare::behaviour::Behaviour;
use crate::analyse::compare::callers::CallerChange;
use crate::analyse::compare::check::{CheckOutcome, CheckResult};
use crate::units::{Bytes, Text, counted, listed};
use crate::walk::coverage::Coverage;

const MAX_EXPLAINED: usize = 3;
const MAX_CHANGES: usize = 10;

pub struct Checked<'a> {
    pub checks: &'a [CheckResult<'a>],
    pub changes: &'a [CallerChange<'a>],
    pub run: &'a Behaviour,
    /// That of the run, with the checks that were skipped.
    pub coverage: &'a Coverage,
}

pub fn has_passed(checks: &[CheckResult]) -> bool {
    checks.iter().all(|check| check.outcome != CheckOutcome::Failed)
}

fn count(checks: &[CheckResult], outcome: CheckOutcome) -> usize {
    checks.iter().filter(|check| check.outcome == outcome).count()
}

fn verdict(checks: &[CheckResult], coverage: &Coverage) -> String {
    match count(checks, CheckOutcome::Failed) {
        0 => format!(
            "{}: {}",
            coverage.qualify("passed"),
            counted(checks.len() - count(checks, CheckOutcome::Skipped), "check")
        ),
        failed => format!("FAILED: {failed} of {}", counted(checks.len(), "check")),
    }
}

fn write_details(out: &mut impl Write, check: &CheckResult, run: &Behaviour) -> io::Result<()> {
    let sites = if check.is_explained { &[] } else { &check.sites[..] };
    sites.iter().try_for_each(|(site, amount)| match check.is_in_bytes {
        true => writeln!(out, "{} at {}", Bytes(*amount), site.brief()),
        false => writeln!(out, "{amount} at {}", site.brief()),
    })?;
    let (mut findings, said) = (check.findings.iter().take(MAX_EXPLAINED), &mut Said::default());
    findings.try_for_each(|finding| write_finding(out, finding, &run.findings, said))?;
    check.leaks.iter().take(MAX_EXPLAINED).try_for_each(|leak| write_leak(out, leak))
}

fn write_change(out: &mut impl Write, change: &CallerChange) -> io::Result<()> {
    let amount = |(key, amount): (&String, &u64)| match (key.strip_prefix("kernel "), key.strip_prefix("bytes_")) {
        (Some(kernel), _) => format!("{} of {}", counted(*amount, "launch"), Text::from(kernel)),
        (_, Some(moved)) => format!("{} {moved}", Bytes(*amount)),
        _ if key == "peak_memory" => format!("{} of peak memory", Bytes(*amount)),
        _ if key == "blocking_transfers" => counted(*amount, "blocking transfer"),
        _ => format!("{} of {key}", counted(*amount, "call")),
    };
    let label = Styled(ERROR, if change.is_new { "new line" } else { "grown line" });
    writeln!(out, "{label} {}", Styled(STRONG, change.caller.brief()))?;
    write_wrapped(out, "    ", "    ", &format!("adds {}", listed(change.added.iter().map(amount))))
}

fn plain(write: impl FnOnce(&mut Vec<u8>) -> io::Result<()>) -> io::Result<String> {
    let mut text = Vec::new();
    write(&mut text).map(|()| anstream::adapter::strip_str(&String::from_utf8_lossy(&text)).to_string())
}

fn write_checks(out: &mut impl Write, &Checked { checks, changes, run, .. }: &Checked) -> io::Result<()> {
    changes.iter().take(MAX_CHANGES).try_for_each(|change| write_change(out, change))?;
    if changes.len() > MAX_CHANGES {
        writeln!(out, "and {}: --json lists all", counted(changes.len() - MAX_CHANGES, "more changed line"))?;
    }
    for (outcome, label) in [
        (CheckOutcome::Failed, Styled(ERROR, "FAIL")),
        (CheckOutcome::Skipped, Styled(WARNING, "skipped")),
        (CheckOutcome::Improved, Styled(GOOD, "better")),
    ] {
        for check in checks.iter().filter(|check| check.outcome == outcome) {
            writeln!(out, "{label} {}: {}", Styled(STRONG, &check.name), check.message)?;
            let mut details = Vec::new();
            write_details(&mut details, check, run)?;
            String::from_utf8_lossy(&details).lines().try_for_each(|line| writeln!(out, "    {line}"))?;
        }
    }
    Ok(())
}

pub fn write_text(out: &mut impl Write, checked @ &Checked { checks, coverage, .. }: &Checked) -> io::Result<()> {
    write_checks(out, checked)?;
    if has_passed(checks) {
        coverage.gaps().iter().try_for_each(|gap| writeln!(out, "{} {}", Styled(WARNING, "not seen:"), gap.text))?;
    }
    writeln!(out, "{} {}", Styled(STRONG, "cltrace check"), verdict(checks, coverage))
}

/// All that came from the program goes into one code block, where nothing is markup.
pub fn write_markdown(out: &mut impl Write, checked: &Checked) -> io::Result<()> {
    let Checked { checks, run, coverage, .. } = checked;
    let text = format!("{} {}\n{}", run.run.command, run.run.ending, plain(|text| write_checks(text, checked))?);
    let fence = "`".repeat(3 + text.split(|character| character != '`').map(str::len).max().unwrap_or(0));
    writeln!(out, "### cltrace check {}\n\n{fence}text\n{text}{fence}", verdict(checks, coverage))
}

pub fn write_junit(out: &mut impl Write, &Checked { checks, changes, run, .. }: &Checked) -> io::Result<()> {
    let mut xml = quick_xml::Writer::new_with_indent(&mut *out, b' ', 2);
    // XML has no way to write these two.
    let allowed = |text: &str| text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}");
    let [tests, failures, skipped] =
        [checks.len(), count(checks, CheckOutcome::Failed), count(checks, CheckOutcome::Skipped)]
            .map(|count| count.to_string());
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    let suite = xml.create_element("testsuite").with_attributes([
        ("name", "cltrace"),
        ("tests", &tests),
        ("failures", &failures),
        ("skipped", &skipped),
    ]);
    suite.write_inner_content(|xml| {
        checks.iter().try_for_each(|check| {
            let (name, message) = (allowed(&check.name.to_string()), allowed(&check.message.to_string()));
            let case = xml.create_element("testcase").with_attributes([("classname", "cltrace"), ("name", &name)]);
            let element = match check.outcome {
                CheckOutcome::Failed => "failure",
                CheckOutcome::Skipped => "skipped",
                CheckOutcome::Passed | CheckOutcome::Improved => return case.write_empty().map(drop),
            };
            let details = plain(|text| {
                let mut causes = changes.iter().filter(|change| check.is_failed_by(change));
                causes.try_for_each(|change| write_change(text, change))?;
                write_details(text, check, run)
            });
            let details = allowed(&format!("{message}\n{}", details?));
            case.write_inner_content(|xml| {
                xml.create_element(element)
                    .with_attribute(("message", &*message))
                    .write_text_content(BytesText::new(&details))
                    .map(drop)
            })
            .map(drop)
        })
    })?;
    writeln!(out)
}
