//! Runs a captured launch on a device of this machine. Objects live until the command ends.

use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::{Captured, CapturedArgument, ImageShape};
use cltrace_schema::image::Format;

use crate::driver::OpenCl;
use crate::model::Stamps;
use crate::units::Nanos;

static ORIGIN: [u64; 3] = [0; 3];

pub enum Code<'a> {
    Source(&'a [u8]),
    Il(&'a [u8]),
    Binary(&'a [u8]),
}

pub struct Bench {
    api: OpenCl,
    pub device_name: String,
    device: u64,
    context: u64,
    queue: u64,
}

/// How long one launch took.
pub struct Timing {
    /// `None` where the driver gives no real times.
    pub on_device: Option<Nanos>,
    /// From the enqueue until `clFinish` returned.
    pub on_host: Nanos,
}

/// A storage on the device.
struct Memory {
    handle: u64,
    image: Option<ImageShape>,
}

/// NULL for an empty list.
fn pointer<T>(list: &[T]) -> u64 {
    if list.is_empty() { 0 } else { list.as_ptr() as u64 }
}

impl Bench {
    /// `wanted` is a device's number or a part of its name. Without it, the one called `preferred` is
    /// taken if it is here, and else the first.
    pub fn open(wanted: Option<&str>, preferred: &str) -> Result<Bench> {
        let api = OpenCl::open()?;
        // SAFETY: the handles come from the loader, and each call takes them as they are passed.
        unsafe {
            let devices = api
                .list("clGetPlatformIDs", &[])?
                .into_iter()
                .flat_map(|platform| api.list("clGetDeviceIDs", &[platform, CL_DEVICE_TYPE_ALL]).unwrap_or_default());
            let devices = devices
                .map(|device| Ok((device, api.text("clGetDeviceInfo", &[device, CL_DEVICE_NAME.into()])?)))
                .collect::<Result<Vec<_>>>()?;
            let found = match wanted.map(|wanted| (wanted.parse::<usize>(), wanted.to_lowercase())) {
                Some((Ok(number), _)) if number < devices.len() => devices.get(number),
                Some((_, part)) => devices.iter().find(|(_, name)| name.to_lowercase().contains(&part)),
                None => devices.iter().find(|(_, name)| name.trim() == preferred).or(devices.first()),
            };
            let all: Vec<_> =
                devices.iter().enumerate().map(|(number, (_, name))| format!("device {number} ({name})")).collect();
            let (device, device_name) = found
                .cloned()
                .with_context(|| format!("no such device; this machine has {}", crate::units::listed(all)))?;
            let context = api.create("clCreateContext", &[0, 1, &raw const device as u64, 0, 0])?;
            let queue = api.create("clCreateCommandQueue", &[context, device, CL_QUEUE_PROFILING_ENABLE])?;
            Ok(Bench { api, device_name, device, context, queue })
        }
    }

    /// Returns the kernel or, if the compiler refuses the code, its log.
    pub fn build(&self, code: Code, options: &str, name: &str) -> Result<Result<u64, String>> {
        let (Bench { api, context, device, .. }, options, name) =
            (self, std::ffi::CString::new(options)?, std::ffi::CString::new(name)?);
        let (Code::Source(bytes) | Code::Il(bytes) | Code::Binary(bytes)) = code;
        ensure!(!bytes.is_empty(), "the kernel's code is empty");
        let (start, len) = (bytes.as_ptr() as u64, bytes.len() as u64);
        let (starts, lens, devices) = (&raw const start as u64, &raw const len as u64, &raw const *device as u64);
        // SAFETY: each pointer is to a live value of the size that is passed with it.
        unsafe {
            let program = match code {
                Code::Source(_) => api.create("clCreateProgramWithSource", &[*context, 1, starts, lens]),
                Code::Il(_) => api.create("clCreateProgramWithIL", &[*context, start, len]),
                Code::Binary(_) => api.create("clCreateProgramWithBinary", &[*context, 1, devices, lens, starts, 0]),
            }?;
            if let Err(error) = api.check("clBuildProgram", &[program, 0, 0, options.as_ptr() as u64]) {
                return Ok(Err(format!(
                    "{error}\n{}",
                    api.text("clGetProgramBuildInfo", &[program, *device, CL_PROGRAM_BUILD_LOG.into()])?
                )));
            }
            api.create("clCreateKernel", &[program, name.as_ptr() as u64]).map(Ok)
        }
    }

    /// Launches the kernel `repeats` times, each from the captured memory. Returns the time for
    /// each, and the memory after the first.
    pub fn run(
        &self,
        kernel: u64,
        launch: &Captured,
        before: &[Vec<u8>],
        repeats: u32,
    ) -> Result<(Vec<Timing>, Vec<Vec<u8>>)> {
        let dimensions = launch.global.len();
        ensure!(
            [&launch.local, &launch.offset].iter().all(|sizes| [0, dimensions].contains(&sizes.len())),
            "the local size needs {dimensions} dimensions"
        );
        let memories = launch
            .storages
            .iter()
            .zip(before)
            .map(|(storage, bytes)| self.allocate(storage.image, bytes.len() as u64))
            .collect::<Result<Vec<_>>>()?;
        for (index, argument) in (0..).zip(&launch.arguments) {
            self.set(kernel, index, argument, &memories, before)
                .with_context(|| format!("cannot set argument {index}"))?;
        }
        let (mut times, mut after) = (Vec::new(), before.to_vec());
        for round in 0..repeats {
            let (mut event, mut stamps) = (0u64, [0u64; 2]);
            let on_host;
            let args = [
                self.queue,
                kernel,
                dimensions as u64,
                pointer(&launch.offset),
                pointer(&launch.global),
                pointer(&launch.local),
                0,
                0,
                &raw mut event as u64,
            ];
            // SAFETY: the sizes have `dimensions` elements or are NULL, and each memory is as large as its bytes.
            unsafe {
                memories.iter().zip(before).try_for_each(|(memory, bytes)| {
                    self.transfer("Write", memory, bytes.as_ptr() as u64, bytes.len())
                })?;
                let began = Instant::now();
                self.api.check("clEnqueueNDRangeKernel", &args)?;
                self.api.check("clFinish", &[self.queue])?;
                on_host = Nanos(began.elapsed().as_nanos() as u64);
                for (stamp, query) in stamps.iter_mut().zip([CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]) {
                    let args = [event, query.into(), 8, std::ptr::from_mut(stamp) as u64];
                    if self.api.check("clGetEventProfilingInfo", &args).is_err() {
                        *stamp = 0;
                    }
                }
                self.api.check("clReleaseEvent", &[event])?;
                memories.iter().zip(&mut after).filter(|_| round == 0).try_for_each(|(memory, bytes)| {
                    self.transfer("Read", memory, bytes.as_mut_ptr() as u64, bytes.len())
                })?;
            }
            let [start, end] = stamps;
            let is_real = Stamps { queued: start, submitted: start, start, end }.make_sense(on_host);
            times.push(Timing { on_device: is_real.then(|| Nanos(end - start)), on_host });
        }
        Ok((times, after))
    }

    fn allocate(&self, image: Option<ImageShape>, size: u64) -> Result<Memory> {
        let Some(ImageShape { kind, order, data_type, extent: extent @ [width, height, depth] }) = image else {
            // SAFETY: no pointer is passed.
            let handle = unsafe { self.api.create("clCreateBuffer", &[self.context, CL_MEM_READ_WRITE, size, 0]) }?;
            return Ok(Memory { handle, image });
        };
        ensure!(
            Format { order, data_type }.size().map(|pixel| extent.into_iter().fold(pixel, u64::saturating_mul))
                == Some(size),
            "an image's format is unknown, or does not fit its bytes"
        );
        let backing = if kind == CL_MEM_OBJECT_IMAGE1D_BUFFER { self.allocate(None, size)?.handle } else { 0 };
        let layers = if kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { height } else { depth };
        let (format, description) = ([order, data_type], [kind.into(), width, height, depth, layers, 0, 0, 0, backing]);
        let args = [self.context, CL_MEM_READ_WRITE, pointer(&format), pointer(&description), 0];
        // SAFETY: the two arrays are laid out as `cl_image_format` and `cl_image_desc`.
        let handle = unsafe { self.api.create("clCreateImage", &args) }?;
        Ok(Memory { handle, image })
    }

    fn set(
        &self,
        kernel: u64,
        index: u64,
        argument: &CapturedArgument,
        memories: &[Memory],
        contents: &[Vec<u8>],
    ) -> Result<()> {
        // SAFETY: each pointer is to a live value of the size that is passed with it.
        unsafe {
            let set = |size, value| self.api.check("clSetKernelArg", &[kernel, index, size, value]);
            let handle = match *argument {
                CapturedArgument::Bytes(ref bytes) => return set(bytes.len() as u64, pointer(bytes)),
                CapturedArgument::Size(size) => return set(size, 0),
                CapturedArgument::Sampler { is_normalized, addressing, filter } => self.api.create(
                    "clCreateSampler",
                    &[self.context, is_normalized.into(), addressing.into(), filter.into()],
                )?,
                CapturedArgument::Memory { storage, origin, size } => {
                    match memories.iter().zip(contents).nth(storage as usize) {
                        Some((memory, bytes)) if bytes.len() as u64 == size => memory.handle,
                        Some((memory, _)) => self.api.create(
                            "clCreateSubBuffer",
                            &[memory.handle, 0, CL_BUFFER_CREATE_TYPE_REGION.into(), pointer(&[origin, size])],
                        )?,
                        None => bail!("the trace lacks its memory"),
                    }
                }
            };
            set(8, &raw const handle as u64)
        }
    }

    /// # Safety
    /// `host` has `size` bytes, as the memory has.
    unsafe fn transfer(&self, direction: &str, memory: &Memory, host: u64, size: usize) -> Result<()> {
        // SAFETY: the caller's promise, and both calls block.
        unsafe {
            match &memory.image {
                Some(image) => self.api.check(
                    &format!("clEnqueue{direction}Image"),
                    &[self.queue, memory.handle, 1, pointer(&ORIGIN), pointer(&image.extent), 0, 0, host],
                ),
                None => self.api.check(
                    &format!("clEnqueue{direction}Buffer"),
                    &[self.queue, memory.handle, 1, 0, size as u64, host],
                ),
            }
        }
    }
}
