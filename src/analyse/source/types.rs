//! The sizes of OpenCL C's types.

use std::cell::Cell;
use std::rc::Rc;

use super::SourceFile;
use super::declarations::{Declared, Definition};

/// A scalar or vector type, such as `float4`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Numeric {
    pub class: Class,
    /// The bytes of one lane.
    pub width: usize,
    pub lanes: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Class {
    Signed,
    Unsigned,
    Float,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Layout {
    Numeric(Numeric),
    Compound { size: u64, alignment: u64 },
    Pointer,
}

impl Numeric {
    pub fn parse(name: &str) -> Option<Numeric> {
        let scalar = name.trim_end_matches(|character: char| character.is_ascii_digit());
        let lanes = if scalar == name {
            1
        } else {
            name[scalar.len()..].parse().ok().filter(|lanes| [2, 3, 4, 8, 16].contains(lanes))?
        };
        let (class, width) = match scalar {
            "char" | "signed char" => (Class::Signed, 1),
            "uchar" | "unsigned char" => (Class::Unsigned, 1),
            "short" | "short int" => (Class::Signed, 2),
            "ushort" | "unsigned short" | "unsigned short int" => (Class::Unsigned, 2),
            "int" | "signed int" => (Class::Signed, 4),
            "uint" | "unsigned int" | "unsigned" => (Class::Unsigned, 4),
            "long" | "long int" => (Class::Signed, 8),
            "ulong" | "unsigned long" | "unsigned long int" => (Class::Unsigned, 8),
            "half" => (Class::Float, 2),
            "float" => (Class::Float, 4),
            "double" => (Class::Float, 8),
            _ => return None,
        };
        Some(Numeric { class, width, lanes })
    }

    /// Three lanes take the room of four.
    pub fn size(self) -> u64 {
        (self.width * self.lanes.next_power_of_two()) as u64
    }
}

impl Layout {
    pub fn size(self) -> u64 {
        self.size_and_alignment().0
    }

    fn size_and_alignment(self) -> (u64, u64) {
        match self {
            Layout::Numeric(numeric) => (numeric.size(), numeric.size()),
            Layout::Compound { size, alignment } => (size, alignment),
            Layout::Pointer => (8, 8),
        }
    }
}

/// Finds a type's layout where the source leaves no doubt about it.
pub struct Resolver<'a> {
    files: &'a [&'a Rc<SourceFile>],
    options: &'a str,
    /// Definitions can refer to each other in a circle.
    steps_left: Cell<u32>,
}

impl<'a> Resolver<'a> {
    pub fn new(files: &'a [&'a Rc<SourceFile>], options: &'a str) -> Resolver<'a> {
        Resolver { files, options, steps_left: Cell::new(2000) }
    }

    pub fn layout(&self, name: &str) -> Option<Layout> {
        self.steps_left.set(self.steps_left.get().checked_sub(1)?);
        // Programs redefine even `float`, to choose their precision.
        let mut defines =
            self.options.split("-D").skip(1).filter_map(|define| define.trim_start().split(['=', ' ']).next());
        if defines.any(|define| define == name) || self.files.iter().any(|file| file.declarations().has_macro(name)) {
            return None;
        }
        if let Some(numeric) = Numeric::parse(name) {
            return Some(Layout::Numeric(numeric));
        }
        let mut definitions = self.files.iter().flat_map(|file| file.declarations().of_type(name));
        match definitions.next() {
            None => None,
            Some(first) if definitions.any(|other| other != first) => None,
            Some(Definition::Opaque) => None,
            Some(Definition::Alias(alias)) if alias.is_pointer => Some(Layout::Pointer),
            Some(Definition::Alias(alias)) if alias.count == Some(1) => self.layout(&alias.base),
            Some(Definition::Alias(array)) => self.structure(std::slice::from_ref(array)),
            Some(Definition::Struct(fields)) => self.structure(fields),
        }
    }

    fn structure(&self, fields: &[Declared]) -> Option<Layout> {
        let (mut size, mut alignment) = (0u64, 1);
        for field in fields {
            // A pointer's size is the device's.
            let layout = self.layout(&field.base).filter(|layout| !field.is_pointer && *layout != Layout::Pointer)?;
            let (own_size, own_alignment) = layout.size_and_alignment();
            size = size.checked_next_multiple_of(own_alignment)?.checked_add(own_size.checked_mul(field.count?)?)?;
            alignment = own_alignment.max(alignment);
        }
        Some(Layout::Compound { size: size.checked_next_multiple_of(alignment)?, alignment })
    }
}
