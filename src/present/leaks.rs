//! Leaks as text.

use std::io::{self, Write};

use super::location::write_backtrace;
use super::style::{ERROR, STRONG, Styled, WARNING};
use crate::analyse::leaks::Leak;
use crate::analyse::run::Run;
use crate::units::{Bytes, counted};

pub fn headline(leak: &Leak) -> String {
    let bytes = if leak.bytes.0 > 0 { format!(" ({})", leak.bytes) } else { String::new() };
    let state = if leak.is_proven { "never released" } else { "still held where the trace ends" };
    format!("{}{bytes} from {} {state}", counted(leak.count, leak.kind), leak.name)
}

pub fn label(leak: &Leak) -> &'static str {
    match (leak.is_growth, leak.is_proven) {
        (true, _) => "growth",
        (_, true) => "left at exit",
        _ => "held",
    }
}

/// How many objects leaked, and how many may have.
pub fn verdict(leaks: &[Leak], run: &Run) -> String {
    let total = |is_proven| {
        let matching = leaks.iter().filter(|leak| leak.is_proven == is_proven);
        let (count, bytes) =
            matching.fold((0, 0u64), |(count, bytes), leak| (count + leak.count, bytes.saturating_add(leak.bytes.0)));
        format!("{} ({})", counted(count, "object"), Bytes(bytes))
    };
    let (leaked, held) = (format!("{} never released", total(true)), format!("{} still held", total(false)));
    run.coverage.qualify(match (leaks.iter().any(|leak| leak.is_proven), leaks.iter().any(|leak| !leak.is_proven)) {
        (_, false) => leaked,
        (false, true) => held,
        (true, true) => format!("{leaked}, and {held}"),
    })
}

/// The note on objects that are still held, but not proven to be leaks.
pub const NOT_PROVEN: &str = "The trace does not show their process running to its end, so they may not be leaks.";

pub fn write_leak(out: &mut impl Write, leak: &Leak) -> io::Result<()> {
    let label = Styled(if leak.is_growth && leak.is_proven { ERROR } else { WARNING }, format!("{}:", label(leak)));
    writeln!(out, "{label} {}", Styled(STRONG, headline(leak)))?;
    match leak.count {
        1 => writeln!(out, "  {}, made at {}", leak.first, leak.start_ns)?,
        _ => writeln!(out, "  {} and later ones, made from {} to {}", leak.first, leak.start_ns, leak.end_ns)?,
    }
    write_backtrace(out, "  ", &leak.backtrace)?;
    if !leak.retains.is_empty() {
        let retains: u64 = leak.retains.iter().map(|retain| retain.count).sum();
        let releases = (leak.count + retains).saturating_sub(leak.references);
        let balance = format!(
            "{} and {}, against {}",
            counted(leak.count, "creation"),
            counted(retains, "retain"),
            counted(releases, "release")
        );
        writeln!(out, "  {} {balance}", Styled(STRONG, "note:"))?;
    }
    leak.retains.iter().try_for_each(|retain| {
        writeln!(out, "        {} at {}: {}", retain.name, retain.site, counted(retain.count, "time"))
    })
}
