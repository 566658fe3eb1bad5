//! The launches that `--capture` has stored, and their memory as typed arrays.

use std::rc::Rc;

use anyhow::{Context, Result};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::{Captured, CapturedArgument, Evidence};
use cltrace_schema::image::Format;

use crate::model::detail::Device;
use crate::model::kernel::Entry;
use crate::model::role::{Note, Role};
use crate::model::source::parameter::Parameter;
use crate::model::source::types::{Class, Layout, Numeric};
use crate::read::Trace;
use crate::units::Text;
use crate::walk::{Analysis, Step};

pub const BYTE: Numeric = Numeric { class: Class::Unsigned, width: 1, lanes: 1 };

pub struct Capture {
    pub entry: Rc<Entry>,
    /// Which launch of the kernel it is, from 1.
    pub nth: u64,
    /// Or why it could not be captured.
    pub launch: Result<Captured, String>,
    /// The blob of each storage afterwards. `None` when the launch failed or never ended.
    pub results: Option<Vec<u64>>,
    /// The first device of the kernel's context.
    pub device: Option<Rc<Device>>,
    thread: usize,
}

/// The memory of one argument.
pub struct Array {
    pub index: usize,
    pub name: Text,
    pub storage: usize,
    pub range: std::ops::Range<usize>,
    /// Bytes, where the type is unknown or no number.
    pub element: Numeric,
    /// In lanes, outermost first.
    pub shape: Vec<u64>,
}

#[derive(Default)]
pub struct Captures(pub Vec<Capture>);

impl Analysis for Captures {
    fn call(&mut self, _step: &Step) -> Result<()> {
        Ok(())
    }

    fn note(&mut self, step: &Step) -> Result<()> {
        let (Role::Note(Note::LaunchCaptured | Note::LaunchResults), thread) = (step.role, step.thread.number) else {
            return Ok(());
        };
        match (&*step.evidence(), step.model.kernel_of(step)) {
            ([Evidence::Capture { nth, launch }], Some(kernel)) => self.0.push(Capture {
                entry: kernel.entry.clone(),
                nth: *nth,
                launch: launch.clone(),
                results: None,
                device: step
                    .model
                    .objects
                    .get(step.at(0))
                    .and_then(|kernel| kernel.context.as_ref()?.devices.first().cloned()),
                thread,
            }),
            ([Evidence::Results(keys)], _) => {
                if let Some(capture) = self.0.iter_mut().rfind(|capture| capture.thread == thread) {
                    capture.results = Some(keys.clone());
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl Capture {
    pub fn refusal(&self) -> Option<Text> {
        self.launch.as_ref().err().map(|reason| {
            format!("launch {} of kernel \"{}\" was not captured: {reason}", self.nth, self.entry.name).into()
        })
    }

    pub fn argument_name(&self, index: usize) -> Text {
        self.entry.parameter(index).map_or_else(|| format!("arg{index}").into(), |parameter| parameter.name.clone())
    }

    pub fn arrays(&self) -> Vec<Array> {
        let Ok(launch) = &self.launch else { return Vec::new() };
        let array = |(index, argument): (usize, &CapturedArgument)| {
            let CapturedArgument::Memory { storage, origin, size } = *argument else { return None };
            let (element, outer) = match (
                launch.storages.get(storage as usize)?.image,
                self.entry.parameter(index).and_then(element_of),
            ) {
                (Some(image), _) => {
                    let rows = image.extent.into_iter().rev().skip_while(|side| *side == 1);
                    (pixel(Format { order: image.order, data_type: image.data_type }), Some(rows.collect::<Vec<_>>()))
                }
                (_, Some(numeric)) => (Some(Numeric { lanes: numeric.lanes.next_power_of_two(), ..numeric }), None),
                _ => (None, None),
            };
            let (element, outer) = element
                .filter(|element| size % (element.width * element.lanes) as u64 == 0)
                .map_or((BYTE, None), |element| (element, outer));
            let mut shape = outer.unwrap_or_else(|| vec![size / (element.width * element.lanes) as u64]);
            shape.extend((element.lanes > 1).then_some(element.lanes as u64));
            Some(Array {
                index,
                name: self.argument_name(index),
                storage: storage as usize,
                range: origin as usize..origin.checked_add(size)? as usize,
                element,
                shape,
            })
        };
        launch.arguments.iter().enumerate().filter_map(array).collect()
    }

    /// The bytes of each storage before the launch, and after it if the trace has them.
    pub fn contents(&self, trace: &Trace) -> Result<(Contents, Option<Contents>)> {
        let total = std::cell::Cell::new(0);
        let load = |key: u64| {
            let blob = trace.blob(key).context("the trace has lost the launch's memory")?;
            total.set(total.get() + blob.len());
            anyhow::ensure!(total.get() <= MAX_BYTES, "the launch has over {} GiB of memory", MAX_BYTES >> 30);
            Ok(blob.to_vec())
        };
        let before = self
            .launch
            .iter()
            .flat_map(|launch| &launch.storages)
            .map(|storage| load(storage.key))
            .collect::<Result<Vec<_>>>()?;
        let after =
            self.results.as_ref().map(|keys| keys.iter().copied().map(load).collect::<Result<Vec<_>>>()).transpose()?;
        let fits = |storages: &Contents| {
            self.arrays()
                .iter()
                .all(|array| storages.get(array.storage).is_some_and(|bytes| bytes.get(array.range.clone()).is_some()))
        };
        anyhow::ensure!(
            fits(&before) && after.as_ref().is_none_or(fits),
            "the launch's memory is smaller than its arguments"
        );
        Ok((before, after))
    }
}

/// The most memory that is loaded for one launch, before and after together.
const MAX_BYTES: usize = 16 << 30;

/// The bytes of each storage.
pub type Contents = Vec<Vec<u8>>;

/// The numbers that a parameter points to.
pub fn element_of(parameter: &Parameter) -> Option<Numeric> {
    if let Layout::Numeric(numeric) = parameter.layout? { Some(numeric) } else { None }
}

pub fn pixel(format: Format) -> Option<Numeric> {
    let class = match format.data_type {
        CL_FLOAT | CL_HALF_FLOAT => Class::Float,
        CL_SNORM_INT8 | CL_SNORM_INT16 | CL_SIGNED_INT8 | CL_SIGNED_INT16 | CL_SIGNED_INT32 => Class::Signed,
        _ => Class::Unsigned,
    };
    let (size, channels) = (format.size()? as usize, format.channels()? as usize);
    let lanes = if size % channels == 0 && format.data_type != CL_UNORM_INT_101010_2 { channels } else { 1 };
    Some(Numeric { class, width: size / lanes, lanes })
}
