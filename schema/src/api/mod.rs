//! The API table: one row for each OpenCL function, saying what each parameter means.
//! Wrappers, the encoder, the decoder and the printer all derive from it.

pub mod layout;
mod parse;
mod table;
mod types;

pub use parse::{NotationError, parse_type};
pub use table::{Row, notes, rows};
pub use types::{Effect, Element, Kind, Length, Returns, Shape, Type};

/// The most parameters that a row may have.
pub const MAX_PARAMS: usize = 16;
/// The most parameters of one row whose pointees are recorded.
pub const MAX_POINTEES: usize = 7;

/// A function's signature, parsed from the table or from a trace.
#[derive(Debug, Clone, PartialEq)]
pub struct Function {
    pub signature: &'static str,
    pub name: &'static str,
    pub params: Vec<Param>,
    pub returns: Returns,
    /// How the pointees of `params` are found and stored, in order.
    pub pointees: Vec<layout::Pointee>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Param {
    pub name: &'static str,
    pub ty: Type,
    /// The driver writes the pointee.
    pub out: bool,
    pub effect: Option<Effect>,
    /// Its index in [`Function::pointees`].
    pub pointee: Option<usize>,
}

impl Function {
    #[inline(always)]
    pub fn param(&self, name: &str) -> Option<usize> {
        self.params.iter().position(|param| param.name == name)
    }

    /// The index of the first parameter that is a handle of this kind.
    pub fn handle(&self, kind: Kind) -> Option<usize> {
        self.params.iter().position(|param| param.ty == Type { element: Element::Handle(kind), shape: Shape::Value })
    }

    /// The index of `errcode_ret`.
    pub fn error_code(&self) -> Option<usize> {
        self.params.iter().position(|param| param.ty.shape == Shape::ErrorCode)
    }

    /// Whether it is one of the tracer's [`notes`], and no OpenCL function.
    #[inline]
    pub fn is_note(&self) -> bool {
        !self.name.starts_with("cl")
    }

    /// The index of the output for the event, in a function that enqueues a command.
    pub fn event(&self) -> Option<usize> {
        self.params
            .iter()
            .position(|param| param.effect == Some(Effect::New) && param.ty.element == Element::Handle(Kind::Event))
    }

    /// The index of the flag that makes the call wait for its command.
    pub fn blocking(&self) -> Option<usize> {
        self.params.iter().position(|param| param.ty.element == Element::Blocking)
    }

    pub fn has_status(&self) -> bool {
        self.returns == Returns::Status || self.error_code().is_some()
    }
}
