//! What is known of the kernels of one translation unit.

use std::cell::OnceCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::Compilation;
use super::declarations::DeclarationParser;
use super::outline::{TopLevelItem, TopLevelReader, without_final_attributes};
use super::parameter::Parameter;
use super::preprocess::{Preprocessor, Result, Stop};
use super::scope::Scope;
use super::token::{Token, TokenKind, group_len, split};
use super::usage::{Function, Functions, Usage, read_kernels};

#[derive(Default)]
pub struct Unit {
    kernels: FxHashMap<SmolStr, Vec<Definition>>,
    /// All was read and understood, so it has no kernels but these.
    is_complete: bool,
    /// By the name of the kernel, with its number of parameters. The bodies are read when one is first needed.
    usages: OnceCell<FxHashMap<SmolStr, (usize, Rc<Usage>)>>,
}

struct Definition {
    /// `None` if they cannot be told apart.
    parameters: Option<Vec<Parameter>>,
    /// The compiler saw it as a kernel, whatever macros the driver has.
    is_certain: bool,
}

/// The parts of a function's definition before its body.
struct Head<'a> {
    /// The return type, `kernel`, attributes.
    specifiers: &'a [Token],
    name: &'a SmolStr,
    parameters: &'a [Token],
}

impl Unit {
    pub fn read(compilation: &Compilation) -> Unit {
        let mut unit = Unit::default();
        let read = unit.read_items(compilation, &mut Scope::new(compilation.address_bits), None);
        if read == Err(Stop::AllUnknown) { Unit::default() } else { unit }
    }

    /// How a kernel that the driver has found in it, and has counted the parameters of, uses them.
    pub(super) fn usage(&self, compilation: &Compilation, kernel: &str, count: usize) -> Option<Rc<Usage>> {
        let read = || {
            let (mut functions, mut scope) = (Functions::default(), Scope::new(compilation.address_bits));
            // A reference of C++ changes what looks like a value. An unread rest may define any function anew.
            let is_read = !compilation.options.contains("++")
                && Unit::default().read_items(compilation, &mut scope, Some(&mut functions)).is_ok();
            if is_read { read_kernels(&functions, &mut scope) } else { FxHashMap::default() }
        };
        self.parameters(kernel, count)?;
        self.usages.get_or_init(read).get(kernel).filter(|(own, _)| *own == count).map(|(_, usage)| usage.clone())
    }

    /// The bodies of functions are skipped, unless there are `functions` to add them to.
    fn read_items(
        &mut self,
        compilation: &Compilation,
        scope: &mut Scope,
        mut functions: Option<&mut Functions>,
    ) -> Result<()> {
        let mut outline = TopLevelReader::new(Preprocessor::new(compilation)?);
        while let Some(item) = outline.next_item()? {
            scope.is_complete &= !outline.is_scope_in_doubt;
            scope.is_certain = item.is_certain && !outline.is_scope_in_doubt;
            let is_understood = match Head::of(&item) {
                Some(head) => {
                    self.add(&head, item.is_certain, scope);
                    if let Some(functions) = &mut functions {
                        let is_kernel = self.kernels.contains_key(head.name);
                        let (result, parameters) = (head.specifiers.to_vec(), head.parameters.to_vec());
                        let function = Function { is_kernel, result, parameters, body: outline.body()? };
                        // That a kernel exists shows that the compiler saw its one definition.
                        let is_known = (scope.is_certain || is_kernel) && !functions.contains_key(head.name);
                        functions.insert(head.name.clone(), is_known.then_some(function));
                    }
                    true
                }
                None => !item.has_body && DeclarationParser::declare(&item, scope).is_ok(),
            };
            scope.is_complete &= is_understood && !item.tokens.iter().any(Token::is_uncertain);
        }
        self.is_complete = scope.is_complete && !outline.is_scope_in_doubt;
        Ok(())
    }

    fn add(&mut self, head: &Head, is_certain: bool, scope: &mut Scope) {
        let has_keyword = head.specifiers.iter().any(|token| token.is("kernel") || token.is("__kernel"));
        // A driver's macro, such as `__kernel_exec(...)`, may stand for the keyword.
        let may_hide_keyword = |token: &Token| token.is_uncertain() || token.text.ends_with("kernel_exec");
        if has_keyword || head.specifiers.iter().any(may_hide_keyword) {
            let parameters = parameters(head.parameters, scope);
            let is_certain = is_certain && !head.specifiers.iter().any(|token| token.is("static"));
            self.kernels.entry(head.name.clone()).or_default().push(Definition { parameters, is_certain });
        }
    }

    /// A measure of its memory: one for itself, for each kernel and for each parameter.
    pub(super) fn size(&self) -> usize {
        let sizes = self.kernels.values().flatten().map(|kernel| 1 + kernel.parameters.as_ref().map_or(0, Vec::len));
        1 + sizes.sum::<usize>()
    }

    pub fn certainly_defines(&self, kernel: &str) -> bool {
        self.kernels.get(kernel).is_some_and(|all| all.iter().any(|definition| definition.is_certain))
    }

    /// The parameters of a kernel that the driver has found in it, and has counted.
    pub fn parameters(&self, kernel: &str, count: usize) -> Option<&[Parameter]> {
        // The kernel exists, so it is one of the uncertain definitions, unless another may have been missed.
        let has_certain = self.certainly_defines(kernel);
        let definitions = self.kernels.get(kernel).filter(|_| has_certain || self.is_complete)?;
        let mut lists = definitions
            .iter()
            .filter(|definition| definition.is_certain || !has_certain)
            .map(|definition| definition.parameters.as_deref())
            .filter(|list| list.is_none_or(|list| list.len() == count));
        let first = lists.next()??;
        lists.all(|other| other == Some(first)).then_some(first)
    }
}

impl Head<'_> {
    fn of(item: &TopLevelItem) -> Option<Head<'_>> {
        let tokens = without_final_attributes(&item.tokens, |_| false);
        let (before, list) = tokens.split_at(tokens.len() - group_len(tokens.iter().rev())?);
        match (before, list) {
            ([specifiers @ .., name], [open, parameters @ .., _]) if item.has_body && open.is("(") => {
                (name.kind == TokenKind::Word).then_some(Head { specifiers, name: &name.text, parameters })
            }
            _ => None,
        }
    }
}

fn parameters(list: &[Token], scope: &mut Scope) -> Option<Vec<Parameter>> {
    if list.is_empty() || matches!(list, [only] if only.is("void")) {
        return Some(Vec::new());
    }
    split(list, ",")
        .map(|tokens| has_whole_conditionals(tokens).then(|| DeclarationParser::parameter(tokens, scope).ok())?)
        .collect()
}

/// False if a conditional reaches past the tokens, and so may decide which parameters there are.
fn has_whole_conditionals(tokens: &[Token]) -> bool {
    let follow = |depth: usize, token: &Token| match token.kind {
        TokenKind::If => Some(depth + 1),
        TokenKind::Else => (depth > 0).then_some(depth),
        TokenKind::EndIf => depth.checked_sub(1),
        _ => Some(depth),
    };
    tokens.iter().try_fold(0, follow) == Some(0)
}
