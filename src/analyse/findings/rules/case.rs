//! What a rule is given, and what it gives back.

use std::ops::Deref;
use std::rc::Rc;

use cltrace_schema::api::{Element, Kind, Returns};
use rustc_hash::FxHashMap;

use crate::model::detail::Device;
use crate::model::kernel::Kernel;
use crate::model::memory::Memory;
use crate::model::objects::{Object, ObjectId};
use crate::model::role::Role;
use crate::model::value::{Value, named};
use crate::read::Origin;
use crate::walk::Step;

/// The most failed arguments that are remembered.
const REMEMBERED: usize = 1 << 12;

/// A broken rule, with the values that break it.
#[derive(Debug, Clone)]
pub struct Cause {
    /// The status that the specification asks for, or 0 where it leaves the outcome undefined.
    pub status: i32,
    pub text: String,
    pub help: Option<String>,
    /// Other calls that matter, each with the start of a sentence that its source line completes.
    pub notes: Vec<(String, Option<Origin>)>,
    /// The earlier failure that led to this one.
    pub follows: Option<Origin>,
}

impl Cause {
    pub fn new(status: i32, text: String) -> Cause {
        Cause { status, text, help: None, notes: Vec::new(), follows: None }
    }

    pub fn help(self, help: impl Into<String>) -> Cause {
        Cause { help: Some(help.into()), ..self }
    }

    pub fn note(mut self, note: impl Into<String>, origin: Option<Origin>) -> Cause {
        self.notes.push((note.into(), origin));
        self
    }

    /// Notes where an object was made, if the trace has that.
    pub fn made(self, object: &Object) -> Cause {
        if object.made.is_some() { self.note(format!("{} was made", object.label()), object.made) } else { self }
    }

    pub fn follows(self, failure: Option<Origin>) -> Cause {
        Cause { follows: failure, ..self }
    }
}

/// What rules need of a process's past, besides the model.
#[derive(Default)]
pub struct History {
    /// The latest call that failed to give an object of each family.
    pub failed_to_give: FxHashMap<Kind, Origin>,
    /// The latest failed attempt to set each kernel's argument.
    pub failed_arguments: FxHashMap<(ObjectId, u64), Origin>,
    /// The latest user event that was given a negative status.
    pub failed_user_event: Option<(ObjectId, i32, Origin)>,
    /// How often each pointer is mapped from each memory object.
    pub mappings: FxHashMap<(u64, u64), u64>,
    pub has_found_device: bool,
}

impl History {
    /// Whether [`History::observe`] has any use for a successful call of this function.
    pub fn follows(name: &str) -> bool {
        name.starts_with("clEnqueueMap")
            || name.starts_with("clCreateContext")
            || ["clEnqueueUnmapMemObject", "clSetUserEventStatus", "clGetDeviceIDs"].contains(&name)
    }

    pub fn observe(&mut self, step: &Step) {
        let (function, first) = (step.function(), || step.model.objects.get(step.at(0)).map(|object| object.id));
        match step.role {
            Role::SetsArgument | Role::SetsPointerArgument if step.failed() => {
                if self.failed_arguments.len() >= REMEMBERED {
                    self.failed_arguments.clear();
                }
                self.failed_arguments.extend(first().map(|kernel| ((kernel, step.at(1)), step.origin())));
            }
            _ if step.failed() => {
                for (param, address) in function.params.iter().zip(step.args) {
                    if let Element::Handle(kind) = param.ty.element
                        && param.out
                        && *address != 0
                    {
                        self.failed_to_give.insert(kind.family(), step.origin());
                    }
                }
                if let Returns::New(kind) = function.returns {
                    self.failed_to_give.insert(kind.family(), step.origin());
                }
            }
            Role::SetsUserEvent if (step.at(1) as i32) < 0 => {
                if let Some(event) = first() {
                    self.failed_user_event = Some((event, step.at(1) as i32, step.origin()));
                }
            }
            Role::Enqueues(_) if function.returns == Returns::Pointer => {
                *self.mappings.entry((step.at(1), step.outcome().result)).or_default() += 1
            }
            Role::Enqueues(_) => {
                let key = (step.at(1), step.at(2));
                if let Some(count @ 2..) = self.mappings.remove(&key) {
                    self.mappings.insert(key, count - 1);
                }
            }
            Role::Makes => self.has_found_device = true,
            _ => {}
        }
    }
}

/// A call for the rules to judge. A rule about a mistake that no driver accepts requires that the call did not succeed:
/// if it did, the trace lacks something that makes it right.
#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub step: Step<'a>,
    pub history: &'a History,
    /// No call is known to be missing from the trace, so an unknown handle is no object.
    pub is_whole: bool,
}

impl<'a> Deref for Case<'a> {
    type Target = Step<'a>;
    fn deref(&self) -> &Step<'a> {
        &self.step
    }
}

impl<'a> Case<'a> {
    /// The status of a call that has failed with one.
    pub fn error(&self) -> Option<i32> {
        self.status().filter(|status| *status != 0)
    }

    /// For rules that only the driver's refusal makes certain.
    pub fn has_status(&self, statuses: &[i32]) -> Option<i32> {
        self.status().filter(|status| statuses.contains(status))
    }

    /// The object that is passed for the parameter with this name.
    pub fn object(&self, name: &str) -> Option<&'a Object> {
        self.step.model.objects.get(self.arg(name)?)
    }

    /// The object of the first argument, which most calls are about.
    pub fn subject(&self) -> Option<&'a Object> {
        self.step.model.objects.get(self.at(0))
    }

    pub fn memory(&self, name: &str) -> Option<&'a Memory> {
        self.object(name)?.memory()
    }

    pub fn kernel(&self) -> Option<&'a Kernel> {
        self.step.model.objects.get(self.at(self.function().handle(Kind::Kernel)?))?.kernel()
    }

    /// The device of the call's queue, or else the one that it names.
    pub fn device(&self) -> Option<&'a Rc<Device>> {
        match self.subject()?.queue() {
            Some(queue) => queue.device.as_ref(),
            None => self.object("device")?.device(),
        }
    }

    /// The queue's device, or all those of the subject's context. `None` when they are unknown.
    pub fn devices(&self) -> Option<&'a [Rc<Device>]> {
        let subject = self.subject()?;
        let devices = subject.queue().map_or(subject.context.as_ref().map(|context| &context.devices[..]), |queue| {
            Some(queue.device.as_slice())
        });
        devices.filter(|devices| !devices.is_empty())
    }

    /// The highest value of a limit among [`Case::devices`], with the device that has it.
    pub fn limit(&self, query: u32) -> Option<(u64, &'a Rc<Device>)> {
        let limits: Option<Vec<_>> =
            self.devices()?.iter().map(|device| Some((device.answers.number(query)?, device))).collect();
        limits?.into_iter().max_by_key(|(limit, _)| *limit)
    }
}

pub fn constant(group: &str, value: impl Into<i64>) -> Value {
    named(group, value.into())
}

pub fn flags(group: &'static str, bits: u64) -> Value {
    Value::Flags { group, bits }
}
