//! Checks the API table against Khronos's headers and against the installed loaders.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::fs;

use cltrace_schema::api::{Element, Returns, Shape, rows};

use crate::support::*;

#[test]
fn the_library_exports_all_that_loaders_export() {
    let lab = Lab::new();
    let exports = |library: &str| -> BTreeSet<_> {
        let symbols =
            lab.run(Route::Untraced, &["nm", "-D", "--defined-only", "--format=just-symbols", library]).ok().out;
        symbols
            .lines()
            .filter(|name| name.starts_with("cl"))
            .map(|name| name.split('@').next().unwrap().to_owned())
            .collect()
    };
    let own = exports(&lab.library());
    for loader in [
        format!("/usr/lib/{}-linux-gnu/libOpenCL.so.1", std::env::consts::ARCH),
        format!("{}/libOpenCL.so.1", nvidia_loader()),
    ] {
        let theirs = exports(&loader);
        assert!(theirs.len() > 120);
        assert_eq!(theirs.difference(&own).collect::<Vec<_>>(), [&""; 0]);
    }
}

/// A C++ compiler checks each row that the headers declare: its slot, and each parameter's size,
/// pointee's size and direction.
#[test]
fn signatures_and_slots_agree_with_the_headers() {
    let headers = ["cl.h", "cl_ext.h", "cl_gl.h", "cl_egl.h"]
        .map(|name| fs::read_to_string(format!("/usr/include/CL/{name}")).unwrap())
        .concat();
    let mut code = fs::read_to_string(in_tests("driver/signatures.hpp")).unwrap();
    let is_current = |name| !rows().iter().any(|row| row.function.name == name && row.before.is_some());
    let declared = rows()
        .iter()
        .filter(|row| headers.contains(&format!("{}(", row.function.name)) && is_current(row.function.name));
    let mut checked = 0;
    for row in declared {
        let (name, params) = (row.function.name, &row.function.params);
        let result = match row.function.returns {
            Returns::Status => 4,
            Returns::Void => 0,
            _ => 8,
        };
        writeln!(
            code,
            "static_assert(Of<decltype(&{name})>::count == {} && Of<decltype(&{name})>::result == {result});",
            params.len()
        )
        .unwrap();
        for (index, param) in params.iter().enumerate() {
            let (of, size) = (format!("Of<decltype(&{name})>::Param<{index}>"), param.ty.element.size());
            let is_written = param.out || param.ty.shape == Shape::ErrorCode;
            let claim = match (param.ty.shape, param.ty.element) {
                (Shape::Value, _) => format!("sizeof({of}) == {size}"),
                (_, Element::BufferRegion) => format!("sizeof(cl_buffer_region) == {size}"),
                _ => format!("points_to<{of}>({size}, {is_written})"),
            };
            writeln!(code, "static_assert({claim}, \"{name} {}\");", param.name).unwrap();
        }
        if let Some(slot) = row.slot {
            writeln!(code, "static_assert(offsetof(cl_icd_dispatch, {name}) == 8 * {slot});").unwrap();
        }
        checked += 1;
    }
    assert!(checked > 180, "{checked}");
    let lab = Lab::new();
    fs::write(lab.file("check.cpp"), code).unwrap();
    lab.run(Route::Untraced, &["c++", "-std=c++17", "-w", "-fsyntax-only", "check.cpp"]).ok();
}
