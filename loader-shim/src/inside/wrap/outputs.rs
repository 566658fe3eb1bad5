//! The outputs that the tracer needs of every call, whether or not the program asks for them.

use std::marker::PhantomData;

use cltrace_schema::api::Returns;
use cltrace_schema::api::layout::Extent;
use cltrace_schema::cl::{CL_INVALID_OPERATION, CL_PLATFORM_NOT_FOUND_KHR};
use cltrace_schema::for_each_pointee;
use cltrace_schema::format::Ticks;
use cltrace_schema::format::calls::INJECTED;

use crate::inside::api::{Plan, Returned, slot};

/// What the driver writes to where the program has passed NULL.
#[derive(Default)]
pub struct Spares {
    status: i32,
    count: u64,
}

/// Where the driver will write the status, and the number of elements that it has for an output array.
#[derive(Clone, Copy)]
pub struct Outputs<'a> {
    status: *mut i32,
    /// Its address and its size.
    count: Option<(u64, u8)>,
    spares: PhantomData<&'a mut Spares>,
}

impl<'a> Outputs<'a> {
    /// Points the outputs that are NULL at `spares`. Without the count, the end of an answer would be unknown.
    #[inline(always)]
    pub fn supply(plan: &Plan, passed: &mut [u64], spares: &'a mut Spares) -> Outputs<'a> {
        let or_spare = |arg: &mut u64, spare: u64| {
            if *arg == 0 {
                *arg = spare;
            }
            *arg
        };
        let (spare_status, spare_count) = (&raw mut spares.status, &raw mut spares.count);
        let status = plan.error_code.map_or(spare_status, |at| or_spare(&mut passed[at], spare_status as u64) as _);
        let mut count = None;
        for_each_pointee!(index in plan.pointees.len() => {
            let pointee = &plan.pointees[index];
            if let Extent::Filled { count: at, count_size, .. } = pointee.extent && passed[pointee.param as usize] != 0 {
                count = Some((or_spare(&mut passed[at as usize], spare_count as u64), count_size));
            }
        });
        Outputs { status, count, spares: PhantomData }
    }

    /// # Safety
    /// The driver was given these outputs, and has returned `register`.
    #[inline(always)]
    pub unsafe fn read(self, plan: &Plan, register: u64, end: Ticks, is_injected: bool) -> Returned {
        let (status, result) = match plan.returns {
            Returns::Status => (register as i32, 0),
            Returns::Void => (0, 0),
            // SAFETY: a driver writes `errcode_ret` whenever it is not NULL.
            _ => (unsafe { self.status.read_unaligned() }, register),
        };
        // SAFETY: a driver that succeeds has written the count.
        let filled = self.count.filter(|_| status == 0).map_or(0, |(address, size)| unsafe {
            if size == 4 {
                (address as *const u32).read_unaligned().into()
            } else {
                (address as *const u64).read_unaligned()
            }
        });
        Returned { status, result, filled, end, attachment: if is_injected { INJECTED } else { 0 }, waited: None }
    }

    /// Answers in place of the driver: with an injected `fault`, or because no loader has the function.
    ///
    /// # Safety
    /// The program's `errcode_ret` is NULL or writable.
    #[inline(always)]
    pub unsafe fn refuse(self, plan: &Plan, fault: Option<i32>) -> u64 {
        let status = match (plan.returns, plan.error_code, fault) {
            (Returns::Allocation, None, _) => 0,
            (.., Some(fault)) => fault,
            _ if plan.slot == Some(slot::clGetPlatformIDs) => CL_PLATFORM_NOT_FOUND_KHR,
            _ => CL_INVALID_OPERATION,
        };
        // SAFETY: the caller's promise.
        unsafe { self.status.write_unaligned(status) };
        if plan.returns == Returns::Status { status as u32 as u64 } else { 0 }
    }
}
