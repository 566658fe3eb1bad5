//! The tracer's own notes, which are stored as calls that take no time.

use cltrace_schema::format::calls::{Cell, Outcome};

use super::thread::with_writer;
use super::writer::{Entered, Writer, inline_bytes};
use crate::inside::api::{Call, Plan, Target};

/// Writes a note, with the cell of each of its pointees.
pub fn write(plan: &'static Plan, args: &[u64], cells: &[Cell], attachment: u64) {
    with_writer(|writer| {
        let entered = writer.enter(&as_call(plan, args), inline_bytes(cells), None)?;
        end(writer, plan, entered, cells, attachment);
        Ok(())
    });
}

/// Writes several notes that have no pointees. They share one reading of the clock.
#[inline(always)]
pub fn write_plain<const N: usize>(plan: &'static Plan, each: &[[u64; N]]) {
    let mut now = None;
    with_writer(
        #[inline(always)]
        |writer| {
            for args in each {
                let call = as_call(plan, args);
                let entered = writer.try_enter(&call, |clock| *now.get_or_insert_with(|| clock.now()));
                let entered = entered.map_or_else(|| writer.enter(&call, 0, None), Ok)?;
                end(writer, plan, entered, &[], 0);
            }
            Ok(())
        },
    );
}

#[inline(always)]
fn as_call<'a>(plan: &'static Plan, args: &'a [u64]) -> Call<'a> {
    Call { plan, args, site: 0, target: Target::new(0) }
}

#[inline(always)]
fn end(writer: &mut Writer, plan: &Plan, Entered { site, start, .. }: Entered, cells: &[Cell], attachment: u64) {
    let outcome = Outcome { attachment, ..Outcome::default() };
    writer.exit(plan, site, start, outcome, cells, inline_bytes(cells));
}
