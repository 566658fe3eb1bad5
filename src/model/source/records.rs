//! Reads structs, unions and enums, and lays out their members.

use super::attributes::Attributes;
use super::declarations::{DeclarationParser, Declarator, Parsed, Unreadable};
use super::preprocess::Packing;
use super::token::{Token, split};
use super::types::{Element, Layout, Type, UsedBytes};

struct Member<'t> {
    name: Option<&'t str>,
    ty: Type,
    layout: Layout,
    attributes: Attributes,
}

impl<'t> DeclarationParser<'t, '_> {
    /// Reads what follows `struct`, `union` or `enum`. Returns the type and its tag.
    pub(super) fn tagged_type(&mut self, keyword: &str) -> Parsed<(Element, Option<&'t str>)> {
        let mut attributes = Attributes::default();
        self.attributes(&mut attributes)?;
        let tag = self.word();
        if !self.is_at("{") {
            let tag = tag.ok_or(Unreadable)?;
            // The definition inherits these.
            if attributes != Attributes::default() {
                self.scope.declare_tag(tag, None);
            }
            return Ok((Element::Tagged(tag.into()), Some(tag)));
        }
        let body = self.group()?;
        self.attributes(&mut attributes)?;
        // What looks like a variable may be a driver's macro for an attribute.
        attributes.has_unknown |= self.tokens.first().is_some_and(|next| next.text.starts_with("__"));
        let layout = if keyword == "enum" {
            self.enumerators(body);
            // Its size is up to the implementation.
            None
        } else {
            let members = self.within(body, |parser| parser.members());
            // Members that were not read may declare tags.
            self.scope.is_complete &= members.is_ok();
            members.ok().flatten().and_then(|members| {
                let (layout, offsets) = lay_out(&members, keyword == "union", attributes, self.packing)?;
                for (member, offset) in members.into_iter().zip(offsets) {
                    self.scope.declare_member(layout, member.name.unwrap_or_default(), (offset, member.ty));
                }
                Some(layout)
            })
        };
        if let Some(tag) = tag {
            self.scope.declare_tag(tag, layout);
        }
        Ok((Element::Data(layout), tag))
    }

    fn enumerators(&mut self, body: &[Token]) {
        let mut next = Some(0).filter(|_| !body.iter().any(Token::is_uncertain));
        for enumerator in split(body, ",") {
            let (name, value) = match enumerator {
                [name, equals, value @ ..] if equals.is("=") => (name, self.constant(value)),
                [name] => (name, next),
                [name, ..] => (name, None),
                [] => continue,
            };
            let value = value.filter(|_| self.packing != Packing::Unknown);
            self.scope.declare_enumerator(&name.text, value);
            next = value.map(|value| value + 1);
        }
    }

    /// `None` if the layout of one is unknown.
    fn members(&mut self) -> Parsed<Option<Vec<Member<'t>>>> {
        let mut members = Vec::new();
        for declaration in split(std::mem::take(&mut self.tokens), ";").filter(|tokens| !tokens.is_empty()) {
            self.tokens = declaration;
            let specifiers = self.specifiers()?;
            // C++ allows it here.
            if specifiers.is_typedef {
                return Err(Unreadable);
            }
            if self.tokens.is_empty() {
                // A struct or union without a tag or a name lends its members to the outer one.
                let is_anonymous = specifiers.is_untagged_record && specifiers.attributes == Attributes::default();
                let layout = self.scope.layout(&specifiers.ty).filter(|_| is_anonymous);
                members.push(layout.map(|layout| Member {
                    name: None,
                    ty: specifiers.ty,
                    layout,
                    attributes: specifiers.attributes,
                }));
                continue;
            }
            // A bit-field is unreadable here. OpenCL C has none, so their layout is up to the vendor.
            for declarator in self.declarators(&specifiers)? {
                let layout = self.scope.layout(&declarator.ty).filter(|_| !declarator.attributes.has_unknown);
                let Declarator { name, ty, attributes, .. } = declarator;
                members.push(layout.map(|layout| Member { name, ty, layout, attributes }));
            }
        }
        Ok(members.into_iter().collect())
    }
}

/// Also returns the offset of each member.
fn lay_out(members: &[Member], is_union: bool, attributes: Attributes, packing: Packing) -> Option<(Layout, Vec<u64>)> {
    let most = match packing {
        Packing::Natural => u64::MAX,
        Packing::AtMost(most) => most,
        Packing::Unknown => return None,
    };
    let (mut size, mut alignment) = (0u64, attributes.alignment.unwrap_or(1));
    let (mut used, mut offsets) = (Some(UsedBytes::default()), Vec::new());
    for member in members {
        let natural = if attributes.is_packed || member.attributes.is_packed { 1 } else { member.layout.alignment() };
        let own = natural.max(member.attributes.alignment.unwrap_or(1)).min(most);
        let offset = if is_union { 0 } else { size.checked_next_multiple_of(own)? };
        size = size.max(offset.checked_add(member.layout.size())?);
        alignment = alignment.max(own);
        offsets.push(offset);
        used = used.and_then(|used| used.with_member(member.layout, offset));
    }
    // Which bytes of a union hold a value may depend on the member that was written.
    let fills_union = |member: &Member| UsedBytes::default().with_member(member.layout, 0) == used;
    let used = used.filter(|_| !is_union || members.iter().all(fills_union));
    // An empty struct has no bytes in C, and one in C++.
    let size = size.checked_next_multiple_of(alignment).filter(|size| *size > 0 && !attributes.has_unknown)?;
    Some((Layout::Compound { size, alignment, used }, offsets))
}
