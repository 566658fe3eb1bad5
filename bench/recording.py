"""What recording costs the traced program."""

from pathlib import Path
from statistics import median

from harness import Bench, Command, Commands, Measure, Samples, number, print_headings, print_row

UNTRACED, PEER = "Untraced", "`cliloader`"
RECORD, PRELOAD, LAYER = ROUTES = "`record`", "`LD_PRELOAD`", "Layer"
CHEAP_CALLS = {"query": "Number query", "name": "String query", "retain": "Retain or release", "mixed": "Mixed types"}


def routes(bench: Bench, *names: str) -> dict[str, Command]:
    """What to put in front of a program for each of these ways to attach, for this build and the earlier one."""

    def prefix(cltrace: Path, name: str) -> Command:
        if name == RECORD:
            return bench.record(cltrace)
        variable = "LD_PRELOAD" if name == PRELOAD else "OPENCL_LAYERS"
        return ["env", f"CLTRACE_OUTPUT={bench.trace}", f"{variable}={bench.output([cltrace, 'library-path'])}"]

    prefixes = {name: prefix(bench.cltrace, name) for name in names}
    if bench.earlier:
        prefixes |= {f"{name}, earlier": prefix(bench.earlier, name) for name in names}
    return prefixes


def peer(bench: Bench, *flags: str) -> dict[str, Command]:
    return {PEER: [bench.cliloader, "-q", "--dump-dir", bench.trace.parent, *flags]} if bench.cliloader else {}


def under(prefixes: Commands, program: Command) -> dict[str, Command]:
    return {name: [*prefix, *program] for name, prefix in prefixes.items()}


def added(bench: Bench, measure: Measure, program: Command, traced: Commands, runs: int = 0) -> dict[str, Samples]:
    """The untraced figures, and how much each traced run adds to the untraced run of the same round."""
    bench.run(program)  # Fills the driver's cache of compiled kernels.
    samples = bench.sample(measure, {UNTRACED: program, **traced}, runs)
    for name in traced:
        samples[name] = [sample - untraced for sample, untraced in zip(samples[name], samples[UNTRACED], strict=True)]
    return samples


def print_routes(bench: Bench, label: str, columns: list[str], samples: dict[str, Samples], target: float) -> None:
    """Prints a row in which the target applies to this build only."""
    cells = {
        name: bench.cell(f"{label}, {name}", samples[name], target if name in ROUTES else None) for name in samples
    }
    print_row(label, [*(cells.get(name, "") for name in columns), number(target)])


def calls(bench: Bench) -> None:
    """the time that recording adds to a call"""
    callbench, cheap, tracers = bench.program("callbench"), bench.program("cheap"), routes(bench, *ROUTES)
    columns = [*tracers, *peer(bench)]

    def measure(program: Path, mode: str, count: int, *threads: str) -> dict[str, Samples]:
        command: Command = [program, mode, str(count), *threads]
        # The peer is much slower, so it gets a tenth of the calls.
        shorter = under(peer(bench, "-ccl"), [program, mode, str(count // 10), *threads])
        return added(bench, bench.printed_number, command, under(tracers, command) | shorter)

    count = 4 * bench.calls
    counter = [bench.printed_number([cheap, "counter", str(count)]) for _ in range(bench.runs)]
    print(f"\nTwo reads of the processor's counter take {bench.cell('counter', counter)} ns.")
    print_headings("Added nanoseconds for each call", [*columns, "Target"])
    one_thread, target = measure(callbench, "arg", count), 1.75 * median(counter)
    if bench.cliloader:
        target = min(target, median(one_thread[PEER]) / 10)
    print_routes(bench, "`clSetKernelArg`", columns, one_thread, target)
    slowest = max(median(one_thread[name]) for name in ROUTES)
    print_routes(bench, "The same on two threads", columns, measure(callbench, "arg", count, "2"), 1.5 * slowest)
    print_routes(bench, "The same through `dlsym`", columns, measure(cheap, "dlsym", count), target)
    for mode, label in CHEAP_CALLS.items():
        print_routes(bench, label, columns, measure(cheap, mode, count), 2 * median(counter))
    print_routes(bench, "A failure with its backtrace", columns, measure(callbench, "fail", count // 20), 3000)
    print_routes(bench, "The same from 1,024 stacks", columns, measure(cheap, "stacks", count // 20), 3000)


def footprint(bench: Bench) -> None:
    """the size of a trace, and the memory and start-up time that recording adds"""
    callbench, tracers, count = bench.program("callbench"), routes(bench, RECORD, PRELOAD), 10 * bench.calls
    columns, long_run = list(tracers), (callbench, "arg", str(count))

    def trace_bytes(command: Command) -> float:
        bench.run(command)
        return bench.trace.stat().st_size

    print_headings("Footprint", [*columns, "Target"])
    sizes = bench.sample(lambda command: trace_bytes(command) / count, under(tracers, long_run))
    print_routes(bench, f"Bytes of trace for each of {count:,} calls", columns, sizes, 8)
    sizes = bench.sample(lambda command: trace_bytes(command) / 1024, under(tracers, ["clinfo"]))
    print_routes(bench, "KiB in a trace of `clinfo`", columns, sizes, 200)
    # Under `record`, the peak could be that of cltrace's own process.
    memory = added(bench, bench.peak_mib, long_run, under(routes(bench, PRELOAD), long_run))
    print_routes(bench, "MiB of memory added", columns, memory, 16)
    for name, program in (("`clinfo -l`", ["clinfo", "-l"]), ("a run with one failure", [str(callbench), "fail", "1"])):
        times = added(bench, bench.milliseconds, program, under(tracers, program), runs=5 * bench.runs)
        print_routes(bench, f"Milliseconds added to {name}", columns, times, 10)


def launches(bench: Bench) -> None:
    """the time that device timing adds to a launch"""
    callbench = bench.program("callbench")
    event_only, whole = "Event only", "`--device-timing on`"
    tracers = {
        event_only: ["env", "CALLBENCH_EVENTS=1"],
        **routes(bench, RECORD),
        whole: bench.record(bench.cltrace, "--device-timing", "on"),
        "`--device-timing off`": bench.record(bench.cltrace, "--device-timing", "off"),
        **peer(bench, "-ccl", "-cdt"),
    }
    is_gpu = bench.output([callbench, "device", "0"]) == "GPU"
    print_headings("Added microseconds for each iteration", [UNTRACED, *tracers, "Target"])
    for mode, count in (("launch", bench.calls // 10), ("sync", bench.calls // 50)):
        program: Command = [callbench, mode, str(count)]
        samples = added(bench, lambda command: bench.printed_number(command) / 1e3, program, under(tracers, program))
        targets = {}
        # On a CPU device, `sync` varies by more than a tracer adds to it, so it has no target.
        if bench.cliloader and (is_gpu or mode == "launch"):
            drivers_part = median(samples[event_only]) if is_gpu else 0
            targets[whole] = drivers_part + (median(samples[PEER]) - drivers_part) / 4
            if is_gpu and mode == "launch":
                targets[RECORD] = median(samples[PEER]) / 5
        cells = [bench.cell(f"{mode}, {name}", samples[name], targets.get(name)) for name in samples]
        print_row(f"`{mode}`", [*cells, " and ".join(map(number, targets.values()))])


def soak(bench: Bench) -> None:
    """the traced program's memory over five minutes of creating objects and launching kernels"""
    each_second = bench.output([*routes(bench, PRELOAD)[PRELOAD], bench.program("soak"), "300"]).split()
    resident = [int(kib) / 1024 for kib in each_second[60:]]
    print_headings("Resident MiB", ["After one minute", "Growth in the next four", "Target"])
    print_row(PRELOAD, [number(resident[0]), bench.cell("soak", [max(resident) - resident[0]], 2), number(2)])
