//! Folds over the calls of a trace. Each yields plain data, which `present` shows in several forms.

pub mod captures;
pub mod compare;
pub mod findings;
pub mod histogram;
pub mod leaks;
mod per_path;
pub mod programs;
pub mod ranges;
mod reorder;
pub mod report;
pub mod run;
pub mod timeline;

/// A map that keeps its entries in order of insertion, so that an index can stand for a key.
pub type FxIndexMap<K, V> = indexmap::IndexMap<K, V, rustc_hash::FxBuildHasher>;
