//! The state with which a kernel's body is read. Statements are evaluated as they are parsed, for all work-items.

use std::collections::BTreeSet;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::expr::{Expr, Operator, ScalarInteger, Term};
use super::values::{Pointer, SymbolicValue};
use super::{AccessSite, Mode, ParameterUse, Usage};
use crate::model::source::declarations::{DeclarationParser, Local, Parsed, Unreadable};
use crate::model::source::scope::Scope;
use crate::model::source::token::{Token, group_len, split};
use crate::model::source::types::{Element, ImageAccess, Layout, Space, Type, TypeShape};

/// Of statements, expressions and calls in each other.
const MAX_DEPTH: usize = 200;
/// The steps that one kernel may take, and that all may take for each token of their source.
const MAX_STEPS: usize = 200_000;
const STEPS_PER_TOKEN: usize = 16;

pub struct Function {
    pub is_kernel: bool,
    pub result: Vec<Token>,
    pub parameters: Vec<Token>,
    /// With its braces.
    pub body: Vec<Token>,
}

/// `None` for a name that has several definitions, or one that the compiler may not have seen.
pub type Functions = FxHashMap<SmolStr, Option<Function>>;

#[derive(Clone)]
pub struct Variable<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub points_to_const: bool,
    pub value: SymbolicValue,
    /// Differs after each assignment.
    pub version: usize,
    /// Its address was taken, so any statement may change it.
    pub is_aliased: bool,
}

/// The jumps that have been met.
#[derive(Clone, Copy, Default)]
pub struct Jumps {
    pub breaks: bool,
    pub continues: bool,
    pub returns: bool,
}

pub struct BodyReader<'a> {
    /// Those that are still to be read.
    pub(super) tokens: &'a [Token],
    pub(super) scope: &'a mut Scope,
    pub(super) functions: &'a Functions,
    /// Those of the function that is being read, innermost last.
    pub(super) variables: Vec<Variable<'a>>,
    /// When the current statement runs.
    pub(super) path: Expr,
    pub(super) jumps: Jumps,
    /// What the function returns, as far as it has been read.
    pub(super) result: Option<SymbolicValue>,
    pub(super) loops: usize,
    /// This reading of a loop is only to find what it changes.
    pub(super) is_trial: bool,
    pub(super) sites: Vec<AccessSite>,
    /// The parameters of the pointers that were lost track of, and whether they allow writing.
    pub(super) escaped: BTreeSet<(usize, bool)>,
    pub(super) steps: usize,
    max_steps: usize,
    depth: usize,
}

/// The usage of each kernel that can be read, with its number of parameters.
pub fn read_kernels(functions: &Functions, scope: &mut Scope) -> FxHashMap<SmolStr, (usize, Rc<Usage>)> {
    let mut known: Vec<_> = functions.iter().filter_map(|(name, function)| Some((name, function.as_ref()?))).collect();
    known.sort_by_key(|(name, _)| *name);
    let tokens: usize = known.iter().map(|(_, function)| function.body.len()).sum();
    let mut steps_left = 8 * MAX_STEPS + STEPS_PER_TOKEN * tokens;
    let mut read = |(name, kernel): (&SmolStr, &Function)| {
        let mut reader = BodyReader {
            tokens: &[],
            scope,
            functions,
            variables: Vec::new(),
            path: Expr::constant(1),
            jumps: Jumps::default(),
            result: None,
            loops: 0,
            is_trial: false,
            sites: Vec::new(),
            escaped: BTreeSet::new(),
            steps: 0,
            max_steps: steps_left.min(MAX_STEPS),
            depth: 0,
        };
        let usage = reader.kernel(kernel);
        steps_left = steps_left.saturating_sub(reader.steps);
        Some((name.clone(), usage.ok()?))
    };
    known.into_iter().filter(|(_, function)| function.is_kernel).filter_map(&mut read).collect()
}

impl<'a> BodyReader<'a> {
    fn kernel(&mut self, kernel: &'a Function) -> Parsed<(usize, Rc<Usage>)> {
        let parameters = self.parameters_of(kernel)?;
        for (index, parameter) in parameters.iter().enumerate() {
            let value = self.argument(index, parameter)?;
            self.declare(parameter, value);
        }
        self.within(&kernel.body, BodyReader::statement)?;
        let mut assumed = Vec::new();
        for (index, parameter) in parameters.iter().enumerate() {
            let [reads, writes] = [false, true].map(|writes| self.escaped.contains(&(index, writes)));
            let reads = (reads || writes) && parameter.ty.access != Some(ImageAccess::WriteOnly);
            assumed.extend(reads.then(|| ParameterUse::assumed(index, Mode::READ)));
            assumed.extend(writes.then(|| ParameterUse::assumed(index, Mode::WRITE)));
        }
        Ok((parameters.len(), Rc::new(Usage::new(std::mem::take(&mut self.sites), assumed, parameters.len()))))
    }

    /// Fails if the function has anything that only the driver's macros decide, since that may be any code.
    pub(super) fn parameters_of(&mut self, function: &'a Function) -> Parsed<Vec<Local<'a>>> {
        self.spend(function.body.len() / 8)?;
        if function.parameters.iter().chain(&function.body).any(Token::is_uncertain) {
            return Err(Unreadable);
        }
        let lists = split(&function.parameters, ",").filter(|tokens| !matches!(tokens, [only] if only.is("void")));
        let read = |tokens| {
            let mut parameter = DeclarationParser::locals(tokens, self.scope)?.pop().ok_or(Unreadable)?;
            if let TypeShape::Array(_) = parameter.ty.shape {
                parameter.ty.shape = TypeShape::Pointer;
            }
            Ok(parameter)
        };
        lists.filter(|tokens| !tokens.is_empty()).map(read).collect()
    }

    fn argument(&mut self, index: usize, parameter: &Local) -> Parsed<SymbolicValue> {
        let Local { ty, points_to_const, .. } = parameter;
        let pointer = |pointee, is_const| Pointer { parameter: index, offset: Expr::constant(0), pointee, is_const };
        Ok(match (ty.shape, &ty.element) {
            (TypeShape::Pointer, _) if ty.space == Some(Space::Local) => SymbolicValue::Unknown,
            (TypeShape::Pointer, element) => SymbolicValue::Pointer(pointer(element.clone().into(), *points_to_const)),
            (_, Element::Image) => SymbolicValue::Pointer(pointer(
                Type::default(),
                ty.access.is_none_or(|access| access == ImageAccess::ReadOnly),
            )),
            (_, Element::Data(Some(Layout::Numeric(numeric)))) if numeric.lanes == 1 => ScalarInteger::of(*numeric)
                .map_or(SymbolicValue::Unknown, |integer| {
                    SymbolicValue::Integer(Expr::new(Term::Argument(index, integer)), integer)
                }),
            // It may be a pointer or an image.
            (_, Element::Unknown) => {
                self.escaped.insert((index, true));
                SymbolicValue::Unknown
            }
            _ => SymbolicValue::Unknown,
        })
    }

    pub(super) fn declare(&mut self, local: &Local<'a>, value: SymbolicValue) {
        let (name, ty, points_to_const) = (local.name.unwrap_or_default(), local.ty.clone(), local.points_to_const);
        self.variables.push(Variable { name, ty, points_to_const, value, version: 0, is_aliased: false });
    }

    pub(super) fn variable_named(&self, name: &str) -> Option<usize> {
        self.variables.iter().rposition(|variable| variable.name == name)
    }

    /// Reads both alternatives, each under its condition, and keeps what they agree on.
    pub(super) fn branches(
        &mut self,
        condition: &Expr,
        yes: impl FnOnce(&mut Self) -> Parsed<SymbolicValue>,
        no: impl FnOnce(&mut Self) -> Parsed<SymbolicValue>,
    ) -> Parsed<[SymbolicValue; 2]> {
        self.spend(self.variables.len())?;
        let (outer, before) = (self.path.clone(), self.variables.clone());
        let starts = [outer.and(condition), outer.and(&condition.negated())];
        self.path = starts[0].clone();
        let first = yes(self)?;
        let after_first = std::mem::replace(&mut self.variables, before);
        let end_of_first = std::mem::replace(&mut self.path, starts[1].clone());
        let second = no(self)?;
        self.forget_changes_since(&after_first);
        let has_jumps = !end_of_first.is_same(&starts[0]) || !self.path.is_same(&starts[1]);
        self.path = if has_jumps { end_of_first.apply(Operator::Or, &self.path) } else { outer };
        Ok([first, second])
    }

    /// Makes each variable hold whatever it holds now or in `other`.
    pub(super) fn forget_changes_since(&mut self, other: &[Variable]) {
        for (index, other) in other.iter().enumerate().take(self.variables.len()) {
            if self.variables[index].version != other.version {
                let value = self.either(self.variables[index].value.clone(), other.value.clone());
                self.set(index, value);
                self.variables[index].is_aliased |= other.is_aliased;
            }
        }
    }

    pub(super) fn set(&mut self, variable: usize, value: SymbolicValue) {
        self.steps += 1;
        (self.variables[variable].value, self.variables[variable].version) = (value, self.steps);
    }

    pub(super) fn spend(&mut self, steps: usize) -> Parsed<()> {
        self.steps += steps;
        if self.steps > self.max_steps { Err(Unreadable) } else { Ok(()) }
    }

    /// Guards each step of the recursion.
    pub(super) fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        self.spend(1)?;
        if self.depth >= MAX_DEPTH {
            return Err(Unreadable);
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Lets `read` read all of other tokens.
    pub(super) fn within<T>(&mut self, tokens: &'a [Token], read: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        let outer = std::mem::replace(&mut self.tokens, tokens);
        let result = read(self);
        let rest = std::mem::replace(&mut self.tokens, outer);
        if rest.is_empty() { result } else { Err(Unreadable) }
    }

    pub(super) fn is_at(&self, text: &str) -> bool {
        self.tokens.first().is_some_and(|first| first.is(text))
    }

    pub(super) fn eat(&mut self, text: &str) -> bool {
        self.is_at(text) && self.tokens.split_off_first().is_some()
    }

    pub(super) fn expect(&mut self, text: &str) -> Parsed<()> {
        if self.eat(text) { Ok(()) } else { Err(Unreadable) }
    }

    /// Takes the brackets that come next, and returns what is between them.
    pub(super) fn group(&mut self) -> Parsed<&'a [Token]> {
        let len = group_len(self.tokens.iter()).filter(|len| *len >= 2).ok_or(Unreadable)?;
        self.spend(len / 16)?;
        let group = self.tokens.split_off(..len).ok_or(Unreadable)?;
        Ok(&group[1..len - 1])
    }

    /// Takes the tokens up to the next `end` outside brackets, and passes that.
    pub(super) fn until(&mut self, end: &str) -> Parsed<&'a [Token]> {
        let tokens = split(self.tokens, end).next().unwrap_or_default();
        self.tokens = &self.tokens[tokens.len()..];
        self.expect(end).map(|()| tokens)
    }
}
