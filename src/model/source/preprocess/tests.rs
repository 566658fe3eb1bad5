use super::*;
use crate::model::source::{Include, SourceFile};

/// The tokens, with `?` before an unknown one, and `STOP` at the end of a text that is cut short.
fn output(compilation: &Compilation) -> String {
    let (mut preprocessor, mut words) = (Preprocessor::new(compilation).unwrap(), Vec::new());
    loop {
        match preprocessor.next_token() {
            Ok(Some(token)) if token.is_branch_marker() => words.push(format!("{:?}", token.kind)),
            Ok(Some(token)) if token.kind == TokenKind::Unknown => words.push(format!("?{}", token.text)),
            Ok(Some(token)) => words.push(token.text.into()),
            Ok(None) => return words.join(" "),
            Err(_) => return [words, vec!["STOP".into()]].concat().join(" "),
        }
    }
}

fn file(path: Option<&str>, text: &str) -> SourceFile {
    SourceFile::new(path.map(Into::into), text.into(), Vec::new())
}

#[track_caller]
fn assert_all(cases: &[(&str, &str)]) {
    for (source, expected) in cases {
        assert_eq!(output(&Compilation::new(&file(None, source), "")), *expected, "{source}");
    }
}

#[test]
fn comments_splices_and_old_spellings_come_first() {
    assert_all(&[
        ("\u{feff}a/* b\n */c // d \\\r\n e\nf\\ \ng", "a c fg"),
        ("\"/* \\\" \" '\"' 1.e+3 a+++b", "\"/* \\\" \" '\"' 1.e+3 a ++ + b"),
        ("/* */ # /* \n */ define A 1\rA x # y", "1 x # y"),
        ("??=define A <: ??) <% %>\n%:define B A\nB", "[ ] { }"),
        ("#if 0\nit's /*\n/*\n#endif\n*/ a # endif\n#else\nb\n#endif", "b"),
    ]);
}

#[test]
fn macros_are_replaced_as_in_c99() {
    assert_all(&[
        ("#define A B A\n#define B A b\nA", "A b A"),
        ("#define F(x) [x]\n#define G (x)\nF F(F(1)) G F\n(\n(a, b))", "F [ [ 1 ] ] ( x ) [ ( a , b ) ]"),
        ("#define f(a) a*g\n#define g(a) f(a)\nf(2)(9)", "2 * 9 * g"),
        ("#define S(x) #x\n#define X(x) S(x)\n#define N 4\nS(N) X( N  +N ) S(\"\\n\")", r#""N" "4 +4" "\"\\n\"""#),
        (
            "#define C(a,b,c) a##b##c\n#define N 4\n#define x4 y\nC(x,N,) C(,,) C(,x,4) C(a b,,c d) C(<,<,=)",
            "xN y a bc d <<=",
        ),
        ("#define V(a,...) a:__VA_ARGS__\n#define W(a,r...) a,##r\nV(1) V(1,2,3) W(1) W(1,2)", "1 : 1 : 2 , 3 1 1 , 2"),
        ("#define E()\n#define D(x) x E()\n#define I(x) x\n#define A() 1\nD(A)() I(D(A)())", "A ( ) 1"),
        ("#define A 1\n#undef A\nA _Pragma(\"unroll\") b", "A b"),
    ]);
}

#[test]
fn conditions_are_evaluated_where_they_can_be() {
    let holds = |condition: &str| {
        let source = format!("#define TWO 2\n#define HAS defined(TWO)\n#if {condition}\nyes\n#else\nno\n#endif");
        output(&Compilation::new(&file(None, &source), ""))
    };
    for condition in [
        "1 + TWO * 3 == 7 && (1 << 4 | 1) == 0x11 && 010 == 8 && -7 / 2 == -3 && ~0 < 0 && 10 - 3 - 2 == 5",
        "defined TWO && !defined(OTHER) && OTHER == 0 && HAS && 'a' == 97 && (0 ? 1 : 1 ? 2 : 3) == 2ul",
        "cl_khr_fp64 || 1",
        "!(0 && __has_extension(x)) && !(0 && 1 / 0)",
        "defined __OPENCL_VERSION__ && !defined __CUDACC__ && !defined __cplusplus && !defined _MY_HEADER_H_ && !_own",
    ] {
        assert_eq!(holds(condition), "yes", "{condition}");
    }
    for condition in [
        "defined cl_khr_fp64",
        "__OPENCL_VERSION__ >= 120",
        "__NV_CL_C_VERSION",
        "defined(__AMDGCN__) && TWO",
        "__opencl_c_fp64",
        "defined FP_FAST_FMAF || defined M_PI || defined _OPENCL_H_",
        "-1 < 1u",
        "0xffffffffffffffff + 1",
        "1 +",
    ] {
        assert_eq!(holds(condition), "If yes Else no EndIf", "{condition}");
    }
}

#[test]
fn only_what_depends_on_the_driver_is_unknown() {
    assert_all(&[
        (
            "#ifdef cl_a\n#define A 1\n#define B 1\nA\n#else\nA\n#define A 2\n#define B 1\n#endif\nA B",
            "If 1 Else A EndIf ?A 1",
        ),
        ("#if 0\na\n#elif cl_a\nb\n#elif 1\nc\n#else\nd\n#endif", "If b Else c EndIf"),
        ("#if cl_a\n#define A 1\n#else\n#error no\n#endif\nA", "If Else EndIf 1"),
        ("#if cl_a\n#define A\n#endif\n#ifdef A\na\n#endif", "If Else EndIf If a Else EndIf"),
        (
            "#define A 0\n#if cl_a\n#undef A\n#define A 0 || 1\n#endif\n#if 0 && A\na\n#endif",
            "If Else EndIf If a Else EndIf",
        ),
        ("#define C(a,b) a##b\n#define X(a,b) C(a,b)\nX(k,__LINE__)", "?k__LINE__"),
        ("#if cl_a\n#define A 1,2\n#endif\n#define G(a,...) a\n#define F(x) G(x)\nF(A)", "If Else EndIf ?G"),
        ("#define A 1\n#pragma pop_macro(\"A\")\nA", "?A"),
    ]);
}

#[test]
fn options_define_macros_in_their_order() {
    let source = file(None, "A B C F(1) T");
    let options = "-DA -D B=2 -DC=3 -U C -cl-mad-enable -D F(x)=#x -D T=\"unsigned int\"";
    assert_eq!(output(&Compilation::new(&source, options)), "1 2 C \"1\" unsigned int");
    for options in ["-include x.h", "-fpack-struct", "-D A=\"open"] {
        assert!(Preprocessor::new(&Compilation::new(&source, options)).is_err(), "{options}");
    }
}

#[test]
fn includes_are_followed_where_every_driver_takes_the_same_file() {
    let include = |name: &str, path, text| -> Include { (name.into(), Some(Rc::new(file(Some(path), text)))) };
    let includes = [
        include("a.h", "inc/a.h", "#pragma once\na\n#include \"sub/b.h\""),
        include("sub/b.h", "inc/sub/b.h", "b\n#include \"c.h\"\n#include <c.h>"),
        include("c.h", "inc/sub/c.h", "beside"),
        include("c.h", "inc/c.h", "in_folder"),
        include("two.h", "inc/two.h", "one"),
        include("two.h", "two.h", "other"),
        include("given.h", "inc/given.h", "on_disk"),
        ("gone.h".into(), None),
    ];
    let headers = [include("given.h", "given.h", "first"), include("given.h", "given.h", "second")];
    for (source, expected) in [
        ("#include \"a.h\"\n#include <a.h>\nend", "a b beside in_folder end"),
        ("#define S(x) #x\n#include S(given.h)", "first"),
        ("x\n#include \"two.h\"\ny", "x STOP"),
        ("x\n#include \"gone.h\"\ny", "x STOP"),
        ("#if 0\n#include \"gone.h\"\n#endif\ny", "y"),
    ] {
        let source = file(None, source);
        let compilation = Compilation { headers: &headers, includes: &includes, ..Compilation::new(&source, "-I inc") };
        assert_eq!(output(&compilation), expected);
    }
}

#[test]
fn hostile_text_meets_a_limit() {
    let doubling: String = (0..60).map(|n| format!("#define A{n} A{} A{}\n", n + 1, n + 1)).collect();
    let pasting = format!("#define C(a) a##a\n#define X(a) C(a)\n{}x{}", "X(".repeat(60), ")".repeat(60));
    let nested = format!("#define F(x) x\n{}{}", "F(".repeat(50_000), ")".repeat(50_000));
    let empty = format!("{doubling}#define A60\nA0");
    let includes = [("a.h".into(), Some(Rc::new(file(Some("a.h"), "#include \"a.h\"\n#include \"a.h\""))))];
    for source in [&format!("{doubling}A0"), &empty, &pasting, &nested, "#include \"a.h\""] {
        let source = file(None, source);
        assert!(output(&Compilation { includes: &includes, ..Compilation::new(&source, "") }).ends_with("STOP"));
    }
    let deep = format!("#if {}1{}\na\n#endif", "(".repeat(50_000), ")".repeat(50_000));
    assert_all(&[(&deep, "If a Else EndIf")]);
}
