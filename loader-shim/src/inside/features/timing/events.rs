//! Reads how a command ended from the event that the tracer holds for it.

use cltrace_schema::cl::*;

use super::queue::Sweep;
use crate::inside::api::note;
use crate::inside::driver::Driver;
use crate::inside::write::{guarded, notes};
use crate::opencl::OpenCl;

/// A reference to an event, and the number of its command.
#[derive(Clone, Copy, Default)]
pub struct HeldEvent {
    pub event: u64,
    pub number: u64,
}

/// The arguments of a `command_ended` note.
pub type CommandEnd = [u64; 6];

impl HeldEvent {
    /// `None` while the command is still to finish.
    ///
    /// # Safety
    /// The reference has not been released.
    #[inline]
    pub unsafe fn ending(self, driver: Driver, sweep: Sweep) -> Option<CommandEnd> {
        let HeldEvent { event, number } = self;
        // SAFETY: the caller's promise.
        let stamp = |query| unsafe { driver.get_event_profiling_info(event, query) }.value().unwrap_or(0);
        // SAFETY: the caller's promise.
        let status = || unsafe { driver.get_event_info(event, CL_EVENT_COMMAND_EXECUTION_STATUS) }.value().ok();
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
        let _ = unsafe { driver.release_event(self.event) };
    }

    /// Leaves the note and the release to a callback.
    ///
    /// # Safety
    /// As for [`HeldEvent::release`].
    pub unsafe fn leave_to_callback(self, driver: Driver) {
        extern "C" fn on_end(event: u64, _status: i32, number: u64) {
            let (held, Some(driver)) = (HeldEvent { event, number }, Driver::known()) else { return };
            // SAFETY: the reference was left to this callback, which runs once.
            guarded(|| unsafe {
                if let Some(ending) = held.ending(driver, Sweep::All) {
                    note_endings(&[ending]);
                    held.release(driver);
                }
            });
        }
        // SAFETY: the caller's promise, and the callback has the right type.
        unsafe {
            if driver
                .set_event_callback(self.event, CL_COMPLETE, on_end as *const u8, self.number as *const u8)
                .is_err()
            {
                self.release(driver);
            }
        }
    }
}

#[inline(never)]
pub fn note_endings(endings: &[CommandEnd]) {
    notes::write_plain(note::COMMAND_ENDED, endings);
}
