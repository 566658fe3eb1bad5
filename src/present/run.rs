//! Lines about a run as a whole.

use std::io::{self, Write};

use crate::analyse::run::Run;

impl Run {
    /// Says how the tracer changed the program or narrowed the trace.
    pub fn steering_lines(&self) -> impl Iterator<Item = String> {
        let lines =
            [("the tracer changed this run:", &self.changed_by), ("the trace leaves calls out:", &self.narrowed_by)];
        lines
            .into_iter()
            .filter(|(_, flags)| !flags.is_empty())
            .map(|(lead, flags)| flags.iter().fold(lead.to_owned(), |line, flag| format!("{line} {flag}")))
    }

    /// Says why a run may have recorded no call, if it recorded none.
    pub fn write_findings(&self, out: &mut impl Write) -> io::Result<()> {
        self.findings.iter().filter(|_| self.processes == 0).try_for_each(|finding| writeln!(out, "  {finding}"))
    }
}
