//! A C99 preprocessor that knows what it does not know.
//!
//! The driver's own macros are not in a trace. Where a condition depends on one, every branch that may hold is read,
//! between marker tokens. A macro on which those branches disagree expands to one token of [`TokenKind::Unknown`].

mod conditionals;
mod directives;
mod expansion;
mod includes;
mod lexer;
mod macros;
mod options;
mod packing;
mod predefined;
#[cfg(test)]
mod tests;

use std::rc::Rc;

use conditionals::Conditional;
use includes::{IncludeLocation, Search};
use lexer::{Lexer, Until};
use macros::{Macro, Macros};
use options::Options;
use packing::PackStack;
pub use packing::Packing;

use super::Compilation;
use super::token::{Token, TokenKind};

/// The bytes that are read, where each `#include` of a file counts again.
const BYTES: Allowance = Allowance { base: 1 << 20, per_byte: 16, most: 64 << 20 };
/// The tokens that are made, by the lexer or by macros.
const TOKENS: Allowance = Allowance { base: 1 << 17, per_byte: 64, most: 1 << 22 };
/// Of includes in includes, and of macro calls in the arguments of macro calls.
const MAX_NESTING: usize = 200;

/// A limit that grows with the input, so that many small hostile sources cost no more than one large one.
struct Allowance {
    base: usize,
    per_byte: usize,
    most: usize,
}

impl Allowance {
    fn for_bytes(&self, bytes: usize) -> Budget {
        Budget(bytes.saturating_mul(self.per_byte).saturating_add(self.base).min(self.most))
    }
}

struct Budget(usize);

impl Budget {
    fn spend(&mut self, amount: usize) -> Result<()> {
        self.0 = self.0.checked_sub(amount).ok_or(Stop::RestUnknown)?;
        Ok(())
    }

    /// Long tokens count as several.
    fn spend_on(&mut self, tokens: &[Token]) -> Result<()> {
        self.spend(tokens.iter().map(|token| 1 + token.text.len() / 32).sum())
    }
}

/// Why no more tokens can be given.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// A limit is passed or an include is missing, for example. The tokens so far hold.
    RestUnknown,
    /// A compiler would have refused this text. As the build succeeded, it saw another, so no token holds.
    AllUnknown,
}

pub type Result<T> = std::result::Result<T, Stop>;

/// Whether a text has the word outside comments and strings, in whichever branch.
pub fn has_word(text: &[u8], word: &str) -> bool {
    let mut lexer = Lexer::new(text);
    std::iter::from_fn(|| lexer.peek().and_then(|_| lexer.next_in_line())).any(|token| token.word() == Some(word))
}

/// What is read before the next token of the file.
enum PendingInput {
    Token(Token),
    /// The end of a macro's replacement, after which it can be expanded again.
    EndOfMacro(Rc<Macro>),
    /// The end of tokens that are expanded on their own, such as an argument.
    EndOfInput,
}

struct OpenFile<'a> {
    lexer: Lexer,
    location: IncludeLocation<'a>,
}

pub struct Preprocessor<'a> {
    search: Search<'a>,
    /// The source, and the includes that are being read.
    files: Vec<OpenFile<'a>>,
    /// The last is read first.
    pending: Vec<PendingInput>,
    macros: Macros,
    conditionals: Vec<Conditional>,
    packing: PackStack,
    bytes: Budget,
    tokens: Budget,
    /// How many [`PendingInput::EndOfInput`] there are.
    nesting: usize,
    is_in_condition: bool,
}

impl<'a> Preprocessor<'a> {
    pub fn new(compilation: &Compilation<'a>) -> Result<Preprocessor<'a>> {
        let options = Options::parse(compilation.options)?;
        let size = compilation.size();
        let mut preprocessor = Preprocessor {
            search: Search::new(compilation, options.folders),
            files: Vec::new(),
            pending: Vec::new(),
            macros: Macros::new(options.is_cpp),
            conditionals: Vec::new(),
            packing: PackStack::default(),
            bytes: BYTES.for_bytes(size),
            tokens: TOKENS.for_bytes(size),
            nesting: 0,
            is_in_condition: false,
        };
        preprocessor.open(IncludeLocation { file: compilation.source, is_embedded: false })?;
        // The options' directives are read first, as if the source included them.
        let location = preprocessor.files[0].location;
        preprocessor.files.push(OpenFile { lexer: Lexer::new(options.directives.as_bytes()), location });
        Ok(preprocessor)
    }

    /// The next token, with all macros expanded.
    pub fn next_token(&mut self) -> Result<Option<Token>> {
        loop {
            let token = self.next_expanded()?;
            match &token {
                Some(token) if token.is("_Pragma") => self.pragma_operator()?,
                Some(unknown) if unknown.kind == TokenKind::Unknown && self.macros.may_hide_pragmas => {
                    self.packing.forget();
                    return Ok(token);
                }
                _ => return Ok(token),
            }
        }
    }

    /// The next brace or branch marker. Most of a source is the bodies of functions, and macros there are expanded
    /// only if one could change how braces pair up, or hold a pragma that matters.
    pub fn next_structural_token(&mut self) -> Result<Option<Token>> {
        loop {
            let token = if self.macros.may_hide_structure() {
                self.next_token()?
            } else {
                self.next_unexpanded(Some(Until::Structure))?
            };
            match &token {
                Some(token) if token.is("_Pragma") => self.pragma_operator()?,
                Some(token) if !token.is("{") && !token.is("}") && !token.is_branch_marker() => {}
                _ => return Ok(token),
            }
        }
    }

    /// What `#pragma pack` says at the latest token.
    pub fn packing(&self) -> Packing {
        self.packing.current
    }

    /// `None` at the end of the source, and at a [`PendingInput::EndOfInput`], which stays.
    fn next_unexpanded(&mut self, skip: Option<Until>) -> Result<Option<Token>> {
        loop {
            self.leave_ended_macros();
            if !self.pending.is_empty() {
                let token = self.pending.pop_if(|pending| matches!(pending, PendingInput::Token(_)));
                return Ok(if let Some(PendingInput::Token(token)) = token { Some(token) } else { None });
            }
            let Some(OpenFile { lexer, .. }) = self.files.last_mut() else {
                return if self.conditionals.is_empty() { Ok(None) } else { Err(Stop::RestUnknown) };
            };
            if let Some(until) = skip {
                lexer.skip(until);
            }
            if lexer.peek().is_none() {
                self.files.pop();
            } else if lexer.is_at_directive() {
                self.directive()?;
                // It may have defined a macro that must not be skipped.
                if skip.is_some() && self.macros.may_hide_structure() {
                    return self.next_token();
                }
            } else {
                return self.next_in_line();
            }
        }
    }

    fn leave_ended_macros(&mut self) {
        while let Some(PendingInput::EndOfMacro(ended)) = self.pending.last() {
            ended.is_expanding.set(false);
            self.pending.pop();
        }
    }

    fn next_in_line(&mut self) -> Result<Option<Token>> {
        let token = self.files.last_mut().and_then(|file| file.lexer.next_in_line());
        self.tokens.spend_on(token.as_slice())?;
        Ok(token)
    }

    fn rest_of_line(&mut self) -> Result<Vec<Token>> {
        std::iter::from_fn(|| self.next_in_line().transpose()).collect()
    }

    fn open(&mut self, location: IncludeLocation<'a>) -> Result<()> {
        if self.files.len() >= MAX_NESTING || !location.file.is_whole {
            return Err(Stop::RestUnknown);
        }
        self.bytes.spend(location.file.bytes.len())?;
        self.files.push(OpenFile { lexer: Lexer::new(&location.file.bytes), location });
        Ok(())
    }
}
