//! A kernel's parameters, as the driver describes them or as the source declares them.

use std::fmt::{self, Display};

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Answers;

use super::types::{Element, ImageAccess, Layout, Space, Type, TypeShape};
use crate::units::Text;

#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub name: Text,
    /// Without qualifiers, as in `float*`.
    pub type_name: Text,
    pub takes: Takes,
    /// That of the value or, for a pointer, of what it points to.
    pub layout: Option<Layout>,
    /// It is known to point to `const`.
    pub is_const: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Global,
    Constant,
    Local,
    Image {
        reads: bool,
        writes: bool,
    },
    Pipe,
    Sampler,
    Queue,
    Value,
    /// Neither the driver nor the source makes it certain.
    Unknown,
}

impl Parameter {
    pub(super) fn new(name: &str, type_name: &str, ty: &Type, layout: Option<Layout>) -> Parameter {
        let takes = match (ty.shape, &ty.element, ty.space) {
            (TypeShape::Single, Element::Image, _) => Takes::Image {
                reads: ty.access != Some(ImageAccess::WriteOnly),
                writes: matches!(ty.access, Some(ImageAccess::WriteOnly | ImageAccess::ReadWrite)),
            },
            (TypeShape::Single, Element::Pipe, _) => Takes::Pipe,
            (TypeShape::Single, Element::Sampler, _) => Takes::Sampler,
            (TypeShape::Single, Element::Queue, _) => Takes::Queue,
            (TypeShape::Single, Element::Data(_) | Element::Tagged(_), None | Some(Space::Private))
                if ty.access.is_none() =>
            {
                Takes::Value
            }
            (TypeShape::Single, ..) => Takes::Unknown,
            (.., Some(Space::Global)) => Takes::Global,
            (.., Some(Space::Constant)) => Takes::Constant,
            (.., Some(Space::Local)) => Takes::Local,
            _ => Takes::Unknown,
        };
        let layout = layout.filter(|_| takes != Takes::Unknown);
        Parameter { name: name.into(), type_name: type_name.into(), takes, layout, is_const: false }
    }

    /// What the answers of `clGetKernelArgInfo` prove. A type's name may be that of a `typedef` for anything.
    fn described_by(answers: &Answers) -> Option<Parameter> {
        let name = answers.text(CL_KERNEL_ARG_NAME).filter(|name| !name.is_empty())?;
        let type_name = answers.text(CL_KERNEL_ARG_TYPE_NAME)?;
        let answer = |query| answers.number(query).map(|number| number as u32);
        let space = match answer(CL_KERNEL_ARG_ADDRESS_QUALIFIER) {
            Some(CL_KERNEL_ARG_ADDRESS_GLOBAL) => Some(Space::Global),
            Some(CL_KERNEL_ARG_ADDRESS_CONSTANT) => Some(Space::Constant),
            Some(CL_KERNEL_ARG_ADDRESS_LOCAL) => Some(Space::Local),
            _ => None,
        };
        let access = match answer(CL_KERNEL_ARG_ACCESS_QUALIFIER) {
            Some(CL_KERNEL_ARG_ACCESS_READ_ONLY) => Some(ImageAccess::ReadOnly),
            Some(CL_KERNEL_ARG_ACCESS_WRITE_ONLY) => Some(ImageAccess::WriteOnly),
            Some(CL_KERNEL_ARG_ACCESS_READ_WRITE) => Some(ImageAccess::ReadWrite),
            _ => None,
        };
        let pointee = type_name.trim_end().strip_suffix('*');
        let element = match Element::built_in(pointee.unwrap_or(&type_name).trim(), None) {
            None if type_name.starts_with("struct ") || type_name.starts_with("union ") => Element::Data(None),
            // In older versions of OpenCL C, a program may give these names to its own types.
            Some(Element::Queue) => Element::Unknown,
            Some(Element::Image) if access.is_none() => Element::Unknown,
            element => element.unwrap_or_default(),
        };
        // Besides pointers, only images and pipes have an address space, and those have an access qualifier too.
        let has_no_access = answer(CL_KERNEL_ARG_ACCESS_QUALIFIER) == Some(CL_KERNEL_ARG_ACCESS_NONE);
        let is_pointer = pointee.is_some() || element == Element::Unknown && space.is_some() && has_no_access;
        let layout = if let Element::Data(layout) = element { layout } else { None };
        let shape = if is_pointer { TypeShape::Pointer } else { TypeShape::Single };
        let is_const =
            answers.number(CL_KERNEL_ARG_TYPE_QUALIFIER).is_some_and(|bits| bits & CL_KERNEL_ARG_TYPE_CONST != 0);
        let ty = Type { element, shape, space, access, alignment: None };
        Some(Parameter { is_const, ..Parameter::new(&name, &type_name, &ty, layout) })
    }

    /// Whether the source may tell more than the driver has.
    fn has_gaps(&self) -> bool {
        self.layout.is_none()
            && !matches!(self.takes, Takes::Image { .. } | Takes::Sampler)
            && &*self.type_name != "void*"
    }

    /// Fills the driver's gaps from the source's declaration, unless the two contradict each other.
    fn complete(&mut self, declared: &Parameter) {
        let unspaced = |parameter: &Parameter| parameter.type_name.replace(' ', "");
        let is_same_type = unspaced(self) == unspaced(declared) || declared.takes == Takes::Pipe;
        if self.has_gaps() && is_same_type && [Takes::Unknown, declared.takes].contains(&self.takes) {
            (self.takes, self.layout) = (declared.takes, declared.layout);
        }
    }

    /// Whether its argument is certainly the handle of an object, or NULL.
    pub fn takes_handle(&self) -> bool {
        !matches!(self.takes, Takes::Local | Takes::Value | Takes::Unknown)
    }

    pub fn is_local(&self) -> bool {
        self.takes == Takes::Local
    }

    /// What `arg_size` must be.
    pub fn size(&self) -> Option<u64> {
        match self.takes {
            Takes::Value => self.layout.map(Layout::size),
            Takes::Local | Takes::Unknown => None,
            _ => Some(8),
        }
    }
}

impl Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let space = match self.takes {
            Takes::Global => "__global ",
            Takes::Constant => "__constant ",
            Takes::Local => "__local ",
            _ => "",
        };
        write!(f, "{space}{} {}", self.type_name, self.name)
    }
}

/// `None` unless the driver describes all `count` of them, or the source declares them.
/// `declared` reads the source, and is called only if that may tell something.
pub fn of_kernel(
    count: usize,
    described: &[Answers],
    declared: impl FnOnce() -> Option<Vec<Parameter>>,
) -> Option<Vec<Parameter>> {
    let described: Option<Vec<_>> = described.iter().map(Parameter::described_by).collect();
    let Some(mut parameters) = described.filter(|all| all.len() == count) else {
        return declared();
    };
    if parameters.iter().any(Parameter::has_gaps) {
        for (parameter, declared) in parameters.iter_mut().zip(declared().unwrap_or_default()) {
            parameter.complete(&declared);
        }
    }
    Some(parameters)
}
