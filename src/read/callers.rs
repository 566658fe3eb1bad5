//! Tells the user's own frames from those of wrappers and libraries, and chooses the one that stands for a call.

use cltrace_schema::settings::Patterns;

use super::location::Location;

/// Where systems and package managers keep other people's sources and libraries.
const LIBRARY_ROOTS: [&str; 7] =
    ["/usr/include/", "/usr/lib", "/usr/local/include/", "/usr/local/lib", "/lib/", "/lib64/", "/rustc/"];
const LIBRARY_FOLDERS: [&str; 13] = [
    "/site-packages/",
    "/dist-packages/",
    "/lib/python3",
    "/include/c++/",
    "/CL/",
    "/boost/",
    "/include/sycl/",
    "/.cargo/registry/",
    "/.cargo/git/",
    "/_deps/",
    "/vcpkg_installed/",
    "/.conan2/",
    "/go/pkg/mod/",
];
/// Khronos's C++ bindings, which projects often copy into their own tree.
const LIBRARY_FILES: [&str; 3] = ["opencl.hpp", "cl.hpp", "cl2.hpp"];
/// Header-only wrappers are compiled into the program. Without line numbers, only their names tell them from it.
const LIBRARY_NAMESPACES: [&str; 6] = ["cl::", "boost::", "std::", "__gnu_cxx::", "sycl::", "viennacl::"];
/// Python gives such names to code that has no file. These are the user's, and the rest is generated or frozen.
const TYPED_CODE: [&str; 4] = ["<string>", "<stdin>", "<ipython-input", "<python-input"];

#[derive(clap::Args, Default, Clone)]
pub struct Libraries {
    /// Look for a call's caller outside these functions, files or modules too, such as 'gpu::*,*/third_party/*'
    #[arg(long = "library", value_name = "PATTERN", env = "CLTRACE_LIBRARY_FRAMES", value_parser = patterns)]
    patterns: Vec<Patterns>,
}

fn patterns(list: &str) -> Result<Patterns, std::convert::Infallible> {
    Ok(Patterns::new(list))
}

impl Libraries {
    /// Whether the frame is not the user's own.
    pub fn hold(&self, frame: &Location) -> bool {
        let name = frame.short_name().unwrap_or_default();
        let is_generated = |file: &str| file.starts_with('<') && !TYPED_CODE.iter().any(|own| file.starts_with(own));
        let paths = || frame.file.iter().chain(&frame.module);
        let names = || paths().flat_map(|path| [path, file_name(path)]).chain([&*name]);
        paths().any(|path| is_library_path(path))
            || frame.file.as_ref().is_some_and(|file| is_generated(file) || LIBRARY_FILES.contains(&file_name(file)))
            || LIBRARY_NAMESPACES.iter().any(|namespace| name.starts_with(namespace))
            || self.patterns.iter().any(|patterns| names().any(|name| patterns.matches(name)))
    }
}

fn is_library_path(path: &str) -> bool {
    LIBRARY_ROOTS.iter().any(|root| path.starts_with(root))
        || LIBRARY_FOLDERS.iter().any(|folder| path.contains(folder))
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// The index of the caller in a backtrace: the user's innermost frame. If that has no name, as in a stripped program,
/// it is the user's innermost line, or else the nearest exported function.
pub fn caller_index(backtrace: &[Location]) -> usize {
    let first_own = backtrace.iter().position(|frame| !frame.is_library);
    let find = |test: &dyn Fn(usize, &Location) -> bool| (0..backtrace.len()).find(|at| test(*at, &backtrace[*at]));
    // A library that has called the user's code, such as one for threads, says nothing about it.
    let is_near = |at: usize, frame: &Location| !frame.is_library || first_own.is_none_or(|own| at < own);
    first_own
        .filter(|own| backtrace[*own].function.is_some())
        .or_else(|| find(&|_, frame| !frame.is_library && frame.line.is_some()))
        .or_else(|| find(&|at, frame| frame.function.is_some() && is_near(at, frame)))
        .or(first_own)
        .unwrap_or(0)
}

/// `None` for an empty backtrace.
pub fn caller_in(backtrace: &[Location]) -> Option<&Location> {
    backtrace.get(caller_index(backtrace))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each frame is `function|file|module`, innermost first.
    fn caller(frames: &[&str], library: &str) -> usize {
        let libraries = Libraries { patterns: vec![Patterns::new(library)] };
        let frame = |text: &&str| {
            let mut parts = text.split('|').map(|part| (!part.is_empty()).then(|| part.into()));
            let [function, file, module] = std::array::from_fn(|_| parts.next().flatten());
            let frame = Location { function, file, module, ..Location::default() };
            Location { is_library: libraries.hold(&frame), ..frame }
        };
        caller_index(&frames.iter().map(frame).collect::<Vec<_>>())
    }

    #[test]
    fn wrappers_are_skipped_with_or_without_line_numbers() {
        let main = "main|/home/a/app.cpp|/home/a/app";
        for wrapper in [
            "cl::Buffer::Buffer(int)|/usr/include/CL/opencl.hpp|/home/a/app",
            "helper|/home/a/vendor/opencl.hpp|/home/a/app",
            "int cl::Kernel::setArg<int>(unsigned int, int const&)||/home/a/app",
            "clblast::Gemm()||/usr/lib/x86_64-linux-gnu/libclblast.so.1",
            "get|/home/a/.venv/lib/python3.12/site-packages/pyopencl/array.py",
            "enqueue_knl_add|<pyopencl invoker for 'add'>",
        ] {
            assert_eq!(caller(&[wrapper, main], ""), 1, "{wrapper}");
        }
        assert_eq!(caller(&["<module>|<string>", main], ""), 0);
    }

    #[test]
    fn a_pattern_names_a_function_a_file_or_a_module() {
        let frames = ["gpu::launch(int)|/home/a/util/gpu.cpp|/home/a/libgpu.so", "main|/home/a/app.cpp|/home/a/app"];
        let found = ["", "gpu::launch", "*/util/*", "gpu.cpp", "libgpu.so", "*"].map(|names| caller(&frames, names));
        assert_eq!(found, [0, 1, 1, 1, 1, 0]);
    }

    #[test]
    fn a_stripped_program_gets_the_nearest_exported_function() {
        assert_eq!(caller(&["||/usr/lib/libfilter.so", "run||/usr/lib/libfilter.so", "||/app", "main||/app"], ""), 1);
        assert_eq!(caller(&["||/opt/libown.so", "run||/opt/libown.so", "||/opt/app"], ""), 1);
        assert_eq!(caller(&["||/opt/app", "GOMP_parallel||/usr/lib/libgomp.so.1", "||/opt/app"], ""), 0);
    }
}
