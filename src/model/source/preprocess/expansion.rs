//! Replaces macros, as C99 says in 6.10.3.

use std::rc::Rc;

use super::lexer::Lexer;
use super::macros::{Macro, MacroState};
use super::{MAX_NESTING, PendingInput, Preprocessor, Result, Stop, predefined};
use crate::model::source::token::{Token, TokenKind, spell};

impl Preprocessor<'_> {
    pub(super) fn next_expanded(&mut self) -> Result<Option<Token>> {
        loop {
            let Some(mut token) = self.next_unexpanded(None)? else { return Ok(None) };
            if self.is_in_condition && token.is("defined") {
                return self.defined_operator().map(Some);
            }
            self.paint(&mut token);
            match token.word().filter(|_| !token.is_painted).and_then(|word| self.macros.own(word)).cloned() {
                Some(MacroState::Unknown { .. }) => return Ok(Some(unknown(token))),
                Some(MacroState::Defined(called)) if called.parameters.is_none() || self.is_before_parenthesis() => {
                    self.replace(token, called)?
                }
                _ => return Ok(Some(token)),
            }
        }
    }

    /// Expands tokens as if nothing came after them.
    pub(super) fn expand(&mut self, tokens: Vec<Token>) -> Result<Vec<Token>> {
        if self.nesting >= MAX_NESTING {
            return Err(Stop::RestUnknown);
        }
        self.nesting += 1;
        self.pending.push(PendingInput::EndOfInput);
        self.pending.extend(tokens.into_iter().rev().map(PendingInput::Token));
        let mut expanded = Vec::new();
        while let Some(token) = self.next_expanded()? {
            expanded.push(token);
        }
        self.pending.pop();
        self.nesting -= 1;
        Ok(expanded)
    }

    fn paint(&self, token: &mut Token) {
        let state = token.word().and_then(|word| self.macros.own(word));
        token.is_painted |= matches!(state, Some(MacroState::Defined(named)) if named.is_expanding.get());
    }

    fn is_before_parenthesis(&mut self) -> bool {
        self.leave_ended_macros();
        match self.pending.last() {
            Some(pending) => matches!(pending, PendingInput::Token(token) if token.is("(")),
            None => self.files.last_mut().is_some_and(|file| file.lexer.peek() == Some(b'(')),
        }
    }

    /// Reads the call's arguments, and makes its replacement the next tokens to be read.
    fn replace(&mut self, name: Token, called: Rc<Macro>) -> Result<()> {
        let arguments = if called.parameters.is_some() { self.arguments(&called)? } else { Vec::new() };
        // An unknown token may hold commas, and so change which argument is which.
        let is_miscounted = arguments.len() != called.parameters.unwrap_or(0)
            || called.is_variadic && arguments.iter().flatten().any(Token::is_uncertain);
        let has_space_before = name.has_space_before;
        let mut replacement = if is_miscounted { vec![unknown(name)] } else { self.substitute(&called, &arguments)? };
        replacement.iter_mut().take(1).for_each(|first| first.has_space_before = has_space_before);
        called.is_expanding.set(true);
        self.pending.push(PendingInput::EndOfMacro(called));
        self.pending.extend(replacement.into_iter().rev().map(PendingInput::Token));
        Ok(())
    }

    fn arguments(&mut self, called: &Macro) -> Result<Vec<Vec<Token>>> {
        let count = called.parameters.unwrap_or(0);
        let (mut arguments, mut current, mut depth) = (Vec::new(), Vec::new(), 0usize);
        self.next_unexpanded(None)?;
        loop {
            let mut token =
                self.next_unexpanded(None)?.filter(|token| !token.is_branch_marker()).ok_or(Stop::RestUnknown)?;
            self.tokens.spend(1)?;
            if depth == 0 && token.is(")") {
                break;
            } else if depth == 0 && token.is(",") && !(called.is_variadic && arguments.len() + 1 == count) {
                arguments.push(std::mem::take(&mut current));
            } else {
                depth = depth + usize::from(token.is("(")) - usize::from(token.is(")"));
                self.paint(&mut token);
                current.push(token);
            }
        }
        if count > 0 || !current.is_empty() {
            arguments.push(current);
        }
        if called.is_variadic && arguments.len() + 1 == count {
            arguments.push(Vec::new());
        }
        Ok(arguments)
    }

    /// The macro's body with its arguments in place, and `#` and `##` applied.
    fn substitute(&mut self, called: &Macro, arguments: &[Vec<Token>]) -> Result<Vec<Token>> {
        let mut expanded: Vec<Option<Vec<Token>>> = vec![None; arguments.len()];
        let (mut replacement, mut body) = (Vec::<Token>::new(), called.body.iter().peekable());
        // Whether `##` comes before the operand, and whether its left operand has any token.
        let (mut is_pasted, mut has_left) = (false, false);
        while let Some((token, parameter)) = body.next() {
            let stringized = body.next_if(|(_, next)| token.is("#") && next.is_some()).and_then(|(_, next)| *next);
            let is_before_paste = body.next_if(|(next, _)| next.is("##")).is_some();
            let mut operand = match (stringized, *parameter) {
                (Some(index), _) => {
                    self.tokens.spend_on(&arguments[index])?;
                    vec![stringize(&arguments[index])]
                }
                (_, Some(index)) if is_pasted || is_before_paste => arguments[index].clone(),
                (_, Some(index)) => match &mut expanded[index] {
                    Some(known) => known.clone(),
                    missing => missing.insert(self.expand(arguments[index].clone())?).clone(),
                },
                _ => vec![token.clone()],
            };
            operand.iter_mut().take(1).for_each(|first| first.has_space_before = token.has_space_before);
            let is_variadic_part = called.is_variadic && *parameter == Some(arguments.len() - 1);
            let joins = is_pasted && has_left;
            if joins && is_variadic_part && replacement.last().is_some_and(|left| left.is(",")) {
                // GNU's `, ## __VA_ARGS__` drops the comma before nothing.
                replacement.pop_if(|_| operand.is_empty());
            } else if let Some(left) = replacement.pop_if(|_| joins && !operand.is_empty()) {
                operand[0] = paste(left, &operand[0]);
            }
            self.tokens.spend(1)?;
            self.tokens.spend_on(&operand)?;
            (has_left, is_pasted) = (joins || !operand.is_empty(), is_before_paste);
            replacement.append(&mut operand);
        }
        Ok(replacement)
    }
}

fn unknown(token: Token) -> Token {
    Token { kind: TokenKind::Unknown, ..token }
}

/// A driver's constant is left as its name, which is not how the compiler would spell it.
fn has_unknown_spelling(token: &Token) -> bool {
    token.kind == TokenKind::Unknown || token.word().is_some_and(predefined::may_be_constant)
}

fn stringize(tokens: &[Token]) -> Token {
    let escape = |token: &Token| match token.kind {
        TokenKind::Literal => {
            Token { text: token.text.replace('\\', "\\\\").replace('"', "\\\"").into(), ..token.clone() }
        }
        _ => token.clone(),
    };
    let kind = if tokens.iter().any(has_unknown_spelling) { TokenKind::Unknown } else { TokenKind::Literal };
    Token::new(kind, format!("\"{}\"", spell(&tokens.iter().map(escape).collect::<Vec<_>>())))
}

fn paste(left: Token, right: &Token) -> Token {
    let text = format!("{}{}", left.text, right.text);
    let pasted = Lexer::new(text.as_bytes()).next_in_line();
    let pasted =
        pasted.filter(|pasted| pasted.text == text && !has_unknown_spelling(&left) && !has_unknown_spelling(right));
    Token { has_space_before: left.has_space_before, ..pasted.unwrap_or_else(|| Token::new(TokenKind::Unknown, text)) }
}
