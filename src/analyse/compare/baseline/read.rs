//! Reads a baseline as people save it, and says where a mistake is.

use std::collections::BTreeMap;
use std::ops::Range;

use cltrace_schema::settings::steering;
use cltrace_schema::{api, names};
use regex_lite::Regex;
use toml_edit::{Document, Item, TableLike};

use super::{BUDGETS, Baseline, FORMAT, KernelLimits, Limit};
use crate::analyse::filter;

const TOP: [&str; 10] =
    ["format", "exit_status", "ignore", "device", "written", "budgets", "calls", "kernels", "failures", "leaks"];
const OF_KERNEL: [&str; 4] = ["min_launches", "max_launches", "work_sizes", "max_median_time"];

#[derive(Debug, thiserror::Error)]
#[error("{line}: {problem}")]
pub struct Mistake {
    pub line: usize,
    problem: String,
}

/// The text as TOML proper: without a byte-order mark or carriage returns, and with quotes around `64 MiB` and `any`.
pub(super) fn tidy(text: &str) -> String {
    let bare =
        Regex::new(r"(?m)^([^#\n]*?=[ \t]*)(any|[0-9][0-9.]*[ \t]*(?:[kKMGT]i?B|B|[num]?s|min))([ \t]*(?:#.*)?)$")
            .expect("the pattern is valid");
    bare.replace_all(&text.trim_start_matches('\u{feff}').replace("\r\n", "\n"), "$1\"$2\"$3").into_owned()
}

/// One key with its value.
#[derive(Clone, Copy)]
struct Entry<'a> {
    text: &'a str,
    key: &'a str,
    item: &'a Item,
    at: usize,
}

fn mistake(text: &str, span: Option<Range<usize>>, problem: String) -> Mistake {
    Mistake {
        line: 1 + text.bytes().take(span.map_or(0, |span| span.start)).filter(|byte| *byte == b'\n').count(),
        problem,
    }
}

fn entries<'a>(text: &'a str, table: &'a dyn TableLike) -> impl Iterator<Item = Entry<'a>> {
    table.iter().map(move |(key, item)| Entry {
        text,
        key,
        item,
        at: table.key(key).and_then(|key| key.span()).map_or(0, |span| span.start),
    })
}

impl<'a> Entry<'a> {
    fn refuse(&self, problem: String) -> Mistake {
        mistake(self.text, Some(self.at..self.at), problem)
    }

    fn unknown(&self, valid: &[&str]) -> Mistake {
        let nearest = names::nearest(self.key, valid.iter().copied()).map(|near| format!("the nearest is {near}"));
        self.refuse(format!(
            "{:?} is no key here; {}",
            self.key,
            nearest.unwrap_or_else(|| format!("the keys are {}", crate::units::listed(valid)))
        ))
    }

    fn wrong<T>(&self, wanted: &str) -> Result<T, Mistake> {
        Err(self.refuse(format!("{} must be {wanted}", self.key)))
    }

    fn is_any(&self) -> bool {
        self.item.as_str().is_some_and(|text| text.eq_ignore_ascii_case("any"))
    }

    fn table(&self) -> Result<impl Iterator<Item = Entry<'a>> + use<'a>, Mistake> {
        self.item.as_table_like().map_or_else(|| self.wrong("a table"), |table| Ok(entries(self.text, table)))
    }

    fn limit(&self, is_bytes: bool) -> Result<Limit, Mistake> {
        match (self.item.as_integer().map(u64::try_from), self.item.as_str()) {
            _ if self.is_any() => Ok(None),
            (Some(Ok(number)), _) => Ok(Some(number)),
            (_, Some(text)) if is_bytes || text.parse::<u64>().is_ok() => {
                steering::size(text).map(Some).map_err(|problem| self.refuse(problem))
            }
            _ => self.wrong(if is_bytes {
                "a size such as \"64 MiB\", or \"any\""
            } else {
                "a whole number from 0 up, or \"any\""
            }),
        }
    }

    fn texts(&self) -> Result<Vec<String>, Mistake> {
        let list =
            self.item.as_array().and_then(|list| list.iter().map(|value| value.as_str().map(str::to_owned)).collect());
        list.or(self.item.as_str().map(|only| vec![only.to_owned()]))
            .map_or_else(|| self.wrong("a list of strings"), Ok)
    }

    /// A table of limits whose keys are all among `valid`, if there is such a list.
    fn limits(&self, valid: Option<&[&str]>) -> Result<BTreeMap<String, Limit>, Mistake> {
        let limit = |entry: Entry| match valid {
            Some(valid) if !valid.contains(&entry.key) => Err(entry.unknown(valid)),
            _ => Ok((entry.key.to_owned(), entry.limit(BUDGETS[1..].contains(&entry.key))?)),
        };
        self.table()?.map(limit).collect()
    }

    fn kernel(&self) -> Result<(String, KernelLimits), Mistake> {
        let mut limits = KernelLimits::default();
        for entry in self.table()? {
            match (entry.key, entry.item.as_str()) {
                ("min_launches", _) => limits.min_launches = entry.limit(false)?,
                ("max_launches", _) => limits.max_launches = entry.limit(false)?,
                ("work_sizes" | "max_median_time", _) if entry.is_any() => {}
                ("work_sizes", _) => {
                    limits.work_sizes = Some(entry.texts()?.iter().map(|size| size.replace(' ', "")).collect())
                }
                ("max_median_time", Some(time)) => {
                    limits.max_median_time = Some(filter::time(time).map_err(|problem| entry.refuse(problem))?)
                }
                ("max_median_time", None) => return entry.wrong("a time such as \"2.5 ms\""),
                _ => return Err(entry.unknown(&OF_KERNEL)),
            }
        }
        match limits.min_launches.zip(limits.max_launches) {
            Some((least, most)) if least > most => {
                Err(self.refuse(format!("min_launches ({least}) is more than max_launches ({most})")))
            }
            _ => Ok((self.key.to_owned(), limits)),
        }
    }
}

impl Baseline {
    pub fn parse(text: &str) -> Result<Baseline, Mistake> {
        let text = &tidy(text);
        let document =
            Document::parse(text).map_err(|error| mistake(text, error.span(), error.message().replace('\n', "; ")))?;
        let functions: Vec<_> = api::rows().iter().map(|row| row.function.name).chain(["clCreateProgram"]).collect();
        let mut baseline = Baseline { exit_status: Some(0), ..Baseline::default() };
        for entry in entries(text, document.as_table()) {
            match (entry.key, entry.item.as_integer()) {
                ("format", Some(1..=FORMAT)) | ("written", _) => {}
                ("format", Some(newer @ 1..)) => {
                    return Err(entry.refuse(format!(
                        "the baseline has format {newer}, and this cltrace reads up to {FORMAT}: use a newer cltrace"
                    )));
                }
                ("format", _) => return entry.wrong("a number from 1 up"),
                ("exit_status", _) => baseline.exit_status = entry.limit(false)?.map(|status| status as i32),
                ("ignore", _) => baseline.ignore = entry.texts()?,
                ("device", _) => baseline.device = entry.texts()?.pop(),
                ("budgets", _) => baseline.budgets = entry.limits(Some(&BUDGETS))?,
                ("calls", _) => baseline.calls = Some(entry.limits(Some(&functions))?),
                ("kernels", _) => {
                    baseline.kernels = Some(entry.table()?.map(|kernel| kernel.kernel()).collect::<Result<_, _>>()?)
                }
                ("failures", _) => baseline.failures = entry.limits(None)?,
                ("leaks", _) => baseline.leaks = entry.limits(None)?,
                _ => return Err(entry.unknown(&TOP)),
            }
        }
        Ok(baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let saved = "\u{feff}[budgets]\r\npeak_memory = 64 MiB  # room to grow\r\nbytes_read = \"1.5kB\"\r\nbytes_written = any\r\n\
            [kernels.blur]\r\nmax_median_time = 2.5 ms\r\nwork_sizes = \"64 x 64 / auto\"\r\n";
        let clean = "budgets = { peak_memory = 67108864, bytes_read = 1500, bytes_written = \"any\" }\n\
            kernels.blur = { max_median_time = \"2500us\", work_sizes = [\"64x64/auto\"] }";
        assert_eq!(Baseline::parse(saved).unwrap(), Baseline::parse(clean).unwrap());
    }

    #[test]
    fn a_mistake_gets_its_line_its_cause_and_the_nearest_key() {
        for (text, message) in [
            ("\n[budget]", "2: \"budget\" is no key here; the nearest is budgets"),
            ("[budgets]\n\npeak_memroy = 1", "3: \"peak_memroy\" is no key here; the nearest is peak_memory"),
            ("[calls]\nclFinnish = 1", "2: \"clFinnish\" is no key here; the nearest is clFinish"),
            ("[calls]\nclFinish = -1", "2: clFinish must be a whole number from 0 up"),
            ("[budgets]\npeak_memory = \"lots\"", "2: \"lots\" is no size"),
            ("[kernels.k]\nmin_launches = 3\nmax_launches = 2", "1: min_launches (3) is more than max_launches (2)"),
            ("format = 2", "1: the baseline has format 2"),
            ("\nignore = [", "2: "),
        ] {
            let found = Baseline::parse(text).unwrap_err().to_string();
            assert!(found.starts_with(message), "{found}");
        }
    }
}
