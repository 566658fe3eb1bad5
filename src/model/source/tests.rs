use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Answers;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::parameter::{Parameter, Takes, of_kernel};
use super::*;

fn file(source: &str) -> SourceFile {
    SourceFile::new(None, source.into(), Vec::new())
}

fn unit(source: &str) -> Unit {
    Unit::read(&Compilation { address_bits: Some(32), ..Compilation::new(&file(source), "") })
}

/// Each parameter as `name:Takes`, and then the size of any layout.
fn summary(parameters: &[Parameter]) -> String {
    let describe = |Parameter { name, takes, layout, .. }: &Parameter| {
        let takes = match takes {
            Takes::Image { reads, writes } => {
                format!("Image{}{}", if *reads { "R" } else { "" }, if *writes { "W" } else { "" })
            }
            _ => format!("{takes:?}"),
        };
        format!("{name}:{takes}{}", layout.map(|layout| layout.size().to_string()).unwrap_or_default())
    };
    parameters.iter().map(describe).collect::<Vec<_>>().join(" ")
}

/// Each source has a kernel `k`. Where nothing is expected, it has one parameter.
#[track_caller]
fn assert_all(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        let read = unit(source).parameters("k", expected.split(' ').count()).map(summary);
        assert_eq!(read.unwrap_or_default(), *expected, "{source}");
    }
}

#[test]
fn declarations_give_names_spaces_and_sizes() {
    let source = "typedef struct { char tag; float3 at; int ids[3]; } body;\r\n typedef unsigned int u32;\r\n\
        /* kernel void k(int wrong) */ __attribute__((reqd_work_group_size(8, 1, 1)))\r\n\
        __kernel void k(__global const float *restrict in, // the local input\r\n local int *tile, constant uchar4 table[], \
        __write_only image2d_t out, sampler_t how, const body b, u32 n, long unsigned big) { helper(in); }";
    let unit = unit(source);
    let parameters = unit.parameters("k", 8).unwrap();
    let expected = [
        ("__global float* in", Some(8)),
        ("__local int* tile", None),
        ("__constant uchar4* table", Some(8)),
        ("image2d_t out", Some(8)),
        ("sampler_t how", Some(8)),
        ("body b", Some(48)),
        ("u32 n", Some(4)),
        ("long unsigned big", Some(8)),
    ];
    let read: Vec<_> = parameters.iter().map(|parameter| (parameter.to_string(), parameter.size())).collect();
    assert_eq!(read, expected.map(|(text, size)| (text.to_owned(), size)));
}

#[test]
fn a_type_is_what_it_is_declared_as_whatever_its_name() {
    assert_all(&[
        (
            "typedef struct { int w, h; } image_size_t, queue_t; kernel void k(image_size_t a, queue_t b) {}",
            "a:Value8 b:Value8",
        ),
        (
            "typedef global float *p; typedef local int l; kernel void k(p a, l *b, private const p c) {}",
            "a:Global4 b:Local4 c:Global4",
        ),
        (
            "typedef write_only image3d_t i; typedef sampler_t s; kernel void k(i a, s b, image1d_t c) {}",
            "a:ImageW b:Sampler c:ImageR",
        ),
        (
            "kernel void k(read_only pipe int a, queue_t b, int pipe, event_t d) {}",
            "a:Pipe b:Queue pipe:Value4 d:Unknown",
        ),
        (
            "#define float double\n#define ARGS(t) t a, global t (*b)[3]\nkernel void k(ARGS(float)) {}",
            "a:Value8 b:Global24",
        ),
        ("void f() { typedef char t; } typedef long t; kernel void k(t a); kernel void k(t b) {}", "b:Value8"),
        ("typedef struct s t; struct s { short a[2]; }; kernel void k(t a) {}", "a:Value4"),
        ("struct s { global int *p; size_t n; }; kernel void k(struct s a) {}", "a:Value8"),
        ("#define END }\nvoid f() { END typedef int t; kernel void k(t a) {}", "a:Value4"),
    ]);
}

#[test]
fn padding_is_the_bytes_of_no_member() {
    for (declaration, expected) in [
        ("struct { char a; int b; short c; }", "Some([1..4, 10..12])"),
        ("struct { struct { short a; char b; } c[2]; float3 d; }", "Some([3..4, 7..16, 28..32])"),
        ("struct __attribute__((packed)) { char a; global int *b; }", "Some([])"),
        ("union { int a; float b; }", "Some([])"),
        ("union { int a; char b; }", "None"),
        ("struct { char a; long b[32]; }", "None"),
    ] {
        let unit = unit(&format!("typedef {declaration} t; kernel void k(t a) {{}}"));
        assert_eq!(format!("{:?}", unit.parameters("k", 1).unwrap()[0].layout.unwrap().padding()), expected);
    }
}

#[test]
fn what_compilers_may_choose_has_no_size() {
    for declaration in [
        "enum e { A }; typedef enum e t;",
        "typedef struct { bool a; } t;",
        "typedef struct { int a : 3; } t;",
        "typedef struct { local int *a; } t;",
        "typedef struct { long long a; } t;",
        "typedef struct { } t;",
        "typedef struct { int a[INT_MAX / 2]; } t;",
        "typedef struct { int a; } __attribute__((aligned)) t;",
        "typedef struct { char a; int b; } __packed t;",
        "struct s { char a; int b; } __vendor_packed; typedef struct s t;",
        "struct __attribute__((packed)) s; struct s { char a; int b; }; typedef struct s t;",
        "typedef struct { char a; int b; } t __attribute__((packed));",
        "typedef struct { char a; } t __attribute__((aligned(8)));",
        "typedef float t __attribute__((ext_vector_type(4)));",
        "typedef b t;",
        "typedef struct { typedef int i; char a; } t;",
        "#ifdef __GNUC__\n#pragma pack(1)\n#endif\ntypedef struct { char a; int b; } t;",
        "#ifdef __GNUC__\n#define P _Pragma(\"pack(1)\")\n#endif\nvoid f() { P } typedef struct { char a; int b; } t;",
        "struct s { char a; int b; }\n#ifdef __GNUC__\n__attribute__((packed))\n#endif\n; typedef struct s t;",
        "typedef struct { int a;\n#ifdef cl_khr_fp64\ndouble b;\n#endif\n} t;",
    ] {
        let unit = unit(&format!("{declaration} kernel void k(t a, int b) {{}}"));
        let sizes: Vec<_> = unit.parameters("k", 2).unwrap().iter().map(Parameter::size).collect();
        assert_eq!(sizes, [None, Some(4)], "{declaration}");
    }
}

#[test]
fn an_unknown_taints_only_what_depends_on_it() {
    let fp64 = |yes: &str, no: &str, rest: &str| format!("#ifdef cl_khr_fp64\n{yes}\n#else\n{no}\n#endif\n{rest}");
    let kernel = "kernel void k(global real *a, real b, int c) {}";
    assert_all(&[
        (&fp64("typedef double real;", "typedef float real;", kernel), "a:Global b:Unknown c:Value4"),
        (&fp64("#define real double", "#define real float", kernel), "a:Global b:Unknown c:Value4"),
        (&fp64("typedef double real;", "#error", kernel), "a:Global8 b:Value8 c:Value4"),
        (&fp64("#define S local", "#define S global", "kernel void k(S int *a, int b) {}"), "a:Unknown b:Value4"),
        (&fp64("kernel void k(double a) {}", "", ""), "a:Value8"),
        (&fp64("kernel void k(double a) {}", "kernel void k(float a) {}", ""), ""),
        (&fp64("kernel void k(double a) {", "kernel void k(float a) {", "}"), ""),
        (&fp64("kernel void k(double a)", "kernel void k(float a)", "{}"), ""),
        (&fp64("kernel void k(double a) {}\n#define M", "#define M kernel void k(float a) {}", "M"), ""),
        (&fp64("kernel void k(double a) {}", "#include \"gone.h\"", ""), ""),
        (&fp64("void f() { if (1) {", "void f() { if (0) {", "} } kernel void k(int a) {}"), "a:Value4"),
        (&format!("kernel void k(int a,\n{}", fp64("double", "float", "b) {}")), "a:Value4 b:Unknown"),
        (&format!("kernel void k(\n{}", fp64("double a", "float a, int b", ") {}")), ""),
        ("kernel void k(int a) {}\n#include \"gone.h\"", "a:Value4"),
        ("#include \"gone.h\"\nkernel void k(int a) {}", ""),
        ("kernel void k(int a) {}\n#error", ""),
    ]);
}

#[test]
fn a_helper_or_a_comment_does_not_define_a_kernel() {
    let sources =
        ["kernel void k(int a) {}", "void k(char a) {}", "#if cl_a\nkernel void k(long a) {}\n#endif", "// k"];
    assert_eq!(sources.map(|source| unit(source).certainly_defines("k")), [true, false, false, false]);
    assert_eq!(sources.map(|source| file(source).has_word("k")), [true, true, true, false]);
}

#[test]
fn a_source_that_is_cut_tells_nothing() {
    let cut = SourceFile { is_whole: false, ..file("kernel void k(int a) {}") };
    assert_eq!(Compilation::new(&cut, "").unit().parameters("k", 1), None);
}

#[test]
fn a_drivers_type_name_proves_only_built_in_types() {
    let (global, private, none) =
        (CL_KERNEL_ARG_ADDRESS_GLOBAL, CL_KERNEL_ARG_ADDRESS_PRIVATE, CL_KERNEL_ARG_ACCESS_NONE);
    let told = [
        ("a", "uint", private, none),
        ("b", "image_size_t", private, none),
        ("c", "how", private, none),
        ("d", "floats", global, none),
        ("e", "picture", global, CL_KERNEL_ARG_ACCESS_WRITE_ONLY),
        ("f", "image_size_t*", global, none),
    ];
    let described = told.map(|(name, type_name, space, access)| {
        Answers(vec![
            (CL_KERNEL_ARG_NAME, name.into()),
            (CL_KERNEL_ARG_TYPE_NAME, type_name.into()),
            (CL_KERNEL_ARG_ADDRESS_QUALIFIER, space.to_le_bytes().into()),
            (CL_KERNEL_ARG_ACCESS_QUALIFIER, access.to_le_bytes().into()),
        ])
    });
    assert_eq!(
        summary(&of_kernel(6, &described, || None).unwrap()),
        "a:Value4 b:Unknown c:Unknown d:Global e:Unknown f:Global"
    );
    let unit = unit(
        "typedef int2 image_size_t; typedef sampler_t how; typedef global float *floats; typedef image2d_t picture;\
        kernel void k(uint a, image_size_t b, how c, floats d, write_only picture e, global image_size_t *f) {}",
    );
    let completed = of_kernel(6, &described, || unit.parameters("k", 6).map(<[_]>::to_vec)).unwrap();
    assert_eq!(summary(&completed), "a:Value4 b:Value8 c:Sampler d:Global4 e:ImageW f:Global8");
    assert!(of_kernel(1, &described[..1], || panic!("the source is read in vain")).is_some());
}

proptest! {
    #![proptest_config(Config {
        cases: 5000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default()
    })]

    #[test]
    fn no_text_after_a_kernel_gives_it_other_parameters(parts in prop::collection::vec(prop::sample::select(&[
        "#", "\n#if cl_a\n", "\n#if 0\n", "\n#else\n", "\n#endif\n", "\n#define A", "\n#define F(x,...)",
        "##", "/*", "*/", "//", "\\", "\r", "\n", "\"", "'", "é", " ", " A ", " F(", " x ", " j", " kernel ",
        " typedef ", " struct ", " enum ", " int ", " sizeof", " __attribute__", " _Pragma",
        "(", ")", "{", "}", "[", "]", ";", ",", "*", "=", "1",
    ][..]), 0..40)) {
        let source = format!("kernel void k(int a) {{}}\n{}", parts.concat());
        let read = unit(&source).parameters("k", 1).map(summary);
        prop_assert!(read.is_none_or(|read| read == "a:Value4"));
    }
}
