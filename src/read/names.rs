//! Makes the names of C++ functions readable.

/// A name with more templates than this is cut at one of the first.
const MAX_TEMPLATES: usize = 32;
const CLOSERS: [(char, char); 3] = [('<', '>'), ('(', ')'), ('[', ']')];

/// For a symbol that the symbolizer has left mangled, mostly for an expression in a template's signature. The
/// name that comes before a template's arguments can still be read.
pub fn demangled(symbol: &str) -> Option<String> {
    if !symbol.starts_with("_Z") {
        return None;
    }
    let demangle = |text: String| cpp_demangle::Symbol::new(text).ok()?.demangle().ok();
    let cuts: Vec<_> = symbol.match_indices('I').take(MAX_TEMPLATES).map(|(index, _)| &symbol[..index]).collect();
    let closer = if symbol.starts_with("_ZN") { "E" } else { "" };
    demangle(symbol.to_owned()).or_else(|| cuts.iter().rev().find_map(|start| demangle(format!("{start}{closer}"))))
}

/// A C++ function's name without its return type, parameters and template arguments. Other names stay as they are.
pub fn shortened(name: &str) -> String {
    if name.starts_with('<') || !(name.contains("::") || name.contains('<') || name.ends_with(')')) {
        return name.to_owned();
    }
    let name = name.replace("(anonymous namespace)::", "");
    let (mut short, mut open, mut rest) = (String::new(), Vec::new(), &*name);
    while let Some(next) = rest.chars().next() {
        if open.is_empty() && short.ends_with("operator") {
            let symbol = rest.trim_start_matches(|character| "<>=!+-*/%&|^~[],".contains(character));
            let length = if rest.starts_with("()") { 2 } else { rest.len() - symbol.len() };
            if length > 0 {
                short.push_str(&rest[..length]);
                rest = &rest[length..];
                continue;
            }
        }
        rest = &rest[next.len_utf8()..];
        match CLOSERS.iter().find(|(opener, _)| *opener == next) {
            Some((_, closer)) => open.push(*closer),
            None if open.is_empty() => short.push(next),
            // Inside parentheses, `<` and `>` may be operators.
            None if next == '>' => _ = open.pop_if(|closer| *closer == '>'),
            None => open.truncate(open.iter().rposition(|closer| *closer == next).unwrap_or(open.len())),
        }
    }
    let short = short.replace(" const", "").replace(" volatile", "").replace(" &&", "").replace(" &", "");
    let short = short.trim();
    let name_start = short[..short.find("operator").unwrap_or(short.len())].rfind(' ').map_or(0, |space| space + 1);
    short[name_start..].to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_qualified_name_is_left() {
        for (name, short) in [
            ("cl::Program::build(char const*, void (*)(_cl_program*, void*), void*) const", "cl::Program::build"),
            ("std::vector<int, std::allocator<int> > load<float>(std::map<int, int>&)", "load"),
            ("cl::detail::Functor<int (*)(int)>::operator()(unsigned int)", "cl::detail::Functor::operator()"),
            ("std::ostream& a::operator<< <int>(std::ostream&, int)", "a::operator<<"),
            ("a::B::operator bool() const", "a::B::operator bool"),
            ("(anonymous namespace)::run(int) [clone .isra.0]", "run"),
            ("main::{lambda(int)#1}::operator()(int) const", "main::{lambda#1}::operator()"),
            ("decltype ((a)<(b)) less<int>(int)", "less"),
            ("name[abi:cxx11]()", "name"),
            ("<module>", "<module>"),
            ("run_filter", "run_filter"),
        ] {
            assert_eq!(shortened(name), short);
        }
    }

    #[test]
    fn a_signature_that_cannot_be_read_leaves_the_name() {
        let symbol = "_ZN2cl6Kernel6setArgINS_6BufferEEENSt9enable_ifIXntsrSt10is_pointerIT_E5valueEiE4typeEjRKS5_";
        assert_eq!(demangled(symbol).map(|name| shortened(&name)).as_deref(), Some("cl::Kernel::setArg"));
        assert_eq!(demangled("main"), None);
    }
}
