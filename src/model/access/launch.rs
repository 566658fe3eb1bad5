//! What a launch reads and writes: its kernel's use of each parameter, applied to its arguments.

use cltrace_schema::api::Kind;
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;

use super::{Access, Accesses, Certainty, Mode, Overrun, Target, TargetKind, to_pixels};
use crate::model::Model;
use crate::model::command::NdRange;
use crate::model::kernel::{Argument, Kernel};
use crate::model::memory::Memory;
use crate::model::region::Region;
use crate::model::source::usage::{Extent, LaunchValues, ParameterUse};
use crate::read::Call;

/// A launch, as the evaluation of its kernel's indices sees it.
struct Values<'a> {
    kernel: &'a Kernel,
    model: &'a Model,
    range: NdRange,
    offset: [u64; 3],
}

pub fn add(call: &Call, model: &Model, accesses: &mut Accesses) {
    let Some(kernel) = model.kernel_of(call) else { return };
    let range = NdRange::of(call);
    let offsets = if let Cell::Bytes(bytes) = call.cell(3) { bytes } else { &[] };
    let offsets = if call.args.len() > 5 { offsets.as_chunks::<8>().0 } else { &[] };
    let offset = std::array::from_fn(|axis| offsets.get(axis).map_or(0, |bytes| word(bytes)));
    // A launch over no work-items does nothing.
    if range.global.used().len() < call.at(2).max(1) as usize && call.args.len() > 5 || range.global.items() == Some(0)
    {
        return;
    }
    let values = Values { kernel, model, range, offset };
    for used in kernel.entry.usage().of_launch(&values).iter() {
        accesses.extend(values.access(used).map(|access| Access { parameter: Some(used.parameter), ..access }));
    }
    if !model.allocations.is_empty() {
        values.add_pointers_in_values(accesses);
    }
}

impl Values<'_> {
    fn memory(&self, parameter: usize) -> Option<&Memory> {
        let Argument::Object { address, id, .. } = self.kernel.arguments.get(parameter)? else { return None };
        self.model.objects.get(*address)?.memory().filter(|memory| memory.id == *id && id.kind != Kind::Pipe)
    }

    fn access(&self, used: &ParameterUse) -> Option<Access> {
        let (target, base) = match self.kernel.arguments.get(used.parameter)? {
            Argument::Pointer(address @ 1..) => (Target::of_pointer(*address, self.model), *address),
            _ => {
                let target = Target::of_memory(self.memory(used.parameter)?);
                (target.clone(), target.bounds.start)
            }
        };
        let forbids = if used.mode.is_write { CL_MEM_READ_ONLY } else { CL_MEM_WRITE_ONLY };
        match (target.kind, &used.extent) {
            (TargetKind::Host, _) => {
                Access::new(target, Region::of(base..base.saturating_add(1))?, used.mode, used.certainty)
            }
            (TargetKind::Object(_, flags), _) if flags & forbids != 0 && used.certainty == Certainty::Assumed => None,
            (_, Extent::Unknown) => Access::anywhere(target, used.mode, used.certainty),
            (_, Extent::Pixels { origin, size }) => {
                let memory = self.memory(used.parameter)?;
                // A sampler can make a read outside the image legal, but a write there is undefined.
                let image = memory.image.as_ref().filter(|_| used.mode.is_write && used.certainty == Certainty::Exact);
                let overrun = image.and_then(|image| {
                    let (ends, extent) =
                        ([0, 1, 2].map(|axis| origin[axis].saturating_add(size[axis])), image.extent());
                    let axis = (0..3).find(|axis| (1..ends[*axis]).contains(&extent[*axis]))?;
                    Some(Overrun::Pixels { end: ends[axis], size: extent[axis], axis: axis as u8 })
                });
                Some(Access { overrun, ..to_pixels(memory, Some((*origin, *size)), used.mode, used.certainty)? })
            }
            (_, Extent::Bytes { start, shape }) => {
                let first = start.checked_add_unsigned(base - target.bounds.start)?;
                let reach = first..first.checked_add_unsigned(shape.end())?;
                let is_outside = target.size().is_some_and(|size| reach.start < 0 || reach.end as u64 > size);
                let overrun = Overrun::Bytes { start: reach.start, end: reach.end };
                let overrun = (is_outside && used.certainty == Certainty::Exact).then_some(overrun);
                let region = base.checked_add_signed(*start).and_then(|start| shape.moved_to(start));
                let inside = region.and_then(|region| Access::new(target.clone(), region, used.mode, used.certainty));
                let access =
                    inside.or_else(|| Access::anywhere(target, used.mode, used.certainty.min(Certainty::Possible)));
                Some(Access { overrun, ..access? })
            }
        }
    }

    /// A struct or an integer that is passed by value may hold a pointer to shared memory.
    fn add_pointers_in_values(&self, accesses: &mut Accesses) {
        for (index, argument) in self.kernel.arguments.iter().enumerate() {
            let words = argument.bytes().unwrap_or_default().chunks_exact(8).map(word);
            let targets = words.map(|address| Target::of_pointer(address, self.model));
            for target in targets.filter(|target| target.kind == TargetKind::Allocation) {
                let both =
                    [Mode::READ, Mode::WRITE].map(|mode| Access::anywhere(target.clone(), mode, Certainty::Assumed));
                accesses.extend(both.into_iter().flatten().map(|access| Access { parameter: Some(index), ..access }));
            }
        }
    }
}

impl LaunchValues for Values<'_> {
    fn range(&self) -> (NdRange, [u64; 3]) {
        (self.range, self.offset)
    }

    fn bytes(&self, parameter: usize) -> Option<&[u8]> {
        self.kernel.arguments.get(parameter)?.bytes()
    }

    fn image_extent(&self, parameter: usize) -> Option<[u64; 3]> {
        Some(self.memory(parameter)?.image.as_ref()?.extent())
    }
}
