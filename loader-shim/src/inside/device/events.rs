//! Reads how a command ended from the event that the tracer holds for it.

use std::ffi::c_void;

use cltrace_schema::cl::*;

use super::Sweep;
use crate::inside::attach::driver::Driver;
use crate::inside::sys::guard::contained;
use crate::inside::wrap::{note, notes, slot};

/// A reference to an event, and the number of its command.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub event: u64,
    pub number: u64,
}

/// The arguments of a `command_ended` note.
pub type Ending = [u64; 6];

impl Held {
    /// `None` while the command is still to finish.
    ///
    /// # Safety
    /// The reference has not been released.
    #[inline]
    pub unsafe fn ending(self, driver: Driver, sweep: Sweep) -> Option<Ending> {
        let Held { event, number } = self;
        // SAFETY: the caller's promise.
        let stamp = |query| unsafe { driver.value::<u64>(slot::clGetEventProfilingInfo, event, query) }.unwrap_or(0);
        // SAFETY: the caller's promise.
        let status = || unsafe { driver.value::<i32>(slot::clGetEventInfo, event, CL_EVENT_COMMAND_EXECUTION_STATUS) };
        let untimed = |status: i32| Some([number, (status as u32).into(), 0, 0, 0, 0]);
        // Times are there only once a command is complete.
        let end = match (stamp(CL_PROFILING_COMMAND_END), sweep) {
            (end @ 1.., _) => end,
            (_, Sweep::Quick | Sweep::BeforeWait | Sweep::AtExit) => return None,
            _ => match status() {
                Some(CL_COMPLETE) => stamp(CL_PROFILING_COMMAND_END),
                Some(failed @ ..0) => return untimed(failed),
                Some(_) => return None,
                // After a fault, NVIDIA's driver refuses to say.
                None => return untimed(CL_QUEUED),
            },
        };
        let [queued, submit, start] =
            [CL_PROFILING_COMMAND_QUEUED, CL_PROFILING_COMMAND_SUBMIT, CL_PROFILING_COMMAND_START].map(stamp);
        Some([number, CL_COMPLETE as u64, queued, submit, start, end])
    }

    /// # Safety
    /// The reference has not been released, and is not used again.
    #[inline]
    pub unsafe fn release(self, driver: Driver) {
        // SAFETY: the caller's promise.
        unsafe { driver.call(slot::clReleaseEvent, &[self.event]) };
    }

    /// Leaves the note and the release to a callback.
    ///
    /// # Safety
    /// As for [`Held::release`].
    pub unsafe fn hand_over(self, driver: Driver) {
        extern "C" fn on_end(event: u64, _status: i32, number: *mut c_void) {
            let held = Held { event, number: number as u64 };
            // SAFETY: the reference was left to this callback, which runs once.
            contained(|| unsafe {
                note_endings(&[held.ending(Driver::known()?, Sweep::All)?]);
                Driver::known().map(|driver| held.release(driver))
            });
        }
        let args = [self.event, CL_COMPLETE as u64, on_end as *const () as u64, self.number];
        // SAFETY: the caller's promise, and the callback has the right type.
        unsafe {
            if driver.call(slot::clSetEventCallback, &args) != CL_SUCCESS {
                self.release(driver);
            }
        }
    }
}

#[inline(never)]
pub fn note_endings(endings: &[Ending]) {
    notes::write_plain(note::COMMAND_ENDED, endings);
}
