//! Reduces a call to numbers that are the same in two runs that behave alike.

use std::hash::{Hash, Hasher};

use cltrace_schema::api::{Element, Function, Kind, Param, Shape};
use cltrace_schema::cl::*;
use cltrace_schema::format::bytes::word;
use cltrace_schema::format::calls::Cell;
use cltrace_schema::{names, properties};
use rustc_hash::{FxHashMap, FxHasher};

use super::bytes::{ArgumentFormat, ArgumentFormats, clear_incidental, looks_like_address};
use super::code::{CodeHashes, portable_options};
use super::identity::{Identities, Identity};
use super::{Ignored, bytes};
use crate::model::kernel::Entry;
use crate::model::memory::Image;
use crate::model::objects::Object;
use crate::model::role::Role;
use crate::walk::Step;

/// Parameters that are not compared. The space for an answer and the pieces of a source depend on the lengths of paths
/// and names, and a file descriptor's number varies between runs.
const INCIDENTAL: [&str; 6] = ["param_value_size", "num_entries", "count", "lengths", "length", "fd"];

/// How a parameter is compared.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Part {
    Number,
    Handle,
    /// An array of handles. The order of events does not matter.
    Handles,
    /// Into which allocation or mapping it points, and how far. For any other, only whether it is NULL.
    Pointer,
    Pointers,
    /// Only whether it is NULL.
    Presence,
    /// Every byte that it points to.
    Pointee,
    /// Bytes that may hold addresses.
    Opaque,
    FillColor,
    ImageDescription,
    Text,
    Texts,
    Options,
    Properties,
    Code,
    KernelArgument,
}

impl Part {
    /// `None` for a parameter that is not compared.
    fn of(param: &Param) -> Option<Part> {
        Some(match (param.ty.element, param.ty.shape) {
            (_, Shape::ErrorCode) => return None,
            _ if INCIDENTAL.contains(&param.name) => return None,
            _ if param.out => Part::Presence,
            (Element::Handle(_), Shape::Value) => Part::Handle,
            (Element::Handle(_), _) => Part::Handles,
            (Element::Pointer, Shape::Value) => Part::Pointer,
            (Element::Pointer, _) => Part::Pointers,
            (_, Shape::Value) => Part::Number,
            (_, Shape::String) if param.name == "options" => Part::Options,
            (_, Shape::String) => Part::Text,
            (_, Shape::Properties(_)) => Part::Properties,
            (Element::Text, _) if param.name != "strings" => Part::Texts,
            (Element::Text | Element::Blob, _) => Part::Code,
            (Element::KernelArg, _) => Part::KernelArgument,
            (Element::ImageDesc, _) => Part::ImageDescription,
            _ if param.name == "fill_color" => Part::FillColor,
            _ if ["args", "param_value"].contains(&param.name) => Part::Opaque,
            _ => Part::Pointee,
        })
    }
}

/// The parameters of one function that are compared, each with its index.
#[derive(Default)]
pub struct ComparedParams {
    pub parts: Vec<(usize, Part)>,
}

impl ComparedParams {
    pub fn new(function: &Function, ignored: &Ignored) -> ComparedParams {
        let parts = function.params.iter().enumerate().filter_map(|(index, param)| Some((index, Part::of(param)?)));
        ComparedParams { parts: parts.filter(|(index, _)| !ignored.has(function.params[*index].name)).collect() }
    }
}

/// Spreads a hash over all its bits, so that sums and halves of it are good hashes too.
#[inline]
pub fn mix(hash: u64) -> u64 {
    let spread = (hash ^ hash >> 32).wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (spread ^ spread >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
}

/// The hashes of one call.
#[derive(Default)]
pub struct Signature {
    /// Its values, and the classes of its objects. This does not depend on which thread makes the call.
    pub values: FxHasher,
    /// Which objects of those classes it is given, and the same for those alone that its own thread has made.
    pub objects: u64,
    pub own_objects: u64,
    /// Another thread that made one of its buffers or events.
    pub supplier: Option<u32>,
}

/// What the signatures of one run share.
#[derive(Default)]
pub struct SignatureContext {
    pub ignored: Ignored,
    pub compares_sources: bool,
    pub compares_devices: bool,
    /// The other run's, for kernels that this run loads from binaries.
    pub borrowed_formats: ArgumentFormats,
    /// Of the arguments that would be read differently without their layout.
    pub formats: ArgumentFormats,
    /// A sum of the numbers that were taken for addresses of host memory.
    pub addresses: u64,
    pub code_hashes: CodeHashes,
    /// By the hash of the kernel's name and the argument's index.
    pub ignored_arguments: FxHashMap<(u64, usize), bool>,
    pub scratch: Vec<u8>,
}

/// Makes the [`Signature`] of one call.
struct SignatureBuilder<'a> {
    step: &'a Step<'a>,
    identities: &'a Identities,
    context: &'a mut SignatureContext,
    signature: Signature,
    /// The objects that have been added so far.
    position: u64,
}

impl SignatureContext {
    #[inline]
    pub fn sign(
        &mut self,
        step: &Step,
        kernel: Option<&Entry>,
        shape: u32,
        params: &ComparedParams,
        identities: &Identities,
    ) -> Signature {
        let mut builder =
            SignatureBuilder { step, identities, context: self, signature: Signature::default(), position: 0 };
        builder.number(u64::from(shape) << 32 | u64::from(step.status().unwrap_or(i32::MAX) as u32));
        for &(index, part) in &params.parts {
            match (part, step.args[index]) {
                (Part::Number, number) | (_, number @ 0) if part != Part::Options => builder.number(number),
                (Part::Handle, address) => builder.handle(address),
                (Part::Presence, _) => builder.number(1),
                (Part::KernelArgument, _) => builder.kernel_argument(kernel, index),
                _ => builder.pointer_part(index, part),
            }
        }
        if step.role == Role::Builds {
            builder.included_files();
        }
        builder.signature
    }
}

impl<'a> SignatureBuilder<'a> {
    #[inline]
    fn number(&mut self, number: u64) {
        self.signature.values.write_u64(number);
    }

    /// The objects at one position count in any order.
    #[inline]
    fn ordinal(&mut self, identity: Identity) {
        let hash = mix(mix(self.position << 32 | u64::from(identity.ordinal)) ^ u64::from(identity.class));
        self.signature.objects = self.signature.objects.wrapping_add(hash);
        if identity.maker() == Some(self.step.thread.number as u32) {
            self.signature.own_objects = self.signature.own_objects.wrapping_add(hash);
        }
    }

    #[inline]
    fn add(&mut self, identity: Identity) {
        self.position += 1;
        self.number(identity.class.into());
        self.ordinal(identity);
    }

    #[inline]
    fn identity(&mut self, address: u64) -> Identity {
        let Some(object) = self.step.model.objects.get(address) else {
            return Identity::foreign((address != 0).into(), 0);
        };
        let identity = self.identities.of_object(object.id);
        match object.id.kind.family() {
            Kind::Device | Kind::Platform if !self.context.compares_devices => return Identity::default(),
            Kind::Mem | Kind::Event if identity.maker() != Some(self.step.thread.number as u32) => {
                self.signature.supplier = identity.maker()
            }
            _ => {}
        }
        identity
    }

    #[inline]
    fn handle(&mut self, address: u64) {
        let identity = self.identity(address);
        self.add(identity);
    }

    /// `may_be_gone` is for a pointer that the call frees or unmaps.
    fn pointer(&mut self, address: u64, may_be_gone: bool) {
        let start = self.step.model.allocation_at(address).map(|(start, _)| start);
        match start.or(may_be_gone.then_some(address)) {
            Some(start) => {
                self.add(self.identities.of_memory_at(start));
                self.number(address - start);
            }
            None => self.number((address != 0).into()),
        }
    }

    #[inline]
    fn bytes(&self, index: usize) -> &'a [u8] {
        if let Cell::Bytes(bytes) = self.step.call.cell(index) { bytes } else { &[] }
    }

    /// A parameter that is not NULL, or a build's options.
    fn pointer_part(&mut self, index: usize, part: Part) {
        let (step, bytes) = (self.step, self.bytes(index));
        let param = &step.function().params[index];
        let words = bytes.chunks_exact(8).map(word);
        let may_be_gone = || step.function().name.contains("Free") || param.name == "mapped_ptr";
        match part {
            Part::Handles if param.ty.element == Element::Handle(Kind::Event) => {
                self.position += 1;
                let mut classes = 0u64;
                for address in words {
                    let identity = self.identity(address);
                    classes = classes.wrapping_add(mix(identity.class.into()));
                    self.ordinal(identity);
                }
                self.number(classes);
            }
            Part::Handles => words.for_each(|address| self.handle(address)),
            Part::Pointer if param.name == "user_data" => self.number(1),
            Part::Pointer => self.pointer(step.args[index], may_be_gone()),
            Part::Pointers => words.for_each(|address| self.pointer(address, may_be_gone())),
            Part::Opaque => self.value(&step.bytes(param.name).unwrap_or_default(), None),
            Part::FillColor => self.signature.values.write(used_color(step, bytes)),
            Part::ImageDescription => {
                let image = Image::asked_by(step);
                image.map(|image| used_description(&image)).hash(&mut self.signature.values);
                // The mip levels and the samples.
                self.signature.values.write(bytes.get(56..64).unwrap_or_default());
                self.handle(image.map_or(0, |image| image.backing));
            }
            Part::Text => step.bytes(param.name).hash(&mut self.signature.values),
            // A blob's key is a hash of its bytes.
            Part::Texts => step.texts(param.name).hash(&mut self.signature.values),
            Part::Options => {
                portable_options(&step.text(param.name).unwrap_or_default()).hash(&mut self.signature.values)
            }
            Part::Properties => self.properties(param),
            Part::Code => {
                let program = step.model.objects.created(step.program()).and_then(Object::program);
                program.map(|program| self.context.code_hashes.of(program)).hash(&mut self.signature.values);
            }
            _ => match step.cell(index) {
                Cell::Blob { key, .. } => self.number(key),
                _ => self.signature.values.write(bytes),
            },
        }
    }

    fn properties(&mut self, param: &Param) {
        let Shape::Properties(group) = param.ty.shape else { return };
        let mut entries = properties::entries(&self.step.words(param.name).unwrap_or_default());
        entries.sort_by_key(|(key, _)| *key);
        for (key, values) in entries {
            self.number(key);
            let known = names::find(group, key as i64);
            for value in values {
                match known.and_then(|known| known.ty).map(|ty| ty.element) {
                    Some(Element::Handle(_)) => self.handle(value),
                    Some(Element::Pointer) => self.number((value != 0).into()),
                    Some(_) => self.number(value),
                    // File descriptors and the handles of other interfaces have no type.
                    None if known.is_some_and(|known| known.name.contains("_HANDLE_")) => {}
                    None => self.value(&value.to_le_bytes(), None),
                }
            }
        }
    }

    fn included_files(&mut self) {
        let program = self.step.model.objects.created(self.step.program()).and_then(Object::program);
        if let Some(program) = program.filter(|_| self.context.compares_sources) {
            let hash = self.context.code_hashes.of_includes(program);
            self.number(hash);
        }
    }

    fn kernel_argument(&mut self, kernel: Option<&Entry>, index: usize) {
        let (step, bytes, argument) = (self.step, self.bytes(index), self.step.at(1) as usize);
        let Some(kernel) = kernel else {
            return self.value(bytes, None);
        };
        let SignatureContext { ignored, ignored_arguments, borrowed_formats, formats, .. } = &mut *self.context;
        let is_named = || kernel.parameter(argument).is_some_and(|parameter| ignored.has(&parameter.name));
        if !ignored.is_empty() && *ignored_arguments.entry((kernel.hash, argument)).or_insert_with(is_named) {
            return;
        }
        if step.model.objects.passed_as(bytes).is_some() {
            return self.handle(word(bytes));
        }
        // Most arguments are short scalars, which hold neither padding nor an address.
        if bytes.len() < 8 && bytes::is_scalar(kernel, argument) {
            return self.signature.values.write(bytes);
        }
        let key = (kernel.hash, argument, bytes.len());
        let format = bytes::format(kernel, argument, bytes.len()).or_else(|| borrowed_formats.get(&key).cloned());
        if let Some(format) = &format
            && (!format.padding.is_empty() || bytes.chunks_exact(8).map(word).any(looks_like_address))
        {
            formats.entry(key).or_insert_with(|| format.clone());
        }
        self.value(bytes, format.as_ref());
    }

    fn value(&mut self, bytes: &[u8], format: Option<&ArgumentFormat>) {
        if bytes.len() < 8 && format.is_none_or(|format| format.padding.is_empty()) {
            return self.signature.values.write(bytes);
        }
        let (model, mut stable) = (self.step.model, std::mem::take(&mut self.context.scratch));
        stable.clear();
        stable.extend(bytes);
        clear_incidental(&mut stable, format, model, |address| {
            if model.allocation_at(address).is_some() {
                self.pointer(address, false);
            } else if model.objects.get(address).is_some() {
                self.handle(address);
            } else {
                self.number(1);
                self.context.addresses = self.context.addresses.wrapping_add(mix(address));
            }
        });
        self.signature.values.write(&stable);
        self.context.scratch = stable;
    }
}

/// The components of a fill colour that the call's image has.
pub fn used_color<'a>(step: &Step, color: &'a [u8]) -> &'a [u8] {
    let image = step.arg("image").and_then(|address| step.model.objects.get(address)?.memory()?.image.as_ref());
    let components = match image.map(|image| image.format.order) {
        Some(CL_R | CL_DEPTH | CL_INTENSITY | CL_LUMINANCE) => 1,
        Some(CL_RG) => 2,
        _ => 4,
    };
    color.get(..4 * components).unwrap_or(color)
}

/// The type, the extent and the pitches. A program need not set the fields that its type of image does not use.
pub fn used_description(image: &Image) -> (u32, [u64; 3], [u64; 2]) {
    let has_slices =
        matches!(image.kind, CL_MEM_OBJECT_IMAGE3D | CL_MEM_OBJECT_IMAGE2D_ARRAY | CL_MEM_OBJECT_IMAGE1D_ARRAY);
    (image.kind, image.extent(), [image.row_pitch, if has_slices { image.slice_pitch } else { 0 }])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_input_of_the_api_table_is_compared_but_the_incidental_ones() {
        let params = cltrace_schema::api::rows().iter().flat_map(|row| &row.function.params);
        for param in params.filter(|param| !param.out && param.ty.shape != Shape::ErrorCode) {
            let part = Part::of(param);
            assert_eq!(part.is_none(), INCIDENTAL.contains(&param.name), "{param:?}");
            assert!(part != Some(Part::Presence) && (part != Some(Part::Pointee) || param.pointee.is_some()));
        }
    }
}
