"""What timing commands on the device costs the program."""

from harness import PEER, Bench

LAUNCHES = {"launch": 100_000, "sync": 20_000}
FFMPEG = (
    "ffmpeg -v error -init_hw_device opencl=gpu -filter_hw_device gpu -f lavfi -i testsrc=size=640x480:duration=4 "
    "-vf format=rgba,hwupload,avgblur_opencl=4,hwdownload,format=rgba -f null -"
)


def launches(bench: Bench) -> None:
    """Added time for each iteration that launches a kernel"""
    callbench = bench.program("callbench")
    tracers = {
        # The program itself asks for a profiled event, which is the least that any tracer can cost.
        "event only": ["env", "CALLBENCH_EVENTS=1"],
        "on": bench.record(),
        "1/16": bench.record("--device-timing", "1/16"),
        "off": bench.record("--device-timing", "off"),
        **bench.peer("-ccl", "-cdt"),
    }
    is_gpu = bench.run([callbench, "device", "0"]).output.strip() == "GPU"
    for mode, count in LAUNCHES.items():
        added = {name: nanos / 1e3 for name, nanos in bench.compare(tracers, [callbench, mode, str(count)]).items()}
        # On a GPU the driver charges much for a profiled event, and the targets are for what lies above that.
        floor, peer = added["event only"] if is_gpu else 0, added.get(PEER)
        targets = {} if peer is None else {"on": floor + (peer - floor) / 4}
        if peer is not None and is_gpu and mode == "launch":
            targets["1/16"] = peer / 5
        for name, micros in added.items():
            bench.show(f"callbench {mode}, {name}", micros, "us", most=targets.get(name))


def real_work(bench: Bench) -> None:
    """Added time on real work"""
    programs = {
        "clpeak": ["clpeak", "--transfer-bandwidth"],
        "CLBlast GEMM": [bench.program("gemm"), "512", "100"],
        "ffmpeg filter": FFMPEG.split(),
    }
    for name, command in programs.items():
        # Other work on the machine adds more than 1% to most runs, so the fastest ones are compared.
        seconds = bench.compare({"record": bench.record()}, command, lambda run: run.seconds, typical=min)
        bench.show(f"{name} ({seconds['untraced']:.1f} s)", 100 * seconds["record"] / seconds["untraced"], "%", most=1)
