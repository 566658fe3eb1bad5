//! What the source reader claims is what the compiler saw, and what it cannot know accuses nobody.

use std::collections::BTreeMap;
use std::fs;
use std::rc::Rc;

use cltrace::model::source::parameter::{Parameter, Takes};
use cltrace::model::source::{Compilation, SourceFile, Unit};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::Value;

use crate::support::*;

/// Given any other options, PoCL answers `clGetKernelArgInfo` only if the first is among them.
const WITH_AND_WITHOUT_ARGUMENT_INFO: [&str; 2] = ["-cl-kernel-arg-info", "-w"];

fn source_program(name: &str) -> String {
    compile(&format!("sources/{name}.c"), &format!("sources-{name}"), &["-lOpenCL"])
}

/// The arguments of each launch, by their names.
fn launch_arguments(lab: &Lab) -> Vec<serde_json::Map<String, Value>> {
    let launches = lab.calls(&["--function", "clEnqueueNDRangeKernel"]);
    // PoCL's headers rename the built-in functions, and with them a parameter called `step`.
    let unprefixed = |(name, value): (&String, &Value)| (name.trim_start_matches("_cl_").to_owned(), value.clone());
    launches.iter().map(|launch| launch["kernel_args"].as_object().unwrap().iter().map(unprefixed).collect()).collect()
}

#[test]
fn declarations_that_look_like_others_get_no_finding_and_keep_their_names() {
    let lab = Lab::new();
    fs::create_dir(lab.file("include")).unwrap();
    fs::write(lab.file("include/inner.h"), "typedef short t;\n").unwrap();
    // PoCL takes the one in the working folder, and other drivers the other.
    fs::write(lab.file("twice.h"), "typedef char t;\n").unwrap();
    fs::write(lab.file("include/twice.h"), "typedef long t;\n").unwrap();
    for options in WITH_AND_WITHOUT_ARGUMENT_INFO {
        lab.record(&[&source_program("look-alikes"), options]).ok();
        assert!(lab.errors().is_empty(), "{}", lab.read(&["errors"]).out);
        let names: Vec<_> = launch_arguments(&lab).iter().flat_map(|arguments| arguments.keys().cloned()).collect();
        for name in ["linked", "commented", "after", "before", "wide", "by_driver", "included", "named", "number"] {
            assert!(names.iter().any(|known| known == name), "no {name} in {names:?} with {options}");
        }
        assert_eq!(names.iter().any(|name| name == "ambiguous"), options != "-w");
    }
}

#[test]
fn a_wrong_size_is_found_through_macros_and_attributes() {
    let lab = Lab::new();
    let source = "#define PACKED __attribute__((packed))\n#define ARGS struct p v\n\
        struct p { char tag; int n; } PACKED; kernel void k(ARGS) {}";
    lab.record(&[&source_program("bad-argument"), source, "number"]).ok();
    assert_has(&lab.read(&["errors"]).out, &["kernel \"k\": argument 0 (struct p v) takes 5 bytes, and arg_size is 8"]);
}

#[test]
fn a_macro_from_the_drivers_environment_accuses_nobody() {
    let source = "#ifndef real\ntypedef float real;\n#endif\nkernel void k(real x) {}";
    let words = [&source_program("bad-argument"), source, "number"];
    for (options, findings) in [("-w", 1), ("-Dreal=long", 0)] {
        let lab = Lab::new().with("POCL_EXTRA_BUILD_FLAGS", options);
        lab.record(&words).ok();
        assert_eq!(lab.errors().len(), findings, "{options}");
    }
}

#[test]
fn a_crash_on_bytes_that_are_no_handle_names_the_parameter() {
    let lab = Lab::new();
    let ran = lab.record(&[&source_program("bad-argument"), "kernel void k(global float *out) {}", "number"]);
    assert!(!ran.status.success());
    let parts = ["clSetKernelArg did not return", "kernel \"k\": argument 0 (__global float* out) takes a cl_mem"];
    assert_has(&lab.read(&["errors"]).out, &parts);
}

#[test]
fn no_local_memory_is_a_mistake_only_before_opencl_3_1() {
    let (program, source) = (source_program("bad-argument"), "kernel void k(local int *scratch) {}");
    let is_blamed = |lab: Lab, way| {
        lab.record(&[&program, source, way]).ok();
        lab.read(&["errors"]).out.contains("is local memory, and arg_size is 0")
    };
    assert!(is_blamed(Lab::new(), "nothing"));
    assert!(!is_blamed(Lab::stand_in(), "nothing"));
    assert!(!is_blamed(Lab::stand_in(), "refused"));
    // The platform's version decides, and its device may be older.
    assert!(!is_blamed(Lab::stand_in().with("STAND_IN_VERSION", "OpenCL 3.0 stand-in"), "nothing"));
}

#[test]
fn real_kernels_read_from_source_are_as_the_driver_describes_them() {
    let (python, blur, add) =
        (in_python_environment("bin/python"), in_tests("programs/blur.py"), in_tests("programs/add.py"));
    let piglit = format!("/usr/lib/{}-linux-gnu/piglit", std::env::consts::ARCH);
    let (tester, structs) =
        (format!("{piglit}/bin/cl-program-tester"), format!("{piglit}/tests/cl/program/execute/calls-struct.cl"));
    for words in [
        ffmpeg(),
        vec![&python, blur.to_str().unwrap()],
        vec![&python, add.to_str().unwrap()],
        vec!["clblast_test_xscal"],
        vec![&tester, &structs],
    ] {
        let [told, read] = WITH_AND_WITHOUT_ARGUMENT_INFO.map(|options| {
            let lab = Lab::new().with("CLTRACE_BUILD_OPTIONS", options).with("OPENCV_OPENCL_DEVICE", ":CPU:");
            let lab = lab.with("OPENCV_OPENCL_CACHE_ENABLE", "0").with("PYOPENCL_NO_CACHE", "1");
            lab.record(&words).ok();
            assert!(lab.errors().is_empty(), "{}", lab.read(&["errors"]).out);
            launch_arguments(&lab)
        });
        assert!(!told.is_empty() && told == read, "{words:?}: {:?}", told.iter().zip(&read).find(|(a, b)| a != b));
    }
}

/// A declaration of the type `NAME`, in which `OLD` stands for an earlier type.
fn declaration() -> impl Strategy<Value = String> {
    let scalar = select(&["char", "uchar", "short", "int", "uint", "long", "float", "double"][..]);
    let vector = (scalar, select(&["", "", "", "2", "3", "4", "8", "16"][..])).prop_map(|(a, b)| format!("{a}{b}"));
    let others = ["OLD", "OLD", "OLD", "size_t", "global int *", "unsigned", "long unsigned int", "const short"];
    let ty = prop_oneof![vector, select(others.to_vec()).prop_map(str::to_owned)];
    let attribute = || {
        let some =
            ["PACKED", "ALIGNED(2)", "ALIGNED(32)", "ALIGNED(sizeof(int2))", "__attribute__((packed, aligned(4)))"];
        prop_oneof![6 => Just(""), 1 => select(some.to_vec())]
    };
    let array = select(&["", "", "", "", "[3]", "[2][COUNT]", "[(1 << 2) + LAST]"][..]);
    let field = (attribute(), ty, array, attribute(), 0..12).prop_map(|(before, ty, array, after, form)| match form {
        0 => format!("union {{ {ty} FIELD{array}; char FIELDb; }} {after};"),
        1 => format!("struct {before} {{ char a; {ty} b{array}; }} FIELD {after};"),
        2 => format!("{ty} FIELD {after}, FIELDb{array};").replace("global int *", "int"),
        _ => format!("{before} {ty} FIELD{array} {after};"),
    });
    let fields = prop::collection::vec(field, 1..5).prop_map(|fields| {
        fields.iter().enumerate().map(|(index, field)| field.replace("FIELD", &format!("f{index}"))).collect::<String>()
    });
    let keyword = select(&["struct", "struct", "struct", "union"][..]);
    (keyword, fields, [attribute(), attribute(), attribute()], 0..10).prop_map(|(keyword, fields, [a, b, c], form)| {
        let plain = format!("typedef {keyword} {a} {{ {fields} }} {b} NAME {c};");
        match form {
            0 => format!("#pragma pack(push, 2)\n{plain}\n#pragma pack(pop)"),
            1 => format!("_Pragma(\"pack(1)\") {plain} _Pragma(\"pack()\")"),
            2 => format!("typedef {keyword} NAME_tag NAME; {a} {keyword} {b} NAME_tag {{ {fields} }} {c};"),
            _ => plain,
        }
    })
}

#[test]
fn generated_structs_have_the_compilers_size_and_alignment() {
    const COUNT: usize = 600;
    let mut source = "#define PACKED __attribute__((packed))\n#define ALIGNED(n) __attribute__((aligned(n)))\n\
        #define COUNT 3\nenum { FIRST = -1, LAST };\n"
        .to_owned();
    let (mut runner, strategy, mut body) = (TestRunner::deterministic(), declaration(), String::new());
    let mut declarations = Vec::new();
    for index in 0..COUNT {
        // Short chains keep the sizes small.
        let old = if index % 3 == 0 { "short3".to_owned() } else { format!("t{}", index - 1) };
        let declared = strategy
            .new_tree(&mut runner)
            .unwrap()
            .current()
            .replace("NAME", &format!("t{index}"))
            .replace("OLD", &old);
        source += &format!("{declared}\nkernel void k{index}(global t{index} *a) {{}}\n");
        body += &format!("*out++ = sizeof(t{index}); *out++ = __alignof__(t{index});\n");
        declarations.push(declared);
    }
    let lab = Lab::new();
    // The compiler needs only the types.
    let types: Vec<_> = source.lines().filter(|line| !line.starts_with("kernel")).collect();
    fs::write(lab.file("types.cl"), format!("{}\nkernel void k(global ulong *out) {{ {body} }}", types.join("\n")))
        .unwrap();
    let printed = lab.run(Route::Untraced, &[&source_program("sizes"), "types.cl", &(2 * COUNT).to_string()]).ok().out;
    let truths: Vec<u64> = printed.lines().map(|line| line.parse().unwrap()).collect();

    let file = SourceFile::new(None, source.into(), Vec::new());
    let unit = Unit::read(&Compilation { address_bits: Some(64), ..Compilation::new(&file, "") });
    let mut claimed = 0;
    for (index, truth) in truths.chunks(2).enumerate() {
        if let Some(layout) = unit.parameters(&format!("k{index}"), 1).unwrap()[0].layout {
            assert_eq!([layout.size(), layout.alignment()], truth, "{}", declarations[index]);
            claimed += 1;
        }
    }
    assert!(claimed > COUNT * 3 / 4, "only {claimed} of {COUNT} have a layout");
}

/// Whether all that the reader claims of a parameter is what `ask_clang.py` says.
fn agrees(read: &Parameter, truth: &Value) -> bool {
    let takes = match read.takes {
        Takes::Image { reads: true, writes: true } => "Image read_write".to_owned(),
        Takes::Image { reads, .. } => format!("Image {}_only", if reads { "read" } else { "write" }),
        other => format!("{other:?}"),
    };
    truth["name"] == *read.name
        && (read.takes == Takes::Unknown || truth["takes"] == takes)
        && read.layout.is_none_or(|layout| truth["size"] == layout.size() && truth["alignment"] == layout.alignment())
}

#[test]
#[ignore = "needs a corpus: see docs/kernel-sources.md"]
fn a_corpus_is_read_as_clang_reads_it() {
    let answers = fs::read_to_string(std::env::var("CLANG_ANSWERS").expect("CLANG_ANSWERS names a file")).unwrap();
    let (mut counts, mut wrong) = (BTreeMap::<_, BTreeMap<_, usize>>::new(), Vec::new());
    for line in answers.lines() {
        let answer: Value = serde_json::from_str(line).unwrap();
        let text = |value: &Value| value.as_str().unwrap().to_owned();
        let file = |path: &Value| SourceFile::new(Some(text(path).into()), fs::read(text(path)).unwrap(), Vec::new());
        let includes = answer["includes"].as_array().unwrap().iter();
        let includes: Vec<_> = includes.map(|path| (text(path).into(), Some(Rc::new(file(path))))).collect();
        let (source, options) = (file(&answer["path"]), text(&answer["options"]));
        let unit = Unit::read(&Compilation {
            includes: &includes,
            address_bits: Some(64),
            ..Compilation::new(&source, &options)
        });
        let mut count = |what| *counts.entry(text(&answer["program"])).or_default().entry(what).or_default() += 1;
        count("sources");
        for (kernel, truths) in answer["kernels"].as_object().unwrap() {
            let truths = truths.as_array().unwrap();
            let parameters = unit.parameters(kernel, truths.len()).unwrap_or_default();
            count("kernels");
            for (index, truth) in truths.iter().enumerate() {
                let has_size = truth["size"].as_i64() > Some(0) && !text(&truth["takes"]).starts_with(['I', 'S']);
                count("parameters");
                match parameters.get(index) {
                    Some(read) if !agrees(read, truth) => {
                        wrong.push(format!("{} {kernel}: {read:?}, {truth}", answer["path"]))
                    }
                    Some(read) if read.layout.is_some() => count("with a layout"),
                    Some(read) if read.takes != Takes::Unknown && !has_size => count("with no size to know"),
                    read => {
                        println!("unknown: {} {kernel} {truth}", answer["path"]);
                        count(if read.is_some() { "with only a name" } else { "unknown" })
                    }
                }
            }
        }
    }
    println!("{counts:#?}");
    assert!(!counts.is_empty() && wrong.is_empty(), "{wrong:#?}");
}
