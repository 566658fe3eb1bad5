//! Folds over the calls of a trace. Each yields plain data, which `present` shows in several forms.

pub mod failures;
pub mod filter;
pub mod histogram;
pub mod objects;
pub mod profile;
pub mod value;
pub mod walk;
