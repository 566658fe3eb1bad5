//! Shows what the analyses found: as text, JSON and CSV. [`row`] is a call as all formats show it.

pub mod builds;
pub mod cached;
pub mod check;
pub mod diff;
pub mod findings;
pub mod json;
pub mod leaks;
pub mod location;
pub mod log;
pub mod report;
pub mod row;
pub mod run;
pub mod style;
pub mod summary;
pub mod table;
