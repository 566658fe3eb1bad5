//! Runs the sanitizer's own commands one after another, in a queue of either order.

use crate::inside::driver::{Driver, Owned};
use crate::inside::features::sanitize::budget::{self, COMMAND_NANOS};
use crate::opencl::{Handle, OpenCl, Result};

pub struct Chain {
    pub driver: Driver,
    pub queue: Handle,
    is_in_order: bool,
    /// What the next command waits for, besides `latest`.
    pub waits: Vec<Handle>,
    /// The event of the latest command, where it has one.
    pub latest: Option<Owned>,
}

impl Chain {
    /// # Safety
    /// The queue stays live while the chain is used.
    pub unsafe fn new(driver: Driver, queue: Handle, is_in_order: bool) -> Chain {
        Chain { driver, queue, is_in_order, waits: Vec::new(), latest: None }
    }

    /// Makes the next command wait for all that the queue has. A marker does that without holding up the program's.
    pub fn follow_everything(&mut self) -> Result<()> {
        let Chain { driver, queue, .. } = *self;
        if self.is_in_order {
            return Ok(());
        }
        self.latest = None;
        // SAFETY: the queue is live.
        self.push(|waits, event| unsafe { driver.enqueue_marker_with_wait_list(queue, waits, event) })
    }

    /// `enqueue` is given the wait list and the output for the event.
    pub fn push<T>(&mut self, enqueue: impl FnOnce(&[Handle], Option<&mut Handle>) -> Result<T>) -> Result<T> {
        self.add(!self.is_in_order, enqueue)
    }

    /// The same, but the command has an event in any queue.
    pub fn push_with_event<T>(
        &mut self,
        enqueue: impl FnOnce(&[Handle], Option<&mut Handle>) -> Result<T>,
    ) -> Result<T> {
        self.add(true, enqueue)
    }

    fn add<T>(
        &mut self,
        has_event: bool,
        enqueue: impl FnOnce(&[Handle], Option<&mut Handle>) -> Result<T>,
    ) -> Result<T> {
        let (mut waits, mut event) = (std::mem::take(&mut self.waits), 0);
        waits.extend(self.latest.as_ref().map(|latest| latest.handle));
        let result = enqueue(&waits, has_event.then_some(&mut event))?;
        budget::DEVICE.spend(if has_event { 4 * COMMAND_NANOS } else { COMMAND_NANOS });
        // SAFETY: the driver has just made the event.
        self.latest = has_event.then(|| unsafe { Owned::new(event, Driver::release_event) });
        Ok(result)
    }
}
