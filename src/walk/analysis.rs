//! What an analysis implements, and what a walk gives it.

use std::ops::Deref;

use anyhow::Result;

use super::coverage::Coverage;
use crate::model::Model;
use crate::model::command::Command;
use crate::model::role::Role;
use crate::read::Call;
use crate::units::Nanos;

/// A call or a note, and its process's model with the call's effects applied.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub call: &'a Call<'a>,
    pub model: &'a Model,
    pub role: Role,
}

impl<'a> Deref for Step<'a> {
    type Target = Call<'a>;
    fn deref(&self) -> &Call<'a> {
        self.call
    }
}

/// A fold over a trace. Calls come in order of their starts. Commands come once their times are known.
pub trait Analysis {
    fn call(&mut self, step: &Step) -> Result<()>;

    /// Is given the records that the tracer wrote itself, such as `command_ended`.
    fn note(&mut self, _step: &Step) -> Result<()> {
        Ok(())
    }

    /// Is given the calls and notes that the filter leaves out.
    fn left_out(&mut self, _step: &Step) {}

    fn command(&mut self, _command: &Command) -> Result<()> {
        Ok(())
    }

    /// Ends the walk early.
    fn is_done(&self) -> bool {
        false
    }

    /// Says that no call or command that is still to come from this process began before `time`. An analysis that
    /// sorts by time can then finish all that is earlier.
    fn settle(&mut self, _process: usize, _time: Nanos) -> Result<()> {
        Ok(())
    }

    /// Adds what it has left unexamined, once the walk has ended.
    fn add_gaps(&self, _coverage: &mut Coverage) {}
}

/// An analysis of calls alone.
pub struct EachCall<F>(pub F);

impl<F: FnMut(&Step) -> Result<()>> Analysis for EachCall<F> {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.0(step)
    }
}

/// For a walk that is made only for its models and its catalog.
impl Analysis for () {
    fn call(&mut self, _step: &Step) -> Result<()> {
        Ok(())
    }
}

/// Two analyses in one pass.
impl<A: Analysis, B: Analysis> Analysis for (A, B) {
    fn call(&mut self, step: &Step) -> Result<()> {
        self.0.call(step).and_then(|()| self.1.call(step))
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        self.0.note(step).and_then(|()| self.1.note(step))
    }

    fn left_out(&mut self, step: &Step) {
        self.0.left_out(step);
        self.1.left_out(step);
    }

    fn command(&mut self, command: &Command) -> Result<()> {
        self.0.command(command).and_then(|()| self.1.command(command))
    }

    fn settle(&mut self, process: usize, time: Nanos) -> Result<()> {
        self.0.settle(process, time).and_then(|()| self.1.settle(process, time))
    }

    fn add_gaps(&self, coverage: &mut Coverage) {
        self.0.add_gaps(coverage);
        self.1.add_gaps(coverage);
    }
}
