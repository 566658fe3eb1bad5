//! What a build's options mean to the preprocessor.

use std::fmt::Write;
use std::path::PathBuf;

use super::{Result, Stop};

/// Vendors' options that include files, define macros or change layouts begin with one of these.
const UNFOLLOWED: [&str; 9] = ["-i", "--include", "--imacros", "--define", "--undefine", "-Wp,", "-X", "-fpack", "@"];

#[derive(Default)]
pub struct Options {
    /// A `#define` for each `-D` and an `#undef` for each `-U`, in their order.
    pub directives: String,
    pub folders: Vec<PathBuf>,
    pub is_cpp: bool,
}

impl Options {
    pub fn parse(text: &str) -> Result<Options> {
        let (mut options, mut words) = (Options::default(), shlex::split(text).ok_or(Stop::AllUnknown)?.into_iter());
        while let Some(word) = words.next() {
            let (flag, joined) = word.split_at_checked(2).unwrap_or_default();
            if !["-D", "-U", "-I"].contains(&flag) {
                if UNFOLLOWED.iter().any(|start| word.starts_with(start)) {
                    return Err(Stop::AllUnknown);
                }
                options.is_cpp |= word.contains("++");
                continue;
            }
            let value = if joined.is_empty() { words.next().unwrap_or_default() } else { joined.to_owned() };
            let line = value.lines().next().unwrap_or_default();
            // The empty line keeps a final backslash from joining two directives.
            let _ = match (flag, line.split_once('=').unwrap_or((line, "1"))) {
                ("-D", (name, replacement)) => writeln!(options.directives, "#define {name} {replacement}\n"),
                ("-U", _) => writeln!(options.directives, "#undef {line}\n"),
                _ => {
                    options.folders.push(value.into());
                    continue;
                }
            };
        }
        Ok(options)
    }
}
