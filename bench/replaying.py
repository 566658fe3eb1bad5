"""What `record --replayable` costs, and how fast its traces replay."""

import os
import sys
from pathlib import Path
from statistics import mean

from harness import Bench, Command, number, print_headings, print_row

ROOT = Path(__file__).parent.parent
TEST_PYTHON = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "test-python/bin/python"
PYTHON = TEST_PYTHON if TEST_PYTHON.exists() else Path(sys.executable)
FFMPEG = (
    "ffmpeg -v error -init_hw_device opencl=gpu -filter_hw_device gpu -f lavfi -i testsrc=size=640x480:duration=2"
    " -vf format=rgba,hwupload,avgblur_opencl=2,hwdownload,format=rgba -f null -"
)
HASHCAT = "hashcat -m0 -a3 --potfile-disable --quiet --force 098f6bcd4621d373cade4e832627b4f6 ?l?l?l?l"
PROGRAMS: dict[str, Command] = {
    "ffmpeg": FFMPEG.split(),
    "OpenCV": ["env", "OPENCV_OPENCL_DEVICE=:CPU:", PYTHON, ROOT / "tests/programs/blur.py"],
    "CLBlast": ["clblast_test_xaxpy"],
    "clpeak": ["clpeak", "--kernel-latency"],
    "pyopencl": [PYTHON, ROOT / "tests/programs/add.py"],
    "hashcat": HASHCAT.split(),
}


def replays(bench: Bench) -> None:
    """recording real programs with their data, and replaying them"""
    print_headings("With `--replayable`", ["Untraced, ms", "Recording, times", "Replay, times"])
    record, kept = bench.record(bench.cltrace, "--replayable"), bench.scratch / "replayable.cltrace"
    costs = []
    for name, program in PROGRAMS.items():
        bench.run(program)  # Fills the caches of compiled kernels.
        bench.run([*record, *program])
        bench.trace.replace(kept)
        replay: Command = [bench.cltrace, "replay", kept]
        bench.run(replay)
        times = bench.sample(bench.milliseconds, {"own": program, "record": [*record, *program], "replay": replay})
        recording, replaying = (
            [time / own for time, own in zip(times[way], times["own"], strict=True)] for way in ("record", "replay")
        )
        costs.append(recording)
        cells = [bench.cell(name, times["own"]), bench.cell(name, recording)]
        print_row(name, [*cells, bench.cell(f"Replay of {name}", replaying, 1)])
    means = [mean(one_round) for one_round in zip(*costs, strict=True)]
    print_row("Mean", ["", bench.cell("Recording with data", means, 1.2), ""])
    print_row("Target", ["", number(1.2), number(1)])


def storing(bench: Bench) -> None:
    """how fast data is stored, and in how much memory"""
    print_headings("Data, MiB", ["`record`, seconds for each GB", "`record`, peak MiB", "`replay`, peak MiB"])
    program, record = bench.program("replaying"), bench.record(bench.cltrace, "--replayable")
    kept = bench.scratch / "data.cltrace"
    for mib in (max(bench.calls // 2000, 32), max(bench.calls // 500, 128)):
        command: Command = [*record, program, str(mib)]
        seconds = [time / 1e3 / (mib * 2**20 / 1e9) for time in bench.sample(bench.milliseconds, {"": command})[""]]
        recording = bench.sample(bench.peak_mib, {"": command})[""]
        bench.trace.replace(kept)
        replaying = bench.sample(bench.peak_mib, {"": [bench.cltrace, "replay", kept]})[""]
        kept.unlink()
        peaks = [bench.cell(f"Memory for {mib} MiB of data", peak, 200) for peak in (recording, replaying)]
        print_row(f"{mib:,}", [bench.cell(f"Storing {mib} MiB", seconds, 1), *peaks])
    print_row("Target", [number(1), number(200), number(200)])
