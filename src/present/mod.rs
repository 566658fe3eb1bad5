//! Shows what the analyses found: as text, JSON, CSV and exports.

pub mod chrome;
pub mod failures;
pub mod json;
pub mod location;
pub mod log;
pub mod report;
pub mod run;
pub mod style;
pub mod summary;
pub mod table;
pub mod value;
