//! Finds the few parts of a source that declare something, in one quick pass. Parsing all of a large
//! source takes a hundred times as long, and most of it is the bodies of functions.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::is_in_word;

#[derive(Default)]
pub struct Outline {
    /// Each name that has a list in brackets outside any braces, and the text of each such pair.
    pub functions: FxHashMap<String, Vec<String>>,
    /// The declarations of types.
    pub types: String,
    /// The macros that take no arguments.
    pub macros: FxHashSet<String>,
}

#[derive(Default, Clone, Copy)]
struct Depth {
    braces: u32,
    brackets: u32,
}

#[derive(Default)]
struct Scan {
    found: Outline,
    depth: Depth,
    /// The depth at each open `#if`. Its branches may each open the same brace.
    conditions: Vec<Depth>,
    /// Where the current declaration began, and whether it declares a type.
    start: Option<usize>,
    is_type: bool,
    /// The last token if it is a word, and the word before the open bracket.
    word: Option<Range<usize>>,
    function: Option<Range<usize>>,
}

impl Outline {
    pub fn of(source: &str) -> Outline {
        let (mut scan, bytes, mut at) = (Scan::default(), source.as_bytes(), 0);
        while let Some(rest @ [first, ..]) = bytes.get(at..) {
            let len = match rest {
                [b'/', b'*', after @ ..] => memchr::memmem::find(after, b"*/").map_or(rest.len(), |end| end + 4),
                [b'/', b'/', ..] | [b'#', ..] => until(rest, b'\n'),
                [quote @ (b'"' | b'\''), ..] => until(rest, *quote),
                _ => rest.iter().take_while(|byte| is_in_word(**byte)).count().max(1),
            };
            match first {
                b'#' => scan.directive(&source[at + 1..at + len]),
                b'/' if len > 1 => {}
                _ if first.is_ascii_graphic() => scan.token(source, at..at + len),
                _ => {}
            }
            at += len;
        }
        scan.found
    }
}

/// The length up to and with the next `end` or line break that has no backslash before it. A comment that
/// begins in a directive is a part of it.
fn until(text: &[u8], end: u8) -> usize {
    let mut at = 1;
    while let Some(rest @ [byte, ..]) = text.get(at..) {
        at += match rest {
            [b'\\', b'\r', b'\n', ..] => 3,
            [b'\\', ..] => 2,
            [b'/', b'/', ..] if text[0] == b'#' => return at,
            [b'/', b'*', after @ ..] if text[0] == b'#' => {
                memchr::memmem::find(after, b"*/").map_or(rest.len(), |end| end + 4)
            }
            _ if *byte == end || *byte == b'\n' => return at + 1,
            _ => 1,
        };
    }
    text.len()
}

impl Scan {
    fn directive(&mut self, line: &str) {
        fn split(text: &str) -> (&str, &str) {
            let text = text.trim_start();
            text.split_at(text.bytes().take_while(|byte| is_in_word(*byte)).count())
        }
        let (directive, rest) = split(line);
        match (directive, split(rest)) {
            ("if" | "ifdef" | "ifndef", _) => self.conditions.push(self.depth),
            ("else" | "elif", _) => self.depth = self.conditions.last().copied().unwrap_or(self.depth),
            ("endif", _) => _ = self.conditions.pop(),
            ("define", (name, rest)) if !rest.starts_with('(') => _ = self.found.macros.insert(name.to_owned()),
            ("pragma", ("pack", _)) => self.found.types.push_str("#pragma pack\n"),
            _ => {}
        }
    }

    fn token(&mut self, source: &str, place: Range<usize>) {
        let (token, word) = (&source[place.clone()], self.word.take());
        let start = *self.start.get_or_insert(place.start);
        match (token, self.depth.braces, self.depth.brackets) {
            // Macros can hide a brace, but no kernel lies inside one.
            ("kernel" | "__kernel", ..) => (self.depth, self.start, self.is_type) = Default::default(),
            ("typedef" | "struct", 0, 0) => self.is_type = true,
            ("(", 0, 0) => (self.function, self.depth.brackets) = (word, 1),
            ("(", 0, _) => self.depth.brackets += 1,
            (")", 0, 1) => {
                self.depth.brackets = 0;
                if let Some(name) = self.function.take() {
                    let text = source[name.start..place.end].to_owned();
                    self.found.functions.entry(source[name].to_owned()).or_default().push(text);
                }
            }
            (")", 0, 2..) => self.depth.brackets -= 1,
            ("{", 0, _) if ["namespace", "extern"].iter().any(|word| source[start..].starts_with(word)) => {
                self.start = None
            }
            ("{", ..) => self.depth = Depth { braces: self.depth.braces + 1, brackets: 0 },
            ("}", braces, _) => {
                self.depth.braces = braces.saturating_sub(1);
                self.start = self.start.filter(|_| braces > 1 || self.is_type);
            }
            (";", 0, _) => {
                if std::mem::take(&mut self.is_type) {
                    self.found.types.extend([&source[start..place.end], "\n"]);
                }
                (self.start, self.depth.brackets) = (None, 0);
            }
            _ => self.word = token.bytes().next().filter(|byte| is_in_word(*byte)).map(|_| place),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(Config { cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_has_an_outline_no_larger_than_itself(parts in prop::collection::vec(prop::sample::select(&[
            "#", "#if", "#else", "#define ", "/*", "*/", "//", "\\", "\r", "\n", "\"", "'", "é", " ", "k", "kernel ", "typedef ",
            "extern ", "(", ")", "{", "}", ";",
        ][..]), 0..30)) {
            let source = parts.concat();
            let Outline { functions, types, .. } = Outline::of(&source);
            prop_assert!(functions.values().flatten().all(|text| source.contains(text) && text.ends_with(')')));
            prop_assert!(types.len() <= 2 * source.len());
        }
    }

    #[test]
    fn only_declarations_outside_bodies_are_found() {
        let source = r#"
            #define OPEN { /* a comment
                with f(a) in it */ \
                g(b)
            #  define CALL(x) h(x) // it's /* not open
            typedef struct { int a; } pair; constant char text[] = "} \" i(c) {";
            extern "C" { void first(int a) {
            #if A
                if (a) {
            #else
                if (!a) { typedef int local_only;
            #endif
                    second('{'); } } }
            struct node { pair p; };
            void hidden(void) OPEN } } {
            __kernel void second /* é */ (pair p[(2)]) { first(1); }"#;
        let Outline { functions, types, macros } = Outline::of(source);
        let mut functions: Vec<_> = functions.into_values().flatten().collect();
        functions.sort_unstable();
        assert_eq!(functions, ["first(int a)", "hidden(void)", "second /* é */ (pair p[(2)])"]);
        assert_eq!(types, "typedef struct { int a; } pair;\nstruct node { pair p; };\n");
        assert_eq!(Vec::from_iter(macros), ["OPEN"]);
    }
}
