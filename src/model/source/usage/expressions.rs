//! Reads expressions.

use super::expr::{Expr, Operator, ScalarInteger};
use super::reader::BodyReader;
use super::values::SymbolicValue;
use crate::model::source::declarations::{DeclarationParser, Local, Parsed, Unreadable};
use crate::model::source::expression::{IntegerType, evaluate, precedence};
use crate::model::source::token::{Token, TokenKind, split};
use crate::model::source::types::{Layout, TypeShape};

impl<'a> BodyReader<'a> {
    /// Evaluates all of the tokens, of which there may be none.
    pub(super) fn value_of(&mut self, tokens: &'a [Token]) -> Parsed<SymbolicValue> {
        let value =
            if tokens.is_empty() { SymbolicValue::Unknown } else { self.within(tokens, BodyReader::expression)? };
        Ok(self.load(value))
    }

    /// An empty condition always holds.
    pub(super) fn condition_of(&mut self, tokens: &'a [Token]) -> Parsed<Expr> {
        if tokens.is_empty() { Ok(Expr::constant(1)) } else { Ok(self.value_of(tokens)?.as_condition()) }
    }

    /// Evaluates the arguments of a call, or the members of an initializer.
    pub(super) fn list(&mut self, tokens: &'a [Token]) -> Parsed<Vec<SymbolicValue>> {
        let members = split(tokens, ",").filter(|member| !member.is_empty());
        members.map(|member| self.within(member, BodyReader::assignment)).collect()
    }

    fn expression(&mut self) -> Parsed<SymbolicValue> {
        let mut value = self.assignment()?;
        while self.eat(",") {
            self.load(value);
            value = self.assignment()?;
        }
        Ok(value)
    }

    /// Also reads an initializer in braces.
    pub(super) fn assignment(&mut self) -> Parsed<SymbolicValue> {
        self.nested(|reader| {
            if reader.is_at("{") {
                return reader.aggregate();
            }
            let target = reader.conditional()?;
            let operator = reader.tokens.first().filter(|token| precedence(&token.text).is_none());
            let Some(operator) = operator.and_then(|token| token.text.strip_suffix('=')) else { return Ok(target) };
            reader.tokens = &reader.tokens[1..];
            let value = reader.assignment()?;
            let value = if operator.is_empty() { value } else { reader.operate(operator, target.clone(), value) };
            Ok(reader.store(target, value))
        })
    }

    /// The members in the brackets that come next. Only the lanes of a vector of integers are kept.
    fn aggregate(&mut self) -> Parsed<SymbolicValue> {
        let members = self.group()?;
        let mut lanes = Vec::new();
        for member in self.list(members)? {
            lanes.extend(match self.load(member) {
                SymbolicValue::Vector(own) => own.into_iter().map(Some).collect(),
                value @ SymbolicValue::Integer(..) => vec![Some(value.as_index())],
                other => {
                    self.escape(other);
                    vec![None]
                }
            });
        }
        Ok(lanes.into_iter().collect::<Option<_>>().map_or(SymbolicValue::Unknown, SymbolicValue::Vector))
    }

    fn conditional(&mut self) -> Parsed<SymbolicValue> {
        let condition = self.binary(0)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let condition = self.load(condition).as_condition();
        let yes = |reader: &mut Self| reader.expression().map(|value| reader.load(value));
        let no = |reader: &mut Self| {
            reader.expect(":")?;
            reader.nested(BodyReader::conditional).map(|value| reader.load(value))
        };
        let [first, second] = self.branches(&condition, yes, no)?;
        Ok(self.either(first, second))
    }

    fn binary(&mut self, loosest: usize) -> Parsed<SymbolicValue> {
        let mut left = self.nested(BodyReader::unary)?;
        while let Some((operator, rest)) = self.tokens.split_first()
            && let Some(level) = precedence(&operator.text).filter(|level| *level >= loosest)
        {
            self.tokens = rest;
            left = self.load(left);
            let right = |reader: &mut Self| reader.binary(level + 1).map(|value| reader.load(value));
            left = if let logical @ ("&&" | "||") = &*operator.text {
                let (first, is_and) = (left.as_condition(), logical == "&&");
                let goes_on = if is_and { first.clone() } else { first.negated() };
                let [second, _] = self.branches(&goes_on, right, |_| Ok(SymbolicValue::Unknown))?;
                let operator = if is_and { Operator::And } else { Operator::Or };
                SymbolicValue::Integer(first.apply(operator, &second.as_condition()), ScalarInteger::INT)
            } else {
                let right = right(self)?;
                self.operate(&operator.text, left, right)
            };
        }
        Ok(left)
    }

    fn unary(&mut self) -> Parsed<SymbolicValue> {
        let (first, rest) = self.tokens.split_first().ok_or(Unreadable)?;
        if first.is("(") && self.begins_with_type(rest) {
            return self.cast();
        } else if first.is("sizeof") || first.is("vec_step") {
            self.tokens = rest;
            return self.size_of(first.is("sizeof"));
        } else if !matches!(&*first.text, "*" | "&" | "+" | "-" | "~" | "!" | "++" | "--") {
            let primary = self.primary()?;
            return self.postfix(primary);
        }
        self.tokens = rest;
        let operand = self.nested(BodyReader::unary)?;
        Ok(match &*first.text {
            "*" => self.index(operand, SymbolicValue::int(0)),
            "&" => self.address_of(operand),
            "!" => SymbolicValue::Integer(self.load(operand).as_condition().negated(), ScalarInteger::INT),
            "~" => self.operate("-", SymbolicValue::int(-1), operand),
            "+" | "-" => self.operate(&first.text, SymbolicValue::int(0), operand),
            step => {
                let value = self.operate(&step[..1], operand.clone(), SymbolicValue::int(1));
                self.store(operand, value)
            }
        })
    }

    fn type_in_parentheses(&mut self) -> Parsed<Local<'a>> {
        let tokens = self.group()?;
        DeclarationParser::locals(tokens, self.scope)?.pop().filter(|local| local.name.is_none()).ok_or(Unreadable)
    }

    fn cast(&mut self) -> Parsed<SymbolicValue> {
        let Local { ty, points_to_const, .. } = self.type_in_parentheses()?;
        let is_vector = ty.shape == TypeShape::Single
            && matches!(self.scope.layout(&ty), Some(Layout::Numeric(numeric)) if numeric.lanes > 1);
        let is_literal = self.is_at("{") || is_vector && self.is_at("(") && !self.begins_with_type(&self.tokens[1..]);
        let operand = if is_literal { self.aggregate()? } else { self.nested(BodyReader::unary)? };
        let value = self.convert(operand, &ty, points_to_const);
        self.postfix(value)
    }

    /// The operand is not evaluated.
    fn size_of(&mut self, is_sizeof: bool) -> Parsed<SymbolicValue> {
        if !self.is_at("(") {
            return Err(Unreadable);
        } else if !self.begins_with_type(&self.tokens[1..]) {
            return self.group().map(|_| SymbolicValue::Unknown);
        }
        let ty = self.type_in_parentheses()?.ty;
        let size = self.scope.layout(&ty).filter(|_| is_sizeof).and_then(|layout| layout.size().try_into().ok());
        Ok(size.map_or(SymbolicValue::Unknown, |size| SymbolicValue::Integer(Expr::constant(size), self.size_type())))
    }

    fn primary(&mut self) -> Parsed<SymbolicValue> {
        if self.is_at("(") {
            let inner = self.group()?;
            return self.within(inner, BodyReader::expression);
        }
        let token = self.tokens.split_off_first().ok_or(Unreadable)?;
        match token.kind {
            TokenKind::Number => Ok(number(token)),
            TokenKind::Literal => {
                while self.tokens.first().is_some_and(|next| next.kind == TokenKind::Literal) {
                    self.tokens = &self.tokens[1..];
                }
                Ok(SymbolicValue::Unknown)
            }
            TokenKind::Word => match self.variable_named(&token.text) {
                Some(index) => Ok(SymbolicValue::Variable(index)),
                None if self.is_at("(") => self.call(&token.text),
                None => Ok(self.scope.enumerator(&token.text).map_or(SymbolicValue::Unknown, SymbolicValue::int)),
            },
            _ => Err(Unreadable),
        }
    }

    fn postfix(&mut self, mut value: SymbolicValue) -> Parsed<SymbolicValue> {
        loop {
            value = match self.tokens {
                [open, ..] if open.is("[") => {
                    let index = self.group()?;
                    let index = self.value_of(index)?;
                    self.index(value, index)
                }
                [operator, name, rest @ ..] if operator.is(".") || operator.is("->") => {
                    self.tokens = rest;
                    let whole = if operator.is("->") { self.index(value, SymbolicValue::int(0)) } else { value };
                    self.member(whole, &name.text)
                }
                [step, rest @ ..] if step.is("++") || step.is("--") => {
                    self.tokens = rest;
                    let old = self.load(value.clone());
                    let new = self.operate(&step.text[..1], old.clone(), SymbolicValue::int(1));
                    self.store(value, new);
                    old
                }
                _ => return Ok(value),
            }
        }
    }
}

fn number(token: &Token) -> SymbolicValue {
    let Some(value) = evaluate(std::slice::from_ref(token), IntegerType::Long) else { return SymbolicValue::Unknown };
    let (has_u, has_l) = (token.text.contains(['u', 'U']), token.text.contains(['l', 'L']));
    // Only a decimal number without `u` skips the unsigned types.
    let may_be = |ty: &ScalarInteger| if ty.is_unsigned { has_u || token.text.starts_with('0') } else { !has_u };
    let types =
        [4, 8].into_iter().flat_map(|bytes| [false, true].map(|is_unsigned| ScalarInteger { bytes, is_unsigned }));
    let ty = types.filter(may_be).find(|ty| ty.holds(value.into()) && (!has_l || ty.bytes == 8));
    ty.map_or(SymbolicValue::Unknown, |ty| SymbolicValue::Integer(Expr::constant(value), ty))
}
