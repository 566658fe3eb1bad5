//! Stores a launch with its memory before and after, or hashes what it has written.

use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::format::evidence::{Captured, CapturedArgument, Evidence, Storage};
use zerocopy::IntoBytes;

use super::buffers::{BufferReader, Span, span_of};
use super::inventory::{Argument, Inventory, Kernel, ObjectKind};
use crate::inside::api::{Call, note, slot};
use crate::inside::driver::Driver;
use crate::inside::features::{evidence, waits};
use crate::inside::options::OPTIONS;
use crate::inside::sys::memory::Memory;
use crate::inside::write::thread::store_blob;
use crate::inside::write::{MAX_BLOB, notes};
use crate::opencl::OpenCl;

/// What to read once a launch has ended.
pub struct PendingResults {
    reader: BufferReader,
    storages: Option<Vec<Span>>,
    /// For each argument, the memory that the kernel can write through it.
    outputs: Option<Vec<Option<Span>>>,
}

struct Launch<'a> {
    call: &'a Call<'a>,
    driver: Driver,
    kernel: Kernel,
    reader: BufferReader,
}

/// `None` unless the call is a launch whose results are wanted.
pub fn before_launch(call: &Call) -> Option<PendingResults> {
    let (Some(slot::clEnqueueNDRangeKernel | slot::clEnqueueTask), &[queue, handle, ..]) = (call.plan.slot, call.args)
    else {
        return None;
    };
    let inventory = Inventory::lock().filter(|inventory| inventory.is_live(queue, ObjectKind::Queue));
    let (kernel, driver) =
        (inventory.and_then(|inventory| inventory.kernels.get(&handle).cloned())?, Driver::of(call)?);
    // SAFETY: the inventory has the queue and the kernel as live.
    let (name, context, device) = unsafe {
        let of_queue = |query| driver.get_command_queue_info(queue, query).value().ok();
        let name = driver.get_kernel_info(handle, CL_KERNEL_FUNCTION_NAME).text().ok()?;
        (name, of_queue(CL_QUEUE_CONTEXT)?, of_queue(CL_QUEUE_DEVICE)?)
    };
    let nth = *Inventory::lock()?.launches.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
    let is_chosen = OPTIONS.captures.iter().any(|capture| capture.nth == nth && capture.kernels.matches(&name));
    if !is_chosen && !OPTIONS.hashes_buffers {
        return None;
    }

    // SAFETY: the context and the device are the queue's.
    let launch = Launch { call, driver, kernel, reader: unsafe { BufferReader::new(driver, context, device) }? };
    let mut storages = None;
    if is_chosen {
        let captured = launch.capture().map(|(captured, spans)| {
            storages = Some(spans);
            captured
        });
        evidence::write_note(note::LAUNCH_CAPTURED, handle, Evidence::Capture { nth, launch: captured });
    }
    let outputs = || launch.kernel.arguments.values().map(|argument| launch.output(argument)).collect();
    Some(PendingResults { outputs: OPTIONS.hashes_buffers.then(outputs), storages, reader: launch.reader })
}

impl PendingResults {
    /// # Safety
    /// The launch of `kernel` has ended, and its memory is still live.
    pub unsafe fn store(self, kernel: u64) {
        // SAFETY: the caller's promise.
        let read = |span| unsafe { self.reader.read(span) };
        if let Some(outputs) = self.outputs {
            let hash = |span: Option<Span>| span.and_then(read).map_or(0, |bytes| xxhash_rust::xxh3::xxh3_64(&bytes));
            let hashes: Vec<u64> = outputs.into_iter().map(hash).collect();
            notes::write(note::OUTPUTS_HASHED, &[kernel, hashes.len() as u64, 1], &[Cell::Bytes(hashes.as_bytes())], 0);
        }
        let store = |spans: Vec<Span>| spans.into_iter().map(|span| store_blob(&read(span)?)).collect();
        if let Some(keys) = self.storages.and_then(store) {
            evidence::write_note(note::LAUNCH_RESULTS, kernel, Evidence::Results(keys));
        }
    }
}

fn is_live(handle: u64, kind: ObjectKind) -> bool {
    Inventory::lock().is_some_and(|inventory| inventory.is_live(handle, kind))
}

/// Whether the bytes hold addresses of shared memory, which would mean nothing in another process.
fn has_pointers(bytes: &[u8]) -> bool {
    Inventory::lock().is_some_and(|inventory| {
        !inventory.allocations.is_empty()
            && bytes.chunks_exact(8).any(|bytes| inventory.allocation_at(word(bytes)).is_some())
    })
}

impl Launch<'_> {
    /// The memory that an argument leads to, and the object or allocation that this lies in.
    fn span(&self, argument: &Argument) -> Option<(Span, u64)> {
        match *argument {
            Argument::Memory(object) if is_live(object, ObjectKind::Memory) => {
                // SAFETY: the inventory has the object as live.
                unsafe { span_of(self.driver, object) }.map(|span| (span, span.object))
            }
            Argument::Pointer(address) => {
                let (start, size) = Inventory::lock()?.allocation_at(address)?;
                Some((Span { object: 0, start: address, size: start + size - address, image: None }, start))
            }
            _ => None,
        }
    }

    fn output(&self, argument: &Argument) -> Option<Span> {
        let (span, _) = self.span(argument)?;
        // SAFETY: an object that has a span is live.
        let flags = |object| unsafe { self.driver.get_mem_object_info(object, CL_MEM_FLAGS) }.value::<u64>().ok();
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
        let arguments =
            self.kernel.arguments.iter().zip(0..).map(|((index, argument), position)| match *index == position {
                true => self.argument(argument, &storages).map_err(|problem| format!("argument {index} {problem}")),
                false => Err(format!("argument {position} is not set")),
            });
        let arguments = arguments.collect::<Result<_, _>>()?;
        if self.kernel.is_indirect {
            return Err("it follows pointers in shared virtual memory".to_owned());
        }
        if !self.wait_for_inputs() {
            let causes = "a user event is unset, a callback is running, or an earlier command has failed";
            return Err(format!("its inputs may not be ready: {causes}"));
        }
        let [offset, global, local] = self.work_sizes().ok_or("its work sizes cannot be read")?;
        let spans: Vec<_> = storages.into_iter().map(|(span, _)| span).collect();
        let storages = spans.iter().map(|span| self.store(*span)).collect::<Result<_, _>>()?;
        Ok((Captured { offset, global, local, arguments, storages }, spans))
    }

    fn argument(&self, argument: &Argument, storages: &[(Span, u64)]) -> Result<CapturedArgument, &'static str> {
        match *argument {
            Argument::Bytes(ref bytes) if has_pointers(bytes) => Err("holds a pointer to shared virtual memory"),
            Argument::Bytes(ref bytes) => Ok(CapturedArgument::Bytes(bytes.clone())),
            Argument::Size(size) => Ok(CapturedArgument::Size(size)),
            Argument::Pointer(0) => Ok(CapturedArgument::Size(8)),
            Argument::Queue => Err("is a device-side queue"),
            Argument::Sampler(sampler) if !is_live(sampler, ObjectKind::Sampler) => Err("has been released"),
            Argument::Sampler(sampler) => {
                let ask = |query| {
                    // SAFETY: the inventory has the sampler as live.
                    unsafe { self.driver.get_sampler_info(sampler, query) }
                        .value()
                        .map_err(|_| "is a sampler that the driver does not describe")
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
                    self.driver.get_mem_object_info(span.object, CL_MEM_ASSOCIATED_MEMOBJECT).value::<u64>().ok()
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

    /// False if the inputs may not be ready.
    fn wait_for_inputs(&self) -> bool {
        let [.., count, list, _] = *self.call.args else { return false };
        let Some(events) = Memory::unproven(self.call.args).words(list, count as usize) else { return false };
        // SAFETY: the queue is live, and the program is about to give the driver the same events.
        unsafe {
            waits::finish(self.call, self.driver) == Some(CL_SUCCESS)
                && (events.is_empty() || self.driver.wait_for_events(&events).is_ok())
        }
    }

    fn work_sizes(&self) -> Option<[Vec<u64>; 3]> {
        let [_, _, dimensions, offset, global, local, _, _, _] = *self.call.args else {
            return Some([Vec::new(), vec![1], vec![1]]);
        };
        let sizes = |address| match address {
            0 => Some(Vec::new()),
            _ => Memory::unproven(self.call.args).words(address, dimensions.min(3) as usize),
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
        if has_pointers(&bytes) {
            return Err("an argument's memory holds pointers to shared virtual memory".to_owned());
        }
        Ok(Storage { key: store_blob(&bytes).ok_or("the trace has no room")?, image: span.image })
    }
}
