//! The sanitizer's kernels in one context, and the buffers that take their results.

use std::ffi::{CStr, CString};
use std::ptr::null;
use std::sync::Arc;

use cltrace_schema::cl::*;
use zerocopy::IntoBytes;

use super::chain::Chain;
use super::context::Context;
use crate::inside::driver::{Driver, Owned};
use crate::inside::features::sanitize::allocation::{Allocation, GUARD_BYTES, Region, Storage};
use crate::inside::features::sanitize::budget;
use crate::inside::sys::lock::Lock;
use crate::opencl::{Handle, OpenCl, Result};

/// One launch of the kernel `guards` takes this many allocations.
pub const GUARDS_AT_ONCE: usize = 8;
/// A table has room for this many results.
pub const TABLE_RESULTS: usize = 2048;

/// What a kernel has found in one allocation. `checks.cl` has the layout.
pub type CheckResult = [u32; 8];

const TABLE_BYTES: u64 = (TABLE_RESULTS * size_of::<CheckResult>()) as u64;

pub struct Tools {
    driver: Driver,
    context: Handle,
    is_on_cpu: bool,
    device: Handle,
    program: Owned,
    work_group_size: u64,
    /// Those that are not in use. A kernel's arguments cannot be set by two threads at once.
    kernels: Lock<Vec<Kernels>>,
    tables: Lock<Vec<Table>>,
}

struct Kernels {
    guards: Owned,
    scan: Owned,
}

/// A buffer for results, and the host memory into which they are read.
pub struct Table {
    buffer: Owned,
    host: HostMemory,
}

enum HostMemory {
    Heap(Box<[CheckResult]>),
    /// A read into any other memory blocks on some GPUs. The buffer stays mapped at this address.
    Pinned(Owned, u64),
}

/// Where a kernel puts its results. It marks each with the tag.
#[derive(Clone, Copy, Default)]
pub struct Output {
    pub buffer: Handle,
    pub index: u32,
    pub tag: u32,
}

impl Tools {
    /// # Safety
    /// The context is live.
    pub unsafe fn build(driver: Driver, context: &Context) -> Result<Tools> {
        let source = include_str!("checks.cl");
        let options = format!("-w -D GUARD_BYTES={GUARD_BYTES} -D RESULT_WORDS={}", size_of::<CheckResult>() / 4);
        // SAFETY: the caller's promise, and the source is as long as is stated.
        unsafe {
            let program =
                driver.create_program_with_source(context.handle, &[source.as_ptr()], &[source.len() as u64])?;
            let program = Owned::new(program, Driver::release_program);
            driver.build_program(program.handle, &[], &CString::new(options).unwrap_or_default(), null(), null())?;
            let kernels = Kernels::new(driver, program.handle)?;
            let mut work_group_size = if context.is_on_cpu { 1 } else { 256 };
            for device in &context.devices {
                for kernel in [&kernels.guards, &kernels.scan] {
                    let most = driver.get_kernel_work_group_info(kernel.handle, *device, CL_KERNEL_WORK_GROUP_SIZE);
                    work_group_size = most.value::<u64>()?.min(work_group_size);
                }
            }
            let Context { handle: context, is_on_cpu, ref devices, .. } = *context;
            let (device, kernels) = (devices.first().copied().unwrap_or(0), Lock::new(vec![kernels]));
            Ok(Tools { driver, context, is_on_cpu, device, program, work_group_size, kernels, tables: Lock::default() })
        }
    }

    /// Fills the guards of at most [`GUARDS_AT_ONCE`] allocations or, with an output, compares them.
    ///
    /// # Safety
    /// The allocations are guarded and live, and the output has room for them.
    pub unsafe fn run_guards(&self, chain: &mut Chain, allocations: &[Arc<Allocation>], output: Output) -> Result<()> {
        let sizes: [u64; GUARDS_AT_ONCE] = std::array::from_fn(|at| allocations.get(at).map_or(0, |it| it.size));
        let seeds: [u32; GUARDS_AT_ONCE] = std::array::from_fn(|at| allocations.get(at).map_or(0, |it| it.seed()));
        let memory: [_; GUARDS_AT_ONCE] = std::array::from_fn(|at| allocations.get(at).map(|it| it.storage));
        let values = [sizes.as_bytes(), seeds.as_bytes()];
        // SAFETY: the caller's promise, and these are the kernel's parameters.
        unsafe { self.launch(chain, |kernels| &kernels.guards, &memory, &values, output, allocations.len() as u64) }
    }

    /// Hashes a region, and perhaps counts its NaNs.
    ///
    /// # Safety
    /// The allocation is live, the region begins at a multiple of 4, and the output has room for a result.
    pub unsafe fn run_scan(&self, chain: &mut Chain, region: &Region, counts_nans: bool, output: Output) -> Result<()> {
        const RESULT_BYTES: u64 = size_of::<CheckResult>() as u64;
        let (Chain { driver, queue, .. }, Region { allocation, bytes }) = (&*chain, region);
        let (driver, queue, at) = (*driver, *queue, u64::from(output.index) * RESULT_BYTES);
        let (offset, size, counts_nans) =
            (allocation.origin() + bytes.start, bytes.end - bytes.start, u32::from(counts_nans));
        let (bytes_per_nano, most_groups) = if self.is_on_cpu { (20, 64) } else { (200, 512) };
        budget::DEVICE.spend(size / bytes_per_nano);
        let (groups, values) =
            ((size >> 15).clamp(1, most_groups), [offset.as_bytes(), size.as_bytes(), counts_nans.as_bytes()]);
        // SAFETY: the caller's promise, and these are the kernel's parameters.
        unsafe {
            chain.push(|waits, event| {
                driver.enqueue_fill_buffer(queue, output.buffer, &[0; 4], at, RESULT_BYTES, waits, event)
            })?;
            self.launch(chain, |kernels| &kernels.scan, &[Some(allocation.storage)], &values, output, groups)
        }
    }

    /// # Safety
    /// The kernel's parameters are `memory`, `values` and the output, and it stays inside them with so many `groups`.
    unsafe fn launch(
        &self,
        chain: &mut Chain,
        choose: fn(&Kernels) -> &Owned,
        memory: &[Option<Storage>],
        values: &[&[u8]],
        output: Output,
        groups: u64,
    ) -> Result<()> {
        let (driver, queue, local) = (self.driver, chain.queue, self.work_group_size);
        let spare = self.kernels.lock().and_then(|mut kernels| kernels.pop());
        // SAFETY: the caller's promise, and no other thread has these kernels.
        unsafe {
            let kernels = spare.map_or_else(|| Kernels::new(driver, self.program.handle), Ok)?;
            let kernel = choose(&kernels).handle;
            let set = |index, value: &[u8]| driver.set_kernel_arg(kernel, index, value.len() as u64, value);
            for (storage, index) in memory.iter().zip(0..) {
                match *storage {
                    Some(Storage::Svm { address, .. }) => {
                        driver.set_kernel_arg_svm_pointer(kernel, index, address as _)
                    }
                    Some(Storage::Buffer(buffer) | Storage::Alias { buffer, .. }) => set(index, buffer.as_bytes()),
                    None => set(index, 0u64.as_bytes()),
                }?;
            }
            let last = [output.buffer.as_bytes(), output.index.as_bytes(), output.tag.as_bytes()];
            values.iter().chain(&last).zip(memory.len() as u32..).try_for_each(|(value, index)| set(index, value))?;
            chain.push(|waits, event| {
                driver.enqueue_nd_range_kernel(queue, kernel, &[], &[groups * local], &[local], waits, event)
            })?;
            // Some drivers keep a kernel's arguments alive.
            (0..memory.iter().flatten().count() as u32).try_for_each(|index| set(index, 0u64.as_bytes()))?;
            self.kernels.lock().into_iter().zip([kernels]).for_each(|(mut spare, kernels)| spare.push(kernels));
        }
        Ok(())
    }

    /// A new table can be read only by a later command that follows everything in the chain's queue.
    pub fn take_table(&self, chain: &Chain) -> Result<Table> {
        if let Some(table) = self.tables.lock().and_then(|mut tables| tables.pop()) {
            return Ok(table);
        }
        let driver = self.driver;
        // SAFETY: the program keeps the context alive, and the chain's queue is live.
        unsafe {
            let create = |flags| {
                let buffer = driver.create_buffer(self.context, flags, TABLE_BYTES, null());
                buffer.map(|buffer| Owned::new(buffer, Driver::release_mem_object))
            };
            let buffer = create(CL_MEM_READ_WRITE)?;
            if self.is_on_cpu {
                return Ok(Table { buffer, host: HostMemory::Heap(vec![[0; 8]; TABLE_RESULTS].into()) });
            }
            let (pinned, access) = (create(CL_MEM_ALLOC_HOST_PTR)?, CL_MAP_READ | CL_MAP_WRITE);
            let address =
                driver.enqueue_map_buffer(chain.queue, pinned.handle, false, access, 0, TABLE_BYTES, &[], None)?;
            Ok(Table { buffer, host: HostMemory::Pinned(pinned, address) })
        }
    }

    /// No command uses the table any more.
    pub fn put_table(&self, table: Table) {
        self.tables.lock().into_iter().zip([table]).for_each(|(mut spare, table)| spare.push(table));
    }
}

/// A buffer that is mapped may keep its context alive.
impl Drop for Tools {
    fn drop(&mut self) {
        let driver = self.driver;
        let tables = self.tables.lock().map(|mut tables| std::mem::take(&mut *tables)).unwrap_or_default();
        if self.is_on_cpu || tables.is_empty() {
            return;
        }
        // SAFETY: the program keeps the context alive, and each address is its buffer's mapping.
        unsafe {
            let Ok(queue) = driver.create_command_queue(self.context, self.device, 0) else { return };
            for table in &tables {
                if let HostMemory::Pinned(pinned, address) = &table.host {
                    let _ = driver.enqueue_unmap_mem_object(queue, pinned.handle, *address as _, &[], None);
                }
            }
            let _ = driver.release_command_queue(queue);
        }
    }
}

impl Kernels {
    /// # Safety
    /// The program is built from `checks.cl`.
    unsafe fn new(driver: Driver, program: Handle) -> Result<Kernels> {
        // SAFETY: the caller's promise.
        let create = |name: &CStr| unsafe {
            driver.create_kernel(program, name).map(|it| Owned::new(it, Driver::release_kernel))
        };
        Ok(Kernels { guards: create(c"guards")?, scan: create(c"scan")? })
    }
}

impl Table {
    pub fn buffer(&self) -> Handle {
        self.buffer.handle
    }

    fn address(&mut self) -> *mut CheckResult {
        match &mut self.host {
            HostMemory::Heap(results) => results.as_mut_ptr(),
            HostMemory::Pinned(_, address) => *address as _,
        }
    }

    /// Enqueues a read of the first `count` results, with an event.
    ///
    /// # Safety
    /// The table is not dropped before that command has ended.
    pub unsafe fn fetch(&mut self, chain: &mut Chain, count: u32) -> Result<()> {
        let (Chain { driver, queue, .. }, buffer, host) = (&*chain, self.buffer(), self.address().cast());
        let (driver, queue, size) = (*driver, *queue, u64::from(count) * size_of::<CheckResult>() as u64);
        // SAFETY: the caller's promise, and both sides hold that much.
        chain.push_with_event(|waits, event| unsafe {
            driver.enqueue_read_buffer(queue, buffer, false, 0, size, host, waits, event)
        })
    }

    /// `None` if the kernel has not run.
    ///
    /// # Safety
    /// A fetch of this output has ended.
    pub unsafe fn result(&mut self, output: Output) -> Option<CheckResult> {
        // SAFETY: the caller's promise.
        Some(unsafe { self.address().add(output.index as usize).read() }).filter(|result| result[0] == output.tag)
    }
}
