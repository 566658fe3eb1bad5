//! Keeps the order that the program's waits, polls and user events gave its commands.

use cltrace_schema::api::Kind;
use cltrace_schema::cl::{CL_COMPLETE, CL_EVENT_COMMAND_EXECUTION_STATUS};

use super::Translator;
use crate::model::role::Role;
use crate::replay::calls;
use crate::replay::op::{Instruction, Name, NameKind, Op};
use crate::units::Nanos;
use crate::walk::Step;

impl Translator<'_> {
    /// Adds a call. If it waits, and might wait for a later call, only its command is added now.
    pub(super) fn add_in_order(&mut self, step: &Step, mut op: Op) {
        let gates = self.gates;
        for event in op.waits() {
            if let Some(is_awaited @ false) = self.user_events.get_mut(event) {
                *is_awaited = true;
                self.gates += 1;
            }
        }
        if gates == 0 && self.gates > 0 {
            self.push(Instruction::Gated(true));
        }
        let waits = op.blocks() || matches!(step.role, Role::Finishes | Role::WaitsForEvents);
        match (step.end, op.object("command_queue")) {
            _ if !waits || self.gates == 0 => self.add_user_event_effects(step, op),
            // The program hung here, and a replay would too.
            (None, _) => self.push_call(step, Op { is_unplayable: true, ..op }),
            (Some(end), None) => {
                self.postponed.entry(end).or_default().push(Op { origin: Some(step.origin()), ..op }.into())
            }
            (Some(end), Some(queue)) => {
                if step.role == Role::Finishes {
                    op = Op { device: op.device, ..calls::on_queue("clEnqueueMarkerWithWaitList", queue) };
                }
                let own_event = op.event.is_none().then(|| self.own_name(step, NameKind::Object(Kind::Event)));
                op.event = op.event.or(own_event);
                op.set_blocking(false);
                let wait = Op { origin: Some(step.origin()), ..calls::wait_for(op.event.into_iter().collect()) };
                self.postponed
                    .entry(end)
                    .or_default()
                    .extend([wait.into()].into_iter().chain(own_event.map(Instruction::Release)));
                self.push_call(step, op);
                self.push(calls::on_queue("clFlush", queue));
            }
        }
    }

    fn add_user_event_effects(&mut self, step: &Step, op: Op) {
        if op.name() == "clCreateUserEvent" {
            self.user_events.extend(op.result.map(|event| (event, false)));
        }
        let set = op.object("event").filter(|_| step.role == Role::SetsUserEvent);
        self.push_call(step, op);
        if set.and_then(|event| self.user_events.remove(&event)) == Some(true) {
            self.gates -= 1;
            if self.gates == 0 {
                self.push(Instruction::Gated(false));
            }
        }
    }

    /// A poll that found a command complete becomes a wait.
    pub(super) fn add_poll(&mut self, step: &Step, event: Name) {
        let is_complete = step.at(1) == u64::from(CL_EVENT_COMMAND_EXECUTION_STATUS)
            && step.bytes("param_value").is_some_and(|status| *status == CL_COMPLETE.to_ne_bytes());
        if let (true, Some(end)) = (is_complete && self.objects.contains_key(&event), step.end) {
            let wait = Op { origin: Some(step.origin()), ..calls::wait_for(vec![event]) };
            self.postponed.entry(end).or_default().push(wait.into());
        }
    }

    /// Adds the waits that had returned by this time.
    pub(super) fn resume_waits(&mut self, now: Nanos) {
        while let Some(waits) = self.postponed.first_entry().filter(|waits| *waits.key() <= now) {
            waits.remove().into_iter().for_each(|wait| self.push(wait));
        }
    }
}
