//! `record --sanitize`.
