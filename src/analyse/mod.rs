//! Folds over the calls of a trace. Each yields plain data, which `present` shows in several forms.
//!
//! [`walk`] leads an analysis through a trace, and keeps the [`model`] of each process up to date.

pub mod arguments;
pub mod bookmark;
pub mod captures;
pub mod compare;
pub mod coverage;
mod edges;
pub mod filter;
pub mod findings;
pub mod histogram;
pub mod key;
pub mod leaks;
pub mod model;
pub mod number_map;
pub mod numbers;
pub mod programs;
pub mod ranges;
pub mod report;
pub mod routine;
pub mod rules;
pub mod run;
pub mod source;
pub mod timeline;
pub mod value;
pub mod walk;
