"""Measures cltrace against its targets, and beside Intel's cliloader when given its path."""

import argparse
import sys
import tempfile
from pathlib import Path

import device
import reading
import recording
import viewing
from harness import Bench

USUAL = (
    *(recording.calls, recording.footprint, device.launches, device.real_work),
    *(reading.small, reading.readers, reading.diffs, viewing.viewer),
)
LONG = (reading.huge, viewing.huge_viewer, recording.soak)
GROUPS = {group.__name__: group for group in (*USUAL, *LONG)}


def main() -> int:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument(
        "groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)} (default: all but the last three)"
    )
    parser.add_argument("--cltrace", type=Path, required=True, help="the command to measure")
    parser.add_argument("--cliloader", type=Path, help="the peer's launcher")
    parser.add_argument("--rounds", type=int, default=7, help="runs of each workload under each tracer")
    parser.add_argument("--keep", type=Path, help="a folder in which to keep the programs and traces for the next time")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(sorted(unknown))}")

    with tempfile.TemporaryDirectory() as scratch:
        cliloader = args.cliloader and args.cliloader.resolve()
        bench = Bench(args.cltrace.resolve(), cliloader, args.rounds, (args.keep or Path(scratch)).resolve())
        bench.scratch.mkdir(exist_ok=True)
        for name in args.groups or [group.__name__ for group in USUAL]:
            print(GROUPS[name].__doc__)
            bench.show_yardstick()
            GROUPS[name](bench)
    print(f"{len(bench.misses)} missed" + "".join(f"\n  {miss}" for miss in bench.misses))
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
