//! Two commands that nothing orders, where one writes what the other uses.

use std::rc::Rc;

use super::reports::{Claim, Enqueued, Reports, bytes_in, verb};
use crate::analyse::findings::rules::cause;
use crate::model::access::{Access, Storage};
use crate::model::graph::Order;
use crate::model::graph::races::{Race, Races, Use};
use crate::model::region::Region;

/// An access, with its command.
pub type CommandAccess = (Rc<Enqueued>, Access);

/// `host_address` is where a buffer made with `CL_MEM_USE_HOST_PTR` lies. Other commands can reach it there.
#[inline]
pub fn add(
    races: &mut Races<CommandAccess>,
    order: &Order,
    (command, access): CommandAccess,
    host_address: Option<u64>,
) -> Option<Box<Race<CommandAccess>>> {
    let on_host = host_address.and_then(|base| access.region.moved_to(base.checked_add(access.region.start())?));
    let (storage, region) =
        on_host.map_or((access.target.storage, access.region), |region| (Storage::Addresses, region));
    let (point, mode, certainty) = (command.point.clone(), access.mode, access.certainty);
    races.add(order, storage, Use { point, region, mode, certainty, about: (command, access) })
}

/// Reports the surest race between each two commands.
pub fn report(mut races: Vec<Race<CommandAccess>>, reports: &mut Reports) {
    let commands = |race: &Race<CommandAccess>| (race.later.point.mark, race.earlier.point.mark);
    races.sort_by_key(|race| (commands(race), race.shared.is_none()));
    races.dedup_by_key(|race| commands(race));
    races.iter().for_each(|race| report_one(race, reports));
}

fn report_one(race: &Race<CommandAccess>, reports: &mut Reports) {
    let ((first, earlier), (second, later)) = (&race.earlier.about, &race.later.about);
    let (a, b) = (&first.source, &second.source);
    // Kernels that run at once can order their work through atomics in shared memory.
    let uses_atomics = |command: &Enqueued| command.source.kernel.as_ref().is_some_and(|it| it.usage().has_atomics());
    let may_signal = later.target.storage == Storage::Addresses && uses_atomics(first) && uses_atomics(second);
    let is_certain = race.shared.is_some() && !may_signal;
    reports.add(Claim { other: Some(a.origin), parameter: later.parameter, ..b.claim("race", is_certain) }, || {
        let (does, did) = (verb(later.is_write()), verb(earlier.is_write()));
        let summary = match is_certain {
            true => format!("{b} {does}s what {a} {did}s, and nothing orders the two"),
            false => format!("{b} may {does} what {a} {did}s, and nothing orders the two"),
        };
        let mut text =
            format!("on {}, {a} {}; on {}, {b} {}", first.queue, a.action(earlier), second.queue, b.action(later));
        let shift = race.later.region.start() - later.region.start();
        let shared = race.shared.as_ref().and_then(|shared| Region::of(shared.start - shift..shared.end - shift));
        if let Some(shared) = shared.filter(|shared| *shared != later.region || earlier.target != later.target) {
            text +=
                &format!("; the two meet in {} of {}", bytes_in(&later.target, shared), b.operand(&later.target, None));
        }
        let event =
            first.event.map_or_else(|| format!("take an event from {a} and put it"), |event| format!("put {event}"));
        let help = match first.queue == second.queue && !first.is_in_order {
            true => {
                format!("{} is out of order: {event} in this command's wait list, or enqueue a barrier", first.queue)
            }
            false => format!("{event} in this command's wait list, or call clFinish on {} first", first.queue),
        };
        (summary, cause!(0, "{text}").help(help).note("the other command was enqueued", Some(a.origin)))
    });
}
