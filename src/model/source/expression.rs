//! Evaluates C's integer constant expressions, for conditions, array sizes and alignments.
//! A word is an operand of unknown value. A result that depends on how integers wrap is unknown too.

use super::token::{Token, TokenKind, group_len};

const MAX_DEPTH: usize = 200;

/// Of a binary operator, from 0 for the loosest.
pub fn precedence(operator: &str) -> Option<usize> {
    Some(match operator {
        "||" => 0,
        "&&" => 1,
        "|" => 2,
        "^" => 3,
        "&" => 4,
        "==" | "!=" => 5,
        "<" | ">" | "<=" | ">=" => 6,
        "<<" | ">>" => 7,
        "+" | "-" => 8,
        "*" | "/" | "%" => 9,
        _ => return None,
    })
}

/// The signed type whose values every step must keep to.
#[derive(Clone, Copy, PartialEq)]
pub enum IntegerType {
    Int,
    /// As in `#if`.
    Long,
}

#[derive(Clone, Copy)]
struct Integer {
    value: i64,
    is_unsigned: bool,
}

impl From<bool> for Integer {
    fn from(holds: bool) -> Integer {
        Integer { value: holds.into(), is_unsigned: false }
    }
}

struct Malformed;

/// `Ok(None)` is a well-formed operand whose value is unknown.
type Operand = Result<Option<Integer>, Malformed>;

pub fn evaluate(tokens: &[Token], range: IntegerType) -> Option<i64> {
    // An unknown token may hold operators, so it leaves no part of the expression certain.
    if tokens.iter().any(Token::is_uncertain) {
        return None;
    }
    let mut parser = ExpressionParser { tokens, range };
    let result = parser.conditional(0).ok()??;
    parser.tokens.is_empty().then_some(result.value)
}

struct ExpressionParser<'a> {
    tokens: &'a [Token],
    range: IntegerType,
}

impl ExpressionParser<'_> {
    fn eat(&mut self, text: &str) -> bool {
        self.tokens.first().is_some_and(|first| first.is(text)) && self.tokens.split_off_first().is_some()
    }

    fn conditional(&mut self, depth: usize) -> Operand {
        let condition = self.binary(0, depth)?;
        if !self.eat("?") {
            return Ok(condition);
        }
        let yes = self.conditional(depth + 1)?;
        if !self.eat(":") {
            return Err(Malformed);
        }
        let no = self.conditional(depth + 1)?;
        let (Some(condition), Some(yes), Some(no)) = (condition, yes, no) else { return Ok(None) };
        Ok(self.integer(if condition.value != 0 { yes.value } else { no.value }, yes.is_unsigned || no.is_unsigned))
    }

    fn binary(&mut self, loosest: usize, depth: usize) -> Operand {
        let mut left = self.unary(depth)?;
        while let Some((operator, rest)) = self.tokens.split_first()
            && let Some(level) = precedence(&operator.text)
            && level >= loosest
        {
            self.tokens = rest;
            let right = self.binary(level + 1, depth + 1)?;
            let truths = [left, right].map(|operand| operand.map(|operand| operand.value != 0));
            left = match &*operator.text {
                "&&" if truths.contains(&Some(false)) => Some(false.into()),
                "||" if truths.contains(&Some(true)) => Some(true.into()),
                operator => left.zip(right).and_then(|(left, right)| self.apply(operator, left, right)),
            };
        }
        Ok(left)
    }

    fn apply(&self, operator: &str, left: Integer, right: Integer) -> Option<Integer> {
        let (a, b, is_unsigned) = (left.value, right.value, left.is_unsigned || right.is_unsigned);
        let bits = if self.range == IntegerType::Int { 32 } else { 64 };
        let value = match operator {
            "&&" => return Some((a != 0 && b != 0).into()),
            "||" => return Some((a != 0 || b != 0).into()),
            "<<" | ">>" if a < 0 || !(0..bits).contains(&b) => return None,
            "<<" => return self.integer((i128::from(a) << b).try_into().ok()?, left.is_unsigned),
            ">>" => return self.integer(a >> b, left.is_unsigned),
            _ if is_unsigned && (a < 0 || b < 0) => return None,
            "==" => return Some((a == b).into()),
            "!=" => return Some((a != b).into()),
            "<" => return Some((a < b).into()),
            ">" => return Some((a > b).into()),
            "<=" => return Some((a <= b).into()),
            ">=" => return Some((a >= b).into()),
            "|" => a | b,
            "^" => a ^ b,
            "&" => a & b,
            "+" => a.checked_add(b)?,
            "-" => a.checked_sub(b)?,
            "*" => a.checked_mul(b)?,
            "/" => a.checked_div(b)?,
            _ => a.checked_rem(b)?,
        };
        self.integer(value, is_unsigned)
    }

    fn unary(&mut self, depth: usize) -> Operand {
        let token = self.tokens.split_off_first().filter(|_| depth < MAX_DEPTH).ok_or(Malformed)?;
        match (token.kind, &*token.text) {
            (TokenKind::Number, text) => Ok(self.number(text)),
            (TokenKind::Literal, text) => Ok(character(text).and_then(|value| self.integer(value.into(), false))),
            (TokenKind::Word, _) => {
                // A call, as of `__has_extension`.
                if self.tokens.first().is_some_and(|next| next.is("(")) {
                    self.tokens = &self.tokens[group_len(self.tokens.iter()).ok_or(Malformed)?..];
                }
                Ok(None)
            }
            (_, "(") => {
                let inner = self.conditional(depth + 1)?;
                if self.eat(")") { Ok(inner) } else { Err(Malformed) }
            }
            (_, operator @ ("+" | "-" | "~" | "!")) => Ok(self.unary(depth + 1)?.and_then(|operand| match operator {
                "+" => Some(operand),
                "-" => self.integer(operand.value.checked_neg()?, operand.is_unsigned),
                "~" => self.integer(!operand.value, operand.is_unsigned),
                _ => Some((operand.value == 0).into()),
            })),
            _ => Err(Malformed),
        }
    }

    fn number(&self, text: &str) -> Option<Integer> {
        let digits = text.trim_end_matches(['u', 'U', 'l', 'L']);
        let (radix, start) = match digits.as_bytes() {
            [b'0', b'x' | b'X', ..] => (16, 2),
            [b'0', b'b' | b'B', ..] => (2, 2),
            [b'0', _, ..] => (8, 1),
            _ => (10, 0),
        };
        self.integer(i64::from_str_radix(&digits[start..], radix).ok()?, text[digits.len()..].contains(['u', 'U']))
    }

    fn integer(&self, value: i64, is_unsigned: bool) -> Option<Integer> {
        let fits = self.range == IntegerType::Long || i32::try_from(value).is_ok();
        (fits && !(is_unsigned && value < 0)).then_some(Integer { value, is_unsigned })
    }
}

fn character(literal: &str) -> Option<u8> {
    match literal.as_bytes() {
        [b'\'', plain @ ..0x80, b'\''] => Some(*plain),
        [b'\'', b'\\', escaped, b'\''] => b"0abtnvfr\\'\""
            .iter()
            .position(|known| known == escaped)
            .map(|index| b"\0\x07\x08\t\n\x0b\x0c\r\\'\""[index]),
        _ => None,
    }
}
