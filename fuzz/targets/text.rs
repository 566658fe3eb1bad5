//! Reads one text as a kernel's source, as a build log about itself, and as a baseline.

#![no_main]

use std::rc::Rc;

use cltrace::analyse::compare::baseline::Baseline;
use cltrace::analyse::source::{SourceFile, diagnostics, parameter};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = Rc::new(SourceFile::new(None, bytes.to_vec(), Vec::new()));
    let text = file.text();
    for count in 0..6 {
        for parameter in parameter::of_kernel("k", count, &[], &[&file], "").into_iter().flatten() {
            let _ = (parameter.to_string(), parameter.size());
        }
    }
    diagnostics::parse(&text, &[&file], &["missing.h"]);
    let _ = Baseline::parse(&text);
});
