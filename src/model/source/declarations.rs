//! Parses the declarations of types and parameters, from preprocessed tokens.

use super::attributes::Attributes;
use super::expression;
use super::expression::IntegerType;
use super::outline::TopLevelItem;
use super::parameter::Parameter;
use super::preprocess::Packing;
use super::scope::Scope;
use super::token::{Token, TokenKind, group_len, split};
use super::types::{Element, ImageAccess, Layout, Numeric, Space, Type, TypeShape};

/// Of structs in structs, and of declarators and `sizeof` in parentheses.
const MAX_DEPTH: usize = 32;
const INTEGER_KEYWORDS: [&str; 6] = ["signed", "unsigned", "char", "short", "int", "long"];

/// The tokens are not a declaration of a form that is understood here.
pub struct Unreadable;

pub type Parsed<T> = Result<T, Unreadable>;

pub struct DeclarationParser<'t, 's> {
    /// Those that are still to be read.
    pub(super) tokens: &'t [Token],
    pub(super) scope: &'s mut Scope,
    /// Unknown also if the declaration has an uncertain token anywhere.
    pub(super) packing: Packing,
    depth: usize,
}

/// The part of a declaration that all its names share.
#[derive(Default)]
pub struct Specifiers {
    pub ty: Type,
    pub attributes: Attributes,
    pub is_untagged_record: bool,
    pub is_typedef: bool,
    is_const: bool,
    /// As in `unsigned int` or `struct node`.
    type_name: String,
}

pub struct Declarator<'t> {
    pub name: Option<&'t str>,
    pub ty: Type,
    /// Its own and those of the specifiers.
    pub attributes: Attributes,
    /// How many `*` and `[]` it has.
    levels: usize,
}

/// A variable or a parameter of a function, or the type of a cast.
pub struct Local<'t> {
    pub name: Option<&'t str>,
    pub ty: Type,
    pub points_to_const: bool,
    pub initializer: Option<&'t [Token]>,
}

enum Qualifier {
    Space(Space),
    ImageAccess(ImageAccess),
    Pipe,
    Irrelevant,
}

impl<'t, 's> DeclarationParser<'t, 's> {
    /// Adds the types and enumerators that a declaration at file scope declares.
    pub fn declare(item: &'t TopLevelItem, scope: &'s mut Scope) -> Parsed<()> {
        if !item.tokens.iter().any(|token| matches!(token.word(), Some("typedef" | "struct" | "union" | "enum"))) {
            return Ok(());
        }
        let packing = if item.tokens.iter().any(Token::is_uncertain) { Packing::Unknown } else { item.packing };
        let mut parser = DeclarationParser { tokens: &item.tokens, scope, packing, depth: 0 };
        let specifiers = parser.specifiers()?;
        if !specifiers.is_typedef {
            return Ok(());
        }
        for declarator in parser.declarators(&specifiers)? {
            let ty =
                if item.tokens.iter().any(Token::is_branch_marker) { Type::default() } else { declarator.as_alias() };
            parser.scope.declare_typedef(declarator.name.ok_or(Unreadable)?, ty);
        }
        Ok(())
    }

    pub fn parameter(tokens: &'t [Token], scope: &'s mut Scope) -> Parsed<Parameter> {
        // What a parameter declares is not visible at file scope.
        if tokens.iter().any(|token| token.is("{")) {
            return Err(Unreadable);
        }
        // After a conditional, only a final name is certain.
        if tokens.iter().any(Token::is_branch_marker) {
            let name = tokens.last().and_then(Token::word).ok_or(Unreadable)?;
            let is_name =
                !name.starts_with("__") && !INTEGER_KEYWORDS.contains(&name) && scope.type_named(name).is_none();
            return is_name.then(|| Parameter::new(name, "?", &Type::default(), None)).ok_or(Unreadable);
        }
        let mut parser = DeclarationParser { tokens, scope, packing: Packing::Unknown, depth: 0 };
        let specifiers = parser.specifiers()?;
        let declarator = parser.declarators(&specifiers)?.pop().ok_or(Unreadable)?;
        let ty = declarator.as_alias();
        let layout = if ty.shape == TypeShape::Single {
            parser.scope.layout(&ty)
        } else {
            parser.scope.element_layout(&ty.element)
        };
        let is_const = declarator.points_to_const(&specifiers);
        let type_name = specifiers.type_name + if declarator.levels > 0 { "*" } else { "" };
        Ok(Parameter { is_const, ..Parameter::new(declarator.name.ok_or(Unreadable)?, &type_name, &ty, layout) })
    }

    /// What a declaration inside a function declares.
    pub fn locals(tokens: &'t [Token], scope: &'s mut Scope) -> Parsed<Vec<Local<'t>>> {
        let mut parser = DeclarationParser { tokens, scope, packing: Packing::Unknown, depth: 0 };
        let specifiers = parser.specifiers()?;
        let declared = split(parser.tokens, ",");
        let read = |tokens: &'t [Token]| {
            parser.tokens = split(tokens, "=").next().unwrap_or_default();
            let initializer = tokens.get(parser.tokens.len() + 1..);
            let declarator =
                parser.declarators(&specifiers)?.pop().filter(|_| !specifiers.is_typedef).ok_or(Unreadable)?;
            let points_to_const = declarator.points_to_const(&specifiers);
            Ok(Local { name: declarator.name, ty: declarator.as_alias(), points_to_const, initializer })
        };
        declared.map(read).collect()
    }

    /// Whether a word that is not the name of a variable begins a type.
    pub fn begins_type(word: &str, scope: &Scope) -> bool {
        let is_qualifier = matches!(
            word.trim_start_matches("__"),
            "const" | "volatile" | "static" | "global" | "constant" | "local" | "private" | "generic"
        );
        let is_keyword = matches!(word, "typedef" | "struct" | "union" | "enum") || INTEGER_KEYWORDS.contains(&word);
        is_qualifier || is_keyword || scope.type_named(word).is_some()
    }

    pub(super) fn is_at(&self, text: &str) -> bool {
        self.tokens.first().is_some_and(|first| first.is(text))
    }

    /// Takes the next token if it is a word.
    pub(super) fn word(&mut self) -> Option<&'t str> {
        let word = self.tokens.first()?.word()?;
        self.tokens = &self.tokens[1..];
        Some(word)
    }

    /// Takes the brackets that come next, and returns what is between them.
    pub(super) fn group(&mut self) -> Parsed<&'t [Token]> {
        let len = group_len(self.tokens.iter()).filter(|len| *len >= 2).ok_or(Unreadable)?;
        let inner = &self.tokens[1..len - 1];
        self.tokens = &self.tokens[len..];
        Ok(inner)
    }

    /// Lets `parse` read all of other tokens.
    pub(super) fn within<'u, T>(
        &mut self,
        tokens: &'u [Token],
        parse: impl FnOnce(&mut DeclarationParser<'u, '_>) -> Parsed<T>,
    ) -> Parsed<T> {
        if self.depth >= MAX_DEPTH {
            return Err(Unreadable);
        }
        let mut inner = DeclarationParser { tokens, scope: self.scope, packing: self.packing, depth: self.depth + 1 };
        let parsed = parse(&mut inner)?;
        if inner.tokens.is_empty() { Ok(parsed) } else { Err(Unreadable) }
    }

    pub(super) fn specifiers(&mut self) -> Parsed<Specifiers> {
        let mut found = Specifiers::default();
        let unknown_name =
            self.tokens.iter().take_while(|token| token.nesting() == 0).find(|token| token.kind == TokenKind::Unknown);
        let (mut named, mut integer_words) = (None, Vec::new());
        let (mut space, mut access, mut is_pipe) = (None, None, false);
        loop {
            self.attributes(&mut found.attributes)?;
            let Some(word) = self.tokens.first().and_then(Token::word) else { break };
            let (before, has_type) = (self.tokens, named.is_some() || !integer_words.is_empty());
            self.tokens = &before[1..];
            match (word, self.qualifier(word)) {
                ("typedef", _) => found.is_typedef = true,
                ("const" | "__const", _) => found.is_const = true,
                ("struct" | "union" | "enum", _) if !has_type => {
                    let (element, tag) = self.tagged_type(word)?;
                    found.is_untagged_record = tag.is_none();
                    found.type_name = tag.map_or_else(|| word.to_owned(), |tag| format!("{word} {tag}"));
                    named = Some(element.into());
                }
                (_, Some(Qualifier::Space(given))) => space = Some(given),
                (_, Some(Qualifier::ImageAccess(given))) => access = Some(given),
                (_, Some(Qualifier::Pipe)) => is_pipe = true,
                (_, Some(Qualifier::Irrelevant)) => {}
                _ if INTEGER_KEYWORDS.contains(&word) && named.is_none() => integer_words.push(word),
                _ if !has_type && (self.scope.type_named(word).is_some() || self.is_before_declarator(&found)) => {
                    (named, found.type_name) = (Some(self.scope.type_named(word).unwrap_or_default()), word.to_owned())
                }
                _ => {
                    self.tokens = before;
                    break;
                }
            }
        }
        let ty = match (named, unknown_name) {
            (Some(ty), _) => ty,
            _ if !integer_words.is_empty() => {
                found.type_name = integer_words.join(" ");
                Element::Data(integer(&integer_words).map(Layout::Numeric)).into()
            }
            (None, Some(unknown)) => {
                found.type_name = unknown.text.to_string();
                Type::default()
            }
            (None, None) => return Err(Unreadable),
        };
        // A qualifier beside the name of a pointer type is about the pointer itself.
        let space = if ty.shape == TypeShape::Pointer { ty.space } else { space.or(ty.space) };
        let ty = if is_pipe { Element::Pipe.into() } else { ty };
        found.ty = Type { space, access: access.or(ty.access), ..ty };
        Ok(found)
    }

    /// Whether an undeclared word that has just been read must be the name of a type, such as one of the driver's.
    fn is_before_declarator(&self, found: &Specifiers) -> bool {
        !found.attributes.has_unknown && !self.tokens.is_empty()
    }

    fn qualifier(&self, word: &str) -> Option<Qualifier> {
        // Before OpenCL C 2.0, these two are free for a program's own names.
        let is_last = self.tokens.first().is_none_or(|next| next.kind != TokenKind::Word && !next.is("*"));
        if matches!(word, "pipe" | "generic") && (is_last || self.scope.has_typedef(word)) {
            return None;
        }
        Some(match word.strip_prefix("__").unwrap_or(word) {
            "global" => Qualifier::Space(Space::Global),
            "constant" => Qualifier::Space(Space::Constant),
            "local" => Qualifier::Space(Space::Local),
            "private" => Qualifier::Space(Space::Private),
            "generic" => Qualifier::Space(Space::Generic),
            "read_only" => Qualifier::ImageAccess(ImageAccess::ReadOnly),
            "write_only" => Qualifier::ImageAccess(ImageAccess::WriteOnly),
            "read_write" => Qualifier::ImageAccess(ImageAccess::ReadWrite),
            _ if word == "pipe" => Qualifier::Pipe,
            "const" | "volatile" | "restrict" | "inline" | "kernel" => Qualifier::Irrelevant,
            _ if matches!(word, "__restrict__" | "__volatile__" | "__inline__" | "extern") => Qualifier::Irrelevant,
            // In C++ a static member takes no space in its struct.
            _ if word == "static" && self.depth == 0 => Qualifier::Irrelevant,
            _ => return None,
        })
    }

    /// Reads the rest of the tokens.
    pub(super) fn declarators(&mut self, specifiers: &Specifiers) -> Parsed<Vec<Declarator<'t>>> {
        let tokens = std::mem::take(&mut self.tokens);
        let read = |tokens| {
            let Specifiers { ty, attributes, .. } = specifiers;
            let mut declarator = Declarator { name: None, ty: ty.clone(), attributes: *attributes, levels: 0 };
            self.within(tokens, |parser| parser.declarator(&mut declarator)).map(|()| declarator)
        };
        split(tokens, ",").map(read).collect()
    }

    fn declarator(&mut self, found: &mut Declarator<'t>) -> Parsed<()> {
        // The address space in which the value so far lies.
        let mut space = found.ty.space.filter(|_| found.ty.shape != TypeShape::Pointer);
        while self.is_at("*") {
            self.tokens = &self.tokens[1..];
            self.derive(found, TypeShape::Pointer, space.take());
            let mut attributes = Attributes::default();
            loop {
                self.attributes(&mut attributes)?;
                let before = self.tokens;
                match self.word().and_then(|word| self.qualifier(word)) {
                    Some(Qualifier::Space(given)) => space = Some(given),
                    Some(_) => {}
                    None => break self.tokens = before,
                }
            }
            if attributes != Attributes::default() {
                found.ty = Type::default();
            }
        }
        let inner = if self.is_at("(") { Some(self.group()?) } else { None };
        found.name = if inner.is_none() { self.word() } else { None };
        let mut counts = Vec::new();
        while self.is_at("[") {
            let size = self.group()?;
            counts.push(self.count(size));
        }
        for count in counts.into_iter().rev() {
            self.derive(found, TypeShape::Array(count), space);
        }
        let mut trailing = found.attributes;
        trailing.has_unknown = false;
        self.attributes(&mut trailing)?;
        // Unlike one among the specifiers, an unknown token here may be a part of the declarator.
        if trailing.has_unknown {
            found.ty = Type::default();
        }
        found.attributes = Attributes { has_unknown: trailing.has_unknown || found.attributes.has_unknown, ..trailing };
        inner.map_or(Ok(()), |tokens| self.within(tokens, |parser| parser.declarator(found)))
    }

    /// Makes the type a pointer to, or an array of, what it was.
    fn derive(&self, found: &mut Declarator, shape: TypeShape, space: Option<Space>) {
        found.ty = Type { element: self.scope.as_element(&found.ty), shape, space, ..Type::default() };
        found.levels += 1;
    }

    pub(super) fn count(&mut self, tokens: &[Token]) -> Option<u64> {
        self.constant(tokens)?.try_into().ok()
    }

    /// The value of a constant expression, which may use enumerators and the `sizeof` of types.
    pub(super) fn constant(&mut self, tokens: &[Token]) -> Option<i64> {
        let resolved = self.within(tokens, |parser| {
            let mut resolved = Vec::new();
            while let Some(token) = parser.tokens.split_off_first() {
                let number = match token.word() {
                    Some("sizeof") if parser.is_at("(") => {
                        let operand = parser.group()?;
                        Some(format!("{}u", parser.within(operand, |parser| parser.size_of_type())?))
                    }
                    word => word.and_then(|word| parser.scope.enumerator(word)).map(|value| value.to_string()),
                };
                resolved.push(number.map_or_else(|| token.clone(), |text| Token::new(TokenKind::Number, text)));
            }
            Ok(resolved)
        });
        expression::evaluate(&resolved.ok()?, IntegerType::Int)
    }

    fn size_of_type(&mut self) -> Parsed<u64> {
        let specifiers = self.specifiers()?;
        match &self.declarators(&specifiers)?[..] {
            [only @ Declarator { name: None, .. }] => {
                self.scope.layout(&only.as_alias()).map(Layout::size).ok_or(Unreadable)
            }
            _ => Err(Unreadable),
        }
    }
}

impl Declarator<'_> {
    /// Beside the name of a pointer type, `const` is about the pointer itself.
    fn points_to_const(&self, specifiers: &Specifiers) -> bool {
        specifiers.is_const && self.levels == 1 || self.ty.space == Some(Space::Constant)
    }

    /// Its type as that of a `typedef` or a parameter, with the attributes applied.
    fn as_alias(&self) -> Type {
        let (ty, Attributes { is_packed, alignment, has_unknown }) = (self.ty.clone(), self.attributes);
        match ty.shape {
            // In `global UNKNOWN *name`, only what is pointed to is in doubt.
            TypeShape::Pointer if has_unknown && self.levels > 0 => Type { element: Element::Unknown, ..ty },
            _ if has_unknown => Type::default(),
            // Compilers disagree on whether these reach the struct that the `typedef` names.
            _ if is_packed || alignment.is_some() && alignment < ty.alignment => {
                Type { element: Element::Unknown, ..ty }
            }
            _ => Type { alignment: alignment.or(ty.alignment), ..ty },
        }
    }
}

/// The type that keywords such as `long unsigned int` make. OpenCL C reserves `long long`.
fn integer(words: &[&str]) -> Option<Numeric> {
    let sign = if words.contains(&"unsigned") { "u" } else { "" };
    let sizes: Vec<_> = words.iter().filter(|word| ["char", "short", "long"].contains(word)).collect();
    match sizes[..] {
        [] => Numeric::parse(&format!("{sign}int")),
        [size] => Numeric::parse(&format!("{sign}{size}")),
        _ => None,
    }
}
