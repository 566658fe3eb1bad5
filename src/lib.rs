//! The `cltrace` command, as a pipeline: [`record`] a program, [`read`] its trace, [`walk`] through the calls while a
//! [`model`] follows the objects, [`analyse`] them, and [`present`], [`export`] or [`view`] the result. [`commands`] joins
//! these, with one file for each subcommand.

pub mod analyse;
pub mod commands;
pub mod doctor;
pub mod driver;
pub mod export;
pub mod model;
pub mod output;
pub mod present;
pub mod read;
pub mod record;
pub mod replay;
pub mod units;
pub mod view;
pub mod walk;
