//! A launch's arguments decoded by their parameters' names and types. This exposes mistakes that raise no error.

use cltrace_schema::format::bytes::word;

use super::kernel::{Argument, Kernel};
use super::source::parameter::{Parameter, Takes};
use super::source::types::{Class, Layout, Numeric};
use super::value::Value;
use crate::units::Text;

/// An argument's name is its parameter's, or is made from its index where that is unknown.
pub fn name_and_value(kernel: &Kernel, index: usize) -> (Text, Value) {
    let parameter = kernel.entry.parameter(index);
    let name = parameter.map_or_else(|| format!("arg{index}").into(), |parameter| parameter.name.clone());
    (name, decode(&kernel.arguments[index], parameter))
}

/// All of a kernel's arguments, with their names.
pub fn named(kernel: &Kernel) -> impl Iterator<Item = (Text, Value)> {
    (0..kernel.arguments.len()).map(|index| name_and_value(kernel, index))
}

pub fn decode(argument: &Argument, parameter: Option<&Parameter>) -> Value {
    let noted = |value, note| Value::Noted(Box::new((value, note)));
    let numeric =
        parameter.filter(|parameter| parameter.takes == Takes::Value).and_then(|parameter| match parameter.layout? {
            Layout::Numeric(numeric) => Some(numeric),
            _ => None,
        });
    match (argument, argument.bytes().unwrap_or_default(), numeric) {
        (Argument::Unset, ..) => Value::Missing { address: 0, why: "not set in the trace" },
        (Argument::Size(size), ..) if !Argument::is_local_size(*size, parameter) => Value::Null,
        (Argument::Size(size), ..) => noted(Value::Name("local"), Value::Size(*size)),
        // A number may happen to equal a handle.
        (Argument::Object { address, .. }, _, Some(numeric)) if numeric.size() == 8 => {
            decode(&Argument::Long(address.to_le_bytes().into()), parameter)
        }
        (Argument::Object { id, size: 0, .. }, ..) => Value::Object(*id),
        (Argument::Object { id, size, .. }, ..) => noted(Value::Object(*id), Value::Size(*size)),
        (Argument::Pointer(address), ..) => Value::Hex(*address),
        (_, bytes, Some(numeric)) if bytes.len() as u64 == numeric.size() && numeric.lanes == 1 => {
            number(numeric, bytes)
        }
        (_, bytes, Some(numeric)) if bytes.len() as u64 == numeric.size() => {
            Value::List(bytes.chunks(numeric.width).take(numeric.lanes).map(|lane| number(numeric, lane)).collect())
        }
        (_, [0, 0, 0, 0, 0, 0, 0, 0], _)
            if parameter.is_some_and(|parameter| matches!(parameter.takes, Takes::Global | Takes::Constant)) =>
        {
            Value::Null
        }
        (_, bytes, _) if [1, 2, 4, 8].contains(&bytes.len()) => Value::Hex(word(bytes)),
        (_, bytes, _) => Value::Bytes(bytes.to_vec()),
    }
}

/// An integer passed for a float looks like a denormal or a NaN, so those show their bits too.
fn number(numeric: Numeric, bytes: &[u8]) -> Value {
    let (bits, unused) = (word(bytes), 64 - 8 * bytes.len());
    let (single, double) = (f32::from_bits(bits as u32), f64::from_bits(bits));
    let float = |value, is_odd| if is_odd { Value::Noted(Box::new((value, Value::Hex(bits)))) } else { value };
    match (numeric.class, numeric.width) {
        (Class::Unsigned, _) => Value::Unsigned(bits),
        (Class::Signed, _) => Value::Signed((bits << unused) as i64 >> unused),
        (Class::Float, 2) => Value::Single { bits: (super::numbers::value(numeric, bytes) as f32).to_bits() },
        (Class::Float, 4) => float(Value::Single { bits: bits as u32 }, single.is_subnormal() || single.is_nan()),
        (Class::Float, _) => float(Value::Double { bits }, double.is_subnormal() || double.is_nan()),
    }
}
