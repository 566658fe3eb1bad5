//! Leaks as text.

use std::io::{self, Write};

use super::location::write_backtrace;
use super::style::{ERROR, STRONG, Styled, WARNING};
use crate::analyse::leaks::Leak;
use crate::units::counted;

pub fn headline(leak: &Leak) -> String {
    let bytes = if leak.bytes.0 > 0 { format!(" ({})", leak.bytes) } else { String::new() };
    format!("{}{bytes} from {} never released", counted(leak.count, leak.kind), leak.name)
}

pub fn write_leak(out: &mut impl Write, leak: &Leak) -> io::Result<()> {
    let label = if leak.is_growth { Styled(ERROR, "growth:") } else { Styled(WARNING, "left at exit:") };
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
