//! The functions, types and macros that a file of OpenCL C declares, read with a parser for C.
//! Conditions are not evaluated, so a name may have several declarations.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustc_hash::FxHashMap;
use tree_sitter::{Node, ParseOptions, ParseState, Parser};

use super::outline::Outline;
use super::{is_in_word, words};

/// The words that OpenCL adds to C's declarations. Each may also begin with two underscores.
const QUALIFIERS: [&str; 10] =
    ["kernel", "global", "local", "constant", "private", "generic", "read_only", "write_only", "read_write", "pipe"];
/// A larger file is not parsed, and no more of one is once that has taken this long.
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
    /// A union, or a structure whose layout is not plain.
    Opaque,
}

type Types = FxHashMap<String, Vec<Definition>>;
/// A function's lists of parameters, with `None` for one that macros or conditions keep from being read.
pub type Signatures = Rc<[Option<Vec<Declared>>]>;

/// Each part is parsed when it is first asked for.
pub struct Declarations {
    outline: Outline,
    functions: RefCell<FxHashMap<String, Signatures>>,
    types: OnceCell<Types>,
    spent: Cell<Duration>,
}

impl Declarations {
    pub fn new(source: &str) -> Declarations {
        let outline = if source.len() <= MAX_BYTES { Outline::of(source) } else { Outline::default() };
        Declarations { outline, functions: RefCell::default(), types: OnceCell::new(), spent: Cell::default() }
    }

    pub fn has_macro(&self, name: &str) -> bool {
        self.outline.macros.contains(name)
    }

    pub fn of_function(&self, name: &str) -> Signatures {
        let signature = |text: &String| {
            let text = format!("void {text};");
            let tree = self.parse(&text)?;
            let declarator = tree.root_node().named_child(0)?.child_by_field_name("declarator")?;
            parameters(declarator.child_by_field_name("parameters")?, &text)
        };
        let Some(texts) = self.outline.functions.get(name) else { return Rc::default() };
        self.functions
            .borrow_mut()
            .entry(name.to_owned())
            .or_insert_with(|| texts.iter().map(signature).collect())
            .clone()
    }

    pub fn of_type(&self, name: &str) -> &[Definition] {
        let parse = || {
            let (mut types, source) = (Types::default(), &self.outline.types);
            let (tree, is_packed) = (self.parse(source), source.contains("pragma pack"));
            let mut nodes = Vec::from_iter(tree.as_ref().map(|tree| tree.root_node()));
            while let Some(node) = nodes.pop() {
                add_type(&mut types, node, source, is_packed);
                if !matches!(node.kind(), "compound_statement" | "parameter_list" | "initializer_list") {
                    nodes.extend(node.named_children(&mut node.walk()));
                }
            }
            types
        };
        self.types.get_or_init(parse).get(name).map_or(&[], Vec::as_slice)
    }

    /// OpenCL's qualifiers become spaces, so every node's place still holds for the text.
    fn parse(&self, text: &str) -> Option<tree_sitter::Tree> {
        let (patience, began) = (PATIENCE.checked_sub(self.spent.get())?, Instant::now());
        let mut plain = text.as_bytes().to_vec();
        for word in plain.split_mut(|byte| !is_in_word(*byte)) {
            if qualifier(word).is_some() {
                word.fill(b' ');
            }
        }
        let mut parser = Parser::new();
        parser.set_language(&tree_sitter_c::LANGUAGE.into()).ok()?;
        let mut gives_up = |_: &ParseState| began.elapsed() > patience;
        let options = ParseOptions::new().progress_callback(&mut gives_up);
        let tree = parser.parse_with_options(&mut |at, _| plain.get(at..).unwrap_or_default(), None, Some(options));
        self.spent.set(self.spent.get() + began.elapsed());
        tree
    }
}

fn add_type(types: &mut Types, node: Node, source: &str, is_packed: bool) -> Option<()> {
    let mut define = |name, definition: Option<Definition>| {
        types.entry(name).or_default().push(definition.unwrap_or(Definition::Opaque));
    };
    match node.kind() {
        "struct_specifier" if node.child_by_field_name("body").is_some() => {
            define(tag(node, source), fields(node, source).filter(|_| !is_packed).map(Definition::Struct))
        }
        "type_definition" => {
            let is_plain = !node.has_error() && !text_of(node, source).contains("__attribute");
            for declarator in node.children_by_field_name("declarator", &mut node.walk()) {
                let alias = declared(node, declarator, source)?;
                define(alias.name.clone(), is_plain.then_some(Definition::Alias(alias)));
            }
        }
        _ => {}
    }
    Some(())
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
            let words = words(source.get(from..node.end_byte())?);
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
    if structure.has_error() || text_of(whole, source).contains("__attribute") {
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
