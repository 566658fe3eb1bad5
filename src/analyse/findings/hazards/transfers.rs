//! Non-blocking transfers that outlive their host memory: its stack frame returns, or the program exits.

use std::rc::Rc;

use cltrace_schema::format::Frame;
use rustc_hash::FxHashMap;

use super::reports::{Enqueued, Reports};
use crate::analyse::findings::rules::cause;
use crate::model::access::{Access, TargetKind};
use crate::model::graph::Order;
use crate::read::{CallPath, Process, Site};
use crate::walk::Step;

/// The most unfinished transfers on stacks that are followed.
const MAX_ON_STACKS: usize = 64;
/// The recorder cuts a stack that has this many frames.
const MAX_FRAMES: usize = 256;

#[derive(Default)]
pub struct Transfers {
    /// The latest from each line in each chain, which is the last of them to finish, with its access to the host.
    latest: FxHashMap<(CallPath, usize), (Rc<Enqueued>, Access)>,
    /// The latest of each thread.
    of_threads: FxHashMap<usize, (CallPath, usize)>,
    on_stacks: Vec<OnStack>,
}

struct OnStack {
    command: Rc<Enqueued>,
    access: Access,
    /// The return addresses outside the frame that has its memory.
    outer: Vec<Frame>,
    /// The return address in that frame's function.
    owner: Frame,
}

impl Transfers {
    pub fn add(&mut self, command: &Rc<Enqueued>, accesses: &[Access]) {
        let source = &command.source;
        let is_on_host = |access: &&Access| access.target.kind == TargetKind::Host && access.parameter.is_none();
        if let Some(access) = accesses.iter().rfind(is_on_host).filter(|_| !command.is_blocking) {
            let key = (source.origin.path(), command.point.mark.chain);
            self.latest.insert(key, (command.clone(), access.clone()));
            self.of_threads.insert(source.thread, key);
        }
    }

    /// Takes in a `stack_memory_used` note, which follows its transfer.
    pub fn add_stack_memory(&mut self, note: &Step) {
        let latest = self.of_threads.remove(&note.thread.number).and_then(|key| self.latest.get(&key));
        let Some((command, access)) = latest.filter(|(command, _)| command.source.thread == note.thread.number) else {
            return;
        };
        let Some(frames) = frames_of(note.process(), command.source.origin.stack) else { return };
        let (inner, outer) = frames.split_at(frames.len().saturating_sub(note.at(0) as usize));
        let is_same = |other: &Enqueued| {
            other.source.origin.path() == command.source.origin.path() && other.source.thread == note.thread.number
        };
        self.on_stacks.retain(|other| !is_same(&other.command));
        if let Some(owner) = inner.last().filter(|_| self.on_stacks.len() < MAX_ON_STACKS) {
            self.on_stacks.push(OnStack {
                command: command.clone(),
                access: access.clone(),
                outer: outer.to_vec(),
                owner: *owner,
            });
        }
    }

    /// A frame has returned if a later call of its thread is made without the frames that were outside it.
    #[inline]
    pub fn check_frames(&mut self, step: &Step, order: &Order, reports: &mut Reports) {
        if self.on_stacks.is_empty() {
            return;
        }
        let Some(frames) = frames_of(step.process(), step.origin().stack) else { return };
        self.on_stacks.retain(|transfer| {
            let is_comparable =
                transfer.command.source.thread == step.thread.number && frames.last() == transfer.outer.last();
            let has_returned = is_comparable && !frames[1..].ends_with(&transfer.outer);
            let is_finished = order.is_finished(transfer.command.point.mark);
            if has_returned && !is_finished {
                transfer.report(step, reports);
            }
            !has_returned && !is_finished
        });
    }

    /// The process has exited. A write that nothing waits for has had no effect that the program could have seen.
    pub fn finish(&self, order: &Order, reports: &mut Reports) {
        let mut open: Vec<_> =
            self.latest.values().filter(|(command, _)| !order.is_finished(command.point.mark)).collect();
        open.sort_by_key(|(command, _)| command.point.mark.serial);
        for (command, access) in open {
            let source = &command.source;
            reports.add(source.claim("never_awaited", access.is_write() && !order.is_held(&command.point)), || {
                let cause =
                    cause!(0, "it {}, and the program exits without knowing that it has ended", source.action(access))
                        .help(format!(
                            "pass CL_TRUE to make it block, wait for its event, or call clFinish on {}",
                            command.queue
                        ));
                (format!("nothing waits for a non-blocking {source}"), cause)
            });
        }
    }
}

impl OnStack {
    fn report(&self, later: &Step, reports: &mut Reports) {
        let source = &self.command.source;
        reports.add(source.claim("frame_returned", true), || {
            let site = Site { frame: self.owner, ..later.site.clone() };
            let function = later.trace.backtrace(&site, 0).pop().and_then(|location| location.function);
            let function = function.map_or_else(|| "the function that owns it".to_owned(), |name| name.to_string());
            let cause = cause!(
                0,
                "it {}, on the stack, and {function} returns before anything waits for it",
                source.action(&self.access)
            )
            .help("pass CL_TRUE to make it block, wait before the function returns, or use memory that lives longer")
            .note("the function had returned when the next call was made", Some(later.origin()));
            (format!("a non-blocking {source} uses a stack frame that has returned"), cause)
        });
    }
}

/// The native return addresses of a stack, innermost first, unless it is missing or cut.
fn frames_of(process: &Process, stack: u32) -> Option<&[Frame]> {
    let native = process.scripts.get(&stack).map_or(stack, |(native, _)| *native);
    process.stacks.get(&native).map(Vec::as_slice).filter(|frames| (1..MAX_FRAMES).contains(&frames.len()))
}
