//! The tokens that the preprocessor gives, and brackets around runs of them.

use smol_str::SmolStr;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TokenKind {
    /// An identifier or a keyword.
    Word,
    Number,
    /// A string or a character, with its quotes.
    Literal,
    Punctuator,
    /// Any number of tokens that cannot be known. The text is the name of the macro that they come from.
    Unknown,
    /// These three enclose the branches of a conditional that cannot be decided. The compiler saw exactly one branch.
    If,
    Else,
    EndIf,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Token {
    pub kind: TokenKind,
    pub text: SmolStr,
    pub has_space_before: bool,
    /// It names a macro and came out of that macro's own expansion, so it is never expanded.
    pub(super) is_painted: bool,
}

impl Token {
    pub fn new(kind: TokenKind, text: impl Into<SmolStr>) -> Token {
        Token { kind, text: text.into(), has_space_before: false, is_painted: false }
    }

    /// Whether it is certainly this word or punctuator.
    pub fn is(&self, text: &str) -> bool {
        self.text == text && self.kind != TokenKind::Unknown
    }

    pub fn word(&self) -> Option<&str> {
        (self.kind == TokenKind::Word).then_some(&self.text)
    }

    pub fn is_branch_marker(&self) -> bool {
        matches!(self.kind, TokenKind::If | TokenKind::Else | TokenKind::EndIf)
    }

    /// Whether the compiler may have seen something else here.
    pub fn is_uncertain(&self) -> bool {
        self.kind == TokenKind::Unknown || self.is_branch_marker()
    }

    /// 1 for an opening bracket of any shape, -1 for a closing one.
    pub fn nesting(&self) -> isize {
        match (self.kind, self.text.as_bytes()) {
            (TokenKind::Punctuator, b"(" | b"[" | b"{") => 1,
            (TokenKind::Punctuator, b")" | b"]" | b"}") => -1,
            _ => 0,
        }
    }
}

/// How many tokens there are up to and with the bracket that matches the first. It works in either direction.
pub fn group_len<'a>(tokens: impl Iterator<Item = &'a Token>) -> Option<usize> {
    let mut depth = 0;
    let mut depths = tokens.map(|token| {
        depth += token.nesting();
        depth
    });
    depths.position(|depth| depth == 0).map(|last| last + 1)
}

/// Splits at each `separator` outside brackets.
pub fn split<'a>(tokens: &'a [Token], separator: &str) -> impl Iterator<Item = &'a [Token]> {
    let mut depth = 0;
    tokens.split(move |token| {
        depth += token.nesting();
        depth == 0 && token.is(separator)
    })
}

/// The tokens as text, with one space wherever the source has any.
pub fn spell(tokens: &[Token]) -> String {
    let spaced = tokens.iter().enumerate();
    spaced
        .flat_map(|(index, token)| [if index > 0 && token.has_space_before { " " } else { "" }, &token.text])
        .collect()
}
