//! Macro definitions, and what is known of them after a conditional that cannot be decided.

use std::cell::Cell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::predefined;
use crate::model::source::token::{Token, TokenKind};

#[derive(PartialEq, Eq)]
pub struct Macro {
    /// How many parameters it has, with any `...`. `None` for an object-like macro.
    pub parameters: Option<usize>,
    pub is_variadic: bool,
    /// Each token, with the index of the parameter that it names.
    pub body: Vec<(Token, Option<usize>)>,
    pub is_expanding: Cell<bool>,
}

impl Macro {
    /// From what follows the name in a `#define`. `None` for what C99 with GNU's variadic macros does not allow.
    fn parse(mut tokens: &[Token]) -> Option<Macro> {
        let (mut names, mut parameters, mut is_variadic) = (FxHashMap::default(), None, false);
        if tokens.first().is_some_and(|first| first.is("(") && !first.has_space_before) {
            let end = tokens.iter().position(|token| token.is(")"))?;
            for parameter in tokens[1..end].split(|token| token.is(",")).filter(|_| end > 1) {
                is_variadic = parameter.last()?.is("...");
                let name = match (parameter, is_variadic) {
                    ([_], true) => "__VA_ARGS__",
                    ([name], false) | ([name, _], true) => name.word()?,
                    _ => return None,
                };
                if names.insert(name, names.len()).is_some() {
                    return None;
                }
            }
            (parameters, tokens) = (Some(names.len()), &tokens[end + 1..]);
        }
        let is_at_an_end = |text| [tokens.first(), tokens.last()].into_iter().flatten().any(|token| token.is(text));
        if is_at_an_end("##") || tokens.iter().any(|token| token.is("__VA_OPT__")) {
            return None;
        }
        let body = tokens.iter().map(|token| (token.clone(), token.word().and_then(|word| names.get(word).copied())));
        let mut body: Vec<_> = body.collect();
        body.iter_mut().take(1).for_each(|(first, _)| first.has_space_before = false);
        Some(Macro { parameters, is_variadic, body, is_expanding: Cell::new(false) })
    }
}

#[derive(Clone, PartialEq)]
pub enum MacroState {
    Undefined,
    Defined(Rc<Macro>),
    /// The program has not touched it, and the driver may have defined it.
    UpToDriver {
        is_defined: Option<bool>,
    },
    /// Its replacement could be anything.
    Unknown {
        is_defined: Option<bool>,
    },
}

impl MacroState {
    pub fn is_defined(&self) -> Option<bool> {
        match self {
            MacroState::Undefined => Some(false),
            MacroState::Defined(_) => Some(true),
            MacroState::UpToDriver { is_defined } | MacroState::Unknown { is_defined } => *is_defined,
        }
    }

    /// What holds if either of the two does.
    fn merge(self, other: &MacroState) -> MacroState {
        let is_defined = self.is_defined().filter(|_| self.is_defined() == other.is_defined());
        // Sharing the other's definition makes the next comparison with it quick.
        if self == *other { other.clone() } else { MacroState::Unknown { is_defined } }
    }
}

/// What the branches of one undecided conditional have done to macros.
#[derive(Default)]
pub struct Outcomes {
    branches: usize,
    /// Each changed macro's merged state, and how many branches have changed it.
    changed: FxHashMap<SmolStr, (MacroState, usize)>,
}

pub struct Macros {
    states: FxHashMap<SmolStr, MacroState>,
    /// For each undecided branch that is open, the earlier state of each macro that it has changed.
    undo: Vec<FxHashMap<SmolStr, MacroState>>,
    is_cpp: bool,
    /// Some definition has had braces that do not pair up.
    may_hide_braces: bool,
    /// Some definition has had a `_Pragma` that may change a layout or a macro.
    pub may_hide_pragmas: bool,
}

impl Macros {
    pub fn new(is_cpp: bool) -> Macros {
        Macros {
            states: FxHashMap::default(),
            undo: Vec::new(),
            is_cpp,
            may_hide_braces: false,
            may_hide_pragmas: false,
        }
    }

    pub fn may_hide_structure(&self) -> bool {
        self.may_hide_braces || self.may_hide_pragmas
    }

    /// `None` unless the program has defined or undefined it.
    pub fn own(&self, name: &str) -> Option<&MacroState> {
        self.states.get(name)
    }

    pub fn state(&self, name: &str) -> MacroState {
        self.own(name).cloned().unwrap_or_else(|| predefined::state(name, self.is_cpp))
    }

    pub fn set(&mut self, name: SmolStr, state: MacroState) {
        let earlier = (!self.undo.is_empty()).then(|| self.state(&name));
        if let Some((undo, earlier)) = self.undo.last_mut().zip(earlier) {
            undo.entry(name.clone()).or_insert(earlier);
        }
        self.states.insert(name, state);
    }

    pub fn define(&mut self, name: SmolStr, tokens: &[Token]) {
        let braces = tokens.iter().filter(|token| token.is("{") || token.is("}"));
        let depth = braces.map(Token::nesting).try_fold(0usize, usize::checked_add_signed);
        self.may_hide_braces |= depth != Some(0);
        let is_harmless = |pragma: &Token| {
            let first_word = pragma.text.trim_start_matches(['"', ' ']).split([' ', '(', '"']).next();
            pragma.kind == TokenKind::Literal && matches!(first_word, Some("unroll" | "nounroll" | "OPENCL"))
        };
        let mut pragmas = tokens.iter().enumerate().filter(|(_, token)| token.is("_Pragma"));
        self.may_hide_pragmas |= pragmas.any(|(index, _)| !tokens.get(index + 2).is_some_and(is_harmless));
        let parsed = Macro::parse(tokens).map(Rc::new);
        self.set(name, parsed.map_or(MacroState::Unknown { is_defined: Some(true) }, MacroState::Defined));
    }

    pub fn is_in_undecided_branch(&self) -> bool {
        !self.undo.is_empty()
    }

    pub fn begin_branch(&mut self) {
        self.undo.push(FxHashMap::default());
    }

    /// Undoes the branch's changes, and adds them to `outcomes`, if the branch can have been taken.
    /// Returns how many there were.
    pub fn end_branch(&mut self, mut outcomes: Option<&mut Outcomes>) -> usize {
        let undo = self.undo.pop().unwrap_or_default();
        let count = undo.len();
        for (name, earlier) in undo {
            let state = self.states.insert(name.clone(), earlier);
            if let Some((outcomes, state)) = outcomes.as_deref_mut().zip(state) {
                let merged = match outcomes.changed.remove(&name) {
                    Some((other, branches)) => (state.merge(&other), branches + 1),
                    None => (state, 1),
                };
                outcomes.changed.insert(name, merged);
            }
        }
        if let Some(outcomes) = outcomes {
            outcomes.branches += 1;
        }
        count
    }

    /// Keeps what all branches agree on.
    pub fn merge(&mut self, outcomes: Outcomes) {
        for (name, (state, branches)) in outcomes.changed {
            let state = if branches == outcomes.branches { state } else { state.merge(&self.state(&name)) };
            self.set(name, state);
        }
    }
}
