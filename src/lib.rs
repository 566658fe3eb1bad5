//! The `cltrace` command, as a pipeline: [`launch`] a program, [`read`] its trace, [`analyse`] the
//! calls and [`present`] the result, or [`view`] it. [`commands`] joins these, with one file for each subcommand.

pub mod analyse;
pub mod commands;
pub mod launch;
pub mod output;
mod prefetch;
pub mod present;
pub mod read;
mod threads;
pub mod units;
pub mod view;
