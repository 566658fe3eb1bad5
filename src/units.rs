//! Values that know how they are shown: times, sizes, counts, and text from a traced program.

use std::fmt::{self, Display, Write};
use std::ops::{Add, AddAssign, Deref, Sub};
use std::sync::Arc;

use serde::Serialize;

/// A duration, or a time since the run began.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const MAX: Nanos = Nanos(u64::MAX);

    /// This as a fraction of `whole`.
    pub fn share_of(self, whole: Nanos) -> f64 {
        self.0 as f64 / whole.0.max(1) as f64
    }
}

impl Add for Nanos {
    type Output = Nanos;
    fn add(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Nanos {
    fn add_assign(&mut self, other: Nanos) {
        *self = *self + other;
    }
}

impl Sub for Nanos {
    type Output = Nanos;
    fn sub(self, other: Nanos) -> Nanos {
        Nanos(self.0.saturating_sub(other.0))
    }
}

impl std::iter::Sum for Nanos {
    fn sum<I: Iterator<Item = Nanos>>(parts: I) -> Nanos {
        parts.fold(Nanos(0), Add::add)
    }
}

impl Display for Nanos {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0..1000 => f.pad(&format!("{} ns", self.0)),
            _ => f.pad(&scaled(self.0 as f64 / 1e3, 1e3, &["us", "ms", "s"])),
        }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Bytes(pub u64);

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0 {
            0..1024 => f.pad(&format!("{} B", self.0)),
            _ => f.pad(&scaled(self.0 as f64 / 1024.0, 1024.0, &["KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])),
        }
    }
}

/// Three digits, in the largest of `units` that fits.
fn scaled(value: f64, step: f64, units: &[&str]) -> String {
    match units {
        [_, larger @ ..] if value >= step - 0.5 && !larger.is_empty() => scaled(value / step, step, larger),
        _ => format!("{value:.*} {}", usize::from(value < 99.95) + usize::from(value < 9.995), units[0]),
    }
}

/// A number with its noun: `1 call`, `2 calls`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count if noun.ends_with(['s', 'h']) => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}

/// Text that came from a trace. It is displayed with its control characters escaped, so that it
/// cannot steer a terminal.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Text(Arc<str>);

impl Text {
    pub fn from_bytes(bytes: &[u8]) -> Text {
        Text(String::from_utf8_lossy(bytes).into())
    }

    /// Whether a terminal would obey the character, or reorder the line around it.
    pub fn must_escape(character: char) -> bool {
        character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    }
}

impl<T: AsRef<str>> From<T> for Text {
    fn from(text: T) -> Text {
        Text(text.as_ref().into())
    }
}

impl Deref for Text {
    type Target = str;
    fn deref(&self) -> &str {
        &self.0
    }
}

impl Serialize for Text {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self)
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if !self.contains(Text::must_escape) {
            return f.pad(self);
        }
        let mut escaped = String::new();
        for character in self.chars() {
            match Text::must_escape(character) {
                true => write!(escaped, "{}", character.escape_default())?,
                false => escaped.push(character),
            }
        }
        f.pad(&escaped)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_sizes_have_three_digits() {
        let times = [999, 1000, 12_345, 999_600, 1_500_000_000, 7_200_000_000_000].map(|n| Nanos(n).to_string());
        assert_eq!(times, ["999 ns", "1.00 us", "12.3 us", "1.00 ms", "1.50 s", "7200 s"]);
        assert_eq!([1023, 1536, 64 << 20].map(|n| Bytes(n).to_string()), ["1023 B", "1.50 KiB", "64.0 MiB"]);
    }

    #[test]
    fn text_cannot_steer_a_terminal() {
        assert_eq!(Text::from("é\x1b[2J\n\u{9b}").to_string(), "é\\u{1b}[2J\\n\\u{9b}");
    }
}
