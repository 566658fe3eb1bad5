//! Reads calls. The source's own functions are read in place, and some of the built-in ones are known.

use super::expr::{Expr, Operator, ScalarInteger, Term, WorkItem};
use super::reader::{BodyReader, Function};
use super::values::{Pointer, SymbolicValue};
use super::{Mode, Place};
use crate::model::source::declarations::{DeclarationParser, Parsed, Unreadable};

/// A function that is given no pointer is read only if it has at most this many tokens, as one that makes an index has.
const MAX_HELPER_TOKENS: usize = 100;

impl<'a> BodyReader<'a> {
    pub(super) fn call(&mut self, name: &str) -> Parsed<SymbolicValue> {
        let arguments = self.group()?;
        let arguments = self.list(arguments)?;
        let arguments: Vec<_> = arguments.into_iter().map(|argument| self.load(argument)).collect();
        let has_pointer = arguments.iter().any(|argument| matches!(argument, SymbolicValue::Pointer(_)));
        let result = match self.functions.get(name) {
            Some(Some(function)) if has_pointer || function.body.len() <= MAX_HELPER_TOKENS => {
                self.inline(function, &arguments)
            }
            Some(_) => None,
            None => self.built_in(name, &arguments),
        };
        Ok(result
            .unwrap_or_else(|| arguments.into_iter().fold(SymbolicValue::Unknown, |_, argument| self.escape(argument))))
    }

    /// `None` if the function cannot be read.
    fn inline(&mut self, function: &'a Function, arguments: &[SymbolicValue]) -> Option<SymbolicValue> {
        let (path, jumps, loops, is_trial) = (self.path.clone(), self.jumps, self.loops, self.is_trial);
        let (variables, result, sites) = (std::mem::take(&mut self.variables), self.result.take(), self.sites.len());
        let value = self.nested(|reader| reader.function_body(function, arguments)).ok();
        (self.path, self.jumps, self.loops, self.is_trial) = (path, jumps, loops, is_trial);
        (self.variables, self.result) = (variables, result);
        if value.is_none() {
            self.sites.truncate(sites);
        }
        value
    }

    fn function_body(&mut self, function: &'a Function, arguments: &[SymbolicValue]) -> Parsed<SymbolicValue> {
        let parameters = self.parameters_of(function)?;
        if parameters.len() != arguments.len() {
            return Err(Unreadable);
        }
        for (parameter, argument) in parameters.iter().zip(arguments) {
            let value = self.convert(argument.clone(), &parameter.ty, parameter.points_to_const);
            self.declare(parameter, value);
        }
        self.within(&function.body, BodyReader::statement)?;
        let value = self.result.take().unwrap_or(SymbolicValue::Unknown);
        Ok(match DeclarationParser::locals(&function.result, self.scope).ok().and_then(|mut types| types.pop()) {
            Some(result) => self.convert(value, &result.ty, result.points_to_const),
            None => self.escape(value),
        })
    }

    /// `None` for a function that is not known here.
    fn built_in(&mut self, name: &str, arguments: &[SymbolicValue]) -> Option<SymbolicValue> {
        match (name, arguments) {
            ("min" | "max", [a, b]) => return Some(self.operate(name, a.clone(), b.clone())),
            ("mul24" | "mad24", [a, b, addend @ ..]) => {
                let product = self.operate("*", a.clone(), b.clone());
                return Some(self.operate("+", product, addend.first().cloned().unwrap_or(SymbolicValue::int(0))));
            }
            ("get_image_width" | "get_image_height", [SymbolicValue::Pointer(image)]) => {
                let size = Term::ImageSize(image.parameter, usize::from(name == "get_image_height"));
                return Some(SymbolicValue::Integer(Expr::new(size), ScalarInteger::INT));
            }
            (_, [SymbolicValue::Integer(axis, _)]) => return self.work_item_query(name, axis),
            (_, [SymbolicValue::Pointer(_), ..]) if name.starts_with("get_image_") || name == "prefetch" => {}
            (
                "read_imagef" | "read_imagei" | "read_imageui" | "read_imageh",
                [SymbolicValue::Pointer(image), .., at],
            ) => self.add_site(image.parameter, Mode::READ, pixel(at)),
            (
                "write_imagef" | "write_imagei" | "write_imageui" | "write_imageh",
                [SymbolicValue::Pointer(image), at, _],
            ) => self.add_site(image.parameter, Mode::WRITE, pixel(at)),
            (_, [.., index, SymbolicValue::Pointer(pointer)])
                if name.starts_with("vload") || name.starts_with("vstore") =>
            {
                let size = self.size_of_pointee(pointer)?.checked_mul(lanes_moved_by(name)?);
                let mode = if name.starts_with("vload") { Mode::READ } else { Mode::WRITE };
                self.access(&pointer.clone().moved(Operator::Add, &index.as_index(), size), size, mode);
            }
            (_, [SymbolicValue::Pointer(pointer), operands @ ..]) => {
                self.atomic(name.strip_prefix("atomic_").or(name.strip_prefix("atom_"))?, pointer);
                operands.iter().for_each(|operand| _ = self.escape(operand.clone()));
            }
            _ => return None,
        }
        Some(SymbolicValue::Unknown)
    }

    fn atomic(&mut self, operation: &str, pointer: &Pointer) {
        let size = self.size_of_pointee(pointer);
        let is_any = |starts: &[&str]| starts.iter().any(|start| operation.starts_with(start));
        if !is_any(&["store", "init", "xchg", "exchange", "flag_clear"]) {
            self.access(pointer, size, Mode { is_atomic: true, ..Mode::READ });
        }
        let outer = self.path.clone();
        if is_any(&["cmpxchg", "compare"]) {
            self.path = outer.and(&Expr::unknown());
        }
        if !is_any(&["load"]) {
            self.access(pointer, size, Mode { is_atomic: true, ..Mode::WRITE });
        }
        self.path = outer;
    }

    fn work_item_query(&self, name: &str, axis: &Expr) -> Option<SymbolicValue> {
        let query = match name {
            "get_global_id" => WorkItem::GlobalId,
            "get_local_id" => WorkItem::LocalId,
            "get_group_id" => WorkItem::GroupId,
            "get_global_size" => WorkItem::GlobalSize,
            "get_local_size" | "get_enqueued_local_size" => WorkItem::LocalSize,
            "get_num_groups" => WorkItem::Groups,
            "get_global_offset" => WorkItem::GlobalOffset,
            _ => return None,
        };
        let Term::Constant(axis @ 0..3) = *axis.term() else { return None };
        Some(SymbolicValue::Integer(Expr::new(Term::WorkItem(query, axis as usize)), self.size_type()))
    }
}

/// Of `vload4`, `vstore_half2` and the like. The aligned forms have other strides.
fn lanes_moved_by(name: &str) -> Option<u64> {
    let form = name.trim_start_matches("vload").trim_start_matches("vstore");
    if form == "_half" { Some(1) } else { form.trim_start_matches("_half").parse().ok() }
}

fn pixel(coordinates: &SymbolicValue) -> Place {
    match coordinates {
        SymbolicValue::Vector(lanes) => {
            Place::Pixel(lanes.iter().take(3).map(|lane| lane.fitting(ScalarInteger::INT)).collect())
        }
        SymbolicValue::Integer(..) => Place::Pixel(vec![coordinates.as_condition()]),
        _ => Place::Unknown,
    }
}
