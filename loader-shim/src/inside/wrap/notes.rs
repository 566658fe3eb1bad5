//! The tracer's own notes, which are stored as calls that take no time.

use cltrace_schema::format::calls::{Cell, Outcome};

use super::slow::tail_bound;
use super::{Call, Plan};
use crate::inside::attach::Target;
use crate::inside::thread::Thread;
use crate::inside::write::writer::{Entered, Writer};

/// Writes a note, with the cell of each of its pointees.
pub fn write(plan: &'static Plan, args: &[u64], cells: &[Cell], attachment: u64) {
    let call = as_call(plan, args, Thread::current());
    Writer::with(call.thread, |writer| {
        let entered = writer.enter(&call, tail_bound(cells), None)?;
        end(writer, plan, entered, cells, attachment);
        Some(())
    });
}

/// Writes several notes that have no pointees. They share one reading of the clock.
#[inline(always)]
pub fn write_plain<const N: usize>(plan: &'static Plan, each: &[[u64; N]]) {
    let (thread, mut now) = (Thread::current(), None);
    Writer::with(
        thread,
        #[inline(always)]
        |writer| {
            for args in each {
                let call = as_call(plan, args, thread);
                let entered = writer.try_enter(&call, plan.room(), |clock| *now.get_or_insert_with(|| clock.now()));
                let entered = entered.or_else(|| writer.enter(&call, 0, None))?;
                end(writer, plan, entered, &[], 0);
            }
            Some(())
        },
    );
}

#[inline(always)]
fn as_call<'a>(plan: &'static Plan, args: &'a [u64], thread: &'a Thread) -> Call<'a> {
    Call { plan, args, site: 0, target: Target::from_register(0.0), thread, is_recorded: true }
}

#[inline(always)]
fn end(writer: &mut Writer, plan: &Plan, Entered { site, start, .. }: Entered, cells: &[Cell], attachment: u64) {
    let outcome = Outcome { attachment, ..Outcome::default() };
    writer.exit(plan, site, start, outcome, cells, tail_bound(cells));
}
