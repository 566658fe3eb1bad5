//! A kernel's parameters, as the driver describes them or as the source declares them.

use std::fmt::{self, Display};
use std::rc::Rc;

use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Answers;

use super::SourceFile;
use super::declarations::Declared;
use super::types::{Layout, Resolver};
use crate::units::Text;

#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    pub name: Text,
    /// Without qualifiers, as in `float*`.
    pub type_name: Text,
    pub takes: Takes,
    /// That of the value or, for a pointer, of what it points to.
    pub layout: Option<Layout>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Takes {
    Global,
    Constant,
    Local,
    Image {
        reads: bool,
        writes: bool,
    },
    Pipe,
    Sampler,
    Queue,
    Value,
    /// A macro or a type's name hides what it takes.
    Unknown,
}

impl Parameter {
    pub fn is_local(&self) -> bool {
        self.takes == Takes::Local
    }

    /// What `arg_size` must be.
    pub fn size(&self) -> Option<u64> {
        match self.takes {
            Takes::Value => self.layout.map(Layout::size),
            Takes::Local | Takes::Unknown => None,
            _ => Some(8),
        }
    }
}

impl Display for Parameter {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let space = match self.takes {
            Takes::Global => "__global ",
            Takes::Constant => "__constant ",
            Takes::Local => "__local ",
            _ => "",
        };
        write!(f, "{space}{} {}", self.type_name, self.name)
    }
}

/// `None` unless the driver describes all `count` of them, or the source has one such declaration.
pub fn of_kernel(
    symbol: &str,
    count: usize,
    described: &[Answers],
    files: &[&Rc<SourceFile>],
    options: &str,
) -> Option<Vec<Parameter>> {
    let resolver = Resolver::new(files, options);
    if let Some(declared) =
        described.iter().map(as_declared).collect::<Option<Vec<_>>>().filter(|all| all.len() == count)
    {
        return Some(declared.iter().map(|declared| parameter(declared, &resolver, true)).collect());
    }
    let signatures: Vec<_> = files.iter().map(|file| file.declarations().of_function(symbol)).collect();
    let mut candidates = signatures
        .iter()
        .flat_map(|all| &**all)
        .filter(|declared| declared.as_ref().is_none_or(|declared| declared.len() == count));
    let first = candidates.next()?.as_ref()?;
    candidates
        .all(|other| other.as_ref() == Some(first))
        .then(|| first.iter().map(|declared| parameter(declared, &resolver, false)).collect())
}

fn as_declared(answers: &Answers) -> Option<Declared> {
    let type_name = answers.text(CL_KERNEL_ARG_TYPE_NAME)?;
    let qualifier = |query| match answers.number(query)? as u32 {
        CL_KERNEL_ARG_ADDRESS_GLOBAL => Some("global"),
        CL_KERNEL_ARG_ADDRESS_LOCAL => Some("local"),
        CL_KERNEL_ARG_ADDRESS_CONSTANT => Some("constant"),
        CL_KERNEL_ARG_ACCESS_READ_ONLY => Some("read_only"),
        CL_KERNEL_ARG_ACCESS_WRITE_ONLY => Some("write_only"),
        CL_KERNEL_ARG_ACCESS_READ_WRITE => Some("read_write"),
        _ => None,
    };
    Some(Declared {
        name: answers.text(CL_KERNEL_ARG_NAME).filter(|name| !name.is_empty())?.into(),
        base: type_name.trim_end_matches(['*', ' ']).to_owned(),
        is_pointer: type_name.ends_with('*'),
        count: Some(1),
        qualifiers: [CL_KERNEL_ARG_ADDRESS_QUALIFIER, CL_KERNEL_ARG_ACCESS_QUALIFIER]
            .into_iter()
            .filter_map(qualifier)
            .collect(),
    })
}

fn parameter(declared: &Declared, resolver: &Resolver, is_from_driver: bool) -> Parameter {
    let has = |word| declared.qualifiers.contains(&word);
    let is_pointer = declared.is_pointer || declared.count != Some(1);
    let layout = resolver.layout(&declared.base);
    let takes = match &*declared.base {
        base if base.starts_with("image") && base.ends_with("_t") => {
            Takes::Image { reads: !has("write_only"), writes: has("write_only") || has("read_write") }
        }
        "sampler_t" => Takes::Sampler,
        "queue_t" => Takes::Queue,
        _ if has("pipe") => Takes::Pipe,
        _ if has("read_only") || has("write_only") || has("read_write") => Takes::Unknown,
        _ if has("local") => Takes::Local,
        _ if has("constant") => Takes::Constant,
        _ if has("global") => Takes::Global,
        _ if is_pointer || layout == Some(Layout::Pointer) || layout.is_none() && !is_from_driver => Takes::Unknown,
        _ => Takes::Value,
    };
    let type_name = format!("{}{}", declared.base, if is_pointer { "*" } else { "" }).into();
    Parameter { name: declared.name.as_str().into(), type_name, takes, layout }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(source: &str, count: usize, options: &str) -> Option<Vec<(String, Option<u64>)>> {
        let file = Rc::new(SourceFile::new(None, source.into(), Vec::new()));
        let parameters = of_kernel("k", count, &[], &[&file], options)?;
        Some(parameters.iter().map(|parameter| (parameter.to_string(), parameter.size())).collect())
    }

    #[test]
    fn declarations_give_names_spaces_and_sizes() {
        let source = "\u{feff}typedef struct { char tag; float3 at; int ids[3]; } body;\r\n typedef unsigned int u32;\r\n\
            /* kernel void k(int wrong) */ __attribute__((reqd_work_group_size(8, 1, 1)))\r\n\
            __kernel void k(__global const float *restrict in, // the local input\r\n local int *tile, constant uchar4 table[], \
            __write_only image2d_t out, sampler_t how, const body b, u32 n, unsigned long big) { helper(in); }";
        let expected = [
            ("__global float* in", Some(8)),
            ("__local int* tile", None),
            ("__constant uchar4* table", Some(8)),
            ("image2d_t out", Some(8)),
            ("sampler_t how", Some(8)),
            ("body b", Some(48)),
            ("u32 n", Some(4)),
            ("unsigned long big", Some(8)),
        ];
        assert_eq!(read(source, 8, "").unwrap(), expected.map(|(text, size)| (text.to_owned(), size)));
    }

    #[test]
    fn what_the_preprocessor_decides_stays_unknown() {
        let two_types = "#if A\ntypedef float real;\n#else\ntypedef double real;\n#endif\nkernel void k(real x) {}";
        assert_eq!(read(two_types, 1, "").unwrap(), [("real x".to_owned(), None)]);
        assert_eq!(read("kernel void k(float x) {}", 1, "-D float=double").unwrap()[0].1, None);
        assert_eq!(read("#define float double\nkernel void k(float x) {}", 1, "").unwrap()[0].1, None);
        assert_eq!(
            read("typedef struct { char a; int b; } __attribute__((packed)) s; kernel void k(s x) {}", 1, "").unwrap()
                [0]
            .1,
            None
        );
        assert_eq!(read("typedef b a; typedef a b; kernel void k(a x) {}", 1, "").unwrap()[0].1, None);
        assert_eq!(read("#if A\nkernel void k(int x) {}\n#else\nkernel void k(long y) {}\n#endif", 1, ""), None);
        assert_eq!(read("kernel void k(ARGS()) {}", 30, ""), None);
    }
}
