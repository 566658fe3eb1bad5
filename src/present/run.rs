//! Lines about a run as a whole.

use std::io::{self, Write};

use super::style::{ERROR, Styled, WARNING};
use crate::analyse::run::Run;
use crate::units::counted;

const MAX_DEATHS: usize = 5;

impl Run {
    /// Says how the tracer changed the program.
    pub fn steering_line(&self) -> Option<String> {
        let flags: Vec<_> = self.changed_by.iter().map(ToString::to_string).collect();
        (!flags.is_empty()).then(|| format!("the tracer changed this run: {}", flags.join(" ")))
    }

    /// Names the processes that ended abruptly, where the run's own ending does not say so.
    pub fn death_lines(&self) -> Vec<String> {
        let mut lines: Vec<_> = self
            .other_deaths()
            .take(MAX_DEATHS)
            .map(|process| format!("{} {}", process.label, process.ending))
            .collect();
        if let more @ 1.. = self.other_deaths().count() - lines.len() {
            lines.push(format!("and {} ended abruptly", counted(more, "more process")));
        }
        lines
    }

    /// The warnings that go with any verdict. The trace's notices are printed on stderr instead.
    pub fn write_caveats(&self, out: &mut impl Write) -> io::Result<()> {
        self.death_lines().iter().try_for_each(|line| writeln!(out, "{}", Styled(ERROR, line)))?;
        let mut gaps = self.coverage.gaps().iter().filter(|gap| !gap.is_notice);
        gaps.try_for_each(|gap| writeln!(out, "{}", Styled(WARNING, &gap.text)))
    }

    /// Says why a run may have recorded no call, if it recorded none.
    pub fn write_findings(&self, out: &mut impl Write) -> io::Result<()> {
        self.findings.iter().filter(|_| self.processes == 0).try_for_each(|finding| writeln!(out, "  {finding}"))
    }
}
