//! A call in a form that no longer depends on the recorded process: objects have names, and pointers have contents.
//! The player makes such calls, and `repro` prints them as C.

use std::ffi::CString;
use std::fmt::{self, Display};
use std::rc::Rc;
use std::sync::LazyLock;

use cltrace_loader_shim::opencl::LoaderFunction;
use cltrace_schema::api::{Function, Kind, Shape, rows};
use rustc_hash::FxHashMap;
use zerocopy::IntoBytes;

use super::data::Data;
use super::window::{ElementType, Window};
use crate::model::detail::Device;
use crate::model::kernel::Entry;
use crate::model::objects::ObjectId;
use crate::model::program::Program;
use crate::read::Origin;
use crate::units::Text;

/// One step of a replay. Steps run in order, on one thread.
#[derive(Clone)]
pub enum Instruction {
    Call(Box<Op>),
    /// The program has taken an object back that it had released, and that another object kept alive.
    Retain(Name),
    /// The program has given up its last reference.
    Release(Name),
    /// A read or a map is over, and gave the program this data.
    Compare(Rc<Readback>, Data),
    /// Whether some command waits for a user event that is not set yet. Meanwhile a wait might never end.
    Gated(bool),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name {
    pub process: usize,
    pub kind: NameKind,
    pub number: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum NameKind {
    Object(Kind),
    /// An allocation of shared virtual memory.
    Shared,
    /// A mapping, or the destination of a read.
    Host,
}

/// A function that loaders export.
pub struct Exported {
    pub row: &'static Function,
    pub in_loader: LoaderFunction,
}

#[derive(Clone)]
pub struct Op {
    pub function: &'static Exported,
    pub args: Vec<Arg>,
    /// The object, allocation or mapping that it makes.
    pub result: Option<Name>,
    pub event: Option<Name>,
    pub detail: OpDetail,
    pub effects: Vec<Effect>,
    /// The first device of its context in the recording.
    pub device: Option<Rc<Device>>,
    /// `None` for a call that the program did not make.
    pub origin: Option<Origin>,
    /// It failed in the recording, or its arguments are not known to be safe. Only `repro` uses it.
    pub is_unplayable: bool,
}

#[derive(Clone)]
pub enum Arg {
    /// A plain value. For a pointer it is 0.
    Number(u64),
    Platform,
    /// The one device of the context, or an array that holds it.
    Device,
    Object(Name),
    /// An array of handles.
    Objects(Vec<Name>),
    /// An array or a structure of plain values.
    Bytes(Vec<u8>),
    String(Vec<u8>),
    Strings(Vec<Vec<u8>>),
    /// A `cl_image_desc`: its first eight words, and the object that holds the pixels.
    ImageDescription([u64; 8], Option<Name>),
    /// Host memory with this data, or an array of one pointer to it.
    Source(Data),
    /// New host memory of this size, which the command fills.
    Destination(Name, u64),
    /// An address this far into shared or host memory.
    Pointer(Name, u64),
    Pointers(Vec<(Name, u64)>),
    /// Room for so many bytes that the driver writes.
    Output(u64),
    /// The output for [`Op::event`].
    Event,
}

#[derive(Clone)]
pub enum OpDetail {
    None,
    /// It makes memory that nothing initialises.
    Blank(Window),
    /// It allocates shared memory, which had this address.
    Allocation(Window, u64),
    /// It makes a program, which is given as the recording has it.
    Program(Rc<Program>),
    Build(Rc<Program>),
    /// It makes or builds a program from a binary, which came from the other program where that is known.
    Binary(Option<Rc<Program>>),
    /// It sets a kernel's argument to plain bytes, and the trace does not say what the parameter takes.
    UndeclaredArgument,
    Launch(Rc<LaunchDetail>),
    Read(Rc<Readback>),
    Map(Window, Option<Rc<Readback>>),
    /// With what the program has left in the mapping.
    Unmap(Name, Window, Option<Data>),
}

/// What a command does to the memory that one buffer, image or allocation owns.
#[derive(Clone, Copy)]
pub struct Effect {
    pub storage: Name,
    pub writes: bool,
    /// It writes every byte and reads none.
    pub replaces: bool,
}

pub struct LaunchDetail {
    pub entry: Rc<Entry>,
    /// Which launch of the kernel it is in its process, from 1.
    pub nth: u64,
    pub operands: Vec<MemoryArgument>,
}

/// The memory of one of a launch's arguments.
#[derive(Clone)]
pub struct MemoryArgument {
    pub name: Text,
    /// All the memory of the object or allocation that owns it.
    pub storage: Window,
    pub range: std::ops::Range<usize>,
    pub element: ElementType,
}

/// Data that comes back to the program.
pub struct Readback {
    /// The destination or the mapping.
    pub host: Name,
    pub memory: Name,
    pub origin: Origin,
    pub function: &'static str,
    /// The latest launch that may have written the memory, and its parameter.
    pub writer: Option<(Rc<LaunchDetail>, Text)>,
    pub element: ElementType,
}

impl Name {
    pub fn of(process: usize, id: ObjectId) -> Name {
        Name { process, kind: NameKind::Object(id.kind), number: id.number }
    }

    pub fn is(self, kind: Kind) -> bool {
        self.kind == NameKind::Object(kind)
    }

    /// For something that only the replay has. No recording counts as far as its number.
    pub fn own(process: usize, kind: NameKind, number: u64) -> Name {
        Name { process, kind, number: Name::FIRST_OWN + number }
    }

    const FIRST_OWN: u64 = 1 << 62;

    pub fn is_own(self) -> bool {
        self.number >= Name::FIRST_OWN
    }

    pub fn kind_name(self) -> &'static str {
        match self.kind {
            NameKind::Object(kind) => kind.name(),
            NameKind::Shared => "shared",
            NameKind::Host => "host",
        }
    }
}

impl Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}#{}", self.kind_name(), self.number % Name::FIRST_OWN)
    }
}

impl Exported {
    pub fn find(name: &str) -> Option<&'static Exported> {
        static ALL: LazyLock<FxHashMap<&str, Exported>> = LazyLock::new(|| {
            let exported = rows().iter().filter_map(|row| {
                let name = Box::leak(CString::new(row.function.name).ok()?.into_boxed_c_str());
                Some(Exported { row: &row.function, in_loader: LoaderFunction { slot: row.slot?, name } })
            });
            exported.map(|function| (function.row.name, function)).collect()
        });
        ALL.get(name)
    }
}

impl Op {
    /// A call with these arguments by name. The others are 0 or NULL.
    pub fn new<const N: usize>(function: &str, args: [(&str, Arg); N]) -> Op {
        let mut op = Op::blank(Exported::find(function).expect("loaders export the function"));
        args.into_iter().for_each(|(name, arg)| op.set(name, arg));
        op
    }

    pub fn blank(function: &'static Exported) -> Op {
        let blank = |index| match function.row.params[index] {
            _ if Some(index) == function.row.event() => Arg::Event,
            ref param if param.ty.shape == Shape::ErrorCode => Arg::Output(4),
            _ => Arg::NULL,
        };
        Op {
            function,
            args: (0..function.row.params.len()).map(blank).collect(),
            result: None,
            event: None,
            detail: OpDetail::None,
            effects: Vec::new(),
            device: None,
            origin: None,
            is_unplayable: false,
        }
    }

    pub fn making(self, result: Name) -> Op {
        Op { result: Some(result), ..self }
    }

    pub fn name(&self) -> &'static str {
        self.function.row.name
    }

    pub fn arg(&self, name: &str) -> Option<&Arg> {
        self.args.get(self.function.row.param(name)?)
    }

    pub fn number(&self, name: &str) -> Option<u64> {
        if let Arg::Number(number) = self.arg(name)? { Some(*number) } else { None }
    }

    pub fn object(&self, name: &str) -> Option<Name> {
        if let Arg::Object(object) = self.arg(name)? { Some(*object) } else { None }
    }

    /// Does nothing if the function has no such parameter.
    pub fn set(&mut self, name: &str, arg: Arg) {
        if let Some(index) = self.function.row.param(name) {
            self.args[index] = arg;
        }
    }

    pub fn launch(&self) -> Option<&Rc<LaunchDetail>> {
        if let OpDetail::Launch(launch) = &self.detail { Some(launch) } else { None }
    }

    pub fn is_command(&self) -> bool {
        self.name().starts_with("clEnqueue")
    }

    pub fn blocks(&self) -> bool {
        self.function.row.blocking().is_some_and(|at| !matches!(self.args[at], Arg::Number(0)))
    }

    pub fn set_blocking(&mut self, blocks: bool) {
        if let Some(at) = self.function.row.blocking() {
            self.args[at] = Arg::Number(blocks.into());
        }
    }

    /// The events that its command waits for.
    pub fn waits(&self) -> &[Name] {
        match self.arg("event_wait_list").or_else(|| self.arg("event_list")) {
            Some(Arg::Objects(events)) => events,
            _ => &[],
        }
    }

    pub fn set_waits(&mut self, events: Vec<Name>) {
        for (count, list) in [("num_events_in_wait_list", "event_wait_list"), ("num_events", "event_list")] {
            self.set(count, Arg::Number(events.len() as u64));
            self.set(list, if events.is_empty() { Arg::NULL } else { Arg::Objects(events.clone()) });
        }
    }

    /// All that its arguments refer to.
    pub fn names(&self) -> impl Iterator<Item = Name> {
        self.args.iter().flat_map(|arg| {
            let (one, objects, pointers) = match arg {
                Arg::Object(name) | Arg::Pointer(name, _) => (Some(*name), &[][..], &[][..]),
                Arg::ImageDescription(_, backing) => (*backing, &[][..], &[][..]),
                Arg::Objects(names) => (None, &names[..], &[][..]),
                Arg::Pointers(pointers) => (None, &[][..], &pointers[..]),
                _ => (None, &[][..], &[][..]),
            };
            one.into_iter().chain(objects.iter().copied()).chain(pointers.iter().map(|(name, _)| *name))
        })
    }

    /// The data that it gives the driver.
    pub fn data_mut(&mut self) -> Option<&mut Data> {
        if let OpDetail::Unmap(_, _, data) = &mut self.detail {
            return data.as_mut();
        }
        self.args.iter_mut().find_map(|arg| if let Arg::Source(data) = arg { Some(data) } else { None })
    }

    /// The kernel whose state it changes, and the index of the argument. Other state has an index past any argument's.
    pub fn kernel_setting(&self) -> Option<(Name, u64)> {
        let kernel = self.name().starts_with("clSetKernel").then(|| self.object("kernel"))??;
        Some((kernel, self.number("arg_index").unwrap_or(u64::MAX)))
    }
}

impl Arg {
    pub const NULL: Arg = Arg::Number(0);

    /// An array of sizes, which is NULL if it is empty.
    pub fn sizes(sizes: &[u64]) -> Arg {
        if sizes.is_empty() { Arg::NULL } else { Arg::Bytes(sizes.as_bytes().to_vec()) }
    }
}

impl From<Op> for Instruction {
    fn from(op: Op) -> Instruction {
        Instruction::Call(Box::new(op))
    }
}
