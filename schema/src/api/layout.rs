//! Where the data behind a pointer parameter ends, and how a call record stores it.
//! The shim's build script prints these types with `{:?}` to make its constants.

use super::{Element, Length, Param, Shape};

/// How far a pointee reaches. A `u8` is the index of another parameter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Fixed(u8),
    Counted(u8),
    /// The driver filled the lesser of `capacity` and `*count`, an integer of `count_size` bytes.
    Filled {
        capacity: u8,
        count: u8,
        count_size: u8,
    },
    String,
    Properties,
    Texts {
        count: u8,
        lengths: Option<u8>,
    },
}

/// When a pointee may be read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// An input at any time and an output after success. After success the driver has vouched for it.
    Plain,
    /// The driver may have read less than the whole, so success proves nothing.
    Careful,
    /// An output that a failing call fills too.
    Always,
}

/// Where a long pointee goes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StoredIn {
    /// In the call's record.
    Record,
    /// In a blob, which is stored once however often it is passed.
    Blob,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Pointee {
    pub param: u8,
    pub out: bool,
    pub extent: Extent,
    pub element_size: u8,
    pub reading: Reading,
    pub storage: StoredIn,
    /// Up to this many 64-bit words of it are stored as changes since the site's last call.
    pub words: u8,
    /// The index of its head among an exit's fields. Its words follow.
    pub field: u8,
    /// An output of the same type. A program may point both at one variable, and the driver then
    /// overwrites this input.
    pub alias: Option<u8>,
}

impl Pointee {
    pub(super) fn of(params: &[Param], index: usize, reading: Reading, field: usize) -> Option<Pointee> {
        let Param { ty, out, .. } = params[index];
        let extent = match (ty.shape, ty.element) {
            (Shape::Value | Shape::ErrorCode | Shape::Array(Length::Open), _) => return None,
            (Shape::One, _) => Extent::Fixed(1),
            (Shape::String, _) => Extent::String,
            (Shape::Properties(_), _) => Extent::Properties,
            (Shape::Array(Length::Fixed(count)), _) => Extent::Fixed(count),
            (Shape::Array(Length::Counted(count)), Element::Text) => Extent::Texts { count, lengths: None },
            (Shape::Array(Length::Counted(count)), _) => Extent::Counted(count),
            (Shape::Array(Length::Paired(count, lengths)), Element::Text) => {
                Extent::Texts { count, lengths: Some(lengths) }
            }
            (Shape::Array(Length::Paired(capacity, count)), _) => {
                Extent::Filled { capacity, count, count_size: params[count as usize].ty.element.size() as u8 }
            }
        };
        let words = match (ty.element, ty.shape) {
            (Element::Size, Shape::Array(_)) => 3,
            (Element::KernelArg, _) => 2,
            (Element::Info, _) => 8,
            _ => 1,
        };
        let repeats =
            ty.shape == Shape::String || matches!(ty.element, Element::Info | Element::Blob | Element::ImageFormat);
        let alias = params.iter().position(|other| !out && other.out && other.ty.element == ty.element);
        Some(Pointee {
            param: index as u8,
            out,
            extent,
            element_size: ty.element.size() as u8,
            reading,
            storage: if repeats { StoredIn::Blob } else { StoredIn::Record },
            words,
            field: field as u8,
            alias: alias.map(|index| index as u8),
        })
    }
}
