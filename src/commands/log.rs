//! `cltrace log`

use std::cell::RefCell;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;

use super::Input;
use crate::analyse::filter::Filter;
use crate::analyse::walk::{EachCall, Step, Walk};
use crate::present::log;
use crate::present::pipe::Pipe;
use crate::read::Trace;

/// Print one line for each call, with its arguments decoded
#[derive(clap::Args)]
pub struct Log {
    /// Print one JSON object on each line
    #[arg(long)]
    json: bool,
    /// Go on printing calls as they return, until the program ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    input: Input,
}

impl Log {
    pub fn run(self) -> Result<ExitCode> {
        let log = log::Log::new(self.json, AutoStream::choice(&io::stdout()) != ColorChoice::Never);
        let goes_on = |trace: &mut Trace| Ok(self.follow && trace.has_writers());
        self.input.read(|trace, filter| print_calls(io::stdout(), log, trace, filter, goes_on))?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints calls for as long as `goes_on` says that more may come.
pub fn print_calls(
    out: impl Write + Send,
    mut log: log::Log,
    trace: &mut Trace,
    filter: &Filter,
    mut goes_on: impl FnMut(&mut Trace) -> Result<bool>,
) -> Result<()> {
    Pipe::run(out, |pipe| {
        let pipe = RefCell::new(pipe);
        let flush_and_ask = |trace: &mut Trace| {
            pipe.borrow_mut().flush()?;
            goes_on(trace)
        };
        let print = |step: &Step| {
            let mut pipe = pipe.borrow_mut();
            log.write(&mut pipe.buffer, step)?;
            Ok(pipe.pass_on()?)
        };
        Walk::new(filter).follow(trace, flush_and_ask, &mut EachCall(print))
    })
}
