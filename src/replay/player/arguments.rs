//! Turns a call's arguments into the words that the driver gets, and keeps what they point to.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use cltrace_loader_shim::opencl::OpenCl;
use cltrace_schema::api::Shape;
use cltrace_schema::cl::*;
use zerocopy::IntoBytes;

use super::Player;
use super::object::{HostMemory, LocalObject};
use crate::model::memory::HOST_ACCESS;
use crate::replay::device::LocalDevice;
use crate::replay::op::{Arg, Name, NameKind, Op, OpDetail};

#[derive(Default)]
pub struct Passed {
    pub words: Vec<u64>,
    /// The arrays that they point to, each with the index of its parameter.
    arrays: Vec<(usize, Vec<u64>)>,
    pub objects: Vec<Rc<LocalObject>>,
    pub source: Option<HostMemory>,
    pub destination: Option<(Name, HostMemory)>,
}

impl Passed {
    /// Keeps a copy of the bytes with zeros after them, and returns its address.
    fn array(&mut self, bytes: &[u8]) -> u64 {
        let mut copy = vec![0u64; bytes.len() / 8 + 1];
        copy.as_mut_bytes()[..bytes.len()].copy_from_slice(bytes);
        let address = copy.as_mut_ptr() as u64;
        self.arrays.push((self.words.len(), copy));
        address
    }

    /// The first word that the driver has written to an output.
    pub fn output(&self, index: Option<usize>) -> u64 {
        self.arrays.iter().rfind(|(at, _)| Some(*at) == index).map_or(0, |(_, words)| words[0])
    }

    /// Gives the driver an output for the command's event.
    pub fn ask_for_event(&mut self, index: usize) {
        self.words[index] = self.array(&[]);
        self.arrays.last_mut().expect("one was just added").0 = index;
    }
}

impl Player<'_> {
    pub(super) fn object(&self, name: Name) -> Result<Rc<LocalObject>> {
        self.objects
            .get(name)
            .with_context(|| format!("it uses {name} after its release; `cltrace errors` explains it"))
    }

    pub(super) fn pass(&self, op: &Op, device: &LocalDevice) -> Result<Passed> {
        let mut passed = Passed::default();
        for (arg, param) in op.args.iter().zip(&op.function.row.params) {
            let mut address = |name: Name, offset: u64| {
                let object = self.object(name)?;
                // A driver cannot tell another driver's object from any other memory.
                let is_own = name.kind == NameKind::Host || object.context.device.platform == device.platform;
                ensure!(is_own && offset <= object.rows.span(), "the trace is damaged: it cannot be given {name}");
                passed.objects.push(object.clone());
                Ok(object.handle + offset)
            };
            let is_array = matches!(param.ty.shape, Shape::Array(_));
            let process = || op.names().next().map_or(0, |name| name.process);
            let word = match arg {
                Arg::Number(flags) if self.inspects && param.name == "flags" && op.result.is_some() => {
                    flags & !HOST_ACCESS
                }
                Arg::Number(number) => *number,
                Arg::Platform => device.platform,
                Arg::Device if is_array => passed.array(device.handle.as_bytes()),
                Arg::Device => device.handle,
                Arg::Object(name) => address(*name, 0)?,
                Arg::Pointer(name, offset) => address(*name, *offset)?,
                Arg::Objects(names) => {
                    let handles: Vec<_> = names.iter().map(|name| address(*name, 0)).collect::<Result<_>>()?;
                    passed.array(handles.as_bytes())
                }
                Arg::Pointers(pointers) => {
                    let pointers: Vec<_> =
                        pointers.iter().map(|(name, at)| address(*name, *at)).collect::<Result<_>>()?;
                    passed.array(pointers.as_bytes())
                }
                Arg::ImageDescription(words, backing) => {
                    let backing = backing.map_or(Ok(0), |name| address(name, 0))?;
                    passed.array([&words[..], &[backing]].concat().as_bytes())
                }
                Arg::Bytes(bytes) if param.name == "arg_value" && !self.relocations.is_empty() => {
                    let mut bytes = bytes.clone();
                    self.relocations.apply(process(), &mut bytes);
                    passed.array(&bytes)
                }
                Arg::Bytes(bytes) | Arg::String(bytes) => passed.array(bytes),
                Arg::Strings(strings) => {
                    let pointers = Vec::from_iter(strings.iter().map(|string| passed.array(string)));
                    passed.array(pointers.as_bytes())
                }
                Arg::Source(data) => {
                    let mut memory = HostMemory::new(data.size)?;
                    self.data.load_into(data, memory.bytes_mut())?;
                    if !is_array {
                        self.relocations.apply(process(), memory.bytes_mut());
                    }
                    let address = passed.source.insert(memory).address();
                    if is_array { passed.array(address.as_bytes()) } else { address }
                }
                Arg::Destination(name, size) => passed.destination.insert((*name, HostMemory::new(*size)?)).1.address(),
                Arg::Output(size) => passed.array(&vec![0; *size as usize]),
                Arg::Event => 0,
            };
            passed.words.push(word);
        }
        Ok(passed)
    }
}

/// Fails if the call would give a kernel eight bytes from the trace where the driver expects a handle, and follows it.
/// The driver is asked, since the trace's description of the kernel may be as wrong as the bytes.
pub fn check_plain_argument(op: &Op, kernel: &LocalObject) -> Result<()> {
    let (Some(Arg::Bytes(bytes)), Some(index)) = (op.arg("arg_value"), op.number("arg_index")) else { return Ok(()) };
    if bytes.len() != 8 || bytes.iter().all(|byte| *byte == 0) {
        return Ok(());
    }
    let (cl, index) = (kernel.context.device.cl, index as u32);
    // SAFETY: the kernel is live. A NULL value is valid for a pointer, and an error for anything else.
    let takes_object = unsafe {
        let about = |query| cl.get_kernel_arg_info(kernel.handle, index, query);
        match about(CL_KERNEL_ARG_ADDRESS_QUALIFIER).value::<u32>() {
            Ok(CL_KERNEL_ARG_ADDRESS_PRIVATE) => {
                about(CL_KERNEL_ARG_TYPE_NAME).text().is_ok_and(|name| ["sampler_t", "queue_t"].contains(&&*name))
            }
            Ok(_) => true,
            Err(_) => {
                matches!(op.detail, OpDetail::UndeclaredArgument)
                    && cl.set_kernel_arg(kernel.handle, index, 8, &[]).is_ok()
            }
        }
    };
    if takes_object {
        bail!("argument {index} is no object of the kind that the kernel takes");
    }
    Ok(())
}
