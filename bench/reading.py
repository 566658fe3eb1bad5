"""How fast the readers are."""

import shutil

from harness import Bench

CALLS = 10_000_000


def readers(bench: Bench) -> None:
    """Reading 10 million calls"""
    trace = bench.scratch / "read.cltrace"
    workloads = {
        "arg, 2 threads": [bench.program("callbench"), "arg", str(CALLS // 2), "2"],
        "mixed": [bench.program("cheap"), "mixed", str(CALLS)],
    }
    commands = [["report"], ["errors"], ["log"], ["log", "--json"], ["export", "-o", "out.json"]]
    for workload, program in workloads.items():
        bench.run([*bench.record(), *program])
        shutil.move(bench.trace, trace)
        for command in commands:
            run = bench.run([bench.cltrace, *command, trace], keep_output=False)
            what = f"{workload}: {' '.join(command)} ({run.peak_bytes / 2**20:.0f} MiB)"
            bench.show(what, CALLS / run.seconds / 1e6, "M calls/s")
