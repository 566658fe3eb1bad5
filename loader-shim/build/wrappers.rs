//! Turns each row of the API table into a `wrapper!` with its constants.

use std::fmt::Write;

use cltrace_schema::api::{Effect, Element, Function, Kind, Returns, Row, Shape, rows};

pub fn generate() -> String {
    let mut code = String::new();
    for (id, row) in rows().iter().enumerate() {
        write_wrapper(&mut code, id, row);
    }
    let all: Vec<_> = (0..rows().len()).map(|id| format!("row{id}::wrapper()")).collect();
    writeln!(code, "pub static WRAPPERS: [Wrapper; {}] = [{}];", all.len(), all.join(", ")).unwrap();

    code.push_str("/// Places in a loader's dispatch table.\n#[allow(non_upper_case_globals, dead_code)]\npub mod slot {\n");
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
    let Row { signature, function, slot, early, before, .. } = row;
    let Function { name, params, returns, pointees } = function;
    // Every row of one name forwards as many arguments as the longest, in case a driver reports one
    // version of its extension and implements another.
    let namesakes = rows().iter().filter(|other| other.function.name == *name);
    let forwarded = namesakes.map(|other| other.function.params.len()).max().unwrap_or(0);
    let args: Vec<_> = (0..forwarded).map(|index| format!("a{index}")).collect();

    let is_narrow =
        |index: &usize| params[*index].ty.shape == Shape::Value && params[*index].ty.element.size() == 4;
    let narrow: u16 = (0..params.len()).filter(is_narrow).map(|index| 1 << index).sum();
    let blocking = params.iter().position(|param| param.ty.element == Element::Blocking);
    let event = params.iter().position(|param| {
        param.effect == Some(Effect::New) && param.ty.element == Element::Handle(Kind::Event)
    });
    let returns = if matches!(returns, Returns::New(_)) { &Returns::Pointer } else { returns };
    let hook: String = row.hook.unwrap_or("no_hook").split('_').map(capitalised).collect();
    let (args, count, error_code) = (args.join(" "), params.len(), function.error_code());
    let export = if slot.is_some() { name } else { "" };
    writeln!(
        code,
        "wrapper!(row{id}, {hook}, [{export}], ({args}), Plan {{ id: {id}, name: c{name:?}, \
         signature: {signature:?}, slot: {slot:?}, before: {before:?}, params: {count}, narrow: {narrow:#b}, \
         pointees: &{pointees:?}, returns: Returns::{returns:?}, error_code: {error_code:?}, \
         blocking: {blocking:?}, event: {event:?}, early: {early} }});"
    )
    .unwrap();
}

fn capitalised(word: &str) -> String {
    word[..1].to_uppercase() + &word[1..]
}
