"""Measures cltrace, and prints the tables of docs/performance.md. Exits with 1 if a median misses its target."""

import argparse
import sys
import tempfile
import time
from pathlib import Path

import callers
import hazards
import reading
import recording
import replaying
import sanitize
from harness import Bench

USUAL = (
    *(recording.calls, recording.footprint, recording.launches, callers.stacks, callers.steps),
    *(reading.readers, reading.parquet, reading.memory, reading.viewer),
    *(hazards.hazards, sanitize.sanitize, replaying.replays, replaying.storing),
)
PARTS = {part.__name__: part for part in (*USUAL, recording.soak)}


def absolute(path: str) -> Path:
    return Path(path).resolve()


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="scripts/bench",
        description=__doc__,
        epilog="parts:\n" + "\n".join(f"  {name:<11}{part.__doc__}" for name, part in PARTS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help="what to measure (default: all but soak)")
    parser.add_argument("--cltrace", type=absolute, required=True, metavar="PATH", help="the build to measure")
    parser.add_argument("--against", type=absolute, metavar="PATH", help="an earlier build to compare it with")
    parser.add_argument("--cliloader", type=absolute, metavar="PATH", help="Intel's cliloader, to compare with too")
    parser.add_argument("--runs", type=int, default=5, help="runs for each figure (default: 5)")
    parser.add_argument("--calls", type=int, default=1_000_000, help="scales the workloads (default: 1000000)")
    parser.add_argument("--keep", type=absolute, metavar="DIR", help="keep programs and traces here for the next time")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(sorted(unknown))}")
    if args.runs < 1 or args.calls < 1000:
        parser.error("--runs must be at least 1, and --calls at least 1000")

    with tempfile.TemporaryDirectory() as temporary:
        bench = Bench(args.cltrace, args.against, args.cliloader, args.runs, args.calls, args.keep or Path(temporary))
        bench.scratch.mkdir(parents=True, exist_ok=True)
        for part in [PARTS[name] for name in args.parts] or USUAL:
            began = time.perf_counter()
            part(bench)
            print(f"{part.__name__} took {time.perf_counter() - began:.0f} s", file=sys.stderr)
    for miss in bench.misses:
        print(f"missed: {miss}", file=sys.stderr)
    return 1 if bench.misses else 0


if __name__ == "__main__":
    sys.exit(main())
