//! Directives other than conditionals, and pragmas.

use smol_str::{SmolStr, format_smolstr};

use super::lexer::Lexer;
use super::macros::MacroState;
use super::{Preprocessor, Result, Stop};
use crate::model::source::SourceFile;
use crate::model::source::token::{Token, TokenKind, spell};

impl Preprocessor<'_> {
    /// Follows the directive at which the lexer stands.
    pub(super) fn directive(&mut self) -> Result<()> {
        self.next_in_line()?;
        let Some(name) = self.next_in_line()? else { return Ok(()) };
        if ["if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif"].contains(&&*name.text) {
            return self.conditional(name.text);
        }
        let line = self.rest_of_line()?;
        match (&*name.text, &line[..]) {
            ("define", [name, rest @ ..]) => self.macros.define(name.text.clone(), rest),
            ("undef", [name, ..]) => self.macros.set(name.text.clone(), MacroState::Undefined),
            ("include", _) => self.include(line)?,
            ("pragma", _) => self.pragma(&line)?,
            ("error", _) => self.error_directive()?,
            ("line" | "warning" | "ident", _) => {}
            _ if name.kind == TokenKind::Number => {}
            _ => return Err(Stop::RestUnknown),
        }
        Ok(())
    }

    /// A file that the trace does not hold could define any word, so nothing after it is known.
    fn include(&mut self, line: Vec<Token>) -> Result<()> {
        let is_computed = line.first().is_some_and(|first| first.kind == TokenKind::Word);
        let line = if is_computed { self.expand(line)? } else { line };
        let (name, is_quoted) = match &line[..] {
            _ if line.iter().any(Token::is_uncertain) => return Err(Stop::RestUnknown),
            [name, ..] if name.kind == TokenKind::Literal => (name.text.trim_matches('"').to_owned(), true),
            [open, name @ .., close] if open.is("<") && close.is(">") => (spell(name), false),
            _ => return Err(Stop::RestUnknown),
        };
        let includer = self.files.last().ok_or(Stop::RestUnknown)?.location;
        self.bytes.spend(self.search.cost(&name, includer))?;
        let location = self.search.find(&name, is_quoted, includer).ok_or(Stop::RestUnknown)?;
        match self.macros.state(&once_guard(location.file)).is_defined() {
            Some(true) => Ok(()),
            Some(false) => self.open(location),
            None => Err(Stop::RestUnknown),
        }
    }

    /// Follows `_Pragma("...")`, whose first word has been read.
    pub(super) fn pragma_operator(&mut self) -> Result<()> {
        match [self.next_expanded()?, self.next_expanded()?, self.next_expanded()?] {
            [Some(open), Some(text), Some(close)]
                if open.is("(") && text.kind == TokenKind::Literal && close.is(")") =>
            {
                let text = text.text.strip_prefix('"').and_then(|text| text.strip_suffix('"')).unwrap_or_default();
                let mut lexer = Lexer::new(text.replace("\\\"", "\"").as_bytes());
                self.tokens.spend(text.len())?;
                self.pragma(&std::iter::from_fn(|| lexer.next_in_line()).collect::<Vec<_>>())
            }
            _ => Err(Stop::RestUnknown),
        }
    }

    fn pragma(&mut self, line: &[Token]) -> Result<()> {
        let words: Vec<_> = line.iter().map(|token| &*token.text).collect();
        match words[..] {
            ["once"] => {
                let file = self.files.last().ok_or(Stop::RestUnknown)?.location.file;
                self.macros.define(once_guard(file), &[]);
            }
            ["pack", "(", ref arguments @ .., ")"] if !self.macros.is_in_undecided_branch() => {
                self.packing.apply(arguments)
            }
            ["pack" | "align" | "options", ..] => self.packing.forget(),
            ["pop_macro", "(", name, ")"] => {
                self.macros.set(name.trim_matches('"').into(), MacroState::Unknown { is_defined: None })
            }
            ["ms_struct", ..] | ["clang", "attribute", ..] => return Err(Stop::RestUnknown),
            _ => {}
        }
        Ok(())
    }
}

/// `#pragma once` acts as an include guard whose name no program can write.
fn once_guard(file: &SourceFile) -> SmolStr {
    format_smolstr!("once {:x}", file.hash)
}
