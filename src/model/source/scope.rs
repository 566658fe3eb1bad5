//! The types and constants that a source has declared so far.

use rustc_hash::FxHashMap;
use smol_str::SmolStr;

use super::types::{Element, Layout, Space, Type, TypeShape};

/// What one kind of name stands for.
struct Names<T>(FxHashMap<SmolStr, Meaning<T>>);

struct Meaning<T> {
    /// `None` if it is unknown, or if declarations disagree.
    value: Option<T>,
    /// The compiler saw one of the declarations, whatever macros the driver has.
    is_certain: bool,
}

impl<T: Clone + PartialEq> Names<T> {
    fn declare(&mut self, name: &str, value: Option<T>, is_certain: bool) {
        let meaning = self.0.entry(name.into()).or_insert_with(|| Meaning { value: value.clone(), is_certain });
        meaning.is_certain |= is_certain;
        meaning.value.take_if(|earlier| Some(&*earlier) != value.as_ref());
    }

    /// A name that is used was declared. So uncertain declarations hold too, unless another may have been missed.
    fn get(&self, name: &str, is_complete: bool) -> Option<T> {
        self.0.get(name).filter(|meaning| meaning.is_certain || is_complete)?.value.clone()
    }
}

pub struct Scope {
    typedefs: Names<Type>,
    /// Of structs, unions and enums.
    tags: Names<Layout>,
    enumerators: Names<i64>,
    /// The offset and type of each member, by the layout of its struct and its name. `None` where two structs with the
    /// same layout disagree.
    members: FxHashMap<(Layout, SmolStr), Option<(u64, Type)>>,
    address_bytes: Option<usize>,
    /// Every declaration so far was understood.
    pub is_complete: bool,
    /// The compiler saw the declaration that is being read, and at file scope.
    pub is_certain: bool,
}

impl Scope {
    pub fn new(address_bits: Option<u64>) -> Scope {
        Scope {
            typedefs: Names(FxHashMap::default()),
            tags: Names(FxHashMap::default()),
            enumerators: Names(FxHashMap::default()),
            members: FxHashMap::default(),
            address_bytes: address_bits.filter(|bits| [32, 64].contains(bits)).map(|bits| bits as usize / 8),
            is_complete: true,
            is_certain: true,
        }
    }

    pub fn declare_typedef(&mut self, name: &str, ty: Type) {
        // Where the compiler skipped the declaration, the name is the built-in type.
        if let Some(built_in) = Element::built_in(name, self.address_bytes).filter(|_| !self.is_certain) {
            self.typedefs.declare(name, Some(built_in.into()), false);
        }
        self.typedefs.declare(name, Some(ty), self.is_certain);
    }

    pub fn declare_tag(&mut self, tag: &str, layout: Option<Layout>) {
        self.tags.declare(tag, layout, self.is_certain);
    }

    pub fn declare_enumerator(&mut self, name: &str, value: Option<i64>) {
        self.enumerators.declare(name, value, self.is_certain);
    }

    pub fn declare_member(&mut self, whole: Layout, name: &str, member: (u64, Type)) {
        let known = self.members.entry((whole, name.into())).or_insert_with(|| Some(member.clone()));
        known.take_if(|known| *known != member);
    }

    pub fn member(&self, whole: Layout, name: &str) -> Option<(u64, Type)> {
        self.members.get(&(whole, name.into()))?.clone()
    }

    pub fn has_typedef(&self, name: &str) -> bool {
        self.typedefs.0.contains_key(name)
    }

    /// `None` if the word is not known to be a type's name.
    pub fn type_named(&self, name: &str) -> Option<Type> {
        if self.has_typedef(name) {
            return Some(self.typedefs.get(name, self.is_complete).unwrap_or_default());
        }
        Element::built_in(name, self.address_bytes).map(Type::from)
    }

    pub fn enumerator(&self, name: &str) -> Option<i64> {
        self.enumerators.get(name, self.is_complete)
    }

    pub fn element_layout(&self, element: &Element) -> Option<Layout> {
        match element {
            Element::Data(layout) => *layout,
            Element::Tagged(tag) => self.tags.get(tag, self.is_complete),
            _ => None,
        }
    }

    pub fn layout(&self, ty: &Type) -> Option<Layout> {
        let element = self.element_layout(&ty.element);
        let layout = match ty.shape {
            TypeShape::Single => element?,
            TypeShape::Array(count) => element?.repeated(count?)?,
            // On GPUs, pointers to other address spaces may be narrower than the device's addresses.
            TypeShape::Pointer if ty.space == Some(Space::Global) => Layout::of_pointer(self.address_bytes? as u64),
            TypeShape::Pointer => return None,
        };
        ty.alignment.map_or(Some(layout), |alignment| layout.aligned_by_typedef(alignment))
    }

    /// The type as an element of an array, or as what a pointer points to.
    pub fn as_element(&self, ty: &Type) -> Element {
        match (ty.shape, ty.alignment) {
            (TypeShape::Single, None) => ty.element.clone(),
            _ => Element::Data(self.layout(ty)),
        }
    }
}
