//! Writes a baseline, or brings one up to date around the user's edits and comments.
//!
//! The key `written` holds a short hash of each key and value as this code last wrote them. A value
//! that no longer matches, or a key that is gone, is the user's doing and stays as it is.

use std::collections::BTreeMap;

use anyhow::Context;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike, Value};

use super::read::normalise;
use super::{BUDGETS, Baseline, FORMAT, Limit};
use crate::analyse::compare::callers::{Callers, LineAmounts};
use crate::analyse::compare::code::hash_of;

pub(super) const TEMPLATE: &str = r#"# Limits for `cltrace check`. Edit any value, or write "any" for no limit.
# `cltrace baseline` updates the other values, and keeps your edits and comments.
format = 0
exit_status = 0
# Functions, kernels and fields that do not count, such as "clEnqueueMap*", "tune_*" or "work_size".
ignore = []
# Lets `cltrace baseline` tell your edits from its own values.
written = ""

# The most that a run may use.
[budgets]

# The most calls of each function that costs time or memory. One that is not listed may not be called.
[calls]

# A kernel that is not listed may not be launched. A work size is global/local.
[kernels]

# Known failures, and how many places in the program may fail in each way.
[failures]

# Known leaks, and how many objects may be left.
[leaks]
"#;

const ABOUT_CALLERS: &str = "
# What each line of each function did. This limits nothing: it lets a failed check name the line that changed.
";

type Path = Vec<String>;

fn limit(limit: Limit) -> Value {
    limit.map_or("any".into(), |number| i64::try_from(number).unwrap_or(i64::MAX).into())
}

/// In the largest unit that keeps it exact.
fn size(bytes: Limit) -> Value {
    let units = [("GiB", 30), ("MiB", 20), ("KiB", 10)];
    let exact = bytes.and_then(|bytes| {
        units
            .into_iter()
            .find(|(_, shift)| bytes > 0 && bytes.trailing_zeros() >= *shift)
            .map(|(unit, shift)| format!("{} {unit}", bytes >> shift))
    });
    exact.map_or(limit(bytes), Value::from)
}

fn values(baseline: &Baseline) -> Vec<(Path, Value)> {
    let mut all = Vec::new();
    let mut add = |path: &[&str], value: Value| all.push((path.iter().map(|key| (*key).to_owned()).collect(), value));
    add(&["format"], FORMAT.into());
    add(&["exit_status"], limit(baseline.exit_status.map(|status| status as u64)));
    baseline.device.iter().for_each(|device| add(&["device"], device.into()));
    for (index, key) in BUDGETS.into_iter().enumerate() {
        if let Some(&amount) = baseline.budgets.get(key) {
            add(&["budgets", key], if index == 0 { limit(amount) } else { size(amount) });
        }
    }
    for (table, limits) in
        [("calls", baseline.calls.as_ref()), ("failures", Some(&baseline.failures)), ("leaks", Some(&baseline.leaks))]
    {
        limits.into_iter().flatten().for_each(|(key, amount)| add(&[table, key], limit(*amount)));
    }
    for (name, kernel) in baseline.kernels.iter().flatten() {
        add(&["kernels", name, "min_launches"], limit(kernel.min_launches));
        add(&["kernels", name, "max_launches"], limit(kernel.max_launches));
        add(
            &["kernels", name, "work_sizes"],
            kernel.work_sizes.as_ref().map_or("any".into(), |sizes| Array::from_iter(sizes).into()),
        );
        kernel
            .max_median_time
            .iter()
            .for_each(|time| add(&["kernels", name, "max_median_time"], time.to_string().into()));
    }
    all
}

/// The table is written anew each time, with one line of text for each line of the program.
fn callers_table(callers: &Callers) -> Table {
    let line = |amounts: &LineAmounts| {
        let amounts: InlineTable = amounts.iter().map(|(key, amount)| (key, limit(Some(*amount)))).collect();
        Value::from(amounts).decorated("\n    ", "")
    };
    let function = |(name, lines): (&String, &Vec<LineAmounts>)| {
        let mut array = Array::new();
        lines.iter().for_each(|amounts| array.push_formatted(line(amounts)));
        array.set_trailing("\n");
        array.set_trailing_comma(true);
        (name.clone(), array)
    };
    let mut table: Table = callers.iter().map(function).collect();
    table.decor_mut().set_prefix(ABOUT_CALLERS);
    table
}

pub(super) fn key_hash(path: &[String]) -> String {
    format!("{:06x}", hash_of(&path.join("\n")) >> 40)
}

fn value_hash(value: &Value) -> String {
    let bare =
        |value: &Value| value.as_str().map_or_else(|| value.clone().decorated("", "").to_string(), str::to_owned);
    let text =
        value.as_array().map_or_else(|| bare(value), |list| list.iter().map(bare).collect::<Vec<_>>().join("\n"));
    format!("{:04x}", hash_of(&text) >> 48)
}

/// Removes the values that were written here, are unchanged, have no comment and are wanted no longer.
fn remove_stale(table: &mut dyn TableLike, path: &mut Path, is_stale: &dyn Fn(&Path, &Value) -> bool) {
    let keys: Vec<_> = table.iter().map(|(key, _)| key.to_owned()).collect();
    for key in keys {
        let Some((own, item)) = table.get_key_value_mut(&key) else { continue };
        let has_comment = |decor: &toml_edit::Decor| {
            [decor.prefix(), decor.suffix()]
                .into_iter()
                .flatten()
                .any(|text| text.as_str().is_some_and(|text| text.contains('#')))
        };
        let is_commented = has_comment(own.leaf_decor())
            || item.as_value().map(Value::decor).or(item.as_table().map(Table::decor)).is_some_and(has_comment);
        path.push(key.clone());
        let is_removed = match item.as_table_like_mut() {
            Some(inner) => {
                let had_values = !inner.is_empty();
                remove_stale(inner, path, is_stale);
                path.len() > 1 && had_values && inner.is_empty()
            }
            None => item.as_value().is_some_and(|value| is_stale(path, value)),
        };
        path.pop();
        if is_removed && !is_commented {
            table.remove(&key);
        }
    }
}

/// The text for `baseline`, given the file's old text, which must be a valid baseline. Also lists
/// the keys that keep the user's values.
pub fn update(old: Option<&str>, baseline: &Baseline) -> anyhow::Result<(String, Vec<String>)> {
    let mut document: DocumentMut = normalise(old.unwrap_or(TEMPLATE)).parse()?;
    let written = document.get("written").and_then(Item::as_str).unwrap_or_default().to_owned();
    let written: BTreeMap<_, _> = written.split_whitespace().filter_map(|mark| mark.split_at_checked(6)).collect();
    let is_own =
        |path: &Path, value: &Value| old.is_none() || written.get(&*key_hash(path)) == Some(&&*value_hash(value));
    let (wanted, mut kept) = (values(baseline), Vec::new());

    let is_wanted: std::collections::BTreeSet<_> = wanted.iter().map(|(path, _)| path).collect();
    remove_stale(document.as_table_mut(), &mut Vec::new(), &|path, value| {
        old.is_some() && is_own(path, value) && !is_wanted.contains(path)
    });
    for (path, value) in &wanted {
        let present = path.iter().try_fold(document.as_item(), |item, key| item.get(key)).and_then(Item::as_value);
        let mut value = value.clone();
        match present {
            Some(present) if is_own(path, present) => *value.decor_mut() = present.decor().clone(),
            None if !written.contains_key(&*key_hash(path)) => {}
            _ => {
                kept.extend((present.map(value_hash) != Some(value_hash(&value))).then(|| path.join(".")));
                continue;
            }
        }
        let new_table = || Item::Table(Table::new());
        let slot = path.iter().enumerate().try_fold(document.as_item_mut(), |item, (depth, key)| {
            Some(
                item.as_table_like_mut()?
                    .entry(key)
                    .or_insert_with(|| if depth + 1 < path.len() { new_table() } else { Item::Value(0.into()) }),
            )
        });
        if let Some(slot) = slot {
            *slot = Item::Value(value);
        }
    }

    if let Some(callers) = &baseline.callers {
        document["callers"] = Item::Table(callers_table(callers));
    }
    let listed = old.map(Baseline::parse).transpose()?.unwrap_or_default().ignore;
    if baseline.ignore.iter().any(|name| !listed.contains(name)) {
        document["ignore"] = toml_edit::value(Array::from_iter(&baseline.ignore));
    }
    let marks: Vec<_> = wanted.iter().map(|(path, value)| key_hash(path) + &value_hash(value)).collect();
    document["written"] = toml_edit::value(marks.join(" "));
    let text = document.to_string();
    Baseline::parse(&text).context("your edits do not fit the new values")?;
    Ok((if old.is_some_and(|old| old.contains("\r\n")) { text.replace('\n', "\r\n") } else { text }, kept))
}
