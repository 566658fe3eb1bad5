//! The bytes of a kernel argument, without its padding and without the addresses in it.

use std::ops::Range;

use cltrace_schema::format::bytes::word;
use rustc_hash::FxHashMap;

use crate::model::Model;
use crate::model::kernel::Entry;
use crate::model::source::parameter::Takes;
use crate::model::source::types::{Layout, Numeric};

/// What an argument's type says of its bytes.
#[derive(Clone)]
pub struct ArgumentFormat {
    /// These hold whatever was in memory.
    pub padding: Vec<Range<usize>>,
    pub may_hold_pointers: bool,
}

/// By the hash of the kernel's name, the argument's index and its size.
pub type ArgumentFormats = FxHashMap<(u64, usize, usize), ArgumentFormat>;

#[inline]
pub fn is_scalar(kernel: &Entry, index: usize) -> bool {
    let layout = kernel
        .parameter(index)
        .filter(|parameter| parameter.takes == Takes::Value)
        .and_then(|parameter| parameter.layout.as_ref());
    matches!(layout, Some(Layout::Numeric(Numeric { lanes: 1, .. })))
}

/// `None` unless the parameter's layout is known, and has `size` bytes.
pub fn format(kernel: &Entry, index: usize, size: usize) -> Option<ArgumentFormat> {
    let parameter = kernel.parameter(index).filter(|parameter| parameter.takes == Takes::Value)?;
    let layout = parameter.layout.filter(|layout| layout.size() == size as u64)?;
    Some(match layout {
        Layout::Numeric(Numeric { lanes: 1, .. }) => ArgumentFormat { padding: Vec::new(), may_hold_pointers: false },
        Layout::Numeric(_) => ArgumentFormat { padding: layout.padding()?, may_hold_pointers: false },
        Layout::Compound { alignment, .. } => {
            ArgumentFormat { padding: layout.padding()?, may_hold_pointers: alignment >= 8 }
        }
    })
}

/// Whether a number lies where Linux puts a process's heap, libraries and stacks, on x86-64 or on ARM.
pub fn looks_like_address(number: u64) -> bool {
    matches!(number >> 40, 0x55..=0x7f | 0xaa | 0xab | 0xfe | 0xff)
}

/// Sets the padding and the addresses in `bytes` to zero, and gives each address to `found`. In a type that cannot
/// hold a pointer, only a handle or a number that leads into an allocation is an address.
pub fn clear_incidental(bytes: &mut [u8], format: Option<&ArgumentFormat>, model: &Model, mut found: impl FnMut(u64)) {
    for range in format.into_iter().flat_map(|format| &format.padding) {
        bytes.get_mut(range.clone()).unwrap_or_default().fill(0);
    }
    for chunk in bytes.chunks_exact_mut(8) {
        let number = word(chunk);
        if number != 0
            && (model.objects.passed_as(chunk).is_some()
                || model.allocation_at(number).is_some()
                || format.is_none_or(|format| format.may_hold_pointers) && looks_like_address(number))
        {
            found(number);
            chunk.fill(0);
        }
    }
}
