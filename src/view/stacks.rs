//! Backtraces and callers as the page shows them. Calls refer to their backtraces through their tags, so each is sent once.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;
use serde::Serialize;
use serde_json::{Value, json};

use super::tags::Tag;
use crate::analyse::report::callers::{CallerRow, Grouping, tree_path};
use crate::read::Origin;
use crate::read::callers::caller_index;
use crate::read::symbols::Location;
use crate::units::Text;
use crate::walk::Walked;

#[derive(Serialize, PartialEq, Eq, Hash)]
pub struct ShownFrame {
    name: Option<Text>,
    position: Text,
    /// Both of those, as short as a table needs them.
    brief: Text,
    is_caller: bool,
    is_library: bool,
}

pub fn shown_frames(backtrace: &[Location]) -> Vec<ShownFrame> {
    let caller = caller_index(backtrace);
    let shown = |(index, frame): (usize, &Location)| ShownFrame {
        name: frame.short_name(),
        position: frame.position(),
        brief: brief(frame),
        is_caller: index == caller,
        is_library: frame.is_library,
    };
    backtrace.iter().enumerate().map(shown).collect()
}

/// Its function and its file, without folders. Links name callers by this, so it must not depend on the working folder.
pub fn brief(frame: &Location) -> Text {
    match (frame.short_name(), frame.line) {
        (Some(function), Some(line)) => format!("{} {}:{line}", &*function, frame.file_name()).into(),
        _ => frame.brief(),
    }
}

fn name_in_tree(frame: Option<&Location>) -> Text {
    frame.map_or_else(|| "calls without a stack".into(), brief)
}

pub fn shown_callers(rows: &[CallerRow]) -> Value {
    let shown = |row: &CallerRow| {
        let mut shown = json!(row.costs);
        shown["name"] = json!(name_in_tree(row.caller.as_ref()));
        shown["has_stack"] = json!(row.caller.is_some());
        shown["function"] = json!(row.function);
        if !row.children.is_empty() {
            shown["children"] = shown_callers(&row.children);
        }
        shown
    };
    rows.iter().map(shown).collect()
}

#[derive(Serialize, PartialEq, Eq, Hash)]
struct Stack {
    /// Indices into [`Stacks::frames`], innermost first.
    frames: Vec<usize>,
    /// Its place in the call tree: indices into [`Stacks::names`], outermost first.
    path: Vec<usize>,
}

#[derive(Serialize)]
pub struct Stacks {
    frames: Vec<ShownFrame>,
    names: Vec<Text>,
    stacks: Vec<Stack>,
    /// For each tag of a call, an index into `stacks`.
    by_tag: Vec<Option<usize>>,
}

impl Stacks {
    pub fn of(tags: &[Tag], walked: &Walked) -> Stacks {
        let (mut frames, mut names, mut stacks) = (IndexSet::new(), IndexSet::new(), IndexSet::new());
        let mut by_path = FxHashMap::default();
        let mut find = |origin: Origin| {
            *by_path.entry(origin.path()).or_insert_with(|| {
                let backtrace = walked.backtrace(origin);
                let path = tree_path(origin, &backtrace, Grouping::Line);
                let stack = Stack {
                    frames: shown_frames(&backtrace).into_iter().map(|frame| frames.insert_full(frame).0).collect(),
                    path: path.iter().map(|frame| names.insert_full(name_in_tree(frame.as_ref())).0).collect(),
                };
                stacks.insert_full(stack).0
            })
        };
        let by_tag = tags.iter().map(|tag| tag.origin.map(&mut find)).collect();
        Stacks { frames: Vec::from_iter(frames), names: Vec::from_iter(names), stacks: Vec::from_iter(stacks), by_tag }
    }
}
