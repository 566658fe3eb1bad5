//! The real call, which the sanitizer makes itself.

use cltrace_schema::api::Returns;
use cltrace_schema::cl::CL_SUCCESS;

use crate::inside::api::Call;
use crate::inside::driver::Driver;
use crate::opencl::Handle;

/// A call on its way to the driver. Whoever changes `passed` keeps it valid for the call's function.
pub struct Forward<'a> {
    pub call: &'a Call<'a>,
    pub passed: &'a mut [u64],
    pub driver: Driver,
}

impl Forward<'_> {
    /// It must not run inside `guarded`, since the program's callbacks may throw and the driver may set `errno`.
    #[inline(always)]
    pub fn run(&mut self) -> u64 {
        // SAFETY: these are the program's arguments, or valid ones in their place.
        unsafe { self.call.target.call(self.passed) }
    }

    pub fn has_succeeded(&self, result: u64) -> bool {
        if self.call.plan.returns == Returns::Status { result as i32 == CL_SUCCESS } else { result != 0 }
    }

    /// Returns an object in place of the driver.
    pub fn succeed(&mut self, object: Handle) -> u64 {
        if let Some(at) = self.call.plan.error_code {
            // SAFETY: the wrapper has supplied `errcode_ret` where the program has not.
            unsafe { (self.passed[at] as *mut i32).write_unaligned(CL_SUCCESS) };
        }
        object
    }

    /// Changes what a `clGet*Info` function has answered with `status`, where that is a `T`.
    pub fn change_answer<T: Copy>(&mut self, status: u64, change: impl FnOnce(T) -> T) {
        if let (&[.., size, value @ (1..), _], true) = (self.call.args, self.has_succeeded(status))
            && size >= size_of::<T>() as u64
        {
            // SAFETY: the driver has just written the answer there.
            unsafe { (value as *mut T).write_unaligned(change((value as *const T).read_unaligned())) };
        }
    }
}

/// The argument with this name, for functions that are known only by their kind.
pub fn argument(call: &Call, name: &str) -> Option<u64> {
    let (_, parameters) = call.plan.signature.split_once('(')?;
    let position = parameters.split(", ").position(|parameter| parameter.split([':', ')']).next() == Some(name))?;
    call.args.get(position).copied()
}
