//! Turns each row of the API table into a `wrapper!` with its constants.

use std::fmt::Write;

use cltrace_schema::api::{Element, Function, Kind, Param, Returns, Row, Shape, notes, rows};

pub fn generate() -> String {
    let mut code = String::new();
    for (id, row) in rows().iter().enumerate() {
        write_wrapper(&mut code, id, row);
    }
    let all: Vec<_> = (0..rows().len()).map(|id| format!("row{id}::wrapper()")).collect();
    writeln!(code, "pub static WRAPPERS: [Wrapper; {}] = [{}];", all.len(), all.join(", ")).unwrap();

    writeln!(code, "pub const ROWS: usize = {};", all.len()).unwrap();

    code.push_str("pub mod note {\nuse super::*;\n");
    for (note, id) in notes().iter().zip(rows().len()..) {
        writeln!(code, "pub const {}: &Plan = &{};", note.function.name.to_uppercase(), plan(id, note)).unwrap();
    }
    code.push_str("}\n");

    code.push_str(
        "/// Places in a loader's dispatch table.\n#[allow(non_upper_case_globals, dead_code)]\npub mod slot {\n",
    );
    for row in rows() {
        if let Some(slot) = row.slot {
            writeln!(code, "pub const {}: usize = {slot};", row.function.name).unwrap();
        }
    }
    let count = rows().iter().filter_map(|row| row.slot).max().map_or(0, |last| last + 1);
    writeln!(code, "pub const COUNT: usize = {count};\n}}").unwrap();
    code
}

fn write_wrapper(code: &mut String, id: usize, row: &Row) {
    let name = row.function.name;
    // Every row of one name forwards as many arguments as the longest, in case a driver reports one
    // version of its extension and implements another.
    let namesakes = rows().iter().filter(|other| other.function.name == name);
    let forwarded = namesakes.map(|other| other.function.params.len()).max().unwrap_or(0);
    let args: Vec<_> = (0..forwarded).map(|index| format!("a{index}")).collect();
    let hook: String = row.hook.unwrap_or("no_hook").split('_').map(capitalised).collect();
    let export = if row.slot.is_some() { name } else { "" };
    writeln!(code, "wrapper!(row{id}, {hook}, [{export}], ({}), {});", args.join(" "), plan(id, row)).unwrap();
}

fn plan(id: usize, row: &Row) -> String {
    let Row { function, slot, early, before, .. } = row;
    let Function { signature, name, params, returns, pointees } = function;
    let is_narrow = |index: &usize| params[*index].ty.shape == Shape::Value && params[*index].ty.element.size() == 4;
    let narrow: u16 = (0..params.len()).filter(is_narrow).map(|index| 1 << index).sum();
    let returns = if matches!(returns, Returns::New(_)) { &Returns::Pointer } else { returns };
    let (count, error_code, blocking, event) =
        (params.len(), function.error_code(), function.blocking(), function.event());
    let [kernel, notify, options] = ["kernel", "pfn_notify", "options"].map(|name| function.param(name));
    let names_objects = names_objects(function);
    let [evidence, on_failure] = [row.evidence, row.evidence.or(row.on_failure)]
        .map(|gather| gather.map_or("None".to_owned(), |gather| format!("Some(evidence::{gather})")));
    format!(
        "Plan {{ id: {id}, name: c{name:?}, signature: {signature:?}, slot: {slot:?}, before: {before:?}, \
         params: {count}, narrow: {narrow:#b}, pointees: &{pointees:?}, returns: Returns::{returns:?}, \
         error_code: {error_code:?}, blocking: {blocking:?}, event: {event:?}, kernel: {kernel:?}, \
         notify: {notify:?}, options: {options:?}, early: {early}, names_objects: {names_objects}, \
         on_success: {evidence}, on_failure: {on_failure} }}"
    )
}

fn names_objects(function: &Function) -> bool {
    let lasts = |param: &Param| matches!(param.ty.element, Element::Handle(kind) if kind != Kind::Event);
    matches!(function.returns, Returns::New(kind) if kind != Kind::Event)
        || function.returns == Returns::Allocation
        || function.name.contains("Free")
        || function.param("options").is_some()
        || function.params.iter().any(|param| lasts(param) && (param.effect.is_some() || param.out))
}

fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}
