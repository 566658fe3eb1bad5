//! Reads the table's files into rows.

use std::sync::LazyLock;

use super::Function;

const SHORTHAND: &str = include_str!("../../api/shorthand.api");
const NOTES: [&str; 2] = [include_str!("../../api/notes.api"), include_str!("../../api/sanitize.api")];
const FILES: [&str; 2] = [include_str!("../../api/core.api"), include_str!("../../api/extensions.api")];

/// A function, and what the shim must know besides its signature.
#[derive(Debug)]
pub struct Row {
    /// The text that traces hold, with the shorthand written out.
    pub function: Function,
    /// Its index in a loader's dispatch table. Loaders export exactly these functions.
    pub slot: Option<usize>,
    /// Its inputs are recorded before the driver runs.
    pub early: bool,
    /// The shim's hooks that run around the driver, each as the name of its type in snake case.
    pub hooks: Vec<&'static str>,
    /// The row holds for drivers with a version of this extension below this `cl_version`.
    pub before: Option<(&'static str, u32)>,
}

/// Every row of the table.
pub fn rows() -> &'static [Row] {
    static ROWS: LazyLock<Vec<Row>> = LazyLock::new(|| {
        let shorthand = entries(SHORTHAND);
        let shorthand: Vec<_> = shorthand.iter().filter_map(|entry| entry.split_once(" = ")).collect();
        let expand = |entry: String| {
            let (name, rest) = entry.split_once('(').expect("a row has parameters");
            let rest = shorthand.iter().fold(rest.to_owned(), |text, (short, long)| text.replace(short, long));
            &*format!("{name}({rest}").leak()
        };
        FILES.into_iter().flat_map(entries).map(expand).map(row).collect()
    });
    &ROWS
}

/// The kinds of note that the tracer writes among the calls.
pub fn notes() -> Vec<Row> {
    NOTES.into_iter().flat_map(entries).map(|entry| row(entry.leak())).collect()
}

/// The entries of a file, without comments and with indented lines joined to the one above.
fn entries(file: &str) -> Vec<String> {
    let joined = file.replace("\n    ", " ");
    joined.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}

fn row(entry: &'static str) -> Row {
    let (signature, attributes) = entry.split_once(" | ").unwrap_or((entry, ""));
    let function = Function::parse(signature).unwrap_or_else(|error| panic!("{entry}: {error}"));
    let mut row = Row { function, slot: None, early: false, hooks: Vec::new(), before: None };
    for attribute in attributes.split_whitespace() {
        match attribute.split_once('=').unwrap_or((attribute, "")) {
            ("slot", slot) => row.slot = Some(slot.parse().expect("a slot is a number")),
            ("early", "") => row.early = true,
            ("hooks", hooks) => row.hooks = hooks.split(',').collect(),
            ("before", limit) => row.before = Some(version_limit(limit).expect("`extension@1.2.3`")),
            _ => panic!("{entry}: unknown attribute {attribute}"),
        }
    }
    row
}

fn version_limit(text: &'static str) -> Option<(&'static str, u32)> {
    let (extension, version) = text.split_once('@')?;
    let parts: Vec<u32> = version.split('.').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let [major, minor, patch] = parts[..] else { return None };
    Some((extension, major << 22 | minor << 12 | patch))
}
