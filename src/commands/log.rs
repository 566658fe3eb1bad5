//! `cltrace log`

use std::cell::RefCell;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;

use super::Input;
use crate::output::pipe::{self, Pipe};
use crate::present::log;
use crate::read::Trace;
use crate::walk::filter::Filter;
use crate::walk::{EachCall, Step, Walk};

/// Print one line for each call, with its arguments decoded
#[derive(clap::Args)]
pub struct LogArgs {
    /// Print one JSON object on each line
    #[arg(long)]
    json: bool,
    /// Keep printing calls as they return, until the program ends
    #[arg(short, long)]
    follow: bool,
    #[command(flatten)]
    input: Input,
}

impl LogArgs {
    pub fn run(self) -> Result<ExitCode> {
        let mut log = log::Log::new(self.json, AutoStream::choice(&io::stdout()) != ColorChoice::Never);
        self.input.read(|trace, filter| {
            if self.follow {
                return follow_calls(io::stdout(), log, trace, filter, |trace| Ok(trace.has_writers()));
            }
            // A terminal or a pager shows the lines themselves, and a bar would get in their way.
            let is_to_file = std::fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file());
            let mut bar = super::progress_bar();
            pipe::run(io::stdout(), |pipe| {
                let print = &mut EachCall(|step: &Step| print(&mut log, pipe, step));
                Walk::of(trace, filter).run_pipelined(
                    trace,
                    print,
                    |pause| if is_to_file { bar(pause) } else { Ok(()) },
                )?;
                Ok(())
            })
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Prints calls for as long as `may_continue` says that more may come.
pub fn follow_calls(
    out: impl Write + Send,
    mut log: log::Log,
    trace: &mut Trace,
    filter: &Filter,
    mut may_continue: impl FnMut(&mut Trace) -> Result<bool>,
) -> Result<()> {
    pipe::run(out, |pipe| {
        let pipe = RefCell::new(pipe);
        let flush_and_ask = |trace: &mut Trace| {
            pipe.borrow_mut().flush()?;
            may_continue(trace)
        };
        let print = |step: &Step| print(&mut log, &mut pipe.borrow_mut(), step);
        Walk::new(filter).follow(trace, flush_and_ask, &mut EachCall(print))
    })
}

fn print(log: &mut log::Log, pipe: &mut Pipe, step: &Step) -> Result<()> {
    log.write(&mut pipe.buffer, step)?;
    Ok(pipe.flush_if_full()?)
}
