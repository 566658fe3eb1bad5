//! What attributes say about a layout.

use super::declarations::{DeclarationParser, Parsed, Unreadable};
use super::outline::is_attribute_keyword;
use super::token::{Token, TokenKind, split};

/// These leave every layout as it is.
const HARMLESS: [&str; 8] = ["unused", "used", "deprecated", "endian", "nosvm", "may_alias", "noescape", "nonnull"];

#[derive(Clone, Copy, Default, PartialEq)]
pub struct Attributes {
    pub is_packed: bool,
    pub alignment: Option<u64>,
    /// There is one whose effect is not known, or an uncertain token that may be one.
    pub has_unknown: bool,
}

impl DeclarationParser<'_, '_> {
    /// Reads all the attributes that come next, and adds them to `found`.
    pub(super) fn attributes(&mut self, found: &mut Attributes) -> Parsed<()> {
        while let [first, rest @ ..] = self.tokens {
            let is_call = rest.first().is_some_and(|next| next.is("("));
            // Such as `_Alignas(8)`, `__declspec(align(8))`, or a driver's macro.
            let is_extension =
                first.is("__packed") || is_call && first.word().is_some_and(|word| word.starts_with('_'));
            if !is_extension && !first.is_uncertain() {
                break;
            }
            self.tokens = rest;
            let arguments = if is_call && !first.is_branch_marker() { self.group()? } else { &[] };
            match arguments {
                [_, list @ .., _] if is_attribute_keyword(first) => {
                    split(list, ",").for_each(|one| self.attribute(one, found))
                }
                _ if is_attribute_keyword(first) => return Err(Unreadable),
                _ => found.has_unknown = true,
            }
        }
        Ok(())
    }

    fn attribute(&mut self, tokens: &[Token], found: &mut Attributes) {
        let [name, arguments @ ..] = tokens else { return };
        match (name.kind, name.text.trim_matches('_'), arguments) {
            (TokenKind::Word, "packed", []) => found.is_packed = true,
            // Without a number, it means the largest alignment that the device has.
            (TokenKind::Word, "aligned", [_, ..]) => {
                let alignment = self.count(arguments).filter(|alignment| alignment.is_power_of_two());
                found.has_unknown |= alignment.is_none();
                found.alignment = found.alignment.max(alignment);
            }
            (TokenKind::Word, name, _) if HARMLESS.contains(&name) => {}
            _ => found.has_unknown = true,
        }
    }
}
