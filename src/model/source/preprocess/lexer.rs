//! Splits a text into preprocessing tokens: translation phases 1 to 3 of C99.

use std::borrow::Cow;

use smol_str::SmolStr;

use crate::model::source::token::{Token, TokenKind};

/// Those of more than one character, longest first.
const PUNCTUATORS: [&str; 23] = [
    "<<=", ">>=", "...", "##", "->", "++", "--", "<<", ">>", "<=", ">=", "==", "!=", "&&", "||", "*=", "/=", "%=",
    "+=", "-=", "&=", "^=", "|=",
];
const DIGRAPHS: [(&str, &str); 6] = [("%:%:", "##"), ("%:", "#"), ("<:", "["), (":>", "]"), ("<%", "{"), ("%>", "}")];

/// The bytes that [`Lexer::skip`] must look at in the middle of a line.
static IS_NOTABLE: [bool; 256] = {
    let (mut table, notable, mut index) = ([false; 256], b"\n\r/\"'{}<%_", 0);
    while index < notable.len() {
        table[notable[index] as usize] = true;
        index += 1;
    }
    table
};

pub struct Lexer {
    text: Vec<u8>,
    at: usize,
    /// No token has come since the last line break.
    is_line_start: bool,
    /// White space has come since the last token.
    has_space: bool,
}

/// What [`Lexer::skip`] stops at, besides the end of the text.
#[derive(Clone, Copy, PartialEq)]
pub enum Until {
    Directive,
    /// A directive, a brace or `_Pragma`.
    Structure,
}

impl Lexer {
    pub fn new(text: &[u8]) -> Lexer {
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
        Lexer { text: join_lines(&replace_trigraphs(text)), at: 0, is_line_start: true, has_space: false }
    }

    fn rest(&self) -> &[u8] {
        &self.text[self.at..]
    }

    /// Passes white space and comments, but no line break.
    fn skip_space(&mut self) {
        loop {
            self.at += match self.rest() {
                [b' ' | b'\t' | 0x0b | 0x0c, ..] => 1,
                [b'/', b'*', after @ ..] => memchr::memmem::find(after, b"*/").map_or(after.len(), |end| end + 2) + 2,
                [b'/', b'/', after @ ..] => memchr::memchr2(b'\n', b'\r', after).unwrap_or(after.len()) + 2,
                _ => return,
            };
            self.has_space = true;
        }
    }

    /// Moves to the next token, on whichever line, and returns its first byte.
    pub fn peek(&mut self) -> Option<u8> {
        loop {
            self.skip_space();
            match self.rest().first() {
                Some(b'\n' | b'\r') => (self.at, self.is_line_start, self.has_space) = (self.at + 1, true, true),
                other => return other.copied(),
            }
        }
    }

    /// Whether the token that [`Lexer::peek`] has found begins a directive.
    pub fn is_at_directive(&self) -> bool {
        self.is_line_start && matches!(self.rest(), [b'#', ..] | [b'%', b':', ..])
    }

    pub fn next_in_line(&mut self) -> Option<Token> {
        self.skip_space();
        let rest = self.rest();
        let (kind, len) = match rest {
            [] | [b'\n' | b'\r', ..] => return None,
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (TokenKind::Number, number_len(rest)),
            [b'"' | b'\'', ..] => (TokenKind::Literal, literal_len(rest)),
            [first, ..] if is_in_word(*first) => (TokenKind::Word, rest.iter().take_while(|b| is_in_word(**b)).count()),
            [_, b'<' | b'>' | b'=' | b'.' | b'#' | b'+' | b'-' | b'&' | b'|' | b':' | b'%', ..] => {
                let mut longer = PUNCTUATORS.into_iter().chain(DIGRAPHS.map(|(digraph, _)| digraph));
                (TokenKind::Punctuator, longer.find(|text| rest.starts_with(text.as_bytes())).map_or(1, str::len))
            }
            _ => (TokenKind::Punctuator, 1),
        };
        let spelling = String::from_utf8_lossy(&rest[..len]);
        let digraph = DIGRAPHS.iter().find(|(digraph, _)| kind == TokenKind::Punctuator && *digraph == spelling);
        let text = SmolStr::new(digraph.map_or(&*spelling, |(_, meaning)| meaning));
        (self.at, self.is_line_start) = (self.at + len, false);
        Some(Token { has_space_before: std::mem::take(&mut self.has_space), ..Token::new(kind, text) })
    }

    /// Passes over text many times faster than tokens can be made of it.
    pub fn skip(&mut self, until: Until) {
        while self.peek().is_some() && !self.is_at_directive() {
            self.is_line_start = false;
            self.at += self.rest().iter().take_while(|byte| !IS_NOTABLE[**byte as usize]).count();
            let is_word_start = || self.at == 0 || !is_in_word(self.text[self.at - 1]);
            self.at += match self.rest() {
                [] | [b'\n' | b'\r', ..] | [b'/', b'/' | b'*', ..] => 0,
                [b'{' | b'}', ..] | [b'<', b'%', ..] | [b'%', b'>', ..] if until == Until::Structure => return,
                rest @ [b'_', b'P', ..]
                    if until == Until::Structure && rest.starts_with(b"_Pragma") && is_word_start() =>
                {
                    return;
                }
                rest @ [b'"' | b'\'', ..] => literal_len(rest),
                _ => 1,
            };
        }
    }
}

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn number_len(text: &[u8]) -> usize {
    let goes_on =
        |pair: &&[u8]| is_in_word(pair[1]) || matches!(pair, [_, b'.'] | [b'e' | b'E' | b'p' | b'P', b'+' | b'-']);
    1 + text.windows(2).take_while(goes_on).count()
}

/// A literal that is not closed ends with its line.
fn literal_len(text: &[u8]) -> usize {
    let mut at = 1;
    loop {
        at += match &text[at..] {
            [] | [b'\n' | b'\r', ..] => return at,
            [byte, ..] if *byte == text[0] => return at + 1,
            [b'\\', _, ..] => 2,
            _ => 1,
        };
    }
}

fn replace_trigraphs(text: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memmem::find(text, b"??").is_none() {
        return text.into();
    }
    let mut replaced = Vec::with_capacity(text.len());
    for byte in text {
        match b"=(/)'<!>-".iter().position(|last| replaced.ends_with(b"??") && last == byte) {
            Some(index) => {
                replaced.truncate(replaced.len() - 2);
                replaced.push(b"#[\\]^{|}~"[index]);
            }
            None => replaced.push(*byte),
        }
    }
    replaced.into()
}

/// Removes each backslash that ends a line, with the line break. Compilers allow spaces between the two.
fn join_lines(text: &[u8]) -> Vec<u8> {
    let (mut joined, mut from) = (Vec::with_capacity(text.len()), 0);
    for backslash in memchr::memchr_iter(b'\\', text) {
        let end = backslash + 1 + text[backslash + 1..].iter().take_while(|byte| b" \t".contains(byte)).count();
        let line_break = match text[end..] {
            [b'\r', b'\n', ..] => 2,
            [b'\r' | b'\n', ..] => 1,
            _ => continue,
        };
        joined.extend(&text[from..backslash]);
        from = end + line_break;
    }
    joined.extend(&text[from..]);
    joined
}
