"""Runs workloads under each tracer in turn, and holds figures against their targets."""

import json
import os
import shutil
import statistics
import subprocess
import time
import timeit
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

HERE = Path(__file__).parent
UNTRACED = "untraced"
PEER = "cliloader"


@dataclass
class Run:
    output: str
    seconds: float
    peak_bytes: int


@dataclass
class Bench:
    cltrace: Path
    cliloader: Path | None
    rounds: int
    scratch: Path
    misses: list[str] = field(default_factory=list)

    @property
    def trace(self) -> Path:
        return self.scratch / "run" / "bench.cltrace"

    def program(self, name: str) -> str:
        """Compiles one of the C workloads."""
        path = self.scratch / name
        if not path.exists():
            flags = os.environ.get("CFLAGS", "").split()
            source = HERE / f"{name}.c"
            subprocess.run(["cc", "-O2", "-g", *flags, source, "-o", path, "-lOpenCL", "-pthread"], check=True)
        return str(path)

    def routes(self) -> dict[str, list[str]]:
        """What to put in front of a command for each way of attaching."""
        library = self.run([self.cltrace, "library-path"]).output.strip()
        plain = ["env", f"CLTRACE_OUTPUT={self.trace}"]
        return {
            "record": self.record(),
            "preload": [*plain, f"LD_PRELOAD={library}"],
            "layer": [*plain, f"OPENCL_LAYERS={library}"],
        }

    def record(self, *flags: str) -> list[str]:
        return [str(self.cltrace), "record", "-q", "-o", str(self.trace), *flags, "--"]

    def peer(self, *flags: str) -> dict[str, list[str]]:
        if self.cliloader is None:
            return {}
        return {PEER: [str(self.cliloader), "-q", "--dump-dir", str(self.trace.parent), *flags]}

    def run(self, command: Sequence[str | Path], keep_output: bool = True, statuses: Iterable[int] = (0,)) -> Run:
        """Runs a command in an empty folder."""
        shutil.rmtree(self.trace.parent, ignore_errors=True)
        self.trace.parent.mkdir()
        began = time.perf_counter()
        with (self.scratch / "stderr").open("w+") as errors:
            stdout = subprocess.PIPE if keep_output else subprocess.DEVNULL
            child = subprocess.Popen(command, stdout=stdout, stderr=errors, text=True, cwd=self.trace.parent)
            output = child.stdout.read() if child.stdout else ""
            _, status, usage = os.wait4(child.pid, 0)
            child.returncode = os.waitstatus_to_exitcode(status)
            seconds = time.perf_counter() - began
            if child.returncode not in statuses:
                errors.seek(0)
                raise SystemExit(f"{command} ended with {child.returncode}:\n{errors.read()}")
        return Run(output, seconds, usage.ru_maxrss * 1024)

    def json(self, command: Sequence[str | Path]) -> Any:
        return json.loads(self.run(command).output)

    def compare(
        self,
        tracers: dict[str, list[str]],
        command: Sequence[str],
        figure: Callable[[Run], float] = lambda run: float(run.output),
        rounds: int | None = None,
        typical: Callable[[list[float]], float] = statistics.median,
    ) -> dict[str, float]:
        """The typical figure when untraced, and what each tracer adds to it. Runs are interleaved."""
        tracers = {UNTRACED: [], **tracers}
        self.run(command)
        figures: dict[str, list[float]] = {name: [] for name in tracers}
        for _ in range(rounds or self.rounds):
            for name, prefix in tracers.items():
                figures[name].append(figure(self.run([*prefix, *command])))
        typicals = {name: typical(values) for name, values in figures.items()}
        return {name: value - (name != UNTRACED) * typicals[UNTRACED] for name, value in typicals.items()}

    def show_yardstick(self) -> None:
        """On a virtual machine, a neighbour on the same core slows everything down. This shows whether one is there."""
        data, cores = b"".join(b"%d " % (number * number) for number in range(100_000)), os.sched_getaffinity(0)
        times = []
        for core in sorted(cores)[:4]:
            os.sched_setaffinity(0, {core})
            times.append(statistics.median(timeit.repeat(lambda: zlib.compress(data, 1), number=1, repeat=9)))
        os.sched_setaffinity(0, cores)
        self.show("yardstick: a fixed zlib job on the slowest core", 1e3 * max(times), "ms")

    def show(self, what: str, value: float, unit: str, most: float | None = None, least: float | None = None) -> None:
        verdict = ""
        if most is not None or least is not None:
            holds = (most is None or value <= most) and (least is None or value >= least)
            target = f"at most {most:.4g}" if most is not None else f"at least {least:.4g}"
            verdict = f"{'ok  ' if holds else 'MISS'} {target}"
            if not holds:
                self.misses.append(what)
        print(f"  {what:<58}{value:>10.{2 if abs(value) < 10 else 1}f} {unit:<10}{verdict}".rstrip(), flush=True)
