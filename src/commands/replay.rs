//! `cltrace replay`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use cltrace_schema::settings::steering;
use serde::Serialize;

use super::{Traces, extract, print, verdict};
use crate::analyse::captures::{Capture, Captures};
use crate::analyse::histogram::{Histogram, Spread};
use crate::export::files;
use crate::model::numbers::{Comparison, ElementDifference};
use crate::model::{numbers, program};
use crate::present::json;
use crate::present::style::{ERROR, GOOD, Styled};
use crate::read::Trace;
use crate::replay::{KernelCode, Replayer};
use crate::units::{Nanos, Text, counted, listed};
use crate::walk::filter::Filter;

/// Run a captured launch again without its program, and compare what it writes
#[derive(clap::Args)]
pub struct ReplayArgs {
    /// Which captured launch, if the trace has several
    #[arg(long, value_name = "KERNEL[:N]")]
    kernel: Option<String>,
    /// The device's number, or a part of its name [default: the one of the capture, or else the first]
    #[arg(long)]
    device: Option<String>,
    /// Build this file in place of the recorded source
    #[arg(long, value_name = "FILE")]
    source: Option<PathBuf>,
    /// Build with these options in place of the recorded ones
    #[arg(long, allow_hyphen_values = true)]
    options: Option<String>,
    /// Another local size, such as 64 or 16x16, or auto
    #[arg(long, value_name = "SIZE", value_parser = local_size)]
    local: Option<LocalSize>,
    /// How often to run it for the times
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    repeat: u32,
    /// Numbers match when they differ by this much, or by this share of the captured one
    #[arg(long, default_value_t = 0.0)]
    tolerance: f64,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    traces: Traces,
}

#[derive(Clone)]
struct LocalSize(Vec<u64>);

fn local_size(text: &str) -> Result<LocalSize, String> {
    let sizes = text
        .split(['x', 'X', ','])
        .filter(|_| text != "auto")
        .map(|size| size.trim().parse().ok().filter(|size| *size > 0));
    sizes.collect::<Option<_>>().map(LocalSize).ok_or_else(|| "write 64, 16x16 or auto".to_owned())
}

#[derive(Serialize)]
struct Outcome {
    kernel: Text,
    device: Text,
    repeats: u32,
    /// On the device. `None` where the driver gives no real times.
    time: Option<Spread>,
    /// From each enqueue until the wait for it returned.
    host_time: Spread,
    /// `None` when the trace has no results to compare with.
    outputs: Option<Vec<(Text, Comparison)>>,
}

impl ReplayArgs {
    pub fn run(self) -> Result<ExitCode> {
        self.traces.read(|trace| {
            let mut captures = Captures::default();
            super::walk(trace, &Filter::default(), &mut captures)?;
            let outcome = self.replay(self.choose(&captures.0)?, trace)?;
            print(|out| if self.json { json::write_line(out, &outcome) } else { write_outcome(out, &outcome) })?;
            Ok(verdict(outcome.outputs.iter().flatten().all(|(_, comparison)| comparison.mismatches == 0)))
        })
    }

    fn choose<'a>(&self, captures: &'a [Capture]) -> Result<&'a Capture> {
        let label = |capture: &Capture| format!("{}:{}", capture.entry.symbol, capture.nth);
        let wanted = self.kernel.as_deref().map(steering::capture).transpose().map_err(anyhow::Error::msg)?;
        let has_number = self.kernel.as_ref().is_some_and(|kernel| kernel.contains(':'));
        let is_wanted = |capture: &&Capture| {
            wanted.as_ref().is_none_or(|wanted| {
                wanted.kernels.matches(&capture.entry.symbol) && (!has_number || wanted.nth == capture.nth)
            })
        };
        match &captures.iter().filter(is_wanted).collect::<Vec<_>>()[..] {
            _ if captures.is_empty() => bail!("the trace has no captured launch: record with --capture KERNEL"),
            [first, rest @ ..] if rest.iter().all(|other| label(other) == label(first)) => Ok(first),
            _ => bail!("choose one launch with --kernel; the trace has {}", listed(captures.iter().map(label))),
        }
    }

    fn replay(&self, capture: &Capture, trace: &Trace) -> Result<Outcome> {
        let mut launch = capture.launch.clone().ok().with_context(|| capture.refusal().unwrap_or_default())?;
        launch.local = self.local.clone().map_or(launch.local, |local| local.0);
        let (before, after) = capture.contents(trace)?;
        let build = capture.entry.program.as_ref().and_then(|program| program.build.as_ref());
        let replayer = Replayer::open(
            self.device.as_deref(),
            build.and_then(|build| build.logs.first()).map_or("", |log| &log.device_name),
        )?;
        let kernel = self.build(&replayer, capture, trace)?;
        let (times, replayed) = replayer.run(kernel, &launch, &before, self.repeat)?;

        let on_device: Option<Vec<_>> = times.iter().map(|time| time.on_device).collect();
        let compare = |after: Vec<Vec<u8>>| {
            let arrays = capture.arrays().into_iter().map(|array| {
                let [old, new] = [&after, &replayed].map(|storages| &storages[array.storage][array.range.clone()]);
                (array.name, numbers::compare(array.element, old, new, self.tolerance))
            });
            arrays.collect()
        };
        Ok(Outcome {
            kernel: capture.entry.name.clone(),
            device: replayer.device_name.into(),
            repeats: self.repeat,
            time: on_device.map(spread),
            host_time: spread(times.iter().map(|time| time.on_host)),
            outputs: after.map(compare),
        })
    }

    fn build(&self, replayer: &Replayer, capture: &Capture, trace: &Trace) -> Result<u64> {
        let program = capture.entry.program.as_ref().context("the trace lacks the kernel's program")?;
        // A program that was linked from one source is built as that source was compiled.
        let compiled = if let program::Code::Linked(inputs) = &program.code
            && let [only] = &inputs[..]
        {
            only
        } else {
            program
        };
        let edited = self
            .source
            .as_ref()
            .map(|path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display())))
            .transpose()?;
        let binary = program.build.as_ref().and_then(|build| trace.blob(*build.binaries.first()?));
        let code = match (&edited, &compiled.code, &binary) {
            (Some(edited), ..) => KernelCode::Source(edited.strip_prefix("\u{feff}".as_bytes()).unwrap_or(edited)),
            (_, program::Code::Source(source), _) => KernelCode::Source(&source.bytes),
            (_, program::Code::Il(il), _) => KernelCode::Il(il),
            (.., Some(binary)) => KernelCode::Binary(binary),
            _ => bail!("{} was not built from one source: pass --source, or record with --binaries", program.id),
        };
        let (folder, includes) = (tempfile::tempdir()?, compiled.build.iter().flat_map(|build| &build.includes));
        extract::write(
            folder.path(),
            &includes.filter_map(|(name, file)| Some((files::inside(name), file.as_ref()?.bytes.clone()))).collect(),
            true,
        )?;
        let options =
            self.options.as_deref().or(compiled.build.as_ref().map(|build| &*build.options)).unwrap_or_default();
        replayer.build(code, &format!("-I {} {options}", folder.path().display()), &capture.entry.symbol)?.or_else(
            |log| {
                log.lines().for_each(|line| _ = writeln!(std::io::stderr(), "{}", Text::from(line)));
                bail!(
                    "the kernel does not build for {}; --options and --source change what is built",
                    replayer.device_name
                )
            },
        )
    }
}

fn spread(times: impl IntoIterator<Item = Nanos>) -> Spread {
    let mut histogram = Histogram::default();
    times.into_iter().for_each(|time| histogram.add(time));
    histogram.spread()
}

fn write_outcome(out: &mut impl Write, outcome: &Outcome) -> std::io::Result<()> {
    let Outcome { kernel, device, repeats, time, host_time, outputs } = outcome;
    let label = if time.is_some() { "" } else { "the driver gives no device times; on the host, " };
    let time = time.as_ref().unwrap_or(host_time);
    writeln!(
        out,
        "{kernel} on {device}: {label}median {}, mean {}, max {} over {}",
        time.median_ns,
        time.mean_ns,
        time.max_ns,
        counted(*repeats, "run")
    )?;
    let Some(outputs) = outputs else {
        return writeln!(out, "nothing to compare with: the captured launch failed or never ended");
    };
    for (name, Comparison { elements, unequal, mismatches, first, largest, captured_nans, replayed_nans }) in outputs {
        match (unequal, mismatches) {
            (0, _) => writeln!(out, "  {name}: {}, {}", Styled(GOOD, "equal"), counted(*elements, "element"))?,
            (_, 0) => writeln!(
                out,
                "  {name}: {}, {unequal} of {elements} elements are not equal",
                Styled(GOOD, "within the tolerance")
            )?,
            _ => writeln!(out, "  {name}: {}, in {mismatches} of {elements} elements", Styled(ERROR, "differs"))?,
        }
        for (label, ElementDifference { index, captured, replayed }) in
            [("first", first), ("largest", largest)].into_iter().filter_map(|(label, found)| Some((label, (*found)?)))
        {
            writeln!(out, "    {label}: [{index}] was {captured:?} and is {replayed:?}")?;
        }
        if captured_nans + replayed_nans > 0 {
            writeln!(out, "    NaNs: {captured_nans} captured, {replayed_nans} replayed")?;
        }
    }
    Ok(())
}
