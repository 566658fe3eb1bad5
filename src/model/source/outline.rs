//! Cuts preprocessed tokens into the declarations at file scope. The bodies of functions and the initializers of
//! variables are most of a source, and are passed over unless they are asked for.

use super::preprocess::{Packing, Preprocessor, Result};
use super::token::{Token, TokenKind, group_len};

/// A declaration without its `;`, or a function's definition up to its `{`.
pub struct TopLevelItem {
    pub tokens: Vec<Token>,
    pub has_body: bool,
    /// The compiler saw its end, whatever macros the driver has.
    pub is_certain: bool,
    pub packing: Packing,
}

#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    braces: usize,
    /// The outermost brace began a body or an initializer, and not the members of a type.
    is_in_code: bool,
}

/// An undecided conditional that is open.
struct Branches {
    start: Position,
    end_of_first: Option<Position>,
    /// A declaration runs across one of its markers.
    splits_item: bool,
}

pub struct TopLevelReader<'a> {
    preprocessor: Preprocessor<'a>,
    /// The item so far.
    tokens: Vec<Token>,
    packing: Packing,
    has_initializer: bool,
    position: Position,
    open: Vec<Branches>,
    /// Branches have left different numbers of braces open, so what looks like file scope may not be.
    pub is_scope_in_doubt: bool,
}

impl<'a> TopLevelReader<'a> {
    pub fn new(preprocessor: Preprocessor<'a>) -> TopLevelReader<'a> {
        TopLevelReader {
            preprocessor,
            tokens: Vec::new(),
            packing: Packing::Natural,
            has_initializer: false,
            position: Position::default(),
            open: Vec::new(),
            is_scope_in_doubt: false,
        }
    }

    pub fn next_item(&mut self) -> Result<Option<TopLevelItem>> {
        loop {
            let is_in_code = self.position.is_in_code;
            let token =
                if is_in_code { self.preprocessor.next_structural_token() } else { self.preprocessor.next_token() };
            let Some(token) = token? else {
                self.is_scope_in_doubt |=
                    self.position.braces > 0 || self.tokens.iter().any(|token| !token.is_branch_marker());
                return Ok(None);
            };
            if token.is_branch_marker() || is_in_code {
                self.follow(token);
            } else if self.position.braces > 0 {
                self.follow(token.clone());
                self.push(token);
            } else if token.is(";") {
                return Ok(Some(self.take_item(false)));
            } else if token.is("{") {
                if self.open_outermost_brace(token) {
                    return Ok(Some(self.take_item(true)));
                }
            } else if !token.is("}") {
                self.has_initializer |= token.is("=");
                self.push(token);
            }
        }
    }

    /// The body of the function that [`TopLevelReader::next_item`] has just given, with its braces and all macros expanded.
    pub fn body(&mut self) -> Result<Vec<Token>> {
        let mut body = vec![Token::new(TokenKind::Punctuator, "{")];
        while self.position.is_in_code
            && let Some(token) = self.preprocessor.next_token()?
        {
            body.push(token.clone());
            self.follow(token);
        }
        Ok(body)
    }

    fn push(&mut self, token: Token) {
        let packing = self.preprocessor.packing();
        self.packing = if self.tokens.is_empty() || self.packing == packing { packing } else { Packing::Unknown };
        self.tokens.push(token);
    }

    fn take_item(&mut self, has_body: bool) -> TopLevelItem {
        self.has_initializer = false;
        TopLevelItem {
            tokens: std::mem::take(&mut self.tokens),
            has_body,
            is_certain: self.open.is_empty(),
            packing: self.packing,
        }
    }

    /// Returns whether it begins a function's body.
    fn open_outermost_brace(&mut self, brace: Token) -> bool {
        // C++ for OpenCL's `extern "C" {` leaves the scope as it is.
        if matches!(&self.tokens[..], [first, language] if first.is("extern") && language.kind == TokenKind::Literal) {
            self.tokens.clear();
            return false;
        }
        let has_members = !self.has_initializer && ends_with_tag(&self.tokens);
        self.position = Position { braces: 1, is_in_code: !has_members };
        if has_members {
            self.push(brace);
        }
        !has_members && !self.has_initializer
    }

    /// Keeps the position up to date, for a marker or for a token inside braces.
    fn follow(&mut self, token: Token) {
        if token.is_branch_marker() {
            self.follow_marker(token);
        } else if token.is("{") {
            self.position.braces += 1;
        } else if token.is("}") {
            self.position.braces -= 1;
            self.position.is_in_code &= self.position.braces > 0;
        }
    }

    /// Branches may each open the same brace, so each starts from the same position.
    fn follow_marker(&mut self, marker: Token) {
        if marker.kind == TokenKind::If {
            self.open.push(Branches { start: self.position, end_of_first: None, splits_item: false });
        }
        let Some(branches) = self.open.last_mut() else { return };
        branches.splits_item |= !self.tokens.is_empty();
        let splits_item = branches.splits_item;
        if marker.kind != TokenKind::If {
            let end = *branches.end_of_first.get_or_insert(self.position);
            self.is_scope_in_doubt |= end != self.position;
            self.position = if marker.kind == TokenKind::Else { branches.start } else { end };
        }
        self.open.pop_if(|_| marker.kind == TokenKind::EndIf);
        if splits_item {
            self.push(marker);
        }
    }
}

/// Whether the tokens end as in `struct name`, so that a brace after them holds members.
fn ends_with_tag(tokens: &[Token]) -> bool {
    let is_keyword = |token: &Token| token.is("struct") || token.is("union") || token.is("enum");
    match without_final_attributes(tokens, Token::is_uncertain) {
        [.., last] if is_keyword(last) => true,
        [before @ .., name] if name.kind == TokenKind::Word => {
            without_final_attributes(before, Token::is_uncertain).last().is_some_and(is_keyword)
        }
        _ => false,
    }
}

/// Takes each `__attribute__((...))` off the end, and each token that `is_ignored`.
pub fn without_final_attributes(mut tokens: &[Token], is_ignored: fn(&Token) -> bool) -> &[Token] {
    loop {
        let group = group_len(tokens.iter().rev()).unwrap_or(0);
        tokens = match &tokens[..tokens.len() - group] {
            [before @ .., keyword] if group > 1 && is_attribute_keyword(keyword) => before,
            before if tokens.last().is_some_and(is_ignored) => before,
            _ => return tokens,
        };
    }
}

pub fn is_attribute_keyword(token: &Token) -> bool {
    token.is("__attribute__") || token.is("__attribute")
}
