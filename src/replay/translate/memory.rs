//! Gives each transfer its host memory. Rows that had gaps between them in the program have none in a replay.

use std::collections::BTreeMap;
use std::rc::Rc;

use anyhow::{Context, Result, ensure};
use cltrace_schema::api::Kind;
use cltrace_schema::format::data::Rows;
use rustc_hash::FxHashMap;

use super::Translator;
use super::bounds::{self, host_region};
use super::objects::Binaries;
use super::support::FINE_GRAINED;
use crate::model::access::{self, Certainty, Storage};
use crate::replay::data::Data;
use crate::replay::op::{Arg, Effect, Instruction, LaunchDetail, Name, NameKind, Op, OpDetail, Readback};
use crate::replay::window::{ElementType, Window};
use crate::units::Text;
use crate::walk::Step;

/// A process, and an address in it.
type Address = (usize, u64);

/// The host memory that `repro` gives a call which failed. Such a call may state any size.
const MAX_SKETCHED: u64 = 1 << 30;

#[derive(Default)]
pub struct MemoryState {
    pub allocations: BTreeMap<Address, Window>,
    pub allocated: u64,
    hosts: u64,
    /// Latest last, each with whether the program may write to it.
    pub mappings: FxHashMap<Address, Vec<(Name, Window, bool)>>,
    /// The reads and maps whose data the program has not been given yet. No two overlap.
    pub arriving: BTreeMap<Address, Arriving>,
    /// By storage: the latest launch that may have written it, with the parameter.
    writers: FxHashMap<Name, (Rc<LaunchDetail>, Text, ElementType)>,
    /// What the current call ends.
    pub ended: Vec<Name>,
    pub binaries: Binaries,
}

pub struct Arriving {
    pub readback: Rc<Readback>,
    /// As they lay in the program.
    rows: Rows,
    is_mapping: bool,
}

impl MemoryState {
    /// The allocation that an address lies in, and how far.
    pub fn allocation_at(&self, step: &Step, address: u64) -> Option<(Window, u64)> {
        let ((_, start), window) =
            self.allocations.range((step.site.process, 0)..=(step.site.process, address)).next_back()?;
        (address - start < window.size()).then_some((*window, address - start))
    }

    /// `None` unless `size` bytes from the address on lie in one allocation.
    pub fn find_shared(&self, step: &Step, address: u64, size: u64) -> Option<(Name, u64)> {
        let (window, offset) = self.allocation_at(step, address)?;
        (size <= window.size() - offset).then_some((window.memory, offset))
    }

    pub fn shared_pointer(&self, step: &Step, address: u64, size: u64) -> Option<Arg> {
        self.find_shared(step, address, size).map(|(name, offset)| Arg::Pointer(name, offset))
    }

    pub fn note_writer(&mut self, launch: &Rc<LaunchDetail>, effects: &[Effect]) {
        for operand in &launch.operands {
            if effects.iter().any(|effect| effect.writes && effect.storage == operand.storage.memory) {
                self.writers.insert(operand.storage.memory, (launch.clone(), operand.name.clone(), operand.element));
            }
        }
    }

    pub fn forget(&mut self, name: Name) {
        self.writers.remove(&name);
        self.binaries.remove(&name);
    }

    /// The data that is about to arrive at these rows, for a write that the program has chained to a read.
    fn arriving_at(&self, step: &Step, address: u64, rows: Rows) -> Option<Arg> {
        let ((_, start), arriving) =
            self.arriving.range((step.site.process, 0)..=(step.site.process, address)).next_back()?;
        let (offset, is_whole) = (address - start, |rows: Rows| rows.span() == rows.size());
        let is_inside =
            is_whole(rows) && is_whole(arriving.rows) && offset.saturating_add(rows.size()) <= arriving.rows.size();
        let is_same = offset == 0 && rows == arriving.rows;
        let is_image_map = arriving.readback.function == "clEnqueueMapImage";
        ((is_inside || is_same) && !is_image_map).then_some(Arg::Pointer(arriving.readback.host, offset))
    }

    /// Forgets the reads whose data the program will never see, since these rows are overwritten or unmapped.
    fn give_up(&mut self, step: &Step, address: u64, rows: Rows) {
        let before_end =
            self.arriving.range((step.site.process, 0)..(step.site.process, address.saturating_add(rows.span())));
        let overlapping =
            before_end.rev().take_while(|((_, start), other)| start.saturating_add(other.rows.span()) > address);
        for key in Vec::from_iter(overlapping.map(|(key, _)| *key)) {
            let read = self.arriving.remove(&key).filter(|arriving| !arriving.is_mapping);
            self.ended.extend(read.map(|read| read.readback.host));
        }
    }

    pub fn new_host(&mut self, step: &Step) -> Name {
        self.hosts += 1;
        Name { process: step.site.process, kind: NameKind::Host, number: self.hosts }
    }

    fn effects(&self, step: &Step) -> Vec<Effect> {
        let mut effects = Vec::<Effect>::new();
        for access in access::of(step, step.role, step.model) {
            let (storage, is_all) = match access.target.storage {
                Storage::Object(id) => (Name::of(step.site.process, id), access.target.object() == Some(id)),
                Storage::Addresses => match self.allocation_at(step, access.region.start()) {
                    Some((window, _)) => (window.memory, true),
                    None => continue,
                },
            };
            let is_whole = is_all && access.region.is_contiguous() && access.region.hull() == access.target.bounds;
            let replaces = access.is_write() && access.certainty == Certainty::Exact && is_whole;
            match effects.iter_mut().find(|effect| effect.storage == storage) {
                Some(effect) => (effect.writes, effect.replaces) = (effect.writes || access.is_write(), false),
                None => effects.push(Effect { storage, writes: access.is_write(), replaces }),
            }
        }
        effects
    }
}

impl Translator<'_> {
    pub(super) fn add_memory(&mut self, step: &Step, op: &mut Op) -> Result<()> {
        bounds::check(step)?;
        op.effects = self.memory.effects(step);
        let size = step.arg("size").unwrap_or(0);
        let shared = |name| self.memory.shared_pointer(step, step.arg(name).unwrap_or(0), size);
        match op.name().trim_start_matches("clEnqueue") {
            "ReadBuffer" | "ReadBufferRect" | "ReadImage" => self.add_destination(step, op, "ptr")?,
            "WriteBuffer" | "WriteBufferRect" | "WriteImage" => self.add_source(step, op, "ptr")?,
            "SVMMemcpy" => {
                let (source, destination) = (shared("src_ptr"), shared("dst_ptr"));
                let is_host = |name| self.memory.allocation_at(step, step.arg(name).unwrap_or(0)).is_none();
                ensure!(
                    (source.is_some() || is_host("src_ptr")) && (destination.is_some() || is_host("dst_ptr")),
                    bounds::OUTSIDE
                );
                match source {
                    Some(pointer) => op.set("src_ptr", pointer),
                    None => self.add_source(step, op, "src_ptr")?,
                }
                match destination {
                    Some(pointer) => op.set("dst_ptr", pointer),
                    None => self.add_destination(step, op, "dst_ptr")?,
                }
            }
            "SVMMemFill" => op.set("svm_ptr", shared("svm_ptr").context(FINE_GRAINED)?),
            "MapBuffer" | "MapImage" | "SVMMap" => self.add_mapping(step, op)?,
            "UnmapMemObject" | "SVMUnmap" => self.add_unmapping(step, op)?,
            "clSVMAlloc" => self.add_allocation(step, op)?,
            "clSVMFree" | "SVMFree" | "SVMMigrateMem" => self.add_free_or_hint(step, op),
            _ => add_new_object(step, op)?,
        }
        // What is copied keeps its type.
        let source =
            op.effects.iter().find(|effect| !effect.writes).and_then(|read| self.memory.writers.get(&read.storage));
        if let (Some(writer), Some(written), None) =
            (source, op.effects.iter().find(|effect| effect.writes), op.object("kernel"))
        {
            self.memory.writers.insert(written.storage, writer.clone());
        }
        Ok(())
    }

    /// For a call that is not played. It keeps its pitches, and gets zeros for data.
    pub(super) fn sketch_memory(&mut self, step: &Step, op: &mut Op) {
        op.effects = self.memory.effects(step);
        for name in ["host_ptr", "ptr", "src_ptr", "dst_ptr", "svm_ptr", "svm_pointer", "mapped_ptr"] {
            let Some(address @ 1..) = step.arg(name) else { continue };
            let mapping = self.memory.mappings.get(&(step.site.process, address)).and_then(|mappings| mappings.last());
            let mapping = mapping.filter(|_| name == "mapped_ptr").map(|(name, ..)| Arg::Pointer(*name, 0));
            let size = host_region(step, address)
                .map_or(MAX_SKETCHED, |(start, rows)| (start - address).saturating_add(rows.span()));
            let host = || Arg::Source(Data::unknown(size.clamp(1, MAX_SKETCHED)));
            op.set(name, mapping.or_else(|| self.memory.shared_pointer(step, address, 0)).unwrap_or_else(host));
        }
    }

    fn add_source(&mut self, step: &Step, op: &mut Op, param: &str) -> Result<()> {
        let (address, rows) = host_region(step, step.arg(param).unwrap_or(0))?;
        let source = self.memory.arriving_at(step, address, rows).unwrap_or(Arg::Source(Data::unknown(rows.size())));
        op.set(param, source);
        close_gaps(op);
        Ok(())
    }

    fn add_destination(&mut self, step: &Step, op: &mut Op, param: &str) -> Result<()> {
        let (address, rows) = host_region(step, step.arg(param).unwrap_or(0))?;
        let host = self.memory.new_host(step);
        op.set(param, Arg::Destination(host, rows.size()));
        close_gaps(op);
        op.detail = OpDetail::Read(self.expect(step, op, host, address, rows));
        Ok(())
    }

    /// Notes that data will come back to these rows.
    pub(super) fn expect(&mut self, step: &Step, op: &Op, host: Name, address: u64, rows: Rows) -> Rc<Readback> {
        let writer = op.effects.first().and_then(|effect| self.memory.writers.get(&effect.storage));
        let image = step.arg("image").and_then(|address| step.model.objects.get(address)?.memory()?.image.as_deref());
        let element =
            image.map(ElementType::of_image).or(writer.map(|(.., element)| *element)).unwrap_or(ElementType::BYTE);
        let offset = step.arg("offset").or_else(|| step.words("buffer_origin")?.first().copied()).unwrap_or(0);
        let readback = Rc::new(Readback {
            host,
            memory: op.names().find(|name| !name.is(Kind::Queue) && !name.is(Kind::Event)).unwrap_or(host),
            origin: step.origin(),
            function: op.name(),
            writer: writer.map(|(launch, parameter, _)| (launch.clone(), parameter.clone())),
            element: element.or_bytes(offset, rows.extent[0]),
        });
        self.totals.readbacks += 1;
        self.memory.give_up(step, address, rows);
        let arriving = Arriving { readback: readback.clone(), rows, is_mapping: op.result == Some(host) };
        self.memory.arriving.insert((step.site.process, address), arriving);
        readback
    }

    pub(super) fn receive(&mut self, note: &Step, data: Data) {
        let Some(Arriving { readback, rows, is_mapping }) =
            self.memory.arriving.remove(&(note.site.process, note.at(0)))
        else {
            return;
        };
        let host = readback.host;
        if data.size == rows.size() {
            self.push(Instruction::Compare(readback, data));
        }
        if !is_mapping {
            self.release(host);
        }
    }

    pub(super) fn release_ended(&mut self) {
        std::mem::take(&mut self.memory.ended).into_iter().for_each(|name| self.release(name));
    }
}

fn add_new_object(step: &Step, op: &mut Op) -> Result<()> {
    let memory = op.result.and_then(|_| step.model.objects.created(step.outcome().result)?.memory());
    let Some(memory) = memory.filter(|memory| memory.id.kind != Kind::Pipe) else { return Ok(()) };
    let is_known = memory.id.kind == Kind::Buffer || memory.image.as_ref().is_some_and(|image| image.levels <= 1);
    let window = Window::of_memory(step.site.process, memory).filter(|_| is_known);
    let window = window.context(
        "cltrace does not replay mipmaps, nor images of this format; record one launch with --capture KERNEL",
    )?;
    let has_backing = op.names().any(|name| !name.is(Kind::Context));
    if step.arg("host_ptr").is_some_and(|address| address != 0) {
        ensure!(!has_backing, "the trace is damaged: an image has both host memory and a buffer");
        op.set("host_ptr", Arg::Source(Data::unknown(window.size())));
        close_gaps(op);
    } else if !has_backing {
        op.detail = OpDetail::Blank(window);
    }
    Ok(())
}

fn close_gaps(op: &mut Op) {
    for (param, arg) in op.function.row.params.iter().zip(&mut op.args) {
        if param.name.ends_with("_pitch") && !param.name.starts_with("buffer_") {
            *arg = Arg::NULL;
        }
    }
    op.set("host_origin", Arg::sizes(&[0; 3]));
    if let Some(Arg::ImageDescription(words, _)) =
        op.args.iter_mut().find(|arg| matches!(arg, Arg::ImageDescription(..)))
    {
        words[5..7].fill(0);
    }
}
