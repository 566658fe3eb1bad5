//! What an expression can stand for, and the operations on that. Reading or writing through a parameter adds a site.
//!
//! Each pointer that comes from a parameter is followed, or else passed to [`BodyReader::escape`].

use super::expr::{Expr, Operator, ScalarInteger};
use super::reader::BodyReader;
use super::{AccessSite, Mode, Place};
use crate::model::source::types::{Element, Layout, Numeric, Type, TypeShape};

/// Past this many sites in a kernel, a pointer that is used counts as escaped.
const MAX_SITES: usize = 128;

#[derive(Clone)]
pub enum SymbolicValue {
    Unknown,
    Integer(Expr, ScalarInteger),
    /// Of `int`, as the coordinates of a pixel are.
    Vector(Vec<Expr>),
    /// Also stands for an image.
    Pointer(Pointer),
    /// These three can be assigned to. The second is a member or a lane of a variable.
    Variable(usize),
    PartOfVariable(usize, Option<usize>),
    Memory(Pointer),
}

#[derive(Clone)]
pub struct Pointer {
    pub parameter: usize,
    /// In bytes.
    pub offset: Expr,
    pub pointee: Type,
    pub is_const: bool,
}

impl SymbolicValue {
    pub fn int(value: i64) -> SymbolicValue {
        SymbolicValue::Integer(Expr::constant(value), ScalarInteger::INT)
    }

    /// An address wraps just as a 64-bit index does.
    pub fn as_index(&self) -> Expr {
        match self {
            SymbolicValue::Integer(value, ty) if ty.bytes == 8 => value.clone(),
            SymbolicValue::Integer(value, ty) => value.fitting(*ty),
            _ => Expr::unknown(),
        }
    }

    pub fn as_condition(&self) -> Expr {
        if let SymbolicValue::Integer(value, ty) = self { value.fitting(*ty) } else { Expr::unknown() }
    }
}

impl Pointer {
    pub fn moved(self, operator: Operator, count: &Expr, size: Option<u64>) -> Pointer {
        let size = size.and_then(|size| size.try_into().ok()).map_or_else(Expr::unknown, Expr::constant);
        Pointer { offset: self.offset.apply(operator, &count.apply(Operator::Multiply, &size)), ..self }
    }
}

impl BodyReader<'_> {
    pub(super) fn size_type(&self) -> ScalarInteger {
        let bytes = self.scope.type_named("size_t").and_then(|ty| self.numeric(&ty)).map_or(8, |numeric| numeric.width);
        ScalarInteger { bytes, is_unsigned: true }
    }

    pub(super) fn size_of_pointee(&self, pointer: &Pointer) -> Option<u64> {
        self.scope.layout(&pointer.pointee).map(Layout::size)
    }

    fn numeric(&self, ty: &Type) -> Option<Numeric> {
        match self.scope.element_layout(&ty.element) {
            Some(Layout::Numeric(numeric)) if ty.shape == TypeShape::Single => Some(numeric),
            _ => None,
        }
    }

    pub(super) fn add_site(&mut self, parameter: usize, mode: Mode, place: Place) {
        if self.sites.len() < MAX_SITES {
            self.sites.push(AccessSite {
                parameter,
                mode,
                place,
                condition: self.path.clone(),
                is_in_loop: self.loops > 0,
            });
        } else if !self.is_trial {
            self.escaped.insert((parameter, mode.is_write));
        }
    }

    pub(super) fn access(&mut self, pointer: &Pointer, size: Option<u64>, mode: Mode) {
        let place = size.map_or(Place::Unknown, |size| Place::Bytes { offset: pointer.offset.clone(), size });
        self.add_site(pointer.parameter, mode, place);
    }

    /// The value goes where it cannot be followed. If it is a pointer, anything may be done with it.
    pub(super) fn escape(&mut self, value: SymbolicValue) -> SymbolicValue {
        if let SymbolicValue::Pointer(pointer) = self.load(value) {
            self.escaped.insert((pointer.parameter, !pointer.is_const));
        }
        SymbolicValue::Unknown
    }

    /// Reads what can be assigned to.
    pub(super) fn load(&mut self, value: SymbolicValue) -> SymbolicValue {
        match value {
            SymbolicValue::Variable(index) => self.variables[index].value.clone(),
            SymbolicValue::PartOfVariable(index, lane) => match (&self.variables[index].value, lane) {
                (SymbolicValue::Vector(lanes), Some(lane)) if lane < lanes.len() => {
                    SymbolicValue::Integer(lanes[lane].clone(), ScalarInteger::INT)
                }
                _ => SymbolicValue::Unknown,
            },
            SymbolicValue::Memory(pointer) if matches!(pointer.pointee.shape, TypeShape::Array(_)) => {
                SymbolicValue::Pointer(Pointer { pointee: pointer.pointee.element.clone().into(), ..pointer })
            }
            SymbolicValue::Memory(pointer) if self.numeric(&pointer.pointee).is_some() => {
                self.copy(SymbolicValue::Memory(pointer))
            }
            // It may be an array, which stands for its own address.
            SymbolicValue::Memory(pointer) => self.escape(SymbolicValue::Pointer(pointer)),
            value => value,
        }
    }

    /// Reads a value for a destination that is no pointer, so that it is no array.
    fn copy(&mut self, value: SymbolicValue) -> SymbolicValue {
        let SymbolicValue::Memory(pointer) = value else { return self.load(value) };
        self.access(&pointer, self.size_of_pointee(&pointer), Mode::READ);
        SymbolicValue::Unknown
    }

    /// Returns the value of the assignment.
    pub(super) fn store(&mut self, target: SymbolicValue, value: SymbolicValue) -> SymbolicValue {
        match target {
            SymbolicValue::Variable(index) if !self.variables[index].is_aliased => {
                let variable = self.variables[index].clone();
                let value = self.convert(value, &variable.ty, variable.points_to_const);
                // A jump may have left with the old pointer.
                if matches!(variable.value, SymbolicValue::Pointer(_)) {
                    self.either(variable.value, value.clone());
                }
                self.set(index, value.clone());
                value
            }
            SymbolicValue::Memory(pointer) => {
                let stored = self.convert(value, &pointer.pointee, false);
                self.escape(stored);
                self.access(&pointer, self.size_of_pointee(&pointer), Mode::WRITE);
                SymbolicValue::Unknown
            }
            SymbolicValue::PartOfVariable(index, _) => {
                self.set(index, SymbolicValue::Unknown);
                self.escape(value)
            }
            _ => self.escape(value),
        }
    }

    pub(super) fn convert(&mut self, value: SymbolicValue, ty: &Type, is_const: bool) -> SymbolicValue {
        let is_data = ty.shape == TypeShape::Single && matches!(ty.element, Element::Data(_) | Element::Tagged(_));
        let value = if is_data { self.copy(value) } else { self.load(value) };
        let integer = self.numeric(ty).and_then(|numeric| Some((ScalarInteger::of(numeric)?, numeric.lanes)));
        match (value, integer) {
            (SymbolicValue::Pointer(pointer), _) if ty.shape == TypeShape::Pointer => {
                SymbolicValue::Pointer(Pointer { pointee: ty.element.clone().into(), is_const, ..pointer })
            }
            (image @ SymbolicValue::Pointer(_), _) if ty.element == Element::Image => image,
            (SymbolicValue::Integer(value, from), Some((to, 1))) => {
                SymbolicValue::Integer(widened(value, from, to), to)
            }
            (SymbolicValue::Vector(lanes), Some((ScalarInteger::INT, count))) if lanes.len() == count && count > 1 => {
                SymbolicValue::Vector(lanes)
            }
            (value, _) => self.escape(value),
        }
    }

    /// What is known of a value that is one of the two.
    pub(super) fn either(&mut self, first: SymbolicValue, second: SymbolicValue) -> SymbolicValue {
        match (first, second) {
            (SymbolicValue::Pointer(a), SymbolicValue::Pointer(b))
                if a.parameter == b.parameter && a.pointee == b.pointee =>
            {
                SymbolicValue::Pointer(Pointer { offset: Expr::unknown(), is_const: a.is_const && b.is_const, ..a })
            }
            (first, second) => {
                self.escape(first);
                self.escape(second)
            }
        }
    }

    pub(super) fn index(&mut self, array: SymbolicValue, index: SymbolicValue) -> SymbolicValue {
        if let SymbolicValue::Variable(variable) = array
            && matches!(self.variables[variable].value, SymbolicValue::Vector(_))
        {
            return SymbolicValue::PartOfVariable(variable, None);
        }
        let array = match array {
            // A lane of a vector, or a row of an array of arrays.
            SymbolicValue::Memory(pointer) if pointer.pointee.shape == TypeShape::Single => {
                self.escape(SymbolicValue::Pointer(pointer))
            }
            array => array,
        };
        if let SymbolicValue::Pointer(pointer) = self.operate("+", array, index) {
            SymbolicValue::Memory(pointer)
        } else {
            SymbolicValue::Unknown
        }
    }

    pub(super) fn member(&mut self, whole: SymbolicValue, name: &str) -> SymbolicValue {
        match whole {
            SymbolicValue::Variable(index) => SymbolicValue::PartOfVariable(index, lane_named(name)),
            SymbolicValue::PartOfVariable(index, _) => SymbolicValue::PartOfVariable(index, None),
            SymbolicValue::Memory(pointer) => {
                let (offset, pointee) = match (self.scope.layout(&pointer.pointee), lane_named(name)) {
                    (Some(Layout::Numeric(vector)), lane) => {
                        let scalar = Element::Data(Some(Layout::Numeric(Numeric { lanes: 1, ..vector })));
                        (lane.map(|lane| (lane * vector.width) as u64), scalar.into())
                    }
                    (layout, _) => match layout.and_then(|layout| self.scope.member(layout, name)) {
                        Some((offset, ty)) => (Some(offset), ty),
                        None => (None, Type::default()),
                    },
                };
                SymbolicValue::Memory(Pointer { pointee, ..pointer.moved(Operator::Add, &Expr::constant(1), offset) })
            }
            other => self.escape(other),
        }
    }

    pub(super) fn address_of(&mut self, operand: SymbolicValue) -> SymbolicValue {
        match operand {
            SymbolicValue::Memory(pointer) => SymbolicValue::Pointer(pointer),
            SymbolicValue::Variable(index) | SymbolicValue::PartOfVariable(index, _) => {
                self.escape(SymbolicValue::Variable(index));
                self.set(index, SymbolicValue::Unknown);
                self.variables[index].is_aliased = true;
                SymbolicValue::Unknown
            }
            other => self.escape(other),
        }
    }

    /// Applies a binary operator, `min` or `max`.
    pub(super) fn operate(&mut self, operator: &str, left: SymbolicValue, right: SymbolicValue) -> SymbolicValue {
        let sum = if operator == "+" { Operator::Add } else { Operator::Subtract };
        match (operator, self.load(left), self.load(right)) {
            ("-" | "==" | "!=" | "<" | ">" | "<=" | ">=", SymbolicValue::Pointer(_), SymbolicValue::Pointer(_)) => {
                SymbolicValue::Unknown
            }
            ("+" | "-", SymbolicValue::Pointer(pointer), count) | ("+", count, SymbolicValue::Pointer(pointer)) => {
                let size = self.size_of_pointee(&pointer);
                SymbolicValue::Pointer(pointer.moved(sum, &count.as_index(), size))
            }
            ("==" | "!=", SymbolicValue::Pointer(_), _) | ("==" | "!=", _, SymbolicValue::Pointer(_)) => {
                SymbolicValue::Unknown
            }
            (_, SymbolicValue::Integer(a, of_a), SymbolicValue::Integer(b, of_b)) => {
                arithmetic(operator, (a, of_a), (b, of_b))
            }
            ("+" | "-", SymbolicValue::Vector(a), SymbolicValue::Vector(b)) => {
                SymbolicValue::Vector(a.iter().zip(&b).map(|(a, b)| a.apply(sum, b)).collect())
            }
            (_, left, right) => {
                self.escape(left);
                self.escape(right)
            }
        }
    }
}

fn widened(value: Expr, from: ScalarInteger, to: ScalarInteger) -> Expr {
    if to.bytes > from.bytes { value.fitting(from) } else { value }
}

fn arithmetic(operator: &str, (a, of_a): (Expr, ScalarInteger), (b, of_b): (Expr, ScalarInteger)) -> SymbolicValue {
    let ty = of_a.common_with(if matches!(operator, "<<" | ">>") { of_a } else { of_b });
    let (a, b) = (widened(a, of_a, ty), widened(b, of_b, ty));
    let (x, y) = (a.fitting(ty), b.fitting(ty));
    let (value, ty) = match operator {
        "+" => (a.apply(Operator::Add, &b), ty),
        "-" => (a.apply(Operator::Subtract, &b), ty),
        "*" => (a.apply(Operator::Multiply, &b), ty),
        "<<" => (a.apply(Operator::ShiftLeft, &y), ty),
        ">>" => (x.apply(Operator::ShiftRight, &y), ty),
        "/" => (x.apply(Operator::Divide, &y), ty),
        "%" => (x.apply(Operator::Remainder, &y), ty),
        "&" => (x.apply(Operator::BitAnd, &y), ty),
        "min" => (x.apply(Operator::Min, &y), ty),
        "max" => (x.apply(Operator::Max, &y), ty),
        "<" => (x.apply(Operator::Less, &y), ScalarInteger::INT),
        ">" => (y.apply(Operator::Less, &x), ScalarInteger::INT),
        "<=" => (y.apply(Operator::Less, &x).negated(), ScalarInteger::INT),
        ">=" => (x.apply(Operator::Less, &y).negated(), ScalarInteger::INT),
        "==" => (x.apply(Operator::Equal, &y), ScalarInteger::INT),
        "!=" => (x.apply(Operator::Equal, &y).negated(), ScalarInteger::INT),
        _ => return SymbolicValue::Unknown,
    };
    SymbolicValue::Integer(value, ty)
}

/// The lane that a name such as `y` or `sA` selects, if it is a single one.
fn lane_named(name: &str) -> Option<usize> {
    match name.as_bytes() {
        [letter] => b"xyzw".iter().position(|lane| lane == letter),
        [b's' | b'S', digit] => char::from(*digit).to_digit(16).map(|lane| lane as usize),
        _ => None,
    }
}
