//! Which of the program's memory each function reads or fills.

use std::collections::BTreeMap;

use cltrace_schema::cl::*;
use cltrace_schema::format::data::Rows;

use super::buffers::span_of;
use super::host::HostRegion;
use crate::inside::api::{Call, slot};
use crate::inside::driver::Driver;
use crate::inside::sys::lock::Lock;
use crate::inside::sys::memory::Memory;
use crate::inside::sys::per_process::PerProcess;
use crate::opencl::OpenCl;

/// The size of each allocation of shared virtual memory, by address.
pub static ALLOCATIONS: PerProcess<Lock<BTreeMap<u64, u64>>> = PerProcess::new();

/// A call that the driver has accepted, so that its objects are live and its arrays readable.
pub struct Accepted<'a> {
    driver: Driver,
    call: &'a Call<'a>,
    result: u64,
}

impl<'a> Accepted<'a> {
    /// # Safety
    /// The call has succeeded, and returned `result`.
    pub unsafe fn new(driver: Driver, call: &'a Call<'a>, result: u64) -> Accepted<'a> {
        Accepted { driver, call, result }
    }

    /// The memory that it gives the driver.
    pub fn source(&self) -> Option<HostRegion> {
        match (self.call.plan.slot?, self.call.args) {
            (slot::clCreateBuffer | slot::clCreateBufferWithProperties, &[.., size, host @ (1..), _]) => {
                Some(HostRegion::contiguous(host, size))
            }
            (slot::clCreateImage2D, &[.., row_pitch, host @ (1..), _]) => self.whole_image(host, [row_pitch, 0]),
            (slot::clCreateImage3D, &[.., row_pitch, slice_pitch, host @ (1..), _]) => {
                self.whole_image(host, [row_pitch, slice_pitch])
            }
            (slot::clCreateImage | slot::clCreateImageWithProperties, &[.., description, host @ (1..), _]) => {
                let [.., row_pitch, slice_pitch] = self.words::<7>(description)?;
                self.whole_image(host, [row_pitch, slice_pitch])
            }
            (slot::clEnqueueWriteBuffer | slot::clEnqueueWriteBufferRect | slot::clEnqueueWriteImage, _) => self.host(),
            (slot::clEnqueueSVMMemcpy, &[_, _, _, source, size, ..]) => outside_svm(source, size),
            _ => None,
        }
    }

    /// The memory that its command fills.
    pub fn destination(&self) -> Option<HostRegion> {
        match (self.call.plan.slot?, self.call.args) {
            (slot::clEnqueueReadBuffer | slot::clEnqueueReadBufferRect | slot::clEnqueueReadImage, _) => self.host(),
            (slot::clEnqueueSVMMemcpy, &[_, _, destination, _, size, ..]) => outside_svm(destination, size),
            _ => None,
        }
    }

    /// The memory that it maps, and its `cl_map_flags`.
    pub fn mapping(&self) -> Option<(HostRegion, u64)> {
        match (self.call.plan.slot?, self.call.args) {
            (slot::clEnqueueMapBuffer, &[_, _, _, flags, _, size, ..]) => {
                Some((HostRegion::contiguous(self.result, size), flags))
            }
            (slot::clEnqueueSVMMap, &[_, _, flags, address, size, ..]) => {
                Some((HostRegion::contiguous(address, size), flags))
            }
            (slot::clEnqueueMapImage, &[_, image, _, flags, _, region, row_pitch, slice_pitch, ..]) => {
                let pitches = [row_pitch, slice_pitch].map(|output| self.words(output).map_or(0, |[pitch]| pitch));
                Some((self.image(image, self.result, self.words(region)?, pitches)?, flags))
            }
            _ => None,
        }
    }

    /// The host's side of a read or a write.
    fn host(&self) -> Option<HostRegion> {
        match *self.call.args {
            [_, _, _, _, size, host, _, _, _] => Some(HostRegion::contiguous(host, size)),
            [_, image, _, _, region, row_pitch, slice_pitch, host, _, _, _] => {
                self.image(image, host, self.words(region)?, [row_pitch, slice_pitch])
            }
            [.., origin, region, _, _, row_pitch, slice_pitch, host, _, _, _] => {
                let rows = Rows::new(self.words(region)?, row_pitch, slice_pitch);
                Some(HostRegion { address: host.checked_add(rows.offset_of(self.words(origin)?))?, rows })
            }
            _ => None,
        }
    }

    fn whole_image(&self, address: u64, pitches: [u64; 2]) -> Option<HostRegion> {
        // SAFETY: the call has just made the image.
        self.image(self.result, address, unsafe { span_of(self.driver, self.result) }?.image?.extent, pitches)
    }

    fn image(&self, image: u64, address: u64, region: [u64; 3], [row, slice]: [u64; 2]) -> Option<HostRegion> {
        // SAFETY: the driver has accepted or made the image.
        let (kind, pixel) = unsafe {
            let kind = self.driver.get_mem_object_info(image, CL_MEM_TYPE).value().ok()?;
            (kind, self.driver.get_image_info(image, CL_IMAGE_ELEMENT_SIZE).value().ok()?)
        };
        Some(HostRegion { address, rows: Rows::of_image(kind, pixel, region, row, slice) })
    }

    fn words<const N: usize>(&self, address: u64) -> Option<[u64; N]> {
        // SAFETY: the driver has read or written the array, unless it is NULL.
        let memory = (address != 0).then(|| unsafe { Memory::proven(self.call.args) })?;
        memory.words(address, N)?.try_into().ok()
    }
}

fn outside_svm(address: u64, size: u64) -> Option<HostRegion> {
    let allocations = ALLOCATIONS.get().lock()?;
    let is_shared = allocations.range(..=address).next_back().is_some_and(|(start, len)| address - start < *len);
    (!is_shared).then_some(HostRegion::contiguous(address, size))
}
