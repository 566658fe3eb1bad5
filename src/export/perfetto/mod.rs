//! Perfetto's protobuf format, streamed.

mod interner;
mod messages;
mod protobuf;

use anyhow::Result;
use interner::{Interner, Table};
use messages::{event, packet, track};
use protobuf::{nested, number, text};

use super::{
    CALL_CATEGORY, COMMAND_CATEGORY, COVERAGE_CATEGORY, FLOW_CATEGORY, FieldWriter, RANGE_CATEGORY, STAGE_CATEGORY,
    TEXT_LIMIT, caveats, distinct_pids, flow_name, tid_of_lane, write_call_fields, write_command_fields,
};
use crate::analyse::ranges::Range;
use crate::analyse::timeline::{Canvas, SliceStart, Track, TrackId, TrackKind};
use crate::model::command::{Command, Times};
use crate::model::value::Value;
use crate::output::pipe::Pipe;
use crate::present::row::{CommandRow, RowBuilder};
use crate::read::{Thread, Trace};
use crate::units::Nanos;
use crate::walk::{Step, Walked};

pub struct Perfetto<'a> {
    packets: PacketWriter<'a>,
    rows: RowBuilder,
    pids: Vec<u32>,
    flow_count: u64,
}

struct PacketWriter<'a> {
    pipe: &'a mut Pipe,
    interner: Interner,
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

impl PacketWriter<'_> {
    fn write_packet(&mut self, write: impl FnOnce(&mut Vec<u8>, &mut Interner)) -> Result<()> {
        nested(&mut self.pipe.buffer, packet::IN_TRACE, |out| {
            number(out, packet::SEQUENCE_ID, 1);
            write(out, &mut self.interner);
            if !self.interner.new_entries.is_empty() {
                nested(out, packet::INTERNED_DATA, |out| out.append(&mut self.interner.new_entries));
            }
        });
        Ok(self.pipe.flush_if_full()?)
    }

    fn describe(&mut self, uuid: u64, write: impl FnOnce(&mut Vec<u8>)) -> Result<()> {
        self.write_packet(|out, _| {
            nested(out, packet::TRACK_DESCRIPTOR, |out| {
                number(out, track::UUID, uuid);
                write(out);
            })
        })
    }

    fn describe_thread(&mut self, id: TrackId, pid: u32, tid: u32, name: &str) -> Result<()> {
        self.describe(uuid(id), |out| {
            nested(out, track::THREAD, |out| {
                number(out, track::PID, pid.into());
                number(out, track::TID, tid.into());
                text(out, track::THREAD_NAME, name);
            })
        })
    }

    /// An event that has a `category` has a name too, which `write` gives it.
    fn event(
        &mut self,
        at: SliceStart,
        category: Option<&'static str>,
        write: impl FnOnce(&mut Vec<u8>, &mut Interner),
    ) -> Result<()> {
        self.write_packet(|out, interner| {
            number(out, packet::TIMESTAMP, at.time.0);
            if category.is_some() {
                number(out, packet::SEQUENCE_FLAGS, packet::NEEDS_STATE);
            }
            nested(out, packet::TRACK_EVENT, |out| {
                number(out, event::TRACK_UUID, uuid(at.track));
                if let Some(category) = category {
                    interner.write_static(out, Table::Categories, category);
                }
                write(out, interner);
            })
        })
    }

    fn slice(
        &mut self,
        at: SliceStart,
        end: Option<Nanos>,
        category: &'static str,
        write: impl FnOnce(&mut Vec<u8>, &mut Interner),
    ) -> Result<()> {
        self.event(at, Some(category), |out, interner| {
            number(out, event::TYPE, event::SLICE_BEGIN);
            write(out, interner);
        })?;
        end.map_or(Ok(()), |time| {
            self.event(SliceStart { time, ..at }, None, |out, _| number(out, event::TYPE, event::SLICE_END))
        })
    }
}

impl<'a> Perfetto<'a> {
    pub fn begin(pipe: &'a mut Pipe, trace: &Trace) -> Result<Perfetto<'a>> {
        let pids = distinct_pids(trace);
        let mut packets = PacketWriter { pipe, interner: Interner::default() };
        packets.write_packet(|out, _| number(out, packet::SEQUENCE_FLAGS, packet::STATE_CLEARED))?;
        for (index, process) in trace.processes.iter().enumerate() {
            packets.describe(process_uuid(index), |out| {
                nested(out, track::PROCESS, |out| {
                    number(out, track::PID, pids[index].into());
                    text(out, track::PROCESS_NAME, &process.name());
                })
            })?;
        }
        Ok(Perfetto { packets, rows: RowBuilder::new(TEXT_LIMIT), pids, flow_count: 0 })
    }

    /// A thread can be renamed, so each is described again with its last name.
    pub fn finish(mut self, walked: &Walked) -> Result<()> {
        walked.catalog.threads.iter().try_for_each(|thread| self.thread(thread))?;
        caveats(walked).iter().try_for_each(|name| {
            // Track 0 is the global one.
            self.packets.write_packet(|out, _| {
                number(out, packet::TIMESTAMP, 0);
                nested(out, packet::TRACK_EVENT, |out| {
                    number(out, event::TYPE, event::INSTANT);
                    number(out, event::TRACK_UUID, 0);
                    text(out, event::CATEGORIES, COVERAGE_CATEGORY);
                    text(out, event::NAME, name);
                })
            })
        })
    }
}

impl Canvas for Perfetto<'_> {
    fn track(&mut self, index: usize, track: &Track) -> Result<()> {
        let (id, pid) = (TrackId::Own(index), self.pids[track.process]);
        let unit = match track.kind {
            TrackKind::Memory => track::UNIT_BYTES,
            TrackKind::Depth => track::UNIT_COUNT,
            _ => return self.packets.describe_thread(id, pid, tid_of_lane(index), &track.name),
        };
        self.packets.describe(uuid(id), |out| {
            text(out, track::NAME, &track.name);
            number(out, track::PARENT_UUID, process_uuid(track.process));
            nested(out, track::COUNTER, |out| number(out, track::UNIT, unit));
        })
    }

    fn thread(&mut self, thread: &Thread) -> Result<()> {
        self.packets.describe_thread(
            TrackId::Thread(thread.number),
            self.pids[thread.process],
            thread.tid,
            &thread.name,
        )
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        let at = SliceStart { track: TrackId::Thread(range.thread), time: range.start };
        self.packets.slice(at, Some(range.end), RANGE_CATEGORY, |out, interner| {
            interner.write(out, Table::EventNames, &range.name)
        })
    }

    fn call(&mut self, step: &Step) -> Result<()> {
        let row = self.rows.row(step);
        let at = SliceStart { track: TrackId::Thread(step.thread.number), time: row.start };
        self.packets.slice(at, step.end, CALL_CATEGORY, |out, interner| {
            interner.write_static(out, Table::EventNames, row.function.name);
            write_call_fields(out, row, interner);
        })
    }

    fn command(&mut self, track: usize, command: &Command, times: &Times) -> Result<()> {
        let row = CommandRow::new(command, *times);
        let at = SliceStart { track: TrackId::Own(track), time: times.start };
        self.packets.slice(at, Some(times.end), COMMAND_CATEGORY, |out, interner| {
            interner.write(out, Table::EventNames, row.name);
            write_command_fields(out, &row, interner);
        })
    }

    fn stage(&mut self, track: usize, command: &Command, stage: &'static str, start: Nanos, end: Nanos) -> Result<()> {
        let at = SliceStart { track: TrackId::Own(track), time: start };
        self.packets.slice(at, Some(end), STAGE_CATEGORY, |out, interner| {
            interner.write_static(out, Table::EventNames, stage);
            interner.field(out, "command", &Value::text(command.name()));
        })
    }

    /// This uses Perfetto's legacy flow events, since only those can be added after their slices have been written.
    fn flow(&mut self, from: SliceStart, to: SliceStart, is_wait: bool) -> Result<()> {
        self.flow_count += 1;
        [(b's', from), (b'f', to)].into_iter().try_for_each(|(phase, at)| {
            self.packets.event(at, Some(FLOW_CATEGORY), |out, interner| {
                interner.write_static(out, Table::EventNames, flow_name(is_wait));
                nested(out, event::LEGACY_EVENT, |out| {
                    number(out, event::PHASE, phase.into());
                    number(out, event::UNSCOPED_ID, self.flow_count);
                    number(out, event::BIND_TO_ENCLOSING, u64::from(phase == b'f'));
                });
            })
        })
    }

    fn counter(&mut self, track: usize, time: Nanos, value: u64) -> Result<()> {
        self.packets.event(SliceStart { track: TrackId::Own(track), time }, None, |out, _| {
            number(out, event::TYPE, event::COUNTER);
            number(out, event::COUNTER_VALUE, value.min(i64::MAX as u64));
        })
    }
}
