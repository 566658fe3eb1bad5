//! The functions, types and macros that a file of OpenCL C declares, read with a parser for C.
//! Conditions are not evaluated, so a name may have several declarations.

use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tree_sitter::{Node, ParseOptions, ParseState, Parser};

/// The words that OpenCL adds to C's declarations. Each may also begin with two underscores.
const QUALIFIERS: [&str; 10] =
    ["kernel", "global", "local", "constant", "private", "generic", "read_only", "write_only", "read_write", "pipe"];
/// A larger file is not parsed, and neither is one that takes longer.
const MAX_BYTES: usize = 16 << 20;
const PATIENCE: Duration = Duration::from_secs(3);

/// A parameter, a field, or the right side of a `typedef`.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Declared {
    pub name: String,
    /// As in `unsigned int` or `struct node`.
    pub base: String,
    pub is_pointer: bool,
    /// The elements of an array, 1 for anything else, and `None` when it is not a plain number.
    pub count: Option<u64>,
    pub qualifiers: Vec<&'static str>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Definition {
    Alias(Declared),
    Struct(Vec<Declared>),
    /// A macro, a union, or a structure whose layout is not plain.
    Opaque,
}

#[derive(Default)]
pub struct Declarations {
    /// `None` for a list of parameters that macros or conditions keep from being read.
    pub functions: FxHashMap<String, Vec<Option<Vec<Declared>>>>,
    pub types: FxHashMap<String, Vec<Definition>>,
}

impl Declarations {
    pub fn parse(source: &str) -> Declarations {
        let mut found = Declarations::default();
        let Some(tree) = (source.len() <= MAX_BYTES).then(|| parse_as_c(source)).flatten() else { return found };
        let mut nodes = vec![tree.root_node()];
        while let Some(node) = nodes.pop() {
            found.add(node, source);
            if !matches!(node.kind(), "compound_statement" | "parameter_list" | "initializer_list") {
                nodes.extend(node.named_children(&mut node.walk()));
            }
        }
        found
    }

    fn add(&mut self, node: Node, source: &str) -> Option<()> {
        let text = |field| node.child_by_field_name(field).map(|child| text_of(child, source));
        match node.kind() {
            "function_declarator" => {
                let parameters = parameters(node.child_by_field_name("parameters")?, source);
                self.functions.entry(text("declarator")?.to_owned()).or_default().push(parameters);
            }
            "preproc_def" => self.define(text("name")?.to_owned(), None),
            "struct_specifier" if text("body").is_some() => {
                self.define(tag(node, source), fields(node, source).map(Definition::Struct))
            }
            "type_definition" => {
                let is_plain = !node.has_error() && !text_of(node, source).contains("__attribute");
                for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
                    let alias = declared(node, declarator, source)?;
                    self.define(alias.name.clone(), is_plain.then_some(Definition::Alias(alias)));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn define(&mut self, name: String, definition: Option<Definition>) {
        self.types.entry(name).or_default().push(definition.unwrap_or(Definition::Opaque));
    }
}

/// OpenCL's qualifiers become spaces, so every node's place still holds for the source.
fn parse_as_c(source: &str) -> Option<tree_sitter::Tree> {
    let mut plain = source.as_bytes().to_vec();
    for word in plain.split_mut(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_') {
        if qualifier(word).is_some() {
            word.fill(b' ');
        }
    }
    let (mut parser, began) = (Parser::new(), Instant::now());
    parser.set_language(&tree_sitter_c::LANGUAGE.into()).ok()?;
    let mut gives_up = |_: &ParseState| began.elapsed() > PATIENCE;
    let options = ParseOptions::new().progress_callback(&mut gives_up);
    parser.parse_with_options(&mut |at, _| plain.get(at..).unwrap_or_default(), None, Some(options))
}

fn qualifier(word: &[u8]) -> Option<&'static str> {
    let word = word.strip_prefix(b"__").unwrap_or(word);
    QUALIFIERS.into_iter().find(|known| known.as_bytes() == word)
}

fn text_of<'a>(node: Node, source: &'a str) -> &'a str {
    source.get(node.byte_range()).unwrap_or_default()
}

/// The name of a structure, or one made from its place.
fn tag(node: Node, source: &str) -> String {
    match node.child_by_field_name("name") {
        Some(name) => format!("struct {}", text_of(name, source)),
        None => format!("struct @{}", node.start_byte()),
    }
}

fn parameters(list: Node, source: &str) -> Option<Vec<Declared>> {
    if list.has_error() {
        return None;
    }
    let (mut parameters, mut from) = (Vec::new(), list.start_byte());
    for node in list.named_children(&mut list.walk()) {
        if node.kind() != "comment" && text_of(node, source) != "void" {
            let mut parameter = declared(node, node.child_by_field_name("declarator")?, source)?;
            let words = source
                .get(from..node.end_byte())?
                .split(|character: char| !character.is_ascii_alphanumeric() && character != '_');
            parameter.qualifiers = words.filter_map(|word| qualifier(word.as_bytes())).collect();
            parameters.push(parameter);
        }
        if node.kind() != "comment"
            || source.get(from..node.start_byte())?.trim_matches(['(', ',', ' ', '\t', '\r', '\n']).is_empty()
        {
            from = node.end_byte();
        }
    }
    Some(parameters)
}

fn fields(structure: Node, source: &str) -> Option<Vec<Declared>> {
    let whole = structure.parent().filter(|parent| parent.kind() != "translation_unit").unwrap_or(structure);
    if structure.has_error() || text_of(whole, source).contains("__attribute") || source.contains("pragma pack") {
        return None;
    }
    let (body, mut fields) = (structure.child_by_field_name("body")?, Vec::new());
    for node in body.named_children(&mut body.walk()).filter(|node| node.kind() != "comment") {
        (node.kind() == "field_declaration"
            && node.child_by_field_name("declarator").is_some()
            && !text_of(node, source).contains(':'))
        .then_some(())?;
        for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
            fields.push(declared(node, declarator, source)?);
        }
    }
    Some(fields)
}

fn declared(declaration: Node, declarator: Node, source: &str) -> Option<Declared> {
    let ty = declaration.child_by_field_name("type")?;
    let base = match ty.kind() {
        "struct_specifier" => tag(ty, source),
        _ => text_of(ty, source).split_whitespace().filter(|word| *word != "const").collect::<Vec<_>>().join(" "),
    };
    let mut declared = Declared { base, count: Some(1), ..Declared::default() };
    let mut node = Some(declarator);
    while let Some(inner) = node {
        match inner.kind() {
            "pointer_declarator" => declared.is_pointer = true,
            "array_declarator" => {
                let size = inner.child_by_field_name("size").and_then(|size| text_of(size, source).parse().ok());
                declared.count = declared.count.zip(size).and_then(|(count, size)| count.checked_mul(size));
            }
            "identifier" | "field_identifier" | "type_identifier" | "primitive_type" => {
                declared.name = text_of(inner, source).to_owned()
            }
            _ => return None,
        }
        node = inner.child_by_field_name("declarator");
    }
    Some(declared)
}
