//! Perfetto's protobuf format, streamed.

mod messages;
mod protobuf;
mod strings;

use anyhow::Result;
use messages::{event, packet, track};
use protobuf::{nested, number, text};
use strings::{Strings, Table};

use super::{
    CALL_CATEGORY, CAVEAT_CATEGORY, COMMAND_CATEGORY, RANGE_CATEGORY, STAGE_CATEGORY, call_fields, caveats,
    command_fields, distinct_pids, flow_name, tid_of_lane,
};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, Point, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times};
use crate::output::pipe::Pipe;
use crate::present::fields::Places;
use crate::present::memo::Memo;
use crate::read::{Thread, Trace};
use crate::units::Nanos;
use crate::walk::{Step, Walked};

pub struct Perfetto<'a> {
    packets: Packets<'a>,
    places: Places,
    memos: [Memo; 2],
    pids: Vec<u32>,
    flows: u64,
}

struct Packets<'a> {
    pipe: &'a mut Pipe,
    strings: Strings,
}

fn process_uuid(process: usize) -> u64 {
    (process as u64) << 2 | 1
}

fn uuid(track: TrackId) -> u64 {
    match track {
        TrackId::Thread(number) => (number as u64) << 2 | 2,
        TrackId::Own(number) => (number as u64) << 2 | 3,
    }
}

impl Packets<'_> {
    #[inline(always)]
    fn send(&mut self, write: impl FnOnce(&mut Vec<u8>, &mut Strings)) -> Result<()> {
        nested(
            &mut self.pipe.buffer,
            packet::IN_TRACE,
            #[inline(always)]
            |out| {
                number(out, packet::SEQUENCE_ID, 1);
                write(out, &mut self.strings);
                if !self.strings.news.is_empty() {
                    nested(out, packet::INTERNED_DATA, |out| out.append(&mut self.strings.news));
                }
            },
        );
        Ok(self.pipe.pass_on()?)
    }

    fn describe(&mut self, uuid: u64, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.send(|out, _| {
            nested(out, packet::TRACK_DESCRIPTOR, |out| {
                number(out, track::UUID, uuid);
                write(out);
            })
        })
    }

    fn describe_thread(&mut self, own: TrackId, pid: u32, tid: u32, name: &str) -> Result<()> {
        self.describe(uuid(own), |out| {
            nested(out, track::THREAD, |out| {
                number(out, track::PID, pid.into());
                number(out, track::TID, tid.into());
                text(out, track::THREAD_NAME, name);
            })
        })
    }

    /// An event that has a `category` has a name too, which `write` gives it.
    #[inline(always)]
    fn event(
        &mut self,
        at: Point,
        category: Option<&'static str>,
        write: impl FnOnce(&mut Vec<u8>, &mut Strings),
    ) -> Result<()> {
        self.send(
            #[inline(always)]
            |out, strings| {
                number(out, packet::TIMESTAMP, at.time.0);
                category.inspect(|_| number(out, packet::SEQUENCE_FLAGS, packet::NEEDS_STATE));
                nested(
                    out,
                    packet::TRACK_EVENT,
                    #[inline(always)]
                    |out| {
                        number(out, event::TRACK_UUID, uuid(at.track));
                        category.inspect(|category| strings.write_fixed(out, Table::Categories, category));
                        write(out, strings);
                    },
                )
            },
        )
    }

    #[inline(always)]
    fn slice(
        &mut self,
        at: Point,
        end: Option<Nanos>,
        category: &'static str,
        write: impl FnOnce(&mut Vec<u8>, &mut Strings),
    ) -> Result<()> {
        self.event(at, Some(category), |out, strings| {
            number(out, event::TYPE, event::SLICE_BEGIN);
            write(out, strings);
        })?;
        end.map_or(Ok(()), |time| {
            self.event(Point { time, ..at }, None, |out, _| number(out, event::TYPE, event::SLICE_END))
        })
    }
}

impl<'a> Perfetto<'a> {
    pub fn begin(pipe: &'a mut Pipe, trace: &Trace) -> Result<Perfetto<'a>> {
        let (mut packets, pids) = (Packets { pipe, strings: Strings::default() }, distinct_pids(trace));
        packets.send(|out, _| number(out, packet::SEQUENCE_FLAGS, packet::STATE_CLEARED))?;
        for (place, process) in trace.processes.iter().enumerate() {
            packets.describe(process_uuid(place), |out| {
                nested(out, track::PROCESS, |out| {
                    number(out, track::PID, pids[place].into());
                    text(out, track::PROCESS_NAME, &process.name());
                })
            })?;
        }
        let (places, memos, flows) = Default::default();
        Ok(Perfetto { packets, places, memos, pids, flows })
    }

    /// Threads are described again, with the names that they had last.
    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        walked.catalog.threads.iter().try_for_each(|thread| self.thread(thread))?;
        caveats(walked).iter().try_for_each(|name| {
            // Track 0 is the global one.
            self.packets.send(|out, _| {
                number(out, packet::TIMESTAMP, 0);
                nested(out, packet::TRACK_EVENT, |out| {
                    number(out, event::TYPE, event::INSTANT);
                    number(out, event::TRACK_UUID, 0);
                    text(out, event::CATEGORIES, CAVEAT_CATEGORY);
                    text(out, event::NAME, name);
                })
            })
        })
    }
}

impl Canvas for Perfetto<'_> {
    fn track(&mut self, place: usize, own: &Track) -> Result<()> {
        let (id, pid) = (TrackId::Own(place), self.pids[own.process]);
        let unit = match own.kind {
            TrackKind::Memory => track::UNIT_BYTES,
            TrackKind::Depth => track::UNIT_COUNT,
            _ => return self.packets.describe_thread(id, pid, tid_of_lane(place), &own.name),
        };
        self.packets.describe(uuid(id), |out| {
            text(out, track::NAME, &own.name);
            number(out, track::PARENT_UUID, process_uuid(own.process));
            nested(out, track::COUNTER, |out| number(out, track::UNIT, unit));
        })
    }

    fn thread(&mut self, own: &Thread) -> Result<()> {
        self.packets.describe_thread(TrackId::Thread(own.number), self.pids[own.process], own.tid, &own.name)
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        let at = Point { track: TrackId::Thread(range.thread), time: range.start };
        self.packets.slice(at, Some(range.end), RANGE_CATEGORY, |out, strings| {
            strings.write(out, Table::EventNames, &range.name)
        })
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let at = Point { track: TrackId::Thread(step.thread.number), time: step.start };
        self.packets.slice(at, step.end, CALL_CATEGORY, |out, strings| {
            strings.write_fixed(out, Table::EventNames, step.function().name);
            self.memos[0].write(step.site.number, out, strings, |fields| call_fields(step, &mut self.places, fields));
        })
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let at = Point { track: TrackId::Own(track), time: times.start };
        self.packets.slice(at, Some(times.end), COMMAND_CATEGORY, |out, strings| {
            strings.write(out, Table::EventNames, command.name());
            self.memos[1]
                .write(command.origin.site as usize, out, strings, |fields| command_fields(command, times, fields));
        })
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let at = Point { track: TrackId::Own(track), time: start };
        self.packets.slice(at, Some(end), STAGE_CATEGORY, |out, strings| {
            strings.write_fixed(out, Table::EventNames, stage);
            nested(out, event::DEBUG_ANNOTATIONS, |out| {
                strings.write_fixed(out, Table::AnnotationNames, "command");
                strings.write(out, Table::AnnotationValues, command.name());
            });
        })
    }

    /// Only the legacy kind of flow can be added after its slices have been written.
    fn flow(&mut self, from: Point, to: Point, is_wait: bool) -> Result<()> {
        self.flows += 1;
        [(b's', from), (b'f', to)].into_iter().try_for_each(|(phase, at)| {
            self.packets.event(at, Some("flow"), |out, strings| {
                strings.write_fixed(out, Table::EventNames, flow_name(is_wait));
                nested(out, event::LEGACY_EVENT, |out| {
                    number(out, event::PHASE, phase.into());
                    number(out, event::UNSCOPED_ID, self.flows);
                    number(out, event::BIND_TO_ENCLOSING, u64::from(phase == b'f'));
                });
            })
        })
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.packets.event(Point { track: TrackId::Own(track), time }, None, |out, _| {
            number(out, event::TYPE, event::COUNTER);
            number(out, event::COUNTER_VALUE, value.min(i64::MAX as u64));
        })
    }
}
