"""The time and memory that reading a trace takes, on traces of several shapes."""

import json
from pathlib import Path
from statistics import median

from harness import Bench, Command, number, print_headings, print_row
from viewing import view

# Each shape's program and mode, and the number of calls in one iteration.
SHAPES = {
    "Arguments": ("callbench", "arg", 1),
    "Launches": ("callbench", "launch", 3),
    "Threads": ("shapes", "threads", 1),
    "Processes": ("shapes", "ranks", 1),
    "Objects": ("shapes", "objects", 1),
    "Kernels": ("shapes", "kernels", 1),
    "Failures": ("shapes", "failures", 1),
}
# The commands whose memory must not grow with the number of calls. `diff` and `view` keep data for each call.
STREAMING = (
    *("report", "errors", "leaks", "check", "log", "log --json"),
    *(f"export -o x.{ending}" for ending in ("json", "json.gz", "pftrace", "html")),
)
PARQUET = "export -o x.parquet"
LATE_RANGE, VIEW = "report --from LATE", "view --no-open"
READERS = (*STREAMING, LATE_RANGE, "diff", VIEW)

MAX_SLOWDOWN = 1.5
# The target for a thousand calls. The ratio of two times below it is mostly start-up noise, and has no target.
INSTANT_MS = 50
# A long trace has this many times the calls. Reading it may take more memory by this factor, or by this many MiB.
LONG, MAX_GROWTH, SLACK_MIB = 5, 1.5, 16


def trace_of(bench: Bench, cltrace: Path, shape: str, calls: int) -> Path:
    """A trace of about this many calls. Each build records its own, since it ignores another build's checkpoints."""
    program, mode, calls_per_iteration = SHAPES[shape]
    path = bench.scratch / f"{mode}-{calls}-{cltrace.stat().st_mtime_ns}.cltrace"
    if not path.exists():
        bench.run([*bench.record(cltrace), bench.program(program), mode, str(calls // calls_per_iteration)])
        bench.trace.rename(path)
    return path


def command_of(bench: Bench, cltrace: Path, reader: str, shape: str, calls: int) -> Command:
    trace = trace_of(bench, cltrace, shape, calls)
    if reader == LATE_RANGE:
        span = json.loads(bench.output([cltrace, "report", "--json", trace]))["span_ns"]
        reader = reader.replace("LATE", f"{span - span // 100}ns")
    return [cltrace, *reader.split(), *([trace, trace] if reader == "diff" else [trace])]


def readers(bench: Bench) -> None:
    """the time of each command that reads a trace"""
    builds = {"now": bench.cltrace} | ({"earlier": bench.earlier} if bench.earlier else {})

    def milliseconds(command: Command) -> float:
        return view(command, moves=0)["Whole trace, ms"] if "view" in command else bench.milliseconds(command)

    times = {}
    print_headings(f"Milliseconds for {bench.calls:,} calls", SHAPES)
    for reader in READERS:
        for shape in SHAPES:
            commands = {name: command_of(bench, build, reader, shape, bench.calls) for name, build in builds.items()}
            times[reader, shape] = bench.sample(milliseconds, commands)
        target: float | None = INSTANT_MS if bench.calls <= 1000 and reader != VIEW else None
        print_row(f"`{reader}`", [bench.cell(f"{reader}, {s}", times[reader, s]["now"], target) for s in SHAPES])
    if not bench.earlier:
        return
    print_headings("Time as a multiple of the earlier build's", SHAPES)
    for reader in READERS:
        cells = []
        for shape in SHAPES:
            samples = times[reader, shape]
            ratios = [now / earlier for now, earlier in zip(samples["now"], samples["earlier"], strict=True)]
            target = MAX_SLOWDOWN if median(samples["now"]) > INSTANT_MS else None
            cells.append(bench.cell(f"slowdown of {reader}, {shape}", ratios, target))
        print_row(f"`{reader}`", cells)


def parquet(bench: Bench) -> None:
    """the time of the Parquet export"""
    print_headings("Nanoseconds for each call", [*SHAPES, "Target"])
    commands = {shape: command_of(bench, bench.cltrace, PARQUET, shape, bench.calls) for shape in SHAPES}
    times = bench.sample(lambda command: bench.milliseconds(command) * 1e6 / bench.calls, commands)
    print_row(f"`{PARQUET}`", [*(bench.cell(f"Parquet, {shape}", times[shape], 1000) for shape in SHAPES), "1,000"])


def memory(bench: Bench) -> None:
    """the peak memory of each command, on a short and a long trace (one run each)"""
    sizes = (bench.calls, LONG * bench.calls)
    print_headings(f"Peak MiB for {sizes[0]:,} / {sizes[1]:,} calls", SHAPES)
    for reader in (*STREAMING, PARQUET, "diff"):
        cells = []
        for shape in SHAPES:
            short, long = (bench.peak_mib(command_of(bench, bench.cltrace, reader, shape, calls)) for calls in sizes)
            target = max(MAX_GROWTH * short, short + SLACK_MIB) if reader != "diff" else None
            cells.append(f"{number(short)} / {bench.cell(f'memory of {reader}, {shape}', [long], target)}")
        print_row(f"`{reader}`", cells)


def viewer(bench: Bench) -> None:
    """the response times and the memory of the viewer's server, on a long trace"""
    calls = LONG * bench.calls
    mib = 1024 if calls <= 10_000_000 else None
    targets = {"First picture, ms": 2000, "Whole trace, ms": None, "Slowest pan or zoom, ms": 50, "Peak MiB": mib}
    print_headings(f"The viewer on {calls:,} calls", targets)
    for shape in SHAPES:
        runs = [view(command_of(bench, bench.cltrace, VIEW, shape, calls), moves=50) for _ in range(bench.runs)]
        cells = [bench.cell(f"{name}, {shape}", [run[name] for run in runs], targets[name]) for name in targets]
        print_row(shape, cells)
