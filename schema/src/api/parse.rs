//! Parses the notation of signatures. Traces hold signatures too, so nothing here trusts its input.

use super::layout::{Pointee, Reading};
use super::{Effect, Element, Function, Kind, Length, MAX_PARAMS, MAX_POINTEES, Param, Returns, Shape, Type};
use crate::format::calls::{MAX_EXIT_FIELDS, exit_fields};

#[derive(Debug, thiserror::Error, PartialEq)]
#[error("expected {expected}, found {found:?}")]
pub struct NotationError {
    expected: &'static str,
    found: String,
}

fn expected(expected: &'static str, found: &str) -> NotationError {
    NotationError { expected, found: found.chars().take(80).collect() }
}

impl Function {
    /// Parses `name(parameter: type, ...) -> result`.
    pub fn parse(signature: &'static str) -> Result<Function, NotationError> {
        let (name, list, result) = signature
            .split_once('(')
            .and_then(|(name, rest)| rest.split_once(") -> ").map(|(list, result)| (name, list, result)))
            .ok_or_else(|| expected("`name(parameters) -> result`", signature))?;
        // A parameter that is named after its type is written once: `kernel`.
        let declared: Vec<_> =
            list.split_terminator(", ").map(|text| text.split_once(": ").unwrap_or((text, text))).collect();
        let names = declared.iter().map(|(name, _)| identifier(name)).collect::<Result<Vec<_>, _>>()?;
        if names.len() > MAX_PARAMS {
            return Err(expected("fewer parameters", list));
        }
        let (mut params, readings): (Vec<_>, Vec<_>) =
            declared.iter().map(|(name, text)| parse_param(name, text, &names)).collect::<Result<_, _>>()?;

        let mut pointees = Vec::new();
        for (index, reading) in readings.into_iter().enumerate() {
            if let Some(pointee) = Pointee::of(&params, index, reading, exit_fields(&pointees)) {
                params[index].pointee = Some(pointees.len());
                pointees.push(pointee);
            }
        }
        if pointees.len() > MAX_POINTEES || exit_fields(&pointees) > MAX_EXIT_FIELDS {
            return Err(expected("fewer pointer parameters", list));
        }
        Ok(Function { signature, name: identifier(name)?, params, returns: parse_result(result)?, pointees })
    }
}

fn identifier(text: &'static str) -> Result<&'static str, NotationError> {
    let valid = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    if valid { Ok(text) } else { Err(expected("a name", text)) }
}

fn parse_param(name: &'static str, text: &'static str, names: &[&str]) -> Result<(Param, Reading), NotationError> {
    let (qualifiers, ty) = text.rsplit_once(' ').unwrap_or(("", text));
    let mut param = Param { name, ty: parse_type(ty, names)?, out: false, effect: None, pointee: None };
    let mut reading = Reading::Plain;
    for qualifier in qualifiers.split_terminator(' ') {
        match qualifier {
            "out" => param.out = true,
            "new" => param.effect = Some(Effect::New),
            "retain" => param.effect = Some(Effect::Retain),
            "release" => param.effect = Some(Effect::Release),
            "careful" => reading = Reading::Careful,
            "always" => reading = Reading::Always,
            _ => return Err(expected("a qualifier", qualifier)),
        }
    }
    match param.ty.shape {
        Shape::Array(Length::Open) => Err(expected("an array with a length", ty)),
        Shape::Value if param.ty.element.size() > 8 => Err(expected("a pointer to this structure", ty)),
        _ => Ok((param, reading)),
    }
}

/// Parses a type. `params` are the names that its length may refer to.
pub fn parse_type(text: &'static str, params: &[&str]) -> Result<Type, NotationError> {
    let (element, shape) = match text.split_once('.').unwrap_or((text, "")) {
        ("string", "") => (Element::Byte, Shape::String),
        ("errcode", "") => (Element::Status, Shape::ErrorCode),
        ("props", group) => (Element::U64, Shape::Properties(group)),
        _ => match (text.strip_suffix('*'), text.strip_suffix(']').and_then(|text| text.split_once('['))) {
            (Some(element), _) => (parse_element(element)?, Shape::One),
            (_, Some((element, length))) => (parse_element(element)?, Shape::Array(parse_length(length, params)?)),
            _ => (parse_element(text)?, Shape::Value),
        },
    };
    Ok(Type { element, shape })
}

fn parse_length(text: &str, params: &[&str]) -> Result<Length, NotationError> {
    let index = |name: &str| {
        let index = params.iter().position(|param| *param == name);
        index.map(|index| index as u8).ok_or_else(|| expected("a parameter's name", name))
    };
    Ok(match (text.parse(), text.split_once('/')) {
        _ if text.is_empty() => Length::Open,
        (Ok(count), _) => Length::Fixed(count),
        (_, Some((first, second))) => Length::Paired(index(first)?, index(second)?),
        _ => Length::Counted(index(text)?),
    })
}

fn parse_element(text: &'static str) -> Result<Element, NotationError> {
    Ok(match text.split_once('.').unwrap_or((text, "")) {
        ("enum", group) => Element::Enum(group),
        ("enum64", group) => Element::Enum64(group),
        ("flags", group) => Element::Flags(group),
        ("u32", "") => Element::U32,
        ("i32", "") => Element::I32,
        ("u64", "") => Element::U64,
        ("f32", "") => Element::F32,
        ("hex", "") => Element::Hex,
        ("size", "") => Element::Size,
        ("ptr", "") => Element::Pointer,
        ("bool", "") => Element::Bool,
        ("blocking", "") => Element::Blocking,
        ("status", "") => Element::Status,
        ("version", "") => Element::Version,
        ("byte", "") => Element::Byte,
        ("arg", "") => Element::KernelArg,
        ("info", "") => Element::Info,
        ("blob", "") => Element::Blob,
        ("text", "") => Element::Text,
        ("image_format", "") => Element::ImageFormat,
        ("image_desc", "") => Element::ImageDesc,
        ("buffer_region", "") => Element::BufferRegion,
        ("name_version", "") => Element::NameVersion,
        ("va_image_format", "") => Element::VaImageFormat,
        _ => Element::Handle(parse_kind(text)?),
    })
}

fn parse_kind(text: &str) -> Result<Kind, NotationError> {
    let known = Kind::ALL.iter().find(|(_, name)| *name == text);
    known.map(|(kind, _)| *kind).ok_or_else(|| expected("a type", text))
}

fn parse_result(text: &str) -> Result<Returns, NotationError> {
    Ok(match text {
        "status" => Returns::Status,
        "void" => Returns::Void,
        "ptr" => Returns::Pointer,
        "allocation" => Returns::Allocation,
        _ => Returns::New(parse_kind(text.strip_prefix("new ").ok_or_else(|| expected("a result", text))?)?),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lengths_refer_to_parameters_by_index() {
        let function = Function::parse("f(n: u32, ids: out new kernel[n/got], got: out u32*) -> status").unwrap();
        let ids = &function.params[1];
        assert_eq!(ids.ty.shape, Shape::Array(Length::Paired(0, 2)));
        assert_eq!((ids.out, ids.effect, ids.pointee), (true, Some(Effect::New), Some(0)));
    }

    #[test]
    fn mistakes_are_named() {
        for (signature, message) in [
            ("f(a: size[b]) -> status", "expected a parameter's name, found \"b\""),
            ("f(a: sise) -> status", "expected a type, found \"sise\""),
            ("f\x1b(a: size) -> status", "expected a name, found \"f\\u{1b}\""),
            ("f(a: size[]) -> status", "expected an array with a length, found \"size[]\""),
        ] {
            assert_eq!(Function::parse(signature).unwrap_err().to_string(), message);
        }
    }
}
