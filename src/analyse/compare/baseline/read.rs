//! Reads a baseline as people save it, and says where a mistake is.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use cltrace_schema::names;
use cltrace_schema::settings::steering;
use regex_lite::Regex;
use toml_edit::{Document, Item, TableLike, Value};

use super::write::{TEMPLATE, key_hash};
use super::{BUDGETS, Baseline, FORMAT, KernelLimits, Limit, keys};
use crate::analyse::compare::Ignored;
use crate::analyse::compare::behaviour::MAX_SIZES;
use crate::analyse::compare::callers::LineAmounts;
use crate::units::listed;
use crate::walk::filter;

const TOP: [&str; 11] = [
    "format",
    "exit_status",
    "ignore",
    "device",
    "written",
    "budgets",
    "calls",
    "kernels",
    "failures",
    "leaks",
    "callers",
];
const OF_KERNEL: [&str; 4] = ["min_launches", "max_launches", "work_sizes", "max_median_time"];

#[derive(Debug, thiserror::Error)]
#[error("{line}: {problem}")]
pub struct Mistake {
    pub line: usize,
    problem: String,
}

/// The text as TOML proper: without a byte-order mark, carriage returns or no-break spaces, and with quotes around
/// `64 MiB` and `any`.
pub(super) fn normalise(text: &str) -> String {
    let bare =
        Regex::new(r"(?m)^([^#\n]*?=[ \t]*)(any|[0-9][0-9.]*[ \t]*(?:[kKMGT]i?B|B|[num]?s|min))([ \t]*(?:#.*)?)$")
            .expect("the pattern is valid");
    let plain = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n").replace('\u{a0}', " ");
    bare.replace_all(&plain, "$1\"$2\"$3").into_owned()
}

/// One key with its value.
#[derive(Clone, Copy)]
struct TomlEntry<'a> {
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

fn entries<'a>(text: &'a str, table: &'a dyn TableLike) -> impl Iterator<Item = TomlEntry<'a>> {
    table.iter().map(move |(key, item)| TomlEntry {
        text,
        key,
        item,
        at: table.key(key).and_then(|key| key.span()).map_or(0, |span| span.start),
    })
}

fn among(key: &str, valid: &[&str]) -> Result<(), String> {
    if valid.contains(&key) { Ok(()) } else { Err(unknown(key, valid)) }
}

fn unknown(key: &str, valid: &[&str]) -> String {
    let nearest = names::nearest(key, valid.iter().copied()).map(|near| format!("the nearest is {near}"));
    format!("{key:?} is no key here; {}", nearest.unwrap_or_else(|| format!("the keys are {}", listed(valid))))
}

impl<'a> TomlEntry<'a> {
    fn refuse(&self, problem: String) -> Mistake {
        mistake(self.text, Some(self.at..self.at), problem)
    }

    fn wrong<T>(&self, wanted: &str) -> Result<T, Mistake> {
        Err(self.refuse(format!("{} must be {wanted}", self.key)))
    }

    fn is_any(&self) -> bool {
        self.item.as_str().is_some_and(|text| text.eq_ignore_ascii_case("any"))
    }

    fn table(&self) -> Result<impl Iterator<Item = TomlEntry<'a>> + use<'a>, Mistake> {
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

    /// `read_key` refuses a key, or gives its usual spelling.
    fn limits(&self, read_key: impl Fn(&str) -> Result<String, String>) -> Result<BTreeMap<String, Limit>, Mistake> {
        let limit = |entry: TomlEntry| {
            let key = read_key(entry.key).map_err(|problem| entry.refuse(problem))?;
            Ok((key, entry.limit(BUDGETS[1..].contains(&entry.key))?))
        };
        self.table()?.map(limit).collect()
    }

    /// One function of `[callers]`.
    fn lines(self) -> Result<(String, Vec<LineAmounts>), Mistake> {
        let amount = |(key, amount): (&str, &Value)| Some((key.to_owned(), amount.as_integer()?.try_into().ok()?));
        let line = |line: &Value| line.as_inline_table()?.iter().map(amount).collect();
        match self.item.as_array().and_then(|lines| lines.iter().map(line).collect()) {
            Some(lines) => Ok((self.key.to_owned(), lines)),
            None => self.wrong("a list such as [{ clFinish = 1 }], as `cltrace baseline` writes it"),
        }
    }

    /// A half that is ignored reads "auto", as it does in the run.
    fn work_sizes(&self, ignored: &Ignored) -> Result<Option<Vec<String>>, Mistake> {
        let is_ignored = ["global_work_size", "local_work_size"].map(|field| ignored.has(field));
        let mut sizes = Vec::new();
        for text in self.texts()? {
            let halves = keys::work_size(&text).map_err(|problem| self.refuse(problem))?;
            sizes.push([0, 1].map(|half| if is_ignored[half] { "auto" } else { &halves[half] }).join("/"));
        }
        if sizes.len() >= MAX_SIZES {
            return self.wrong(&format!("a list of at most {} sizes, or \"any\"", MAX_SIZES - 1));
        }
        Ok(Some(sizes).filter(|_| is_ignored.contains(&false)))
    }

    fn kernel(&self, baseline: &Baseline, ignored: &Ignored) -> Result<(String, KernelLimits), Mistake> {
        let mut limits = KernelLimits::default();
        for entry in self.table()? {
            match (entry.key, entry.item.as_str()) {
                ("min_launches", _) => limits.min_launches = entry.limit(false)?,
                ("max_launches", _) => limits.max_launches = entry.limit(false)?,
                ("work_sizes" | "max_median_time", _) if entry.is_any() => {}
                ("work_sizes", _) => limits.work_sizes = entry.work_sizes(ignored)?,
                ("max_median_time", Some(_)) if baseline.device.is_none() => {
                    let problem = "max_median_time holds for one device, and the baseline names none; \
                        `cltrace baseline --times` writes the key device";
                    return Err(entry.refuse(problem.to_owned()));
                }
                ("max_median_time", Some(time)) => {
                    limits.max_median_time = Some(filter::time(time).map_err(|problem| entry.refuse(problem))?)
                }
                ("max_median_time", None) => return entry.wrong("a time such as \"2.5 ms\""),
                _ => return Err(entry.refuse(unknown(entry.key, &OF_KERNEL))),
            }
        }
        match limits.min_launches.zip(limits.max_launches) {
            _ if self.key.contains('?') || self.key.contains('*') && !self.key.contains(['(', '<']) => {
                Err(self.refuse(format!("{:?} is no kernel's name; only ignore takes * and ?", self.key)))
            }
            Some((least, most)) if least > most => {
                Err(self.refuse(format!("min_launches ({least}) is more than max_launches ({most})")))
            }
            _ => Ok((self.key.to_owned(), limits)),
        }
    }
}

/// The path of each value, after where it lies in the text.
fn paths(text: &str, table: &dyn TableLike, above: &[String]) -> Vec<(usize, Vec<String>)> {
    let below = |entry: TomlEntry| {
        let path = [above, &[entry.key.to_owned()]].concat();
        entry.item.as_table_like().map(|table| paths(text, table, &path)).unwrap_or(vec![(entry.at, path)])
    };
    entries(text, table).flat_map(below).collect()
}

/// Whether the file lost its end. A person may delete any key, so the sign is that the last two tables are gone
/// together with a key that was written after the file's last.
fn is_cut(text: &str, top: &dyn TableLike) -> bool {
    let Some(written) = top.get("written").and_then(Item::as_str) else {
        let has_tables = top.iter().any(|(_, item)| item.is_table_like());
        return !has_tables && TEMPLATE.lines().next() == text.lines().next();
    };
    let mut present = paths(text, top, &[]);
    present.sort();
    let present: Vec<_> = present.iter().map(|(_, path)| key_hash(path)).collect();
    let marks = written.split_whitespace().rev().filter_map(|mark| mark.get(..6));
    let mut later = marks.take_while(|mark| present.last().is_none_or(|last| last != mark));
    let present: BTreeSet<_> = present.iter().map(String::as_str).collect();
    !top.contains_key("failures") && !top.contains_key("leaks") && later.any(|mark| !present.contains(mark))
}

impl Baseline {
    pub fn parse(text: &str) -> Result<Baseline, Mistake> {
        let text = &normalise(text);
        let document =
            Document::parse(text).map_err(|error| mistake(text, error.span(), error.message().replace('\n', "; ")))?;
        let (mut baseline, mut kernels) = (Baseline { exit_status: Some(0), ..Baseline::default() }, None);
        for entry in entries(text, document.as_table()) {
            match (entry.key, entry.item.as_integer().or_else(|| entry.item.as_str()?.parse().ok())) {
                ("format", Some(1..=FORMAT)) => {}
                ("format", Some(newer @ 1..)) => {
                    return Err(entry.refuse(format!(
                        "the baseline has format {newer}, and this cltrace reads up to {FORMAT}: use a newer cltrace"
                    )));
                }
                ("format", _) => return entry.wrong("a number from 1 up"),
                ("written" | "device", _) if !entry.item.is_str() => return entry.wrong("a string"),
                ("written", _) => {}
                ("device", _) => baseline.device = entry.texts()?.pop(),
                ("exit_status", _) => {
                    let status = entry.limit(false).ok().filter(|status| status.is_none_or(|status| status < 256));
                    let Some(status) = status else { return entry.wrong("a number from 0 to 255, or \"any\"") };
                    baseline.exit_status = status.map(|status| status as i32);
                }
                ("ignore", _) => {
                    baseline.ignore = entry.texts()?;
                    let validated = baseline.ignore.iter().try_for_each(|name| Ignored::validate(name));
                    validated.map_err(|problem| entry.refuse(problem))?;
                }
                ("budgets", _) => {
                    baseline.budgets = entry.limits(|key| among(key, &BUDGETS).map(|()| key.to_owned()))?
                }
                ("calls", _) => baseline.calls = Some(entry.limits(|key| keys::call(key).map(|()| key.to_owned()))?),
                ("kernels", _) => kernels = Some(entry.table()?),
                ("failures", _) => baseline.failures = entry.limits(keys::failure)?,
                ("leaks", _) => baseline.leaks = entry.limits(|key| keys::leak(key).map(|()| key.to_owned()))?,
                ("callers", _) => {
                    baseline.callers = Some(entry.table()?.map(TomlEntry::lines).collect::<Result<_, _>>()?)
                }
                _ => return Err(entry.refuse(unknown(entry.key, &TOP))),
            }
        }
        // These depend on `device` and `ignore`, which may come after them.
        let ignored = Ignored::new(&baseline.ignore);
        baseline.kernels =
            kernels.map(|all| all.map(|kernel| kernel.kernel(&baseline, &ignored)).collect()).transpose()?;

        let at_end = |problem: &str| mistake(text, Some(text.trim_end().len()..text.len()), problem.to_owned());
        if document.iter().all(|(key, _)| key == "format") {
            return Err(at_end("the baseline is empty; `cltrace baseline` writes one"));
        }
        if is_cut(text, document.as_table()) {
            return Err(at_end("the baseline is cut short; if you deleted its end on purpose, add the line [leaks]"));
        }
        baseline.drop_ignored();
        Ok(baseline)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let saved = "\u{feff}format = '1'\rdevice\u{a0}= 'GPU'\r\n[budgets]\r\npeak_memory = 64 MiB  # room to grow\r\nbytes_read = \"1.5kB\"\r\nbytes_written = any\r\n\
            [kernels.blur]\r\nmax_median_time = 2.5 ms\r\nwork_sizes = \"64 x 64 / auto\"\r\n";
        let clean = "device = 'GPU'\nbudgets = { peak_memory = 67108864, bytes_read = 1500, bytes_written = \"any\" }\n\
            kernels.blur = { max_median_time = \"2500us\", work_sizes = [\"64x64/auto\"] }";
        assert_eq!(Baseline::parse(saved).unwrap(), Baseline::parse(clean).unwrap());
    }

    #[test]
    fn a_failure_or_a_leak_that_cannot_happen_is_refused_with_the_nearest_that_can() {
        for (table, key, hint) in [
            ("failures", "clFlsh CL_INVALID_VALUE", "the nearest is clFlush"),
            ("failures", "clFlush CL_INVALID_VALU", "the nearest is CL_INVALID_VALUE"),
            ("failures", "clFlush CL_INVALID_VALUE (blur)", "the nearest is \"clFlush CL_INVALID_VALUE\""),
            ("failures", "clFlush", "\"FUNCTION STATUS (KERNEL)\""),
            ("failures", "clEnqueueTask rase", "the nearest is race"),
            ("failures", "clSVMAlloc null", "the nearest is NULL"),
            ("leaks", "bufer from clCreateBuffer", "the nearest is \"buffer from clCreateBuffer\""),
            ("leaks", "event from clCreateBuffer", "the nearest is \"buffer from clCreateBuffer\""),
            ("leaks", "buffer from clCreateBufer", "the nearest is \"buffer from clCreateBuffer\""),
            ("leaks", "program from clCreateProgramWithSource", "the nearest is \"program from clCreateProgram\""),
        ] {
            let found = Baseline::parse(&format!("[{table}]\n{key:?} = 1")).unwrap_err().to_string();
            assert!(found.starts_with("2: ") && found.ends_with(hint), "{found}");
        }
        let valid = "[failures]\n'clFinish -7777' = 1\n'clFlush -30' = 1\n'clSVMAlloc NULL' = 1\n'clCreateKernel misuse (a (b))' = 1\n\
            'clEnqueueReadBuffer CL_OUT_OF_RESOURCES (ReadBuffer)' = 1\n\
            [leaks]\n'allocation from clSVMAlloc' = 1\n'program from clBuildProgram' = 1";
        let failures = Baseline::parse(valid).unwrap().failures;
        assert!(failures.len() == 5 && failures.contains_key("clFlush CL_INVALID_VALUE"), "{failures:?}");
    }

    #[test]
    fn a_cut_file_is_refused_unless_it_has_lost_only_allowances() {
        let text = include_str!("../../../../tests/fixtures/format-1.toml");
        let limits = |baseline| Baseline { failures: BTreeMap::new(), leaks: BTreeMap::new(), ..baseline };
        let whole = limits(Baseline::parse(text).unwrap());
        for end in 0..text.len() {
            assert!(Baseline::parse(&text[..end]).map_or(true, |cut| limits(cut) == whole), "{}", &text[..end]);
        }
        let (calls, kernels, failures) = ["[calls]", "[kernels]", "[failures]"].map(|at| text.find(at).unwrap()).into();
        let without_a_budget = text[..failures].replace("bytes_filled = 0\n", "");
        for edited in
            [[&text[..calls], &text[kernels..]].concat(), [&text[..kernels], "[leaks]"].concat(), without_a_budget]
        {
            Baseline::parse(&edited).unwrap();
        }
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
            ("format = 3", "1: the baseline has format 3"),
            ("\nignore = [", "2: "),
            ("", "1: the baseline is empty"),
            ("# To do\nformat = 1\n", "2: the baseline is empty"),
            ("exit_status = 256", "1: exit_status must be a number from 0 to 255"),
            ("device = ['a', 'b']", "1: device must be a string"),
            (
                "\nignore = ['clFinnish']",
                "2: \"clFinnish\" matches no function, kernel or field; the nearest is clFinish",
            ),
            ("[calls]\nclSetKernelArg = 1", "2: calls of clSetKernelArg are not counted"),
            ("[calls]\nclCreateKernel = 1", "2: calls of clCreateKernel are not counted"),
            ("[kernels.'tune_*']", "1: \"tune_*\" is no kernel's name"),
            ("[kernels.k]\nmax_median_time = '1 ms'", "2: max_median_time holds for one device"),
            ("[kernels.k]\nwork_sizes = ['4096']", "2: \"4096\" is no work size"),
            ("[kernels.k]\nwork_sizes = ['64*64/auto']", "2: \"64*64/auto\" is no work size"),
        ] {
            let found = Baseline::parse(text).unwrap_err().to_string();
            assert!(found.starts_with(message), "{found}");
        }
    }
}
