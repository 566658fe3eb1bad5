//! One call: what the program passed, where it goes, and what came of it.

use cltrace_schema::api::{MAX_PARAMS, Returns};
use cltrace_schema::format::Ticks;

use super::{Plan, slot};
use crate::inside::sys::memory::Memory;

/// A call as the program made it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub plan: &'static Plan,
    pub args: &'a [u64],
    /// The return address.
    pub site: usize,
    pub target: Target,
}

impl Call<'_> {
    /// Gives a function that is not inlined a copy of the call. Lending it the call itself would force the arguments
    /// out of their registers on the fast path too.
    #[inline(always)]
    pub fn with_copy<T>(&self, work: impl FnOnce(&Call) -> T) -> T {
        let mut args = [0; MAX_PARAMS];
        args[..self.args.len()].copy_from_slice(self.args);
        work(&Call { args: &args[..self.args.len()], ..*self })
    }

    /// Whether it waits for the command that it enqueues.
    #[inline(always)]
    pub fn blocks(&self) -> bool {
        self.plan.blocking.is_some_and(|at| self.args[at] != 0)
    }

    /// The kernels that a function which creates kernels has made.
    ///
    /// # Safety
    /// The call has succeeded, and returned `returned`.
    pub unsafe fn new_kernels(&self, returned: &Returned) -> Vec<u64> {
        match (self.plan.slot, self.args) {
            (Some(slot::clCreateKernelsInProgram), &[_, capacity, array, _]) => {
                // SAFETY: the driver has filled this much of the array.
                let memory = unsafe { Memory::proven(self.args) };
                memory.words(array, capacity.min(returned.filled) as usize).filter(|_| array != 0).unwrap_or_default()
            }
            _ => vec![returned.result],
        }
    }
}

/// A callback that the program has passed, which a hook has replaced with its own.
pub struct Callback {
    pub function: u64,
    pub user_data: u64,
}

/// What the hooks ask a wrapper to do differently for one call.
#[derive(Clone, Copy, Default)]
pub struct CallOverrides {
    /// The status to fail with, without calling the driver.
    pub fault: Option<i32>,
    /// The call is left out of the trace unless it fails.
    pub is_skipped: bool,
    /// Its inputs are recorded before the driver runs.
    pub is_early: bool,
    /// It gets a whole stack even if it succeeds, whatever that costs.
    pub wants_stack: bool,
    /// The tracer waits for its command.
    pub waits: bool,
}

/// What came of a call.
#[derive(Clone, Copy)]
pub struct Returned {
    pub status: i32,
    /// The handle or pointer, for a function that returns one.
    pub result: u64,
    /// How many elements the driver had for an output array.
    pub filled: u64,
    pub end: Ticks,
    /// The number of its timed command, the key of its evidence, the mark of an injected failure, or 0.
    pub attachment: u64,
    /// The status of the tracer's own wait for its command.
    pub waited: Option<i32>,
}

impl Returned {
    #[inline(always)]
    pub fn failed(&self, plan: &Plan) -> bool {
        self.status != 0 || plan.returns == Returns::Allocation && self.result == 0
    }

    /// What the wrapper returns to the program.
    #[inline(always)]
    pub fn register(&self, plan: &Plan) -> u64 {
        if plan.returns == Returns::Status { self.status as u32 as u64 } else { self.result }
    }
}

/// The function that a wrapper forwards to, and whether the call came through the layer.
#[derive(Clone, Copy)]
pub struct Target(u64);

impl Target {
    const LAYER: u64 = 1 << 63;

    #[inline(always)]
    pub fn new(address: usize) -> Target {
        Target(address as u64)
    }

    #[inline(always)]
    pub fn from_register(register: f64) -> Target {
        Target(register.to_bits())
    }

    /// The register that tells a wrapper that the layer entered it.
    #[inline(always)]
    pub fn of_layer(self) -> f64 {
        f64::from_bits(self.0 | Target::LAYER)
    }

    #[inline(always)]
    pub fn is_layer(self) -> bool {
        self.0 & Target::LAYER != 0
    }

    /// It is 0 for a call to an export whose function has not been looked up, or that no loader has.
    #[inline(always)]
    pub fn address(self) -> usize {
        (self.0 & !Target::LAYER) as usize
    }

    /// # Safety
    /// It has an address, and `args` are valid arguments of the function there.
    #[inline(always)]
    pub unsafe fn call(self, args: &[u64]) -> u64 {
        // SAFETY: the caller's promise.
        unsafe { crate::opencl::call_address(self.address(), args) }
    }
}
