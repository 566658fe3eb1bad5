"""Runs each measurement a fixed number of times, and prints the results as Markdown tables."""

import os
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

Command = Sequence[str | Path]
Commands = Mapping[str, Command]
Measure = Callable[[Command], float]
Samples = list[float]


@dataclass
class Bench:
    cltrace: Path
    earlier: Path | None
    cliloader: Path | None
    runs: int
    calls: int
    scratch: Path
    misses: list[str] = field(default_factory=list)

    @property
    def trace(self) -> Path:
        """Where a recording goes. The next run deletes it."""
        return self.scratch / "run" / "bench.cltrace"

    def program(self, name: str) -> Path:
        """Compiles one of the C workloads."""
        path = self.scratch / name
        if not path.exists():
            flags = os.environ.get("CFLAGS", "").split()
            source = Path(__file__).parent / f"{name}.c"
            subprocess.run(["cc", "-O2", "-g", *flags, source, "-o", path, "-lOpenCL", "-pthread"], check=True)
        return path

    def record(self, cltrace: Path, *flags: str) -> Command:
        return [cltrace, "record", "-q", "-o", self.trace, *flags, "--"]

    def run(self, command: Command, stdout: int = subprocess.PIPE) -> tuple[str, float]:
        """Runs a command in an empty folder, and returns its output and its wall time in seconds."""
        shutil.rmtree(self.trace.parent, ignore_errors=True)
        self.trace.parent.mkdir(parents=True)
        began = time.perf_counter()
        done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, cwd=self.trace.parent)
        seconds = time.perf_counter() - began
        is_verdict = done.returncode == 1 and ("check" in command or "diff" in command)
        if done.returncode != 0 and not is_verdict:
            raise SystemExit(f"{' '.join(map(str, command))} exited with {done.returncode}:\n{done.stderr}")
        return done.stdout, seconds

    def output(self, command: Command) -> str:
        return self.run(command)[0].strip()

    def printed_number(self, command: Command) -> float:
        return float(self.output(command))

    def milliseconds(self, command: Command) -> float:
        return 1e3 * self.run(command, subprocess.DEVNULL)[1]

    def peak_mib(self, command: Command) -> float:
        """Asks GNU time, because the peak of a direct child would include this interpreter's memory."""
        result = self.scratch / "peak"
        self.run(["time", "--quiet", "--format=%M", "--output", result, *command], subprocess.DEVNULL)
        return int(result.read_text()) / 1024

    def sample(self, measure: Measure, commands: Commands, runs: int = 0) -> dict[str, Samples]:
        """Measures the commands in alternation, so that a change in the machine's load affects them all."""
        samples: dict[str, Samples] = {name: [] for name in commands}
        for _ in range(runs or self.runs):
            for name, command in commands.items():
                samples[name].append(measure(command))
        return samples

    def cell(self, what: str, samples: Samples, target: float | None = None) -> str:
        """The median and the range. A median above the target is a miss, and is printed in bold."""
        middle, least, most = median(samples), number(min(samples)), number(max(samples))
        text = number(middle) if least == most else f"{number(middle)} ({least} to {most})"
        if target is None or middle <= target:
            return text
        self.misses.append(f"{what}: {text}, and the target is {number(target)}")
        return f"**{text}**"


def number(value: float) -> str:
    decimals = 2 if abs(value) < 10 else 1 if abs(value) < 100 else 0
    return f"{value:,.{decimals}f}"


def print_headings(title: str, columns: Collection[str]) -> None:
    print()
    print_row(title, columns)
    print("|---|" + "--:|" * len(columns))


def print_row(label: str, cells: Collection[str]) -> None:
    print("| " + " | ".join([label, *cells]) + " |", flush=True)
