//! Finds the launches that make a NaN out of arguments that hold none.
//!
//! The tracer does not know the type of a parameter, so it counts NaNs in each format, and the type chooses here.

use cltrace_schema::format::bytes::word;

use super::launches::{SanitizedLaunch, UncheckedLaunches};
use crate::analyse::findings::finding::Draft;
use crate::analyse::findings::rules::cause;
use crate::model::access;
use crate::model::source::types::{Class, Layout, Numeric};
use crate::units::counted;
use crate::walk::Step;

/// The bytes of a `half`, a `float` and a `double`, in the order of the counts.
const WIDTHS: [usize; 3] = [2, 4, 8];

#[derive(Clone)]
pub struct NanCounts {
    allocation: u64,
    parameter: usize,
    before: [u64; 3],
    after: [u64; 3],
    first: [u64; 3],
}

enum Elements {
    /// With the index of its format in the counts.
    Float(Numeric, usize),
    Integer,
    Unknown,
}

impl NanCounts {
    pub fn of(note: &Step) -> Option<NanCounts> {
        let counts = |name| Vec::from_iter(note.bytes(name)?.chunks_exact(4).map(word)).try_into().ok();
        let (allocation, parameter) = (note.at(2), note.at(3) as usize);
        Some(NanCounts {
            allocation,
            parameter,
            before: counts("before")?,
            after: counts("after")?,
            first: counts("first")?,
        })
    }
}

pub fn inputs_of(launch: &Step) -> Vec<usize> {
    let accesses = access::of(launch, launch.role, launch.model);
    accesses.iter().filter(|it| !it.is_write() && it.mode.is_input).filter_map(|it| it.parameter).collect()
}

fn elements_of(launch: &SanitizedLaunch, parameter: usize) -> Elements {
    match launch.parameter(parameter).and_then(|parameter| parameter.layout) {
        Some(Layout::Numeric(numeric)) if numeric.class == Class::Float => WIDTHS
            .iter()
            .position(|width| *width == numeric.width)
            .map_or(Elements::Unknown, |at| Elements::Float(numeric, at)),
        Some(Layout::Numeric(_)) => Elements::Integer,
        _ => Elements::Unknown,
    }
}

fn has_nan_by_value(launch: &SanitizedLaunch) -> bool {
    let count = launch.call.kernel.as_ref().map_or(0, |kernel| kernel.arguments.len());
    (0..count).any(|index| {
        let (Some(bytes), Elements::Float(numeric, _)) =
            (launch.argument(index).and_then(|it| it.bytes()), elements_of(launch, index))
        else {
            return false;
        };
        bytes.chunks_exact(numeric.width).take(numeric.lanes).map(word).any(|bits| match numeric.width {
            2 => half::f16::from_bits(bits as u16).is_nan(),
            4 => f32::from_bits(bits as u32).is_nan(),
            _ => f64::from_bits(bits).is_nan(),
        })
    })
}

/// An error says why the launch cannot be judged.
pub fn first_made_by(
    launch: &SanitizedLaunch,
    launches: &UncheckedLaunches,
    note: &Step,
) -> Result<Option<Draft>, &'static str> {
    let (mut made, mut had_nan, mut has_old_nan, mut is_unclear) = (None, false, false, false);
    for counts in &launch.nans {
        // What lay in an output before does not matter. Nothing is known of an indirect pointer.
        let is_input = launch.call.inputs.contains(&counts.parameter) || launch.parameter(counts.parameter).is_none();
        match elements_of(launch, counts.parameter) {
            Elements::Float(numeric, at) => {
                let (before, after) = (counts.before[at], counts.after[at]);
                // A vector of three has a fourth lane, whose contents are undefined.
                let is_padding = numeric.lanes == 3 && counts.first[at] % 4 == 3;
                had_nan |= is_input && before > 0;
                has_old_nan |= before > 0 && after > 0;
                is_unclear |= after > 0 && is_padding;
                made = made.or((after > before && !is_padding).then_some((counts, numeric, at)));
            }
            Elements::Integer => {}
            // Nearly any data looks as if it held a `half` that is a NaN.
            Elements::Unknown => {
                had_nan |= is_input && counts.before[1..] != [0, 0];
                is_unclear |= counts.after[1..] != [0, 0];
            }
        }
    }
    let (counts, numeric, at) = match made {
        Some(made) if !had_nan && !has_nan_by_value(launch) => made,
        None if is_unclear => return Err("for NaNs in structs, vectors of three, or parameters of unknown type"),
        None if !has_old_nan => return Ok(None),
        _ => return Err("for new NaNs in launches whose arguments held one already"),
    };
    let (suspects, parameter) = (launches.suspects(note, counts.allocation), launch.parameter_label(counts.parameter));
    let summary = match suspects.culprit() {
        Some(_) => format!("{} makes a NaN in {parameter}", launch.kernel_label()),
        None => "a kernel makes a NaN".to_owned(),
    };
    let index = counts.first[at] / numeric.lanes.next_power_of_two() as u64;
    let now = match counts.before[at] {
        0 => format!("{}, the first at index {index}", counted(counts.after[at], "NaN")),
        before => format!("{} more", counts.after[at] - before),
    };
    let cause = cause!(0, "the buffers that it reads held no NaN, and then {parameter} holds {now}")
        .help("look for 0/0, inf - inf, 0 * inf, or sqrt, log or pow of a negative number");
    // Oclgrind has nothing to say about a NaN.
    Ok(Some(Draft { suspect: None, ..suspects.draft("first_nan", summary, cause) }))
}
