//! Says in the trace what is not checked, so that no reader gives an all-clear for it.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use cltrace_schema::format::calls::Cell;

use crate::inside::api::note;
use crate::inside::sys::per_process::PerProcess;
use crate::inside::write::notes;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Skipped {
    HostPointerBuffer,
    SpecialBuffer,
    NoRoom,
    ForeignPointer,
    SeveralDevices,
    UnseenCommand,
    Launch,
    TooManyPointers,
    DriverFailed,
    Contents,
    ContentsOverBudget,
    Unprotected,
    Unreadable,
    Strided,
    SharedWithDevice,
    MayWaitForProgram,
    UnseenOrder,
    TransfersOverBudget,
    ReadWhileStoring,
}

impl Skipped {
    /// It follows "--sanitize did not check".
    fn text(self) -> &'static str {
        match self {
            Skipped::HostPointerBuffer => "for overruns of buffers with CL_MEM_USE_HOST_PTR",
            Skipped::SpecialBuffer => "for overruns of buffers with properties, or from an extension",
            Skipped::NoRoom => "for overruns of memory that the driver would not pad",
            Skipped::ForeignPointer => "pointer arguments that are not from clSVMAlloc",
            Skipped::SeveralDevices => "memory that kernels use on more than one device",
            Skipped::UnseenCommand => "memory that a command buffer or native kernel uses, or a migration discards",
            Skipped::Launch => "launches on a queue that was released, or was busy during a callback",
            Skipped::TooManyPointers => "more than 128 buffers or pointers of one launch",
            Skipped::DriverFailed => "some launches, since the driver would not build or run its kernels",
            Skipped::Contents => "the contents of buffers that were mapped, or that another queue may have written",
            Skipped::ContentsOverBudget => "every read-only buffer, to keep its cost down; add --sync for all",
            Skipped::Unprotected => "for early use of reads into the stack, pinned memory or less than a page",
            Skipped::Unreadable => "host memory that the system would not let it read",
            Skipped::Strided => "the host memory of transfers with gaps between their rows",
            Skipped::SharedWithDevice => "host memory that a buffer or another unfinished transfer was using too",
            Skipped::MayWaitForProgram => "host memory of transfers made in a callback or with a user event unset",
            Skipped::UnseenOrder => "host memory after a native kernel, a destructor callback or system SVM",
            Skipped::TransfersOverBudget => "the host memory of every transfer, to keep its cost down",
            Skipped::ReadWhileStoring => "for early use of reads, since the trace stores buffer contents",
        }
    }

    pub fn note(self) {
        static NOTED: PerProcess<AtomicU32> = PerProcess::new();
        let bit = 1 << self as u32;
        if NOTED.get().fetch_or(bit, Relaxed) & bit == 0 {
            let text = self.text();
            notes::write(note::SANITIZE_SKIPPED, &[text.as_ptr() as u64], &[Cell::Bytes(text.as_bytes())], 0);
        }
    }
}
