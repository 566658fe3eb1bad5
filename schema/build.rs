//! Turns the files in `names/` into Rust constants, so that code and output share one list.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=names");
    let mut constants = BTreeMap::new();
    for file in ["status", "enums", "flags", "properties", "queries"] {
        for section in fs::read_to_string(format!("names/{file}.names")).unwrap().split("\n[").skip(1) {
            let ty = match (file, section.split_once(']').unwrap().0) {
                ("status", _) | (_, "execution_status" | "build_status") => "i32",
                ("flags", _) => "u64",
                _ => "u32",
            };
            for line in section.lines().skip(1).filter(|line| !line.starts_with('#')) {
                if let [name, value, ..] = line.split(' ').collect::<Vec<_>>()[..] {
                    constants.insert(name.to_owned(), format!("pub const {name}: {ty} = {value};\n"));
                }
            }
        }
    }
    let path = Path::new(&env::var_os("OUT_DIR").unwrap()).join("constants.rs");
    fs::write(path, constants.into_values().collect::<String>()).unwrap();
}
