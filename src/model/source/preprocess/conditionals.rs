//! `#if` and its family, where a condition is true, false or unknown.

use smol_str::SmolStr;

use super::lexer::Until;
use super::macros::{MacroState, Outcomes};
use super::{PendingInput, Preprocessor, Result, Stop};
use crate::model::source::expression;
use crate::model::source::expression::IntegerType;
use crate::model::source::token::{Token, TokenKind};

/// An `#if` whose `#endif` is still to come.
#[derive(Default)]
pub struct Conditional {
    /// A condition so far was true, so the compiler took no later branch.
    is_settled: bool,
    /// `Some` once a condition was unknown.
    outcomes: Option<Outcomes>,
    /// The branch that is being read has an `#error`.
    is_impossible: bool,
}

impl Preprocessor<'_> {
    /// Follows a conditional directive, up to the next text that the compiler may have seen.
    pub(super) fn conditional(&mut self, mut directive: SmolStr) -> Result<()> {
        let mut conditional = if directive.starts_with("if") { Conditional::default() } else { self.leave_branch()? };
        while directive != "endif" {
            let holds = if conditional.is_settled { Some(false) } else { self.condition(&directive)? };
            if holds == Some(false) {
                directive = self.skip_branch()?;
                continue;
            }
            conditional.is_settled = holds.is_some();
            if holds.is_none() || conditional.outcomes.is_some() {
                self.mark(if conditional.outcomes.is_some() { TokenKind::Else } else { TokenKind::If });
                conditional.outcomes.get_or_insert_default();
                self.macros.begin_branch();
            }
            self.conditionals.push(conditional);
            return Ok(());
        }
        self.rest_of_line()?;
        if let Some(mut outcomes) = conditional.outcomes {
            self.mark(TokenKind::EndIf);
            if !conditional.is_settled {
                // The compiler may have taken no branch, which is the same as an empty one. PendingInput tokens are
                // read in reverse, so this marker comes first.
                self.mark(TokenKind::Else);
                self.macros.begin_branch();
                self.macros.end_branch(Some(&mut outcomes));
            }
            self.macros.merge(outcomes);
        }
        Ok(())
    }

    /// The build succeeded, so the compiler did not take a branch that has an `#error`.
    pub(super) fn error_directive(&mut self) -> Result<()> {
        let depth = self.conditionals.iter().rev().position(|conditional| conditional.outcomes.is_some());
        let depth = depth.ok_or(Stop::AllUnknown)?;
        let index = self.conditionals.len() - 1 - depth;
        self.conditionals[index].is_impossible = true;
        self.tokens.spend(depth)
    }

    /// The value of `defined NAME` or `defined(NAME)`, whose first word has been read. An unknown one stays a word.
    pub(super) fn defined_operator(&mut self) -> Result<Token> {
        let mut name = self.next_unexpanded(None)?;
        if name.as_ref().is_some_and(|token| token.is("(")) {
            name = self.next_unexpanded(None)?;
            self.next_unexpanded(None)?;
        }
        Ok(match name.as_ref().and_then(|name| self.macros.state(name.word()?).is_defined()) {
            Some(is_defined) => Token::new(TokenKind::Number, if is_defined { "1" } else { "0" }),
            None => Token::new(TokenKind::Word, "__unknown"),
        })
    }

    fn mark(&mut self, kind: TokenKind) {
        self.pending.push(PendingInput::Token(Token::new(kind, "")));
    }

    fn leave_branch(&mut self) -> Result<Conditional> {
        let mut conditional = self.conditionals.pop().ok_or(Stop::AllUnknown)?;
        let is_possible = !std::mem::take(&mut conditional.is_impossible);
        if let Some(outcomes) = &mut conditional.outcomes {
            let changes = self.macros.end_branch(is_possible.then_some(outcomes));
            self.tokens.spend(changes)?;
        }
        Ok(conditional)
    }

    fn condition(&mut self, directive: &str) -> Result<Option<bool>> {
        let line = self.rest_of_line()?;
        let is_defined = || self.macros.state(line.first()?.word()?).is_defined();
        match directive {
            "else" => Ok(Some(true)),
            "ifdef" => Ok(is_defined()),
            "ifndef" => Ok(is_defined().map(|is_defined| !is_defined)),
            "if" | "elif" => self.evaluate(line),
            // Only newer compilers know `#elifdef` and `#elifndef`.
            _ => Err(Stop::RestUnknown),
        }
    }

    fn evaluate(&mut self, line: Vec<Token>) -> Result<Option<bool>> {
        self.is_in_condition = true;
        let mut tokens = self.expand(line)?;
        self.is_in_condition = false;
        for token in &mut tokens {
            if token.word().is_some_and(|word| !matches!(self.macros.state(word), MacroState::UpToDriver { .. })) {
                *token = Token::new(TokenKind::Number, "0");
            }
        }
        Ok(expression::evaluate(&tokens, IntegerType::Long).map(|value| value != 0))
    }

    /// Passes a branch that the compiler did not take, and returns the name of the directive that ends it.
    fn skip_branch(&mut self) -> Result<SmolStr> {
        let lexer = &mut self.files.last_mut().ok_or(Stop::RestUnknown)?.lexer;
        let mut depth = 0usize;
        loop {
            lexer.skip(Until::Directive);
            lexer.next_in_line().ok_or(Stop::RestUnknown)?;
            let Some(name) = lexer.next_in_line() else { continue };
            match &*name.text {
                "if" | "ifdef" | "ifndef" => depth += 1,
                "endif" if depth > 0 => depth -= 1,
                "elif" | "elifdef" | "elifndef" | "else" | "endif" if depth == 0 => return Ok(name.text),
                _ => {}
            }
        }
    }
}
