//! Kernels, their parameters, and the arguments that they have been given.

use std::cell::OnceCell;
use std::rc::Rc;

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::format::evidence::{Answers, Evidence};
use serde::{Deserialize, Serialize};
use serde_with::As;

use super::detail::Device;
use super::objects::{ObjectId, Objects};
use super::program::Program;
use super::source::parameter;
use super::source::parameter::Parameter;
use super::source::usage::Usage;
use crate::read::Call;
use crate::read::stored::Shared;
use crate::units::Text;

/// No device takes this many arguments. Of a kernel that claims more, the number is unknown.
const MAX_ARGUMENTS: u64 = 4096;
/// Of a kernel whose number of parameters is unknown, so many arguments are taken to be used.
const USUAL_ARGUMENTS: usize = 256;

#[derive(Clone, Serialize, Deserialize)]
pub struct Kernel {
    #[serde(with = "As::<Shared>")]
    pub entry: Rc<Entry>,
    /// Launches share these until one changes.
    pub arguments: Rc<[Argument]>,
    /// In the copy that a launch has: which of its process's launches of a kernel with this name it is, from 1.
    pub launch_number: u64,
}

/// A kernel's function in a program.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    /// Demangled.
    pub name: Text,
    pub symbol: Text,
    /// A hash of the symbol.
    pub hash: u64,
    #[serde(with = "As::<Option<Shared>>")]
    pub program: Option<Rc<Program>>,
    /// How many parameters the driver says that it has.
    pub count: Option<usize>,
    /// The driver's answers about each parameter, and about the kernel on each device.
    described: Vec<Answers>,
    on_devices: Vec<OnDevice>,
    #[serde(skip)]
    parameters: OnceCell<Option<Vec<Parameter>>>,
    #[serde(skip)]
    usage: OnceCell<Rc<Usage>>,
}

/// The answers of `clGetKernelWorkGroupInfo`, from before any argument was set.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct OnDevice {
    address: u64,
    pub work_group_size: Option<u64>,
    pub required_size: Option<[u64; 3]>,
    pub preferred_multiple: Option<u64>,
    pub local_bytes: Option<u64>,
    pub private_bytes: Option<u64>,
}

impl OnDevice {
    fn new((address, answers): &(u64, Answers)) -> OnDevice {
        OnDevice {
            address: *address,
            work_group_size: answers.number(CL_KERNEL_WORK_GROUP_SIZE),
            required_size: answers.sizes(CL_KERNEL_COMPILE_WORK_GROUP_SIZE).and_then(|sizes| sizes.try_into().ok()),
            preferred_multiple: answers.number(CL_KERNEL_PREFERRED_WORK_GROUP_SIZE_MULTIPLE),
            local_bytes: answers.number(CL_KERNEL_LOCAL_MEM_SIZE),
            private_bytes: answers.number(CL_KERNEL_PRIVATE_MEM_SIZE),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[repr(u64)]
pub enum Argument {
    Unset,
    /// A NULL `arg_value`: local memory of this size, or a null buffer.
    Size(u64),
    Short {
        len: usize,
        bytes: [u8; 16],
    },
    Long(Rc<[u8]>),
    /// Eight bytes that are the handle of an object, with the object's size.
    Object {
        address: u64,
        id: ObjectId,
        size: u64,
    },
    /// A pointer to shared memory.
    Pointer(u64),
}

impl Kernel {
    pub(super) fn new(symbol: Option<Text>, program: Option<Rc<Program>>, evidence: Option<&Evidence>) -> Kernel {
        let (answers, described, on_devices) = match evidence {
            Some(Evidence::Kernel { answers, arguments, on_devices }) => {
                (Some(answers), arguments.clone(), on_devices.iter().map(OnDevice::new).collect())
            }
            _ => (None, Vec::new(), Vec::new()),
        };
        let symbol =
            symbol.or_else(|| Some(answers?.text(CL_KERNEL_FUNCTION_NAME)?.into())).unwrap_or_else(|| "unknown".into());
        let count = answers
            .and_then(|answers| answers.number(CL_KERNEL_NUM_ARGS))
            .filter(|count| *count <= MAX_ARGUMENTS)
            .map(|count| count as usize);
        let entry = Entry {
            name: demangled(&symbol),
            hash: xxhash_rust::xxh3::xxh3_64(symbol.as_bytes()),
            symbol,
            program,
            count,
            described,
            on_devices,
            parameters: OnceCell::new(),
            usage: OnceCell::new(),
        };
        Kernel { entry: Rc::new(entry), arguments: vec![Argument::Unset; count.unwrap_or(0)].into(), launch_number: 0 }
    }

    #[inline]
    pub(super) fn set(&mut self, index: u64, argument: Argument) {
        let is_shared = Rc::strong_count(&self.arguments) > 1;
        match self.arguments.get(index as usize) {
            Some(old) if is_shared && *old == argument => {}
            Some(_) => Rc::make_mut(&mut self.arguments)[index as usize] = argument,
            // The driver did not say how many arguments there are.
            None if index < MAX_ARGUMENTS => {
                let before = self.arguments.iter().cloned().chain(std::iter::repeat(Argument::Unset));
                self.arguments = before.take(index as usize).chain([argument]).collect();
            }
            None => {}
        }
    }
}

impl Entry {
    /// From the driver or, where it has none, from the source.
    #[inline]
    pub fn parameters(&self) -> Option<&[Parameter]> {
        let find = || {
            let count = self.count?;
            parameter::of_kernel(count, &self.described, || self.program.as_ref()?.parameters(&self.symbol, count))
        };
        self.parameters.get_or_init(find).as_deref()
    }

    /// From its body or, where that is unknown, from the qualifiers of its parameters.
    pub fn usage(&self) -> &Usage {
        self.usage.get_or_init(|| {
            let Some(count) = self.count else { return Rc::new(Usage::of_signature(USUAL_ARGUMENTS, None)) };
            let (program, symbol) = (self.program.as_ref(), &self.symbol);
            program.and_then(|program| program.usage(symbol, count)).unwrap_or_else(|| {
                let declared = program.and_then(|program| program.parameters(symbol, count));
                Rc::new(Usage::of_signature(count, declared.as_deref().or(self.parameters())))
            })
        })
    }

    #[inline]
    pub fn parameter(&self, index: usize) -> Option<&Parameter> {
        self.parameters()?.get(index)
    }

    pub fn on(&self, device: &Device) -> Option<&OnDevice> {
        self.on_devices.iter().find(|on| on.address == device.address)
    }

    /// The local memory that each of `arguments` asks for.
    pub fn local_arguments(&self, arguments: &[Argument]) -> impl Iterator<Item = (usize, u64)> {
        arguments.iter().enumerate().filter_map(move |(index, argument)| match argument {
            Argument::Size(size) if Argument::is_local_size(*size, self.parameter(index)) => Some((index, *size)),
            _ => None,
        })
    }
}

impl Argument {
    /// What a call of `clSetKernelArg` passes. `None` when its bytes could not be read.
    #[inline]
    pub fn passed_by(call: &Call, objects: &Objects) -> Option<Argument> {
        Some(match call.cell(3) {
            _ if call.at(3) == 0 => Argument::Size(call.at(2)),
            Cell::Bytes(bytes) if bytes.len() > 16 => Argument::Long(bytes.into()),
            Cell::Bytes(bytes) => {
                let (address, rest) = (word(bytes), bytes.get(8..).map_or(0, word));
                match objects.passed_as(bytes) {
                    Some(object) => Argument::Object {
                        address,
                        id: object.id,
                        size: object.memory().map_or(0, |memory| memory.size),
                    },
                    None => Argument::Short {
                        len: bytes.len(),
                        bytes: (u128::from(rest) << 64 | u128::from(address)).to_le_bytes(),
                    },
                }
            }
            _ => return None,
        })
    }

    /// Whether a NULL `arg_value` of this size asks for local memory, and is not a null buffer.
    pub fn is_local_size(size: u64, parameter: Option<&Parameter>) -> bool {
        match parameter {
            Some(parameter) if parameter.is_local() => true,
            Some(parameter) if parameter.takes_handle() => false,
            _ => size != 8,
        }
    }

    pub fn bytes(&self) -> Option<&[u8]> {
        match self {
            Argument::Short { len, bytes } => bytes.get(..*len),
            Argument::Long(bytes) => Some(bytes),
            _ => None,
        }
    }
}

/// SYCL names a kernel by the mangled name of a type.
pub(super) fn demangled(symbol: &Text) -> Text {
    let parsed = symbol.starts_with("_Z").then(|| cpp_demangle::Symbol::new(symbol.as_bytes()).ok()).flatten();
    let name = parsed.and_then(|parsed| parsed.demangle().ok());
    name.map_or_else(|| symbol.clone(), |name| name.trim_start_matches("typeinfo name for ").into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn mangled_names_are_shown_as_written() {
        let names =
            ["_ZTSZ4mainE9VectorAdd", "_Z3addPfi", "_Zebra", "plain"].map(|name| demangled(&name.into()).to_string());
        assert_eq!(names, ["main::VectorAdd", "add(float*, int)", "_Zebra", "plain"]);
    }
}
