//! The host memory that a command reads or writes.

use std::ops::Range;

use cltrace_schema::cl::CL_IMAGE_ELEMENT_SIZE;

use crate::inside::api::{Call, slot};
use crate::inside::driver::Driver;
use crate::inside::features::sanitize::argument;
use crate::inside::sys::memory::Memory;
use crate::opencl::OpenCl;

#[derive(Clone)]
pub struct Transfer {
    /// From its first byte to its last.
    pub bytes: Range<u64>,
    /// The command writes them, as a read from the device does.
    pub is_read: bool,
    /// The index of the pointer among the arguments. `None` if there are gaps between the rows, which stay the
    /// program's.
    pub pointer_at: Option<usize>,
}

pub fn overlap(a: &Range<u64>, b: &Range<u64>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Transfer {
    /// A copy between two pointers gives two.
    pub fn all_of(call: &Call, driver: Driver) -> Vec<Transfer> {
        let is_read = || call.plan.name().contains("Read");
        let plain = |at: usize, size, is_read| Transfer {
            bytes: call.args[at]..call.args[at].saturating_add(size),
            is_read,
            pointer_at: Some(at),
        };
        let triple = |address| Memory::unproven(call.args).words(address, 3).and_then(|words| words.try_into().ok());
        let transfer = match (call.plan.slot, call.args) {
            (Some(slot::clEnqueueReadBuffer | slot::clEnqueueWriteBuffer), &[_, _, _, _, size, ..]) => {
                Some(plain(5, size, is_read()))
            }
            (
                Some(slot::clEnqueueReadBufferRect | slot::clEnqueueWriteBufferRect),
                &[_, _, _, _, origin, region, _, _, row_pitch, slice_pitch, ..],
            ) => Option::zip(triple(origin), triple(region))
                .and_then(|(origin, region)| Transfer::rows(call, 10, origin, region, [row_pitch, slice_pitch])),
            (
                Some(slot::clEnqueueReadImage | slot::clEnqueueWriteImage),
                &[_, image @ (1..), _, _, region, row_pitch, slice_pitch, ..],
            ) => {
                // SAFETY: the program is giving the same image to the same driver.
                let element = unsafe { driver.get_image_info(image, CL_IMAGE_ELEMENT_SIZE) }.value::<u64>().ok();
                element.zip(triple(region)).and_then(|(element, [width, height, depth])| {
                    // In an array of one-dimensional images, the second pitch is the one between rows.
                    let row_pitch = if depth == 1
                        && slice_pitch < row_pitch.max(width.checked_mul(element)?).checked_mul(height)?
                    {
                        row_pitch.max(slice_pitch)
                    } else {
                        row_pitch
                    };
                    Transfer::rows(
                        call,
                        7,
                        [0; 3],
                        [width.checked_mul(element)?, height, depth],
                        [row_pitch, slice_pitch],
                    )
                })
            }
            (Some(slot::clEnqueueSVMMemcpy) | None, &[_, _, _, _, size, ..]) if call.plan.name().contains("Memcpy") => {
                return vec![plain(2, size, true), plain(3, size, false)];
            }
            (None, _) => argument(call, "ptr").zip(argument(call, "size")).map(|(address, size)| Transfer {
                bytes: address..address.saturating_add(size),
                is_read: true,
                pointer_at: None,
            }),
            _ => None,
        };
        transfer.into_iter().collect()
    }

    /// `origin` and `region` are in bytes, rows and slices. A pitch of 0 leaves no gap.
    fn rows(call: &Call, at: usize, origin: [u64; 3], region: [u64; 3], pitches: [u64; 2]) -> Option<Transfer> {
        let row_pitch = if pitches[0] == 0 { region[0] } else { pitches[0] };
        let slice_pitch = if pitches[1] == 0 { row_pitch.checked_mul(region[1])? } else { pitches[1] };
        let offset =
            |[x, y, z]: [u64; 3]| x.checked_add(y.checked_mul(row_pitch)?)?.checked_add(z.checked_mul(slice_pitch)?);
        let start = call.args[at].checked_add(offset(origin)?)?;
        let size = offset([region[0], region[1].checked_sub(1)?, region[2].checked_sub(1)?])?;
        let is_packed = region.into_iter().try_fold(1, u64::checked_mul) == Some(size);
        let is_read = call.plan.name().contains("Read");
        Some(Transfer { bytes: start..start.checked_add(size)?, is_read, pointer_at: is_packed.then_some(at) })
    }

    /// Whether the two commands use the same bytes, and one of them writes them.
    pub fn conflicts_with(&self, other: &Transfer) -> bool {
        (self.is_read || other.is_read) && overlap(&self.bytes, &other.bytes)
    }
}
