//! Shows what the analyses found: as text, JSON, CSV and exports.

pub mod builds;
pub mod check;
pub mod diff;
pub mod export;
pub mod fields;
pub mod files;
pub mod findings;
pub mod gzip;
pub mod json;
pub mod leaks;
pub mod location;
pub mod log;
mod memo;
pub mod pipe;
pub mod report;
pub mod run;
pub mod streamed;
pub mod style;
pub mod summary;
pub mod table;
pub mod value;
