//! Follows `#pragma pack`.

/// The most that a field of a struct is aligned to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Packing {
    #[default]
    Natural,
    AtMost(u64),
    Unknown,
}

#[derive(Default)]
pub struct PackStack {
    pub current: Packing,
    pushed: Vec<Packing>,
}

impl PackStack {
    /// `arguments` are the tokens between the pragma's parentheses.
    pub fn apply(&mut self, arguments: &[&str]) {
        match arguments {
            [] => self.current = Packing::Natural,
            ["push"] => self.pushed.push(self.current),
            ["push", ",", size @ ("1" | "2" | "4" | "8" | "16")] => {
                self.pushed.push(self.current);
                self.apply(&[size]);
            }
            ["pop"] => self.current = self.pushed.pop().unwrap_or(Packing::Unknown),
            [size @ ("1" | "2" | "4" | "8" | "16")] => {
                self.current = size.parse().map_or(Packing::Unknown, Packing::AtMost)
            }
            _ => self.forget(),
        }
    }

    /// After a pragma that may have done anything.
    pub fn forget(&mut self) {
        *self = PackStack { current: Packing::Unknown, pushed: Vec::new() };
    }
}
