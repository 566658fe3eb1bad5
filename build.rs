//! Hashes the sources that decide what a checkpoint holds, so that a build reads only the checkpoints it understands.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

fn main() {
    let mut hasher = DefaultHasher::new();
    for place in ["src/read", "src/model", "src/walk/bookmark.rs"] {
        println!("cargo::rerun-if-changed={place}");
        hash(place.as_ref(), &mut hasher);
    }
    println!("cargo::rustc-env=MODEL_HASH={}", hasher.finish());
}

fn hash(place: &Path, hasher: &mut DefaultHasher) {
    let Ok(entries) = place.read_dir() else { return std::fs::read(place).unwrap().hash(hasher) };
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    let is_source = |path: &Path| path.is_dir() || path.extension().is_some_and(|ending| ending == "rs");
    paths.iter().filter(|path| is_source(path)).for_each(|path| hash(path, hasher));
}
