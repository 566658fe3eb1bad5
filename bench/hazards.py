"""The time and memory that `errors` takes to look for hazards, on traces that are nearly all launches."""

import json
from pathlib import Path
from statistics import median

from harness import Bench, Commands, print_headings, print_row
from reading import LONG, MAX_GROWTH, SLACK_MIB

# The modes of hazards.c.
SHAPES = {
    "One queue": "one",
    "A new offset in each launch": "slices",
    "1,000 queues side by side": "queues",
    "1,000 queues in a ring of events": "ring",
    "An out-of-order queue": "unordered",
}
# Two million calls a second.
MAX_NS_PER_CALL = 500


def trace_of(bench: Bench, mode: str, calls: int) -> tuple[Path, int]:
    """A trace of about this many calls, and their exact number."""
    path = bench.scratch / f"hazards-{mode}-{calls}-{bench.cltrace.stat().st_mtime_ns}.cltrace"
    if not path.exists():
        bench.run([*bench.record(bench.cltrace), bench.program("hazards"), mode, str(calls)])
        bench.trace.rename(path)
    found = json.loads(bench.output([bench.cltrace, "errors", "--json", path]))
    if found["errors"] or found["possible_hazards"]:
        raise SystemExit(f"{path} has findings, though its program is correct")
    return path, json.loads(bench.output([bench.cltrace, "report", "--json", path]))["calls"]


def hazards(bench: Bench) -> None:
    """the time and the peak memory of `errors` on launches, on a short and a long trace"""
    sizes = (bench.calls, LONG * bench.calls)
    print_headings("`errors`", [f"{unit}, {calls:,} calls" for unit in ("ns a call", "Peak MiB") for calls in sizes])
    for shape, mode in SHAPES.items():
        traces = [trace_of(bench, mode, calls) for calls in sizes]
        commands: Commands = {str(path): [bench.cltrace, "errors", path] for path, _ in traces}
        times = bench.sample(bench.milliseconds, commands)
        short, long = [[1e6 * time / calls for time in times[str(path)]] for path, calls in traces]
        peaks = [bench.peak_mib(command) for command in commands.values()]
        cells = [
            bench.cell(f"errors, {shape}", short, MAX_NS_PER_CALL),
            bench.cell(f"errors, {shape}, long", long, min(MAX_NS_PER_CALL, MAX_GROWTH * median(short))),
            bench.cell(f"memory of errors, {shape}", peaks[:1]),
            bench.cell(f"growth of errors, {shape}", peaks[1:], max(MAX_GROWTH * peaks[0], peaks[0] + SLACK_MIB)),
        ]
        print_row(shape, cells)
