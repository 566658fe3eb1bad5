//! End-to-end tests: the built command, real programs, and PoCL. `scripts/test` installs what they need.

mod api_table;
mod attach;
mod checkpoints;
mod compact;
mod damage;
mod device;
mod doctor;
mod endings;
mod explanations;
mod export;
mod fixtures;
mod hostile;
mod inside;
mod invisible;
mod legal;
mod passthrough;
mod reading;
mod real_programs;
mod record;
mod regression;
mod sources;
mod support;
mod trees;
mod viewer;
mod windows;
