//! Bugs whose calls all succeed, as a default trace shows them.
