//! Folds over the calls of a trace. Each yields plain data, which `present` shows in several forms.

pub mod captures;
pub mod compare;
mod edges;
pub mod findings;
pub mod histogram;
pub mod leaks;
pub mod programs;
pub mod ranges;
pub mod report;
pub mod run;
pub mod timeline;
