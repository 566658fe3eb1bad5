//! The old path of [`serialize_fields`].

pub use crate::model::value::serialize_fields;
