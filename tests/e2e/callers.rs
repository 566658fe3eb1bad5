//! Time, bytes and memory on the user's own line.
