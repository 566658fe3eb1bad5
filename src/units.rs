//! Values that know how they are shown: times, sizes, counts, statuses, and text from a traced program.

use std::fmt::{self, Display, Write};
use std::ops::{Add, AddAssign, Deref, Sub};

use arrayvec::ArrayString;
pub use cltrace_schema::names::Status;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;

/// A duration, or a time since the run began.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Nanos(pub u64);

impl Nanos {
    pub const MAX: Nanos = Nanos(u64::MAX);

    pub fn shown(self) -> Scaled {
        scaled(self.0, 1000, &[" ns", " us", " ms", " s"])
    }

    pub fn times(self, factor: f64) -> Nanos {
        Nanos((self.0 as f64 * factor) as u64)
    }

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
        f.pad(&self.shown())
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
pub struct Bytes(pub u64);

impl Bytes {
    /// As it is shown next to `other`: in single bytes, if the two differ and round alike.
    pub fn beside(self, other: Bytes) -> String {
        let rounded = self.to_string();
        if self != other && rounded == other.to_string() { format!("{} B", self.0) } else { rounded }
    }
}

impl Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&scaled(self.0, 1024, &[" B", " KiB", " MiB", " GiB", " TiB", " PiB", " EiB"]))
    }
}

pub type Scaled = ArrayString<24>;

/// Three digits, in the largest of `units` that fits. Each is `step` times the one before.
fn scaled(value: u64, step: u64, units: &[&str]) -> Scaled {
    let (mut unit, mut size) = (0, 1);
    while unit + 1 < units.len() && value >= size * step - size / 2 {
        (unit, size) = (unit + 1, size * step);
    }
    let rounded = |scale: u128| ((u128::from(value) * scale + u128::from(size / 2)) / u128::from(size)) as u64;
    let mut choices = [(2, 100), (1, 10)].into_iter().map(|(decimals, scale)| (decimals, rounded(scale)));
    let fitting = (unit > 0 && value / size < 100).then(|| choices.find(|(_, digits)| *digits < 1000)).flatten();
    let (decimals, digits) = fitting.unwrap_or_else(|| (0, if unit == 0 { value } else { rounded(1) }));
    let (mut buffer, mut text) = (itoa::Buffer::new(), Scaled::new());
    let digits = buffer.format(digits);
    let (whole, fraction) = digits.split_at(digits.len() - decimals);
    [whole, if decimals > 0 { "." } else { "" }, fraction, units[unit]]
        .into_iter()
        .for_each(|part| text.push_str(part));
    text
}

/// A number with its noun: `1 call`, `2 calls`.
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    match count.try_into().unwrap_or(u64::MAX) {
        1 => format!("1 {noun}"),
        count if noun.ends_with(['s', 'h']) => format!("{count} {noun}es"),
        count => format!("{count} {noun}s"),
    }
}

/// `a, b and c`, cut short after a few.
pub fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    const MOST: usize = 8;
    let mut items: Vec<_> = items.into_iter().map(|item| item.to_string()).collect();
    if items.len() > MOST + 1 {
        let more = items.drain(MOST..).count();
        items.push(format!("{more} more"));
    }
    match items.split_last() {
        None => "none".to_owned(),
        Some((only, [])) => only.clone(),
        Some((last, rest)) => format!("{} and {last}", rest.join(", ")),
    }
}

/// At most `width` bytes of a text, and dots if it goes on.
pub fn shortened(text: &str, width: usize) -> String {
    if text.len() <= width { text.to_owned() } else { format!("{}...", &text[..text.floor_char_boundary(width)]) }
}

/// Text that came from a trace. It is displayed with its control characters escaped, so that it
/// cannot control a terminal.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
pub struct Text(SmolStr);

impl Text {
    pub fn from_bytes(bytes: &[u8]) -> Text {
        Text(String::from_utf8_lossy(bytes).into())
    }

    /// As it is displayed.
    pub fn write(&self, out: &mut impl Write) -> fmt::Result {
        if self.is_harmless() {
            return out.write_str(self);
        }
        self.chars().try_for_each(|character| match Text::must_escape(character) {
            true => write!(out, "{}", character.escape_default()),
            false => out.write_char(character),
        })
    }

    fn is_harmless(&self) -> bool {
        !self.contains(Text::must_escape)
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
        if self.is_harmless() {
            return f.pad(self);
        }
        let mut escaped = String::new();
        self.write(&mut escaped)?;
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
    fn text_cannot_control_a_terminal() {
        assert_eq!(Text::from("é\x1b[2J\n\u{9b}").to_string(), "é\\u{1b}[2J\\n\\u{9b}");
    }
}
