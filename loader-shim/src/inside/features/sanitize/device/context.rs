//! A context of the program's, and the life of the sanitizer's own objects in it. Those must not keep it alive, or
//! show in its reference count.

use std::sync::{Arc, OnceLock};

use cltrace_schema::cl::*;

use super::tools::Tools;
use crate::inside::driver::Driver;
use crate::inside::features::sanitize::Forward;
use crate::inside::features::sanitize::allocation::GUARD_BYTES;
use crate::inside::features::sanitize::objects::{self, ViewKind};
use crate::inside::sys::lock::Lock;
use crate::inside::write::guarded;
use crate::opencl::{Handle, OpenCl};

pub struct Context {
    pub handle: Handle,
    pub devices: Vec<Handle>,
    pub is_on_cpu: bool,
    /// The largest allocation that can be padded, or 0.
    max_size: u64,
    /// What a buffer adds to its reference count.
    references_of_buffer: OnceLock<u32>,
    state: Lock<State>,
}

#[derive(Default)]
struct State {
    /// The references that the program holds to it and to its queues.
    holders: i64,
    tools: Option<Arc<Tools>>,
    has_failed_to_build: bool,
}

impl Context {
    /// # Safety
    /// The driver has just made the context.
    pub unsafe fn follow(driver: Driver, handle: Handle) {
        // SAFETY: the caller's promise, and the devices are the context's.
        let (devices, ask) = unsafe {
            let devices: Vec<Handle> = driver.get_context_info(handle, CL_CONTEXT_DEVICES).array().unwrap_or_default();
            (devices, |device: &Handle, query| driver.get_device_info(*device, query))
        };
        let max_size = |device| {
            let alignment_bits = ask(device, CL_DEVICE_MEM_BASE_ADDR_ALIGN).value::<u32>().unwrap_or(0);
            let limit = ask(device, CL_DEVICE_MAX_MEM_ALLOC_SIZE).value::<u64>().unwrap_or(0);
            if (8 * GUARD_BYTES).is_multiple_of(alignment_bits.into()) {
                limit.saturating_sub(2 * GUARD_BYTES)
            } else {
                0
            }
        };
        let is_cpu =
            |device| ask(device, CL_DEVICE_TYPE).value::<u64>().is_ok_and(|kind| kind & CL_DEVICE_TYPE_CPU != 0);
        let context = Context {
            handle,
            is_on_cpu: devices.iter().all(is_cpu),
            max_size: devices.iter().map(max_size).min().unwrap_or(0),
            devices,
            references_of_buffer: OnceLock::new(),
            state: Lock::new(State { holders: 1, ..State::default() }),
        };
        objects::with(|objects| objects.contexts.insert(handle, Arc::new(context)));
    }

    pub fn can_pad(&self, size: u64) -> bool {
        (1..=self.max_size).contains(&size)
    }

    /// Runs `create`, which makes the second of the two buffers that stand for one of the program's.
    ///
    /// # Safety
    /// The context is live.
    pub unsafe fn learn_references_of_buffer<T>(&self, driver: Driver, create: impl FnOnce() -> T) -> T {
        if self.references_of_buffer.get().is_some() {
            return create();
        }
        // SAFETY: the caller's promise.
        let count = || unsafe { driver.get_context_info(self.handle, CL_CONTEXT_REFERENCE_COUNT) }.value::<u32>().ok();
        let (before, created) = (count(), create());
        let _ = self.references_of_buffer.set((count() > before).into());
        created
    }

    /// The first use builds them.
    ///
    /// # Safety
    /// The context is live.
    pub unsafe fn tools(&self, driver: Driver) -> Option<Arc<Tools>> {
        match &*self.state.lock()? {
            State { tools: Some(tools), .. } => return Some(tools.clone()),
            State { has_failed_to_build: true, .. } => return None,
            _ => {}
        }
        // SAFETY: the caller's promise.
        let built = unsafe { Tools::build(driver, self) }.ok().map(Arc::new);
        let mut state = self.state.lock()?;
        state.has_failed_to_build = built.is_none();
        if state.holders > 0 && state.tools.is_none() {
            state.tools = built.clone();
        }
        drop(state);
        built
    }

    pub(super) fn change_holders(&self, change: i64) {
        let unused = self.state.lock().and_then(|mut state| {
            state.holders += change;
            if state.holders <= 0 { state.tools.take() } else { None }
        });
        drop(unused);
    }
}

/// `clRetainContext` or `clReleaseContext`.
pub fn change_context_references(forward: &mut Forward, change: i64) -> u64 {
    guarded(|| {
        if change < 0 {
            super::collect();
        }
        objects::context(forward.call.args[0]).into_iter().for_each(|context| context.change_holders(change));
    });
    forward.run()
}

/// `clGetContextInfo`.
pub fn answer_context_query(forward: &mut Forward) -> u64 {
    let is_count = forward.call.args[1] == CL_CONTEXT_REFERENCE_COUNT.into();
    let Some(context) = is_count.then(|| objects::context(forward.call.args[0])).flatten() else {
        return forward.run();
    };
    let hidden = guarded(|| {
        super::collect();
        let tools = context.state.lock().and_then(|mut state| state.tools.take());
        drop(tools);
        let padded = objects::with(|objects| {
            let buffers = objects.views.values().filter(|view| matches!(view.kind, ViewKind::Buffer { .. }));
            let allocations = buffers.map(|view| &view.region.allocation);
            allocations.filter(|it| it.context == context.handle && it.unguarded.is_none()).count()
        });
        padded as u32 * context.references_of_buffer.get().copied().unwrap_or(0)
    });
    let status = forward.run();
    forward.change_answer(status, |count: u32| count.saturating_sub(hidden));
    status
}
