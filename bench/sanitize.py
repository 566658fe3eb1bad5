"""What `record --sanitize` costs."""

import shutil
from statistics import mean, median

from harness import Bench, Command, number, print_headings, print_row
from recording import UNTRACED, under

SPINS = (0, 8000, 40000)
MAX_RATIO_AT_SPIN_0 = 1.2
MAX_MEAN_PERCENT = 5
# Those that are installed are measured.
PROGRAMS = (
    "clpeak --global-bandwidth --compute-sp --kernel-latency",
    "clblast_test_xaxpy -q",
    "clblast_test_xdot -q",
    "clFFT-client -x 1024 -b 1024 -p 2000",
)


def sanitize(bench: Bench) -> None:
    """how much --sanitize slows a loop of kernels and real programs (targets hold on a GPU)"""
    is_gpu = bench.output([bench.program("callbench"), "device", "0"]) == "GPU"
    memory = "`--sanitize`"
    tracers = {f"`{flag}`": bench.record(bench.cltrace, flag) for flag in ("--sanitize", "--sanitize=nan")}

    print_headings("Spin", ["Untraced, us", *(f"{name}, times" for name in tracers), "Target"])
    for spin in SPINS if is_gpu else SPINS[:1]:
        program: Command = [bench.program("steps"), str(spin), str(bench.calls // (10 + spin // 400))]
        bench.run([*tracers[memory], *program])
        samples = bench.sample(bench.printed_number, {UNTRACED: program, **under(tracers, program)})
        target = MAX_RATIO_AT_SPIN_0 if is_gpu and spin == 0 else None
        cells = [bench.cell("untraced", samples[UNTRACED])]
        for name in tracers:
            ratios = [own / plain for own, plain in zip(samples[name], samples[UNTRACED], strict=True)]
            cells.append(bench.cell(f"--sanitize, spin {spin}", ratios, target if name == memory else None))
        print_row(f"{spin:,}", [*cells, number(target) if target else ""])

    installed = [line for line in PROGRAMS if shutil.which(line.split()[0])]
    if is_gpu and installed:
        real_programs(bench, installed, tracers[memory])


def real_programs(bench: Bench, lines: list[str], tracer: Command) -> None:
    print_headings("Program", ["Untraced, ms", "`--sanitize`, %"])
    medians = []
    for line in lines:
        commands: dict[str, Command] = {UNTRACED: line.split(), "sanitized": [*tracer, *line.split()]}
        # The first run fills the driver's cache of kernels.
        bench.run(commands["sanitized"])
        samples = bench.sample(bench.milliseconds, commands)
        slower = [100 * (own / plain - 1) for own, plain in zip(samples["sanitized"], samples[UNTRACED], strict=True)]
        medians.append(median(slower))
        print_row(f"`{line}`", [bench.cell("untraced", samples[UNTRACED]), bench.cell(line, slower)])
    overall = bench.cell("--sanitize, mean of real programs", [mean(medians)], MAX_MEAN_PERCENT)
    print_row(f"Mean, with a target of {MAX_MEAN_PERCENT}", ["", overall])
