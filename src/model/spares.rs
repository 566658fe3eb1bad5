//! The memory of commands that have been handed on. They come and go by the hundred, which allocators do slowly.

use std::rc::Rc;

use super::command::{Command, Pending, Work};
use super::kernel::Argument;
use crate::prefetch;

const MOST: usize = 1024;

#[derive(Default)]
pub struct Spares {
    boxes: Vec<Pending>,
    /// Nothing else refers to these.
    arguments: Vec<Rc<[Argument]>>,
}

impl Clone for Spares {
    fn clone(&self) -> Spares {
        Spares::default()
    }
}

impl Spares {
    /// Lets go of the kernel now, while that is in the cache.
    #[inline(always)]
    pub fn keep(&mut self, mut command: Pending) {
        if let Work::Launch(launch) = std::mem::replace(&mut command.work, Work::Other)
            && Rc::strong_count(&launch.kernel.arguments) == 1
            && self.arguments.len() < MOST
        {
            self.arguments.push(launch.kernel.arguments);
        }
        if self.boxes.len() < MOST {
            self.boxes.push(command);
        }
    }

    #[inline(always)]
    pub fn boxed(&mut self, command: Command) -> Pending {
        let spare = self.boxes.pop();
        self.boxes.last().inspect(|next| prefetch::bytes(&raw const ***next, size_of::<Command>()));
        match spare {
            Some(mut spare) => {
                // Unlike an assignment, this lets the command be built in its place.
                let Command { queue: _queue, work: _work, waits: _waits, .. } = std::mem::replace(&mut *spare, command);
                spare
            }
            None => Box::new(command),
        }
    }

    /// Puts a copy in the place of arguments that a command refers to.
    #[inline(always)]
    pub fn unshare<'a>(&mut self, shared: &'a mut Rc<[Argument]>) -> &'a mut [Argument] {
        let mut spare = self.arguments.pop().filter(|spare| spare.len() == shared.len());
        self.arguments.last().inspect(|next| prefetch::shared(next, 2 * size_of::<Argument>()));
        spare.as_mut().and_then(Rc::get_mut).into_iter().for_each(|own| own.clone_from_slice(shared));
        *shared = spare.unwrap_or_else(|| Rc::from(&**shared));
        Rc::get_mut(shared).expect("it is new, or was a spare")
    }
}
