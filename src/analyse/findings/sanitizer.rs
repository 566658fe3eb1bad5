//! Turns the notes of `record --sanitize` into findings.

use super::groups::Groups;
use crate::walk::Step;

#[derive(Default)]
pub struct Sanitizer {}

impl Sanitizer {
    /// Is given each note whose name begins with `sanitize_`.
    pub fn note(&mut self, _note: &Step, _groups: &mut Groups) {}
}
