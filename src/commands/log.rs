//! `cltrace log`

use std::cell::RefCell;
use std::io::{self, Write};
use std::process::ExitCode;

use anstream::{AutoStream, ColorChoice};
use anyhow::Result;
use cltrace_schema::api::Kind;
use cltrace_schema::names;

use super::Input;
use crate::model::objects::ObjectId;
use crate::output::pipe;
use crate::present::log;
use crate::present::style::warn;
use crate::read::Trace;
use crate::walk::filter::Filter;
use crate::walk::lookahead::Lookahead;
use crate::walk::state::WalkStatus;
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
    /// Only the calls that name this object, such as buffer#5, and the launches that have it as an argument
    #[arg(long, value_name = "NAME", value_parser = object)]
    object: Option<ObjectId>,
    #[command(flatten)]
    input: Input,
}

fn object(name: &str) -> Result<ObjectId, String> {
    let form = "write a kind of object and its number, as in buffer#5";
    let (kind, number) = name.trim().split_once('#').ok_or(form)?;
    let unknown =
        || format!("{kind:?} is no kind of object{}", names::suggestion(kind, Kind::ALL.map(|(_, name)| name)));
    let (kind, _) = Kind::ALL.into_iter().find(|(_, name)| *name == kind).ok_or_else(unknown)?;
    Ok(ObjectId { kind, number: number.parse().map_err(|_| form)? })
}

impl LogArgs {
    pub fn run(self) -> Result<ExitCode> {
        let mut log = log::Log::new(self.json, AutoStream::choice(&io::stdout()) != ColorChoice::Never);
        log.object = self.object;
        self.input.read(|trace, filter| {
            if self.follow {
                return follow_calls(io::stdout(), log, trace, filter, |trace| Ok(trace.has_writers()));
            }
            // A terminal or a pager shows the lines themselves, and a bar would get in their way.
            let is_to_file = std::fs::metadata("/dev/stdout").is_ok_and(|stdout| stdout.is_file());
            let mut bar = super::progress_bar();
            let (mut lookahead, mut hints) = (self.json.then(|| Lookahead::new(trace, filter)), Vec::new());
            pipe::run(io::stdout(), |pipe| {
                let print = &mut EachCall(|step: &Step| {
                    let times = lookahead.as_mut().map_or(Ok(None), |lookahead| lookahead.times_of(step))?;
                    log.write(&mut pipe.buffer, step, times)?;
                    Ok(pipe.flush_if_full()?)
                });
                let show = |status: &WalkStatus| if is_to_file { bar(status) } else { Ok(()) };
                hints = Walk::of(trace, filter).run_pipelined(trace, print, show)?.hints;
                Ok(())
            })?;
            hints.iter().for_each(warn);
            if let Some(object) = self.object.filter(|_| log.lines == 0) {
                warn(format!("no call that is read names {object}"));
            }
            Ok(())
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
        let print = |step: &Step| {
            let mut pipe = pipe.borrow_mut();
            log.write(&mut pipe.buffer, step, None)?;
            Ok(pipe.flush_if_full()?)
        };
        Walk::new(filter).follow(trace, flush_and_ask, &mut EachCall(print))
    })
}
