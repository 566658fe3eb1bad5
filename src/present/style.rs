//! The few styles of terminal output. `anstream` drops them where they are not wanted.

use std::fmt::{self, Display};

use anstyle::{AnsiColor, Style};

pub const ERROR: Style = AnsiColor::Red.on_default().bold();
pub const WARNING: Style = AnsiColor::Yellow.on_default().bold();
pub const HELP: Style = AnsiColor::Cyan.on_default().bold();
pub const REMOVED: Style = AnsiColor::Red.on_default();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();

pub struct Styled<T>(pub Style, pub T);

impl<T: Display> Display for Styled<T> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.0)?;
        self.1.fmt(f)?;
        write!(f, "{:#}", self.0)
    }
}

/// Prints a line on stderr. A closed stderr is no reason to stop.
pub fn tell(style: Style, label: &str, message: impl Display) {
    use std::io::Write;
    let _ = anstream::stderr().write_all(format!("cltrace: {} {message}\n", Styled(style, label)).as_bytes());
}

pub fn warn(message: impl Display) {
    tell(WARNING, "warning:", message);
}
