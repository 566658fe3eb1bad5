//! Runs a captured launch on a device of this machine. Objects live until the command ends.

use std::ffi::CString;
use std::ptr::null;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use cltrace_loader_shim::opencl::{Handle, OpenCl};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::{Captured, CapturedArgument, ImageShape};
use cltrace_schema::image::Format;

use crate::driver::SystemLoader;
use crate::model::Stamps;
use crate::units::{Nanos, listed};

const ORIGIN: &[u64; 3] = &[0; 3];

pub enum KernelCode<'a> {
    Source(&'a [u8]),
    Il(&'a [u8]),
    Binary(&'a [u8]),
}

/// A context and a queue on one device.
pub struct Replayer {
    cl: SystemLoader,
    pub device_name: String,
    device: Handle,
    context: Handle,
    queue: Handle,
}

/// How long one launch took.
pub struct LaunchTime {
    /// `None` where the driver gives no real times.
    pub on_device: Option<Nanos>,
    /// From the enqueue until `clFinish` returned.
    pub on_host: Nanos,
}

/// A buffer or an image.
struct MemoryObject {
    handle: Handle,
    image: Option<ImageShape>,
}

impl Replayer {
    /// `wanted` is a device's number or a part of its name. Without it, the one called `preferred` is
    /// taken if it is here, and else the first.
    pub fn open(wanted: Option<&str>, preferred: &str) -> Result<Replayer> {
        let cl = SystemLoader::open()?;
        // SAFETY: the handles come from the loader.
        unsafe {
            let devices_of = |platform| cl.get_device_ids(platform, CL_DEVICE_TYPE_ALL).unwrap_or_default();
            let with_name = |device| Ok((device, cl.get_device_info(device, CL_DEVICE_NAME).text()?));
            let devices = cl.get_platform_ids()?.into_iter().flat_map(devices_of);
            let devices = devices.map(with_name).collect::<Result<Vec<_>>>()?;
            let found = match wanted.map(|wanted| (wanted.parse::<usize>(), wanted.to_lowercase())) {
                Some((Ok(number), _)) if number < devices.len() => devices.get(number),
                Some((_, part)) => devices.iter().find(|(_, name)| name.to_lowercase().contains(&part)),
                None => devices.iter().find(|(_, name)| name.trim() == preferred).or(devices.first()),
            };
            let all: Vec<_> =
                devices.iter().enumerate().map(|(number, (_, name))| format!("device {number} ({name})")).collect();
            let (device, device_name) =
                found.cloned().with_context(|| format!("no such device; this machine has {}", listed(all)))?;
            let context = cl.create_context(&[], &[device], null(), null())?;
            let queue = cl.create_command_queue(context, device, CL_QUEUE_PROFILING_ENABLE)?;
            Ok(Replayer { cl, device_name, device, context, queue })
        }
    }

    /// Returns the kernel or, if the compiler refuses the code, its log.
    pub fn build(&self, code: KernelCode, options: &str, name: &str) -> Result<Result<Handle, String>> {
        let Replayer { cl, context, device, .. } = *self;
        let (KernelCode::Source(bytes) | KernelCode::Il(bytes) | KernelCode::Binary(bytes)) = code;
        ensure!(!bytes.is_empty(), "the kernel's code is empty");
        let (starts, lengths) = (&[bytes.as_ptr()], &[bytes.len() as u64]);
        // SAFETY: the handles are live, and the code has the length that is passed with it.
        unsafe {
            let program = match code {
                KernelCode::Source(_) => cl.create_program_with_source(context, starts, lengths),
                KernelCode::Il(_) => cl.create_program_with_il(context, bytes),
                KernelCode::Binary(_) => cl.create_program_with_binary(context, &[device], lengths, starts, &mut []),
            }?;
            if let Err(error) = cl.build_program(program, &[], &CString::new(options)?, null(), null()) {
                let log = cl.get_program_build_info(program, device, CL_PROGRAM_BUILD_LOG).text()?;
                return Ok(Err(format!("{error}\n{log}")));
            }
            Ok(Ok(cl.create_kernel(program, &CString::new(name)?)?))
        }
    }

    /// Launches the kernel `repeats` times, each from the captured memory. Returns the time for
    /// each, and the memory after the first.
    pub fn run(
        &self,
        kernel: Handle,
        launch: &Captured,
        before: &[Vec<u8>],
        repeats: u32,
    ) -> Result<(Vec<LaunchTime>, Vec<Vec<u8>>)> {
        let allocate = |(image, bytes): (_, &Vec<u8>)| self.allocate(image, bytes.len() as u64);
        let images = launch.storages.iter().map(|storage| storage.image);
        let objects = images.zip(before).map(allocate).collect::<Result<Vec<_>>>()?;
        for (index, argument) in (0..).zip(&launch.arguments) {
            self.set_argument(kernel, index, argument, &objects, before)
                .with_context(|| format!("cannot set argument {index}"))?;
        }
        let (mut times, mut after) = (Vec::new(), before.to_vec());
        for round in 0..repeats {
            // SAFETY: each object was allocated with the size of its bytes.
            unsafe {
                objects.iter().zip(before).try_for_each(|(object, bytes)| self.write(object, bytes))?;
                times.push(self.launch(kernel, launch)?);
                if round == 0 {
                    objects.iter().zip(&mut after).try_for_each(|(object, bytes)| self.read(object, bytes))?;
                }
            }
        }
        Ok((times, after))
    }

    fn launch(&self, kernel: Handle, Captured { offset, global, local, .. }: &Captured) -> Result<LaunchTime> {
        let (cl, dimensions, mut event) = (self.cl, global.len(), 0);
        ensure!(
            [local, offset].iter().all(|sizes| [0, dimensions].contains(&sizes.len())),
            "the local size needs {dimensions} dimensions"
        );
        // SAFETY: the handles are live, and the sizes are all as long or empty.
        unsafe {
            let began = Instant::now();
            cl.enqueue_nd_range_kernel(self.queue, kernel, offset, global, local, &[], Some(&mut event))?;
            cl.finish(self.queue)?;
            let on_host = Nanos(began.elapsed().as_nanos() as u64);
            let [start, end] = [CL_PROFILING_COMMAND_START, CL_PROFILING_COMMAND_END]
                .map(|query| cl.get_event_profiling_info(event, query).value().unwrap_or(0));
            cl.release_event(event)?;
            let is_real = Stamps { queued: start, submitted: start, start, end }.make_sense(on_host);
            Ok(LaunchTime { on_device: is_real.then(|| Nanos(end - start)), on_host })
        }
    }

    fn allocate(&self, image: Option<ImageShape>, size: u64) -> Result<MemoryObject> {
        let Some(ImageShape { kind, order, data_type, extent: extent @ [width, height, depth] }) = image else {
            // SAFETY: the context is live.
            let handle = unsafe { self.cl.create_buffer(self.context, CL_MEM_READ_WRITE, size, null()) }?;
            return Ok(MemoryObject { handle, image });
        };
        ensure!(
            Format { order, data_type }.size().map(|pixel| extent.into_iter().fold(pixel, u64::saturating_mul))
                == Some(size),
            "an image's format is unknown, or does not fit its bytes"
        );
        let buffer = if kind == CL_MEM_OBJECT_IMAGE1D_BUFFER { self.allocate(None, size)?.handle } else { 0 };
        let layers = if kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { height } else { depth };
        let (format, description) = ([order, data_type], [kind.into(), width, height, depth, layers, 0, 0, 0, buffer]);
        // SAFETY: the two arrays are laid out as `cl_image_format` and `cl_image_desc`.
        let handle = unsafe { self.cl.create_image(self.context, CL_MEM_READ_WRITE, &format, &description, null()) }?;
        Ok(MemoryObject { handle, image })
    }

    fn set_argument(
        &self,
        kernel: Handle,
        index: u32,
        argument: &CapturedArgument,
        objects: &[MemoryObject],
        contents: &[Vec<u8>],
    ) -> Result<()> {
        // SAFETY: the handles are live, and each value has the size that is passed with it, or is empty.
        unsafe {
            let set = |size, value: &[u8]| Ok(self.cl.set_kernel_arg(kernel, index, size, value)?);
            let handle = match *argument {
                CapturedArgument::Bytes(ref bytes) => return set(bytes.len() as u64, bytes),
                CapturedArgument::Size(size) => return set(size, &[]),
                CapturedArgument::Sampler { is_normalized, addressing, filter } => {
                    self.cl.create_sampler(self.context, is_normalized != 0, addressing, filter)?
                }
                CapturedArgument::Memory { storage, origin, size } => {
                    match objects.iter().zip(contents).nth(storage as usize) {
                        Some((object, bytes)) if bytes.len() as u64 == size => object.handle,
                        Some((object, _)) => self.cl.create_sub_buffer(
                            object.handle,
                            0,
                            CL_BUFFER_CREATE_TYPE_REGION,
                            &[origin, size],
                        )?,
                        None => bail!("the trace lacks its memory"),
                    }
                }
            };
            set(8, &handle.to_ne_bytes())
        }
    }

    /// # Safety
    /// `bytes` has the object's size.
    unsafe fn write(&self, &MemoryObject { handle, image }: &MemoryObject, bytes: &[u8]) -> Result<()> {
        let (cl, queue, host) = (self.cl, self.queue, bytes.as_ptr());
        // SAFETY: the caller's promise, and both calls block.
        Ok(unsafe {
            match image {
                Some(image) => {
                    cl.enqueue_write_image(queue, handle, true, ORIGIN, &image.extent, 0, 0, host, &[], None)
                }
                None => cl.enqueue_write_buffer(queue, handle, true, 0, bytes.len() as u64, host, &[], None),
            }
        }?)
    }

    /// # Safety
    /// `bytes` has the object's size.
    unsafe fn read(&self, &MemoryObject { handle, image }: &MemoryObject, bytes: &mut [u8]) -> Result<()> {
        let (cl, queue, size, host) = (self.cl, self.queue, bytes.len() as u64, bytes.as_mut_ptr());
        // SAFETY: the caller's promise, and both calls block.
        Ok(unsafe {
            match image {
                Some(image) => cl.enqueue_read_image(queue, handle, true, ORIGIN, &image.extent, 0, 0, host, &[], None),
                None => cl.enqueue_read_buffer(queue, handle, true, 0, size, host, &[], None),
            }
        }?)
    }
}
