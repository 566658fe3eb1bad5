"""How fast the readers are, on traces of many shapes."""

import shutil
from pathlib import Path

from harness import Bench

MILLION = 1_000_000
HUGE = 100 * MILLION
MIB = 2**20
MOST_RUNS = 6
SHAPES = {
    "arg": ("callbench", "arg", 1),
    "launch": ("callbench", "launch", 3),
    **{mode: ("shapes", mode, 1) for mode in ("threads", "objects", "kernels", "failures", "ranks")},
}
SUMMARIES = (["report"], ["errors"], ["leaks"])
STREAMS = (
    ["log"],
    ["log", "--json"],
    *(["export", "-o", f"out.{ending}"] for ending in ("json", "json.gz", "pftrace", "html")),
)
OTHERS = (["extract", "-o", "out"], ["baseline", "-o", "out.toml"], ["check"])


def trace_of(bench: Bench, shape: str, calls: int, copy: int = 0) -> Path:
    """A trace of about this many calls, which is recorded once."""
    path, (program, mode, calls_in_a_turn) = bench.scratch / f"{shape}-{calls}-{copy}.cltrace", SHAPES[shape]
    if not path.exists():
        bench.run([*bench.record(), bench.program(program), mode, str(calls // calls_in_a_turn)])
        shutil.move(bench.trace, path)
    return path


def rate(
    bench: Bench, shape: str, calls: int, command: list[str], least: float | None, most_mib: float | None = None
) -> None:
    """Other work on the machine can double a run's time, so the fastest of a few counts, and a miss gets more."""
    words: list[str | Path] = [bench.cltrace, *command, trace_of(bench, shape, calls)]
    rounds = (5 if calls < HUGE else 2) if command in SUMMARIES else (2 if calls < HUGE else 1)
    statuses = (0, 1) if command == ["check"] else (0,)
    runs = [bench.run(words, False, statuses) for _ in range(rounds)]
    while least and len(runs) < MOST_RUNS and all(calls / run.seconds < least * MILLION for run in runs):
        runs.append(bench.run(words, False, statuses))
    run = min(runs, key=lambda run: run.seconds)
    what = f"{shape}: {' '.join(command)}"
    label = f"{what} ({run.peak_bytes / MIB:.0f} MiB, best of {len(runs)})"
    bench.show(label, calls / run.seconds / MILLION, "M calls/s", least=least)
    if most_mib is not None:
        bench.show(f"{what}, memory", run.peak_bytes / MIB, "MiB", most=most_mib)


def rates(bench: Bench, shape: str, calls: int) -> None:
    for command in SUMMARIES:
        rate(bench, shape, calls, command, least=10, most_mib=256 if calls == HUGE else None)
    for command in STREAMS:
        rate(bench, shape, calls, command, least=2)
    for command in OTHERS:
        rate(bench, shape, calls, command, least=None)


def small(bench: Bench) -> None:
    """The slowest command on a thousand calls"""
    for shape in SHAPES:
        trace = str(trace_of(bench, shape, 1000))
        times = {
            " ".join(command[:3]): min(
                bench.run([bench.cltrace, *command, trace], False, (0, 1)).seconds for _ in range(3)
            )
            for command in (*SUMMARIES, *STREAMS, *OTHERS, ["diff", "--json", "--", trace])
        }
        slowest = max(times, key=lambda command: times[command])
        bench.show(f"{shape}: {slowest}", 1e3 * times[slowest], "ms", most=50)


def readers(bench: Bench) -> None:
    """Reading 10 million calls"""
    for shape in SHAPES:
        rates(bench, shape, 10 * MILLION)


def huge(bench: Bench) -> None:
    """Reading 100 million calls"""
    for shape in SHAPES:
        rates(bench, shape, HUGE)
        trace = trace_of(bench, shape, HUGE)
        end = bench.json([bench.cltrace, "report", "--json", trace])["span_ns"]
        for name, start in {"early": end // 100, "late": end - end // 100}.items():
            span = ["--from", f"{start}ns", "--to", f"{start + end // 10_000}ns"]
            commands = (["log"], ["report"], ["errors"], ["export", "-o", "out.pftrace"])
            slowest = max(bench.run([bench.cltrace, *command, *span, trace]).seconds for command in commands)
            bench.show(f"{shape}: slowest reader of 0.01%, {name}", slowest, "s", most=0.5)
    compare(bench, "launch", "kernels", HUGE, most_s=None, most_mib=None)


def compare(bench: Bench, first: str, second: str, calls: int, most_s: float | None, most_mib: float | None) -> None:
    traces = [trace_of(bench, first, calls), trace_of(bench, second, calls, copy=int(first == second))]
    runs = (bench.run([bench.cltrace, "diff", *traces], statuses=(int(first != second),)) for _ in range(2))
    run = min(runs, key=lambda run: run.seconds)
    bench.show(f"diff of {first} and {second}", run.seconds, "s", most=most_s)
    bench.show(f"diff of {first} and {second}, memory", run.peak_bytes / MIB, "MiB", most=most_mib)


def diffs(bench: Bench) -> None:
    """Comparing two traces of 10 million calls"""
    for first, second in (("launch", "launch"), ("arg", "arg"), ("launch", "objects"), ("kernels", "threads")):
        compare(bench, first, second, 10 * MILLION, most_s=5, most_mib=1024)
