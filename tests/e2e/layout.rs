//! The folders of the shim and of the command form no circle: each uses only those before it.

use std::fs;
use std::path::Path;

use regex_lite::Regex;

const SHIM: [&str; 9] = ["sys", "options", "api", "write", "driver", "features", "wrap", "attach", "process"];
#[rustfmt::skip]
const COMMAND: [&str; 14] = [
    "units", "read", "model", "walk", "analyse", "output", "present", "export", "view", "driver", "doctor", "record",
    "replay", "commands",
];

/// The top-level modules that `code` names, in a file that lies `depth` modules below `root`.
fn modules_used(code: &str, root: &str, depth: usize) -> Vec<String> {
    let code: String = code.lines().filter(|line| !line.trim_start().starts_with("//")).collect();
    let path = Regex::new(&format!(r"(?:{root}::|(?:^|[^:])(?:super::){{{depth}}})(\w+|\{{[^;]*)")).unwrap();
    // Of a group such as `{read::Trace, units}`, only the first word of each member counts.
    let (inner, first_word) = (Regex::new(r"::(\{[^{}]*\}|\w+)").unwrap(), Regex::new(r"\w+").unwrap());
    let words = |found: &str| {
        first_word.find_iter(&inner.replace_all(found, "")).map(|word| word.as_str().to_owned()).collect::<Vec<_>>()
    };
    path.captures_iter(&code).flat_map(|found| words(&found[1])).collect()
}

/// Each use of a later module, and each module that has no position in `order`.
fn violations(folder: &str, root: &str, order: &[&str]) -> Vec<String> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join(folder);
    let position = |module: &str| order.iter().position(|known| *known == module);
    let (mut found, mut uses) = (Vec::new(), 0);
    for file in glob::glob(&format!("{}/**/*.rs", glob::Pattern::escape(folder.to_str().unwrap()))).unwrap() {
        let file = file.unwrap();
        let relative = file.strip_prefix(&folder).unwrap().with_extension("");
        let mut modules: Vec<_> = relative.iter().map(|name| name.to_str().unwrap()).collect();
        modules.pop_if(|last| ["mod", "lib", "main"].contains(last));
        let Some(own) = modules.first() else { continue };
        if position(own).is_none() {
            found.push(format!("{own} has no position"));
        }
        for used in modules_used(&fs::read_to_string(&file).unwrap(), root, modules.len()) {
            uses += 1;
            if position(&used) > position(own) {
                found.push(format!("{} uses {used}", relative.display()));
            }
        }
    }
    assert!(uses > 100, "only {uses} imports were seen");
    found
}

#[test]
fn no_folder_uses_a_later_one() {
    assert_eq!(violations("loader-shim/src/inside", "crate::inside", &SHIM), [""; 0]);
    assert_eq!(violations("src", "crate", &COMMAND), [""; 0]);
}

#[test]
fn every_form_of_path_is_seen() {
    let code =
        "use crate::{read::{A, B}, units};\nuse super::super::view::C;\nuse super::d;\nlet e = crate::walk::f();";
    assert_eq!(modules_used(code, "crate", 2), ["read", "units", "view", "walk"]);
}
