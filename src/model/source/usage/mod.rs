//! How a kernel uses the memory behind each of its parameters.
//!
//! A kernel's body is read once, into a list of [`AccessSite`]s: each a read or a write, with its index and its condition as
//! expressions of the work-item's ids and the arguments. A launch then puts its values into those. Whatever cannot be
//! followed counts as a possible use of all that the parameter points to.

mod calls;
mod domain;
mod expr;
mod expressions;
mod linear;
mod loops;
mod reader;
mod statements;
#[cfg(test)]
mod tests;
mod values;

use std::cell::RefCell;
use std::rc::Rc;

use domain::Domain;
use expr::Expr;
pub(super) use reader::{Function, Functions, read_kernels};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::parameter::{Parameter, Takes};
use crate::model::command::NdRange;
use crate::model::region::Region;

/// For each kernel, the uses of this many different launches are kept.
const MAX_CACHED: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Certainty {
    /// Nothing shows it, and nothing rules it out.
    Assumed,
    /// The code is there, but may not run.
    Possible,
    /// At least one of the bytes is used.
    Somewhere,
    /// Each of the bytes is used.
    Exact,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode {
    pub is_write: bool,
    pub is_atomic: bool,
    /// It is a read of what was there before the command, and not of what the command itself has written.
    pub is_input: bool,
}

/// What one launch does with one parameter.
#[derive(Debug, Clone, PartialEq)]
pub struct ParameterUse {
    pub parameter: usize,
    pub mode: Mode,
    pub certainty: Certainty,
    pub extent: Extent,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Extent {
    Unknown,
    /// A `shape` that begins at 0, moved by `start` bytes from the pointer.
    Bytes {
        start: i64,
        shape: Region,
    },
    Pixels {
        origin: [u64; 3],
        size: [u64; 3],
    },
}

pub trait LaunchValues {
    /// The work sizes, and the global offset.
    fn range(&self) -> (NdRange, [u64; 3]);
    fn bytes(&self, parameter: usize) -> Option<&[u8]>;
    fn image_extent(&self, parameter: usize) -> Option<[u64; 3]>;
}

/// A read or a write in a kernel's text.
#[derive(Clone)]
struct AccessSite {
    parameter: usize,
    mode: Mode,
    place: Place,
    /// It runs for the work-items, and in the iterations, for which this holds.
    condition: Expr,
    is_in_loop: bool,
}

#[derive(Clone)]
enum Place {
    Unknown,
    Bytes { offset: Expr, size: u64 },
    Pixel(Vec<Expr>),
}

/// The values of a launch that decide its uses.
type LaunchKey = SmallVec<[u64; 16]>;

#[derive(Default)]
pub struct Usage {
    /// It is from the kernel's body, and not only from the qualifiers of its parameters.
    pub is_from_body: bool,
    /// In the order of the text.
    sites: Vec<AccessSite>,
    /// The uses of pointers that could not be followed.
    assumed: Vec<ParameterUse>,
    /// The parameters whose values the sites depend on.
    inputs: Vec<usize>,
    launches: RefCell<FxHashMap<LaunchKey, Rc<[ParameterUse]>>>,
}

impl Certainty {
    /// For a use whose bytes may be only some of those in its region.
    pub fn unless_vague(self, is_exact: bool) -> Certainty {
        if is_exact { self } else { self.min(Certainty::Somewhere) }
    }
}

impl Mode {
    pub const READ: Mode = Mode { is_write: false, is_atomic: false, is_input: true };
    pub const WRITE: Mode = Mode { is_write: true, is_atomic: false, is_input: false };
}

impl ParameterUse {
    fn assumed(parameter: usize, mode: Mode) -> ParameterUse {
        ParameterUse { parameter, mode, certainty: Certainty::Assumed, extent: Extent::Unknown }
    }

    fn may_overlap(&self, other: &ParameterUse) -> bool {
        let are_apart = |start: i64, shape: &Region, other: i64| start.saturating_add_unsigned(shape.end()) <= other;
        self.parameter == other.parameter
            && match (&self.extent, &other.extent) {
                (Extent::Bytes { start: a, shape: of_a }, Extent::Bytes { start: b, shape: of_b }) => {
                    !are_apart(*a, of_a, *b) && !are_apart(*b, of_b, *a)
                }
                _ => true,
            }
    }
}

impl Usage {
    /// All that the qualifiers of its parameters allow, for a kernel whose body is unknown.
    pub fn of_signature(count: usize, parameters: Option<&[Parameter]>) -> Usage {
        let of_parameter = |index: usize| {
            let (reads, writes) =
                parameters.and_then(|all| all.get(index)).map_or((true, true), |parameter| match parameter.takes {
                    Takes::Image { reads, writes } => (reads, writes),
                    Takes::Global | Takes::Unknown => (true, !parameter.is_const),
                    Takes::Constant => (true, false),
                    _ => (false, false),
                });
            let modes = reads.then_some(Mode::READ).into_iter().chain(writes.then_some(Mode::WRITE));
            modes.map(move |mode| ParameterUse::assumed(index, mode))
        };
        Usage { assumed: (0..count).flat_map(of_parameter).collect(), ..Usage::default() }
    }

    fn new(sites: Vec<AccessSite>, assumed: Vec<ParameterUse>, parameters: usize) -> Usage {
        let is_input =
            |index: &usize| sites.iter().flat_map(AccessSite::expressions).any(|expr| expr.may_use_argument(*index));
        let inputs = (0..parameters).filter(is_input).collect();
        Usage { is_from_body: true, inputs, sites, assumed, launches: RefCell::default() }
    }

    pub fn has_atomics(&self) -> bool {
        self.sites.iter().any(|site| site.mode.is_atomic)
    }

    pub fn of_launch(&self, values: &impl LaunchValues) -> Rc<[ParameterUse]> {
        let mut key = LaunchKey::new();
        if !self.sites.is_empty() {
            let (range, offset) = values.range();
            for numbers in [range.global.used(), range.local.used(), &offset] {
                key.push(numbers.len() as u64);
                key.extend_from_slice(numbers);
            }
        }
        for input in &self.inputs {
            let number = |bytes: &[u8]| [bytes.len() as u64, cltrace_schema::format::bytes::word(bytes), 0];
            key.extend(values.bytes(*input).map(number).or_else(|| values.image_extent(*input)).unwrap_or_default());
        }
        let mut launches = self.launches.borrow_mut();
        if let Some(uses) = launches.get(&key) {
            return uses.clone();
        }
        if launches.len() >= MAX_CACHED {
            launches.clear();
        }
        launches.entry(key).or_insert(self.evaluate(values).into()).clone()
    }

    fn evaluate(&self, values: &impl LaunchValues) -> Vec<ParameterUse> {
        let found = Domain::uses(&self.sites, values);
        let mut uses = self.assumed.clone();
        for (index, (site, used)) in found.iter().enumerate() {
            // A later write of an earlier iteration comes first, unless it always follows this read of the same bytes.
            let is_earlier = |(at, (other, write)): &(usize, &(&AccessSite, ParameterUse))| {
                let follows = other.condition.is_same(&site.condition) && write.extent == used.extent;
                *at < index || site.is_in_loop && other.is_in_loop && !follows
            };
            let earlier = found.iter().enumerate().filter(is_earlier).map(|(_, (_, other))| other).chain(&self.assumed);
            let is_input = used.mode.is_input && !earlier.filter(|it| it.mode.is_write).any(|it| it.may_overlap(used));
            let used = ParameterUse { mode: Mode { is_input, ..used.mode }, ..used.clone() };
            if !uses.contains(&used) {
                uses.push(used);
            }
        }
        uses
    }
}

impl AccessSite {
    fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let own = match &self.place {
            Place::Unknown => &[],
            Place::Bytes { offset, .. } => std::slice::from_ref(offset),
            Place::Pixel(coordinates) => &coordinates[..],
        };
        own.iter().chain([&self.condition])
    }
}
