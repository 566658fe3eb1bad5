//! Decodes a call's arguments and result by what the API table says they mean.

use cltrace_schema::api::layout::{Extent, Pointee};
use cltrace_schema::api::{Element, Kind, Length, Returns, Shape, Type};
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::{names, properties};

use super::{Arguments, Value};
use crate::model::objects::{ObjectId, Objects};
use crate::read::Call;
use crate::units::Text;

#[derive(Clone, Copy)]
pub struct ValueDecoder<'a> {
    pub call: &'a Call<'a>,
    pub objects: &'a Objects,
    /// The most bytes that are kept of one string or run of bytes.
    pub limit: usize,
}

impl ValueDecoder<'_> {
    /// The arguments as a finding shows them, with each kernel's name.
    pub fn arguments(&self) -> Arguments {
        let mut arguments: Arguments = self.each_argument().collect();
        for ((_, value), address) in arguments.iter_mut().zip(self.call.args) {
            if let Value::Object(id @ ObjectId { kind: Kind::Kernel, .. }) = *value
                && let Some(kernel) = self.objects.get(*address).and_then(|object| object.kernel())
            {
                *value = Value::Kernel(Box::new((id, kernel.entry.name.clone())));
            }
        }
        arguments
    }

    pub fn each_argument(&self) -> impl Iterator<Item = (&'static str, Value)> {
        self.call.function().params.iter().enumerate().map(|(index, param)| (param.name, self.argument(index)))
    }

    /// The handle or pointer that the call returned.
    #[inline]
    pub fn result(&self) -> Option<Value> {
        let address = self.call.outcome().result;
        match self.call.function().returns {
            _ if self.call.end.is_none() => None,
            Returns::Status | Returns::Void => None,
            Returns::Pointer | Returns::Allocation => Some(pointer(address)),
            Returns::New(kind) => Some(self.handle(kind, address, true)),
        }
    }

    /// Whether the argument's value depends only on the number that was passed, and not on memory or on objects.
    #[inline]
    pub fn is_plain_number(&self, index: usize) -> bool {
        let Type { element, shape } = self.call.function().params[index].ty;
        self.call.args[index] == 0 || shape == Shape::Value && !matches!(element, Element::Handle(_))
    }

    #[inline]
    pub fn argument(&self, index: usize) -> Value {
        let raw = self.call.args[index];
        match self.call.function().params[index].ty {
            Type { element: Element::Handle(kind), shape: Shape::Value } => self.handle(kind, raw, false),
            Type { element, shape: Shape::Value } => self.element(element, &raw.to_le_bytes()[..element.size()], false),
            _ => self.pointer_argument(index),
        }
    }

    fn pointer_argument(&self, index: usize) -> Value {
        let (call, raw) = (self.call, self.call.args[index]);
        let param = &call.function().params[index];
        let missing = |why| Value::Missing { address: raw, why };
        match (param.ty.shape, call.cell(index)) {
            _ if raw == 0 => Value::Null,
            (Shape::ErrorCode, _) => {
                call.status().map_or(missing("not written"), |status| named("status", status.into()))
            }
            (_, Cell::Absent) => missing(if param.out { "not written" } else { "unread" }),
            (_, Cell::Unreadable) => missing("unreadable"),
            (_, Cell::Bytes(bytes)) => self.pointee(index, bytes),
            (_, Cell::Blob { key, .. }) => {
                call.trace.blob(key).map_or(missing("lost"), |blob| self.pointee(index, &blob))
            }
        }
    }

    /// How many elements an array has beyond those in `bytes`.
    fn unread(&self, index: usize, bytes: &[u8]) -> u64 {
        let function = self.call.function();
        let pointee = function.params[index].pointee.map(|pointee| &function.pointees[pointee]);
        let Some(&Pointee { extent: Extent::Counted(count), element_size, .. }) = pointee else { return 0 };
        let (stated, size) = (self.call.args[count as usize], usize::from(element_size));
        if stated.saturating_mul(size as u64) <= bytes.len() as u64 { 0 } else { stated - (bytes.len() / size) as u64 }
    }

    fn pointee(&self, index: usize, bytes: &[u8]) -> Value {
        let (param, unread) = (&self.call.function().params[index], self.unread(index, bytes));
        match param.ty.element {
            Element::Text => self.listed_texts(bytes),
            _ if unread > 0 => match self.typed(param.ty, bytes, false) {
                Value::List(items) => Value::List([items, vec![Value::More(unread)]].concat()),
                start => Value::List(vec![start, Value::More(unread)]),
            },
            Element::KernelArg => self.kernel_arg(bytes),
            Element::Info => self.answer(self.answer_type(), bytes),
            _ => self.typed(param.ty, bytes, param.effect.is_some()),
        }
    }

    /// A command buffer's state 2 was "pending" until revision 0.9.8 of its extension, and has since become "finalized".
    fn answer_type(&self) -> Option<Type> {
        const WITHOUT_PENDING: u32 = 9 << 12 | 8;
        let ty = self.call.answer_type()?;
        if !matches!(ty.element, Element::Enum("command_buffer_state_khr")) {
            return Some(ty);
        }
        let device = self.objects.get(self.call.at(0)).and_then(|object| object.queue()?.device.as_ref());
        let group = match device.and_then(|device| device.extension_version("cl_khr_command_buffer")) {
            Some(WITHOUT_PENDING..) => return Some(ty),
            Some(_) => "command_buffer_state_khr_before_0_9_8",
            None => "command_buffer_state_khr_of_any_revision",
        };
        Some(Type { element: Element::Enum(group), ..ty })
    }

    /// The answer to a query. If its size is not the one that the specification gives, its type is guessed.
    pub fn answer(&self, ty: Option<Type>, bytes: &[u8]) -> Value {
        match (ty, bytes) {
            (Some(ty), _) if ty.shape != Shape::Value || bytes.len() == ty.element.size() => {
                self.typed(ty, bytes, false)
            }
            (_, [text @ .., 0])
                if ![4, 8].contains(&bytes.len()) && text.iter().all(|byte| (b' '..=b'~').contains(byte)) =>
            {
                self.text(text)
            }
            _ if [4, 8].contains(&bytes.len()) => Value::Unsigned(word(bytes)),
            _ => self.run_of_bytes(bytes),
        }
    }

    fn typed(&self, ty: Type, bytes: &[u8], is_new: bool) -> Value {
        let size = ty.element.size();
        match ty.shape {
            Shape::String => self.text(bytes.strip_suffix(b"\0").unwrap_or(bytes)),
            Shape::Properties(group) => self.properties(group, bytes),
            Shape::Value | Shape::One if bytes.len() == size => self.element(ty.element, bytes, is_new),
            _ if size == 1 || !bytes.len().is_multiple_of(size) => self.run_of_bytes(bytes),
            _ => Value::List(bytes.chunks(size).map(|item| self.element(ty.element, item, is_new)).collect()),
        }
    }

    /// `bytes` is as long as the element.
    fn element(&self, element: Element, bytes: &[u8], is_new: bool) -> Value {
        let raw = word(bytes);
        let field = |name: &'static str, element: Element, at: usize| {
            (name.into(), self.element(element, &bytes[at..][..element.size()], false))
        };
        match element {
            Element::U32 | Element::U64 | Element::Size => Value::Unsigned(raw),
            Element::I32 => Value::Signed((raw as i32).into()),
            Element::F32 => Value::Single { bits: raw as u32 },
            Element::Hex => Value::Hex(raw),
            Element::Pointer | Element::Text => pointer(raw),
            Element::Bool | Element::Blocking if raw <= 1 => Value::Bool(raw == 1),
            Element::Bool | Element::Blocking => Value::Unsigned(raw),
            Element::Status => named("status", (raw as i32).into()),
            Element::Version => Value::Version(raw as u32),
            Element::Enum(group) => named(group, (raw as i32).into()),
            Element::Enum64(group) => named(group, raw as i64),
            Element::Flags(group) => Value::Flags { group, bits: raw },
            Element::Handle(kind) => self.handle(kind, raw, is_new),
            Element::ImageFormat => Value::Fields(vec![
                field("image_channel_order", Element::Enum("channel_order"), 0),
                field("image_channel_data_type", Element::Enum("channel_type"), 4),
            ]),
            Element::ImageDesc => Value::Fields(vec![
                field("image_type", Element::Enum("mem_object_type"), 0),
                field("image_width", Element::Size, 8),
                field("image_height", Element::Size, 16),
                field("image_depth", Element::Size, 24),
                field("image_array_size", Element::Size, 32),
                field("image_row_pitch", Element::Size, 40),
                field("image_slice_pitch", Element::Size, 48),
                field("num_mip_levels", Element::U32, 56),
                field("num_samples", Element::U32, 60),
                field("mem_object", Element::Handle(Kind::Mem), 64),
            ]),
            Element::BufferRegion => {
                Value::Fields(vec![field("origin", Element::Size, 0), field("size", Element::Size, 8)])
            }
            Element::NameVersion => {
                let name = bytes[4..].split(|byte| *byte == 0).next().unwrap_or_default();
                Value::Fields(vec![("name".into(), self.text(name)), field("version", Element::Version, 0)])
            }
            Element::VaImageFormat | Element::Byte | Element::KernelArg | Element::Info | Element::Blob => {
                self.run_of_bytes(bytes)
            }
        }
    }

    /// `is_new` says that the call has made the object.
    #[inline]
    fn handle(&self, kind: Kind, address: u64, is_new: bool) -> Value {
        match if is_new { self.objects.created(address) } else { self.objects.get(address) } {
            // A failing call may have been given another kind of object, which is worth seeing.
            Some(object) if object.id.kind.family() == kind.family() || !self.call.succeeded() => {
                Value::Object(object.id)
            }
            _ => pointer(address),
        }
    }

    fn kernel_arg(&self, bytes: &[u8]) -> Value {
        match (self.objects.passed_as(bytes), bytes.len()) {
            (Some(object), _) => Value::Object(object.id),
            (_, 1 | 2 | 4 | 8) => Value::Hex(word(bytes)),
            _ => self.run_of_bytes(bytes),
        }
    }

    fn properties(&self, group: &'static str, bytes: &[u8]) -> Value {
        let words: Vec<_> = bytes.chunks_exact(8).map(word).collect();
        let entry = |(key, values): (u64, Vec<u64>)| {
            let known = names::find(group, key as i64);
            let Type { element, shape } =
                known.and_then(|known| known.ty).unwrap_or(Type { element: Element::U64, shape: Shape::Value });
            let mut values: Vec<_> = values
                .iter()
                .map(|value| self.element(element, &value.to_le_bytes()[..element.size()], false))
                .collect();
            let value = if values.len() == 1 && shape != Shape::Array(Length::Open) {
                values.remove(0)
            } else {
                Value::List(values)
            };
            (known.map_or_else(|| format!("{key:#x}").into(), |known| known.name.into()), value)
        };
        Value::Fields(properties::entries(&words).into_iter().map(entry).collect())
    }

    fn listed_texts(&self, entries: &[u8]) -> Value {
        /// A trace can list one large string a million times.
        const MAX_BYTES: usize = 64 << 20;
        let (mut texts, mut bytes) = (Vec::new(), 0);
        for entry in entries.chunks_exact(16) {
            if bytes > MAX_BYTES {
                texts.push(Value::More((entries.len() / 16 - texts.len()) as u64));
                break;
            }
            let text = self.listed_text(word(entry), word(&entry[8..]));
            bytes += if let Value::Text { text, .. } = &text { text.len() } else { 0 };
            texts.push(text);
        }
        Value::List(texts)
    }

    fn listed_text(&self, len: u64, key: u64) -> Value {
        match (key, len) {
            (0, 0) => Value::Null,
            (0, address) => Value::Missing { address, why: "unreadable" },
            _ => self.call.trace.blob(key).map_or(Value::Missing { address: 0, why: "lost" }, |blob| self.text(&blob)),
        }
    }

    fn text(&self, bytes: &[u8]) -> Value {
        // Cut the text between two characters.
        let is_boundary = |end: &usize| bytes.get(*end).is_none_or(|byte| byte & 0xc0 != 0x80);
        let end = (0..=bytes.len().min(self.limit)).rfind(is_boundary).unwrap_or(0);
        let text = Text::from_bytes(&bytes[..end]);
        Value::Text { len: if end < bytes.len() { bytes.len().max(text.len() + 1) } else { text.len() }, text }
    }

    fn run_of_bytes(&self, bytes: &[u8]) -> Value {
        match bytes.split_at_checked(self.limit) {
            Some((start, rest @ [_, ..])) => {
                Value::List(vec![Value::Bytes(start.to_vec()), Value::More(rest.len() as u64)])
            }
            _ => Value::Bytes(bytes.to_vec()),
        }
    }
}

fn pointer(address: u64) -> Value {
    if address == 0 { Value::Null } else { Value::Hex(address) }
}

pub fn named(group: &str, value: i64) -> Value {
    // A command's execution status is an error when it is negative.
    let group = if group == "execution_status" && value < 0 { "status" } else { group };
    match names::find(group, value) {
        Some(constant) => Value::Name(constant.name),
        None if value < 10 => Value::Signed(value),
        None => Value::Hex(value as u64),
    }
}
