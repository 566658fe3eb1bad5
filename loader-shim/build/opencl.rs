//! Turns each function that a loader exports into a typed method of the trait `OpenCl`.

use std::fmt::Write;

use cltrace_schema::api::{Element, Function, Length, Param, Returns, Shape, rows};

pub fn generate() -> String {
    let mut code = "pub trait OpenCl: Dispatch {\n".to_owned();
    for row in rows() {
        if let Some(slot) = row.slot {
            write_method(&mut code, slot, &row.function);
        }
    }
    code + "}\n"
}

fn write_method(code: &mut String, slot: usize, function: &Function) {
    let params = &function.params[..];
    let is_filled = |param: &Param| param.out && matches!(param.ty.shape, Shape::Array(Length::Paired(..)));
    // The helper that makes the call supplies the parameters after `given`.
    let (given, helper, result) = match params {
        [given @ .., _, answer, _] if answer.out && answer.ty.element == Element::Info => {
            (given, "Query::new", "Query<Self>".to_owned())
        }
        [given @ .., _, list, _] if is_filled(list) => {
            (given, "list", format!("Result<Vec<{}>>", element_type(list.ty.element)))
        }
        [given @ .., last] if last.ty.shape == Shape::ErrorCode => (given, "create", "Result<u64>".to_owned()),
        _ if function.returns == Returns::Status => (params, "check", "Result<()>".to_owned()),
        _ => (params, "result_of", "Result<u64>".to_owned()),
    };
    let (mut declared, mut words) = (String::new(), String::new());
    for (index, param) in given.iter().enumerate() {
        let lengths: Vec<_> =
            given.iter().filter(|array| is_counted_by(array, index)).map(|array| array.name).collect();
        if lengths.is_empty() {
            write!(declared, ", {}: {}", param.name, param_type(param)).unwrap();
            write!(words, "{}.word(), ", param.name).unwrap();
        } else {
            write!(words, "longest([{}.len()]), ", lengths.join(".len(), ")).unwrap();
        }
    }
    let (name, method) = (function.name, snake_case(&function.name["cl".len()..]));
    writeln!(
        code,
        "/// `{name}`\n#[inline] unsafe fn {method}(self{declared}) -> {result} {{ \
         unsafe {{ {helper}(self, LoaderFunction {{ slot: {slot}, name: c{name:?} }}, &[{words}]) }} }}"
    )
    .unwrap();
}

/// A kernel argument keeps its own size, which counts even with no data.
fn is_counted_by(array: &Param, index: usize) -> bool {
    matches!(array.ty.shape, Shape::Array(Length::Counted(count) | Length::Paired(count, _)) if count as usize == index)
        && array.ty.element != Element::KernelArg
}

fn param_type(param: &Param) -> String {
    let element = element_type(param.ty.element);
    match (param.ty.shape, param.out) {
        (Shape::Value | Shape::ErrorCode, _) => element,
        (Shape::String, _) => "&CStr".to_owned(),
        (Shape::One, false) => format!("&{element}"),
        (Shape::One, true) => format!("Option<&mut {element}>"),
        (Shape::Array(Length::Fixed(count)), false) => format!("&[{element}; {count}]"),
        (Shape::Array(_) | Shape::Properties(_), false) => format!("&[{element}]"),
        (Shape::Array(_) | Shape::Properties(_), true) => format!("&mut [{element}]"),
    }
}

fn element_type(element: Element) -> String {
    match (element, element.size()) {
        (Element::Handle(_), _) => "Handle".to_owned(),
        (Element::Pointer | Element::Text, _) => "*const u8".to_owned(),
        (Element::Bool | Element::Blocking, _) => "bool".to_owned(),
        (Element::I32 | Element::Status | Element::Enum("execution_status"), _) => "i32".to_owned(),
        (Element::ImageFormat, _) => "[u32; 2]".to_owned(),
        (_, size @ ..=8) => format!("u{}", 8 * size),
        (_, size) => format!("[u64; {}]", size / 8),
    }
}

/// `GetDeviceIDs` becomes `get_device_ids`, and `SVMAlloc` becomes `svm_alloc`.
fn snake_case(name: &str) -> String {
    let letters: Vec<char> = name.replace("IDs", "Ids").chars().collect();
    let starts_word = |index: usize| {
        let is_lower = |letter: Option<&char>| letter.is_some_and(char::is_ascii_lowercase);
        index > 0
            && letters[index].is_uppercase()
            && (is_lower(letters.get(index - 1)) || is_lower(letters.get(index + 1)))
    };
    let spell = |index| format!("{}{}", if starts_word(index) { "_" } else { "" }, letters[index].to_lowercase());
    (0..letters.len()).map(spell).collect()
}
