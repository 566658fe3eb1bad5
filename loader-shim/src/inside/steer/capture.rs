//! Stores a launch with its memory before and after, or hashes what it has written.

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::format::evidence::{Captured, CapturedArgument, Evidence, Storage};
use zerocopy::IntoBytes;

use super::buffers::{Reader, Span};
use super::inventory::{Argument, Inventory, Kernel, Kind};
use super::waits;
use crate::inside::attach::driver::Driver;
use crate::inside::evidence;
use crate::inside::options::OPTIONS;
use crate::inside::wrap::capture::MAX_BLOB;
use crate::inside::wrap::memory::Memory;
use crate::inside::wrap::{Call, note, notes, slot};
use crate::inside::write::process::Process;

/// What to read once a launch has ended.
pub struct Launch {
    reader: Reader,
    storages: Option<Vec<Span>>,
    /// For each argument, the memory that the kernel can write through it.
    outputs: Option<Vec<Option<Span>>>,
}

struct Subject<'a> {
    call: &'a Call<'a>,
    driver: Driver,
    process: &'a Process,
    kernel: Kernel,
    reader: Reader,
}

pub fn before(call: &Call, process: &Process) -> Option<Launch> {
    let (Some(slot::clEnqueueNDRangeKernel | slot::clEnqueueTask), &[queue, handle, ..]) = (call.plan.slot, call.args)
    else {
        return None;
    };
    let inventory = || process.steering.inventory.lock();
    let kernel = inventory().filter(|inventory| inventory.is_live(queue, Kind::Queue))?.kernels.get(&handle)?.clone();
    let driver = Driver::beside(call)?;
    // SAFETY: the inventory has the queue and the kernel as live.
    let (name, context, device) = unsafe {
        let of_queue = |query| driver.value(slot::clGetCommandQueueInfo, queue, query);
        (
            driver.answers(slot::clGetKernelInfo, &[handle], &[CL_KERNEL_FUNCTION_NAME]),
            of_queue(CL_QUEUE_CONTEXT)?,
            of_queue(CL_QUEUE_DEVICE)?,
        )
    };
    let name = name.text(CL_KERNEL_FUNCTION_NAME)?.into_owned();
    let nth = *inventory()?.launches.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
    let is_chosen = OPTIONS.captures.iter().any(|capture| capture.nth == nth && capture.kernels.matches(&name));
    (is_chosen || OPTIONS.hashes_buffers).then_some(())?;

    // SAFETY: the context and the device are the queue's.
    let subject = Subject { call, driver, process, kernel, reader: unsafe { Reader::new(driver, context, device) }? };
    let storages = is_chosen.then(|| {
        let captured = subject.capture();
        let launch = captured.as_ref().map(|(launch, _)| launch.clone()).map_err(String::clone);
        notes::write(
            note::LAUNCH_CAPTURED,
            &[handle],
            &[],
            evidence::store(|| Some(vec![Evidence::Capture { nth, launch }]))?,
        );
        captured.ok().map(|(_, spans)| spans)
    });
    let outputs = OPTIONS
        .hashes_buffers
        .then(|| subject.kernel.arguments.values().map(|argument| subject.output(argument)).collect());
    Some(Launch { reader: subject.reader, storages: storages.flatten(), outputs })
}

/// # Safety
/// The launch has ended, and its memory is still live.
pub unsafe fn after(call: &Call, Launch { reader, storages, outputs }: Launch) -> Option<()> {
    // SAFETY: the caller's promise.
    let read = |span| unsafe { reader.read(span) };
    if let Some(outputs) = outputs {
        let hashes: Vec<u64> = outputs
            .into_iter()
            .map(|span| span.and_then(read).map_or(0, |bytes| xxhash_rust::xxh3::xxh3_64(&bytes)))
            .collect();
        notes::write(
            note::OUTPUTS_HASHED,
            &[call.args[1], hashes.len() as u64, 1],
            &[Cell::Bytes(hashes.as_bytes())],
            0,
        );
    }
    let keys = storages?.into_iter().map(|span| evidence::blob(&read(span)?)).collect::<Option<_>>()?;
    notes::write(note::LAUNCH_RESULTS, &[call.args[1]], &[], evidence::store(|| Some(vec![Evidence::Results(keys)]))?);
    Some(())
}

impl Subject<'_> {
    fn ask<T>(&self, question: impl FnOnce(&Inventory) -> Option<T>) -> Option<T> {
        question(&*self.process.steering.inventory.lock()?)
    }

    /// The memory that an argument leads to, and the object or allocation that this lies in.
    fn span(&self, argument: &Argument) -> Option<(Span, u64)> {
        match *argument {
            Argument::Memory(object) => {
                self.ask(|inventory| inventory.is_live(object, Kind::Memory).then_some(()))?;
                // SAFETY: the inventory has the object as live.
                unsafe { self.reader.span_of(object) }.map(|span| (span, span.object))
            }
            Argument::Pointer(address) => {
                let (start, size) = self.ask(|inventory| inventory.allocation_at(address))?;
                Some((Span { object: 0, start: address, size: start + size - address, image: None }, start))
            }
            _ => None,
        }
    }

    fn output(&self, argument: &Argument) -> Option<Span> {
        let (span, _) = self.span(argument)?;
        // SAFETY: an object that has a span is live.
        let flags = |object| unsafe { self.driver.value::<u64>(slot::clGetMemObjectInfo, object, CL_MEM_FLAGS) };
        let is_read_only = matches!(*argument, Argument::Memory(object) if flags(object)? & CL_MEM_READ_ONLY != 0);
        (!is_read_only).then_some(span)
    }

    /// An error says why the launch could not be replayed.
    fn capture(&self) -> Result<(Captured, Vec<Span>), String> {
        let mut storages = Vec::<(Span, u64)>::new();
        for (span, owner) in self.kernel.arguments.values().filter_map(|argument| self.span(argument)) {
            match storages.iter_mut().find(|(_, other)| *other == owner) {
                Some((known, _)) => {
                    let end = (known.start + known.size).max(span.start + span.size);
                    known.start = known.start.min(span.start);
                    known.size = end - known.start;
                }
                None => storages.push((span, owner)),
            }
        }
        let arguments = self.kernel.arguments.iter().zip(0..).map(|((index, argument), place)| match *index == place {
            true => self.argument(argument, &storages).map_err(|problem| format!("argument {index} {problem}")),
            false => Err(format!("argument {place} is not set")),
        });
        let arguments = arguments.collect::<Result<_, _>>()?;
        if self.kernel.is_indirect {
            return Err("it follows pointers in shared virtual memory".to_owned());
        }
        self.wait_for_inputs().ok_or("its inputs may not be ready: a user event is unset, a callback is running, or an earlier command has failed")?;
        let [offset, global, local] = self.work_sizes().ok_or("its work sizes cannot be read")?;
        let spans: Vec<_> = storages.into_iter().map(|(span, _)| span).collect();
        let storages = spans.iter().map(|span| self.store(*span)).collect::<Result<_, _>>()?;
        Ok((Captured { offset, global, local, arguments, storages }, spans))
    }

    fn argument(&self, argument: &Argument, storages: &[(Span, u64)]) -> Result<CapturedArgument, &'static str> {
        match *argument {
            Argument::Bytes(ref bytes) if self.has_pointers(bytes) => Err("holds a pointer to shared virtual memory"),
            Argument::Bytes(ref bytes) => Ok(CapturedArgument::Bytes(bytes.clone())),
            Argument::Size(size) => Ok(CapturedArgument::Size(size)),
            Argument::Pointer(0) => Ok(CapturedArgument::Size(8)),
            Argument::Queue => Err("is a device-side queue"),
            Argument::Sampler(sampler) => {
                self.ask(|inventory| inventory.is_live(sampler, Kind::Sampler).then_some(()))
                    .ok_or("has been released")?;
                let ask = |query| {
                    // SAFETY: the inventory has the sampler as live.
                    unsafe { self.driver.value(slot::clGetSamplerInfo, sampler, query) }
                        .ok_or("is a sampler that the driver does not describe")
                };
                Ok(CapturedArgument::Sampler {
                    is_normalized: ask(CL_SAMPLER_NORMALIZED_COORDS)?,
                    addressing: ask(CL_SAMPLER_ADDRESSING_MODE)?,
                    filter: ask(CL_SAMPLER_FILTER_MODE)?,
                })
            }
            Argument::Memory(_) | Argument::Pointer(_) => {
                let (span, owner) =
                    self.span(argument).ok_or("is a pipe, a released object, or memory that is not from clSVMAlloc")?;
                // SAFETY: an object that has a span is live.
                let backing = span.image.and_then(|_| unsafe {
                    self.driver.value::<u64>(slot::clGetMemObjectInfo, span.object, CL_MEM_ASSOCIATED_MEMOBJECT)
                });
                if storages.iter().any(|(_, other)| Some(*other) == backing) {
                    return Err("is an image that shares its memory with another argument");
                }
                let storage = storages.iter().position(|(_, other)| *other == owner).ok_or("has been released")?;
                Ok(CapturedArgument::Memory {
                    storage: storage as u32,
                    origin: span.start - storages[storage].0.start,
                    size: span.size,
                })
            }
        }
    }

    /// Such addresses would mean nothing in another process.
    fn has_pointers(&self, bytes: &[u8]) -> bool {
        let find = |inventory: &Inventory| {
            (!inventory.allocations.is_empty()).then_some(())?;
            bytes.chunks_exact(8).find_map(|bytes| inventory.allocation_at(word(bytes)))
        };
        self.ask(find).is_some()
    }

    fn wait_for_inputs(&self) -> Option<()> {
        let [.., count, list, _] = *self.call.args else { return None };
        // SAFETY: the queue is live, and the program is about to give the driver the same events.
        let is_ready = unsafe {
            waits::finish(self.call, self.driver, self.process)? == CL_SUCCESS
                && (count == 0 || self.driver.call(slot::clWaitForEvents, &[count, list]) == CL_SUCCESS)
        };
        is_ready.then_some(())
    }

    fn work_sizes(&self) -> Option<[Vec<u64>; 3]> {
        let [_, _, dimensions, offset, global, local, _, _, _] = *self.call.args else {
            return Some([Vec::new(), vec![1], vec![1]]);
        };
        let sizes = |address| match address {
            0 => Some(Vec::new()),
            _ => Some(
                Memory::unproven(self.call)
                    .bytes(address, 8 * dimensions.min(3) as usize)?
                    .chunks(8)
                    .map(word)
                    .collect(),
            ),
        };
        Some([sizes(offset)?, sizes(global)?, sizes(local)?])
    }

    fn store(&self, span: Span) -> Result<Storage, String> {
        if span.size > MAX_BLOB as u64 {
            return Err(format!(
                "an argument has {} bytes, and the most that is stored is {} MiB",
                span.size,
                MAX_BLOB >> 20
            ));
        }
        // SAFETY: the span is of a live argument.
        let bytes = unsafe { self.reader.read(span) }.ok_or("the driver would not copy an argument's memory")?;
        if self.has_pointers(&bytes) {
            return Err("an argument's memory holds pointers to shared virtual memory".to_owned());
        }
        Ok(Storage { key: evidence::blob(&bytes).ok_or("the trace has no room")?, image: span.image })
    }
}
