"""What a call's stack costs, and what device timing does to a loop of kernels."""

import json
import sys
from pathlib import Path

from harness import Bench, Command, number, print_headings, print_row
from recording import UNTRACED, peer, under

# How long the kernel spins, and the most by which default settings may slow a GPU, in percent.
SPINS = {0: 15, 2000: 15, 8000: 3, 40000: 3}
MAX_ESTIMATE_ERROR = 5


def stacks(bench: Bench) -> None:
    """the time that a native or a Python stack adds to a call"""
    count, script = str(bench.calls), Path(__file__).with_name("deep.py")
    programs: dict[str, tuple[Command, str, float]] = {
        "12 native frames": ([bench.program("callbench"), "deep", count], "clSetKernelArg", 200),
        "8 Python frames, and the interpreter's": ([sys.executable, script, count], "clGetPlatformInfo", 1000),
    }
    print_headings("Added nanoseconds for a stack", ["Stack", "Target"])
    for label, (program, function, target) in programs.items():
        # A failure that never comes makes the call take the same path as --backtrace does, without the stack.
        flags = {"with": ("--backtrace", function), "without": ("--fail", f"{function}=-5@{1 << 60}")}
        prefixes = {name: bench.record(bench.cltrace, *flag) for name, flag in flags.items()}
        samples = bench.sample(bench.printed_number, under(prefixes, program))
        added = [one - other for one, other in zip(samples["with"], samples["without"], strict=True)]
        print_row(label, [bench.cell(label, added, target), number(target)])


def steps(bench: Bench) -> None:
    """how much device timing slows a loop of kernels, and how true its estimates are (targets hold on a GPU)"""
    is_gpu = bench.output([bench.program("callbench"), "device", "0"]) == "GPU"
    default, whole = "Default, %", "`--device-timing on`, %"
    tracers = {default: bench.record(bench.cltrace), whole: bench.record(bench.cltrace, "--device-timing", "on")}
    tracers |= {f"{name}, %": prefix for name, prefix in peer(bench, "-ccl", "-cdt").items()}

    def kernel_total(command: Command) -> float:
        bench.run(command)
        kept = bench.trace.replace(bench.scratch / "steps.cltrace")
        return float(json.loads(bench.output([bench.cltrace, "report", "--json", kept]))["kernels"][0]["total_ns"])

    print_headings("Spin", ["Untraced, us", *tracers, "Target, %", "Error of the estimate, %"])
    for spin, target in SPINS.items() if is_gpu else [(0, 0)]:
        program: Command = [bench.program("steps"), str(spin), str(bench.calls // (10 + spin // 400))]
        bench.run(program)
        samples = bench.sample(bench.printed_number, {UNTRACED: program, **under(tracers, program)})
        cells = [bench.cell("untraced", samples[UNTRACED])]
        for name in tracers:
            slower = [100 * (own / plain - 1) for own, plain in zip(samples[name], samples[UNTRACED], strict=True)]
            cells.append(bench.cell(f"spin {spin}", slower, target if is_gpu and name == default else None))
        totals = bench.sample(kernel_total, under({name: tracers[name] for name in (default, whole)}, program), runs=3)
        errors = [100 * abs(own / true - 1) for own, true in zip(totals[default], totals[whole], strict=True)]
        error = bench.cell(f"estimate, spin {spin}", errors, MAX_ESTIMATE_ERROR if spin >= 8000 else None)
        print_row(f"{spin:,}", [*cells, number(target) if is_gpu else "", error])
