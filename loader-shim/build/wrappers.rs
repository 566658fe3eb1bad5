//! Turns each row of the API table into a `Plan` and a `wrapper!`.

use std::fmt::Write;

use cltrace_schema::api::layout::{Extent, Pointee, Reading};
use cltrace_schema::api::{Effect, Element, Function, Kind, Param, Returns, Row, Shape, notes, rows};
use cltrace_schema::format::calls::{exit_fields, record_bound};

pub fn plans() -> String {
    let mut code = format!("pub const ROWS: usize = {};\npub mod plan {{\nuse super::*;\n", rows().len());
    for (id, row) in rows().iter().enumerate() {
        writeln!(code, "pub const ROW{id}: &Plan = &{};", plan(id, row)).unwrap();
    }
    code.push_str("}\npub mod note {\nuse super::*;\n");
    for (note, id) in notes().iter().zip(rows().len()..) {
        writeln!(code, "pub const {}: &Plan = &{};", note.function.name.to_uppercase(), plan(id, note)).unwrap();
    }
    code.push_str("}\n/// Indices in a loader's dispatch table.\n#[allow(non_upper_case_globals, dead_code)]\n");
    code.push_str("pub mod slot {\n");
    let exported: Vec<_> = rows().iter().filter_map(|row| Some((row.slot?, row.function.name))).collect();
    for (slot, name) in &exported {
        writeln!(code, "pub const {name}: usize = {slot};").unwrap();
    }
    let count = exported.iter().map(|(slot, _)| slot + 1).max().unwrap_or(0);
    writeln!(code, "pub const COUNT: usize = {count};\n}}").unwrap();
    let functions: String =
        exported.iter().map(|(slot, name)| format!("LoaderFunction {{ slot: {slot}, name: c{name:?} }}, ")).collect();
    code + &format!("pub static EXPORTED: &[LoaderFunction] = &[{functions}];\n")
}

pub fn wrappers() -> String {
    let mut code = String::new();
    for (id, row) in rows().iter().enumerate() {
        write_wrapper(&mut code, id, row);
    }
    let all: Vec<_> = (0..rows().len()).map(|id| format!("row{id}::wrapper()")).collect();
    code + &format!("pub static WRAPPERS: [Wrapper; {}] = [{}];\n", all.len(), all.join(", "))
}

fn write_wrapper(code: &mut String, id: usize, row: &Row) {
    let name = row.function.name;
    // Every row of one name forwards as many arguments as the longest, in case a driver reports one
    // version of its extension and implements another.
    let namesakes = rows().iter().filter(|other| other.function.name == name);
    let forwarded = namesakes.map(|other| other.function.params.len()).max().unwrap_or(0);
    let args = (0..forwarded).map(|index| format!("a{index}")).collect::<Vec<_>>().join(" ");
    let types = row.hooks.iter().map(|hook| hook.split('_').map(capitalised).collect::<String>());
    let hooks = types.reduce(|first, second| format!("({first}, {second})")).unwrap_or("()".to_owned());
    let export = if row.slot.is_some() { name } else { "" };
    let recorder = if is_specialised(row) { "specialised" } else { "general" };
    writeln!(code, "wrapper!(row{id}, ROW{id}, {recorder}, {hooks}, [{export}], ({args}));").unwrap();
}

/// A copy of the recording code for one row saves some nanoseconds on each call, and takes half a second to compile.
/// So only functions that programs call in their inner loops get one.
fn is_specialised(row: &Row) -> bool {
    let is_common =
        row.slot.is_some_and(|_| !row.function.name.contains("GL")) || row.function.name.contains("KernelArg");
    is_common && !row.early && is_plain(&row.function) && !matches!(row.function.returns, Returns::New(_))
}

fn is_plain(function: &Function) -> bool {
    let is_terminated = |extent| matches!(extent, Extent::String | Extent::Properties | Extent::Texts { .. });
    let needs_care = |pointee: &Pointee| is_terminated(pointee.extent) || pointee.reading == Reading::Careful;
    !function.pointees.iter().any(needs_care)
}

fn plan(id: usize, row: &Row) -> String {
    let Row { function, slot, early, before, .. } = row;
    let Function { signature, name, params, returns, pointees } = function;
    let is_narrow = |index: &usize| params[*index].ty.shape == Shape::Value && params[*index].ty.element.size() == 4;
    let narrow: u16 = (0..params.len()).filter(is_narrow).map(|index| 1 << index).sum();
    let returns = if matches!(returns, Returns::New(_)) { &Returns::Pointer } else { returns };
    let (count, error_code, blocking, event) =
        (params.len(), function.error_code(), function.blocking(), function.event());
    let [kernel, size, notify, options] = ["kernel", "size", "pfn_notify", "options"].map(|name| function.param(name));
    let (names_objects, is_plain) = (names_objects(function), is_plain(function));
    let has_caller = has_caller(function);
    let host_pointers = ["ptr", "dst_ptr", "src_ptr"].iter().filter_map(|name| blocking.and(function.param(name)));
    let host_pointers: Vec<_> = host_pointers.collect();
    let (words, exit_bound) = (count + exit_fields(pointees), record_bound(exit_fields(pointees)));
    format!(
        "Plan {{ id: {id}, name: c{name:?}, signature: {signature:?}, slot: {slot:?}, before: {before:?}, \
         params: {count}, narrow: {narrow:#b}, pointees: &{pointees:?}, returns: Returns::{returns:?}, \
         error_code: {error_code:?}, blocking: {blocking:?}, event: {event:?}, kernel: {kernel:?}, \
         size: {size:?}, notify: {notify:?}, options: {options:?}, early: {early}, names_objects: {names_objects}, \
         host_pointers: &{host_pointers:?}, \
         has_caller: {has_caller}, is_plain: {is_plain}, words: {words}, exit_bound: {exit_bound} }}"
    )
}

fn has_caller(function: &Function) -> bool {
    matches!(function.returns, Returns::New(_) | Returns::Allocation)
        || function.params.iter().any(|param| param.effect == Some(Effect::New))
        || function.param("options").is_some()
        || ["clEnqueue", "clFinish", "clWaitForEvents"].iter().any(|start| function.name.starts_with(start))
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
