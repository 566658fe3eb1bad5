//! Reads one text as a kernel's source that can include itself, as a build log about itself, and as a baseline.

#![no_main]

use std::rc::Rc;

use cltrace::analyse::compare::baseline::Baseline;
use cltrace::model::source::{Compilation, SourceFile, Unit, diagnostics};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let file = Rc::new(SourceFile::new(None, bytes.to_vec(), Vec::new()));
    let text = file.text();
    let headers = [("self.h".into(), Some(file.clone()))];
    let options = text.lines().next().and_then(|line| line.strip_prefix("//")).unwrap_or_default();
    let compilation = Compilation { headers: &headers, address_bits: Some(64), ..Compilation::new(&file, options) };
    let unit = Unit::read(&compilation);
    for count in 0..6 {
        for parameter in unit.parameters("k", count).into_iter().flatten() {
            let _ = (parameter.to_string(), parameter.size());
        }
        compilation.usage("k", count);
    }
    diagnostics::parse(&text, &[&file], &["missing.h"]);
    let _ = Baseline::parse(&text);
});
