//! Command number N is enqueued by a call that lasts from 10 N to 10 N + 5.

use cltrace_schema::api::Kind;

use super::*;
use crate::model::command::Dependency;
use crate::model::objects::ObjectId;

/// [`Command::example`] puts this queue's commands in order, and no other's.
const IN_ORDER: u64 = 1;
const OUT_OF_ORDER: u64 = 2;
const UNTIMED: u64 = 0;
const STAMPS: Stamps = Stamps { queued: 5000, submitted: 5010, start: 5020, end: 5050 };

fn command(queue: u64, serial: u64) -> BoxedCommand {
    Box::new(Command::example(queue, serial, 10 * serial..10 * serial + 5))
}

fn with_untimed(commands: impl IntoIterator<Item = BoxedCommand>) -> Backlog {
    let mut backlog = Backlog::default();
    commands.into_iter().for_each(|command| backlog.add(command, UNTIMED));
    backlog
}

fn unfinished(backlog: &Backlog) -> Vec<u64> {
    backlog.unfinished().iter().map(|command| command.id.serial).collect()
}

fn done(backlog: &Backlog) -> Vec<(u64, Timing)> {
    backlog.done.iter().map(|command| (command.id.serial, command.timing)).collect()
}

#[test]
fn a_wait_ends_the_earlier_commands_only_in_an_in_order_queue() {
    for (queue, left) in [(IN_ORDER, vec![3]), (OUT_OF_ORDER, vec![1, 3])] {
        let mut backlog = with_untimed((1..=3).map(|serial| command(queue, serial)));
        backlog.mark_over(CommandId { queue, serial: 2 }, Nanos(100));
        assert_eq!(unfinished(&backlog), left);
    }
}

#[test]
fn enqueues_that_overlap_have_no_order() {
    let mut backlog = with_untimed([Box::new(Command::example(IN_ORDER, 1, 10..22)), command(IN_ORDER, 2)]);
    backlog.mark_over(CommandId { queue: IN_ORDER, serial: 2 }, Nanos(100));
    assert_eq!(unfinished(&backlog), [1]);
}

#[test]
fn a_finish_ends_its_queue_and_what_that_waited_for_but_no_later_command() {
    let (awaited, mut waiting) = (command(OUT_OF_ORDER, 2), command(IN_ORDER, 3));
    let event = ObjectId { kind: Kind::Event, number: 1 };
    waiting.waits.push(Dependency { address: 8, event, command: Some(awaited.id) });
    let mut backlog = with_untimed([command(OUT_OF_ORDER, 1), awaited, waiting, command(IN_ORDER, 4)]);
    backlog.finish(IN_ORDER, Nanos(38), Nanos(100));
    assert_eq!(unfinished(&backlog), [1, 4]);
}

#[test]
fn a_deadline_is_the_earliest_that_is_known() {
    let (mut backlog, id) = (with_untimed([command(IN_ORDER, 1)]), CommandId { queue: IN_ORDER, serial: 1 });
    [200, 100, 300].into_iter().for_each(|end| backlog.mark_over(id, Nanos(end)));
    assert_eq!(backlog.get(id).unwrap().deadline, Some(Nanos(100)));
}

#[test]
fn a_note_times_its_command_and_ends_the_untimed_ones_before_it() {
    let mut backlog = with_untimed([command(IN_ORDER, 1)]);
    backlog.add(command(IN_ORDER, 2), 7);
    backlog.add(command(IN_ORDER, 3), 8);
    backlog.end(7, CL_COMPLETE, STAMPS, Nanos(100));
    assert_eq!(done(&backlog), [(1, Timing::Skipped)]);
    assert_eq!(backlog.settle(), Some(Nanos(30)));
    assert_eq!(backlog.done[1].times().unwrap().duration, Nanos(30));
    backlog.close();
    assert_eq!(done(&backlog)[2..], [(3, Timing::Unread)]);
}

#[test]
fn a_note_with_an_error_or_senseless_stamps_gives_no_times() {
    let mut backlog = Backlog::default();
    (1..=2).for_each(|serial| backlog.add(command(IN_ORDER, serial), serial));
    backlog.end(1, -5, STAMPS, Nanos(100));
    backlog.end(2, CL_COMPLETE, Stamps { end: 0, ..STAMPS }, Nanos(100));
    backlog.end(2, CL_COMPLETE, STAMPS, Nanos(100));
    backlog.close();
    assert_eq!(done(&backlog), [(1, Timing::Failed(-5)), (2, Timing::Unread)]);
}

#[test]
fn an_untimed_command_fails_when_the_program_learns_so() {
    let mut backlog = with_untimed([command(IN_ORDER, 1), command(IN_ORDER, 2)]);
    backlog.fail(CommandId { queue: IN_ORDER, serial: 2 }, -5, Nanos(100));
    assert_eq!((done(&backlog), unfinished(&backlog)), (vec![(2, Timing::Failed(-5))], vec![1]));
}

#[test]
fn commands_that_are_over_do_not_pile_up() {
    let mut backlog = Backlog::default();
    for serial in 1..=1000 {
        backlog.add(command(IN_ORDER, serial), UNTIMED);
        backlog.finish(IN_ORDER, Nanos(10 * serial + 6), Nanos(10 * serial + 8));
        assert_eq!(backlog.count(), 1);
    }
    assert_eq!((backlog.settle(), backlog.count(), backlog.done.len()), (None, 0, 1000));
}

/// `--sync` waits for the latest command alone, so an older one must not be blamed when that wait fails.
#[test]
fn only_a_threads_latest_command_counts_as_its_latest_unfinished() {
    let mut backlog = with_untimed([command(OUT_OF_ORDER, 1), command(IN_ORDER, 2)]);
    assert_eq!(backlog.latest_unfinished(0).map(|command| command.id.serial), Some(2));
    assert!(backlog.latest_unfinished(1).is_none());
    backlog.finish(IN_ORDER, Nanos(50), Nanos(60));
    assert!(backlog.latest_unfinished(0).is_none());
}
