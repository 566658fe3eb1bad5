//! What is known of an object besides its name, for each kind of object.

use std::rc::Rc;

use cltrace_schema::api::{Element, Kind};
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::evidence::Answers;
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::command::CommandId;
use super::kernel::Kernel;
use super::memory::Memory;
use super::objects::{Object, ObjectId};
use super::program::Program;
use crate::read::Origin;
use crate::read::stored::Shared;
use crate::units::Text;

#[derive(Clone, Serialize, Deserialize)]
pub enum Detail {
    None,
    #[serde(with = "As::<Shared>")]
    Device(Rc<Device>),
    #[serde(with = "As::<Shared>")]
    Queue(Rc<Queue>),
    Memory(Memory),
    #[serde(with = "As::<Shared>")]
    Program(Rc<Program>),
    Kernel(Kernel),
    Event(Event),
}

#[derive(Serialize, Deserialize)]
pub struct Device {
    pub id: ObjectId,
    pub address: u64,
    pub name: Text,
    pub answers: Answers,
    pub compute_units: Option<u64>,
}

impl Device {
    pub fn new(id: ObjectId, address: u64, answers: &Answers) -> Device {
        let name = answers.text(CL_DEVICE_NAME).map_or_else(|| id.to_string().into(), |name| name.trim().into());
        Device {
            id,
            address,
            name,
            answers: answers.clone(),
            compute_units: answers.number(CL_DEVICE_MAX_COMPUTE_UNITS),
        }
    }

    /// The OpenCL version, as in `(1, 2)`. `None` when the trace lacks the driver's answer.
    pub fn version(&self) -> Option<(u32, u32)> {
        let version = self.answers.text(CL_DEVICE_VERSION)?;
        let (major, minor) = version.split_whitespace().nth(1)?.split_once('.')?;
        major.parse().ok().zip(minor.parse().ok())
    }

    /// `None` when the trace lacks the driver's answer.
    pub fn has_extension(&self, name: &str) -> Option<bool> {
        Some(self.answers.text(CL_DEVICE_EXTENSIONS)?.split_whitespace().any(|extension| extension == name))
    }

    /// The revision of an extension, as a `cl_version`. Devices before OpenCL 3.0 seldom tell.
    pub fn extension_version(&self, name: &str) -> Option<u32> {
        let mut entries =
            self.answers.bytes(CL_DEVICE_EXTENSIONS_WITH_VERSION)?.chunks_exact(Element::NameVersion.size());
        let entry = entries.find(|entry| entry[4..].split(|byte| *byte == 0).next() == Some(name.as_bytes()))?;
        Some(word(&entry[..4]) as u32)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Context {
    pub id: ObjectId,
    pub made: Origin,
    /// Empty when the driver would not tell.
    #[serde(with = "As::<Vec<Shared>>")]
    pub devices: Vec<Rc<Device>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Queue {
    pub id: ObjectId,
    #[serde(with = "As::<Option<Shared>>")]
    pub device: Option<Rc<Device>>,
    /// As the program asked for them.
    pub properties: u64,
    pub made: Option<Origin>,
}

impl Queue {
    /// Stands for a queue whose creation is not in the trace. Nothing is assumed of its order.
    pub fn unknown() -> Queue {
        let id = ObjectId { kind: Kind::Queue, number: 0 };
        Queue { id, device: None, properties: CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE, made: None }
    }

    pub fn is_in_order(&self) -> bool {
        self.properties & CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE == 0
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Event {
    /// Once it has a callback, the driver keeps it alive for that.
    Command {
        id: CommandId,
        #[serde(with = "As::<Shared>")]
        queue: Rc<Queue>,
        has_callback: bool,
    },
    /// The status that the program has given it, and where.
    User(Option<(i32, Origin)>),
}

impl Object {
    /// Its id, as messages give it: a kernel's is followed by its name.
    pub fn label(&self) -> String {
        self.kernel().map_or_else(|| self.id.to_string(), |kernel| format!("{} \"{}\"", self.id, kernel.entry.name))
    }

    pub fn device(&self) -> Option<&Rc<Device>> {
        if let Detail::Device(device) = &self.detail { Some(device) } else { None }
    }

    pub fn queue(&self) -> Option<&Rc<Queue>> {
        if let Detail::Queue(queue) = &self.detail { Some(queue) } else { None }
    }

    pub fn memory(&self) -> Option<&Memory> {
        if let Detail::Memory(memory) = &self.detail { Some(memory) } else { None }
    }

    pub fn program(&self) -> Option<&Rc<Program>> {
        if let Detail::Program(program) = &self.detail { Some(program) } else { None }
    }

    pub fn kernel(&self) -> Option<&Kernel> {
        if let Detail::Kernel(kernel) = &self.detail { Some(kernel) } else { None }
    }

    pub fn event(&self) -> Option<&Event> {
        if let Detail::Event(event) = &self.detail { Some(event) } else { None }
    }

    /// Whether the driver keeps `other`, which is no memory object, alive for the sake of this object.
    pub fn holds(&self, other: ObjectId) -> bool {
        let by_detail = match &self.detail {
            Detail::Kernel(kernel) => kernel.entry.program.as_ref().is_some_and(|program| program.id == other),
            // A command buffer has the detail of its queue.
            Detail::Event(Event::Command { queue, .. }) | Detail::Queue(queue) => queue.id == other && self.id != other,
            _ => false,
        };
        let by_context = self.context.as_ref().is_some_and(|context| {
            context.id == other || other.kind == Kind::Device && context.devices.iter().any(|device| device.id == other)
        });
        self.references > 0 && (by_detail || by_context)
    }
}
