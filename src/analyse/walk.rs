//! Leads an analysis through the calls that pass a filter, with the objects as they were at each.

use std::time::Duration;

use anyhow::Result;

use super::filter::Filter;
use super::objects::Objects;
use crate::read::{Call, Calls, Catalog, Trace};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Clone, Copy)]
struct SiteTraits {
    is_admitted: bool,
    touches_objects: bool,
}

pub struct Walk<'a> {
    filter: &'a Filter,
    calls: Calls,
    sites: Vec<Option<SiteTraits>>,
    objects: Vec<Option<Objects>>,
}

impl<'a> Walk<'a> {
    pub fn new(filter: &'a Filter) -> Walk<'a> {
        Walk { filter, calls: Calls::default(), sites: Vec::new(), objects: Vec::new() }
    }

    /// Visits the whole trace, and returns the sites and threads that it has.
    pub fn all(mut self, trace: &Trace, visit: impl FnMut(&Call, &Objects) -> Result<()>) -> Result<Catalog> {
        self.step(trace, false, visit)?;
        Ok(self.calls.catalog)
    }

    /// Visits calls as they return. `goes_on` runs before each look, and says whether more may come.
    pub fn follow(
        mut self,
        trace: &mut Trace,
        mut goes_on: impl FnMut(&mut Trace) -> Result<bool>,
        mut visit: impl FnMut(&Call, &Objects) -> Result<()>,
    ) -> Result<()> {
        while goes_on(trace)? {
            trace.refresh()?;
            self.step(trace, true, &mut visit)?;
            std::thread::sleep(POLL_INTERVAL);
        }
        trace.refresh()?;
        self.step(trace, false, visit)
    }

    fn step(
        &mut self,
        trace: &Trace,
        is_growing: bool,
        mut visit: impl FnMut(&Call, &Objects) -> Result<()>,
    ) -> Result<()> {
        let Walk { filter, calls, sites, objects } = self;
        let is_filtered = !filter.is_empty();
        objects.resize(trace.processes.len(), None);
        calls.visit(trace, is_growing, |call| {
            let traits = match sites.get(call.site.number) {
                Some(Some(traits)) => *traits,
                _ => meet_site(filter, call, sites, objects),
            };
            let objects = objects[call.site.process].get_or_insert_default();
            objects.advance(call.start);
            if traits.touches_objects {
                objects.observe(call);
            }
            if !is_filtered || traits.is_admitted && filter.admits(call, objects) {
                visit(call, objects)
            } else {
                Ok(())
            }
        })
    }
}

#[cold]
fn meet_site(
    filter: &Filter,
    call: &Call,
    sites: &mut Vec<Option<SiteTraits>>,
    objects: &mut [Option<Objects>],
) -> SiteTraits {
    if objects[call.site.process].is_none() {
        let parent = call.process().info.forked_from.and_then(|parent| call.trace.find_process(parent));
        objects[call.site.process] = parent.and_then(|parent| objects[parent].clone());
    }
    let traits = SiteTraits {
        is_admitted: filter.admits_site(call),
        touches_objects: Objects::are_touched_by(call.function()),
    };
    sites.resize(sites.len().max(call.site.number + 1), None);
    *sites[call.site.number].insert(traits)
}
