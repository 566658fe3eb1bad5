"""How fast the viewer's server answers the page."""

import json
import random
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

from harness import Bench
from reading import MILLION, SHAPES, trace_of

LANES_IN_SIGHT = 40
MOVES = 50


def ask(url: str, path: str = "ask", /, **question: object) -> tuple[Any, float]:
    """The answer once the trace has loaded, and the milliseconds that it took."""
    began, opener = time.perf_counter(), urllib.request.build_opener(urllib.request.ProxyHandler({}))
    while True:
        with opener.open(f"{url}{path}", json.dumps(question).encode()) as response:
            body = response.read()
            if response.status == 200:
                millis = 1e3 * (time.perf_counter() - began)
                return json.loads(body), millis
        time.sleep(0.02)


def view(bench: Bench, shape: str, calls: int) -> None:
    has_targets, choice = calls <= 10 * MILLION, random.Random(1)
    command: list[str | Path] = [bench.cltrace, "view", "--no-open", trace_of(bench, shape, calls)]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            ask(url, "preview", ask="overview")
            first_picture = time.perf_counter() - began
            timeline = ask(url, ask="overview")[0]["timeline"]
            loaded, end = time.perf_counter() - began, timeline["end"]
            lanes, moves, clicks = list(range(min(len(timeline["lanes"]), LANES_IN_SIGHT))), [], []
            for _ in range(MOVES):
                length = int(end / 10 ** choice.uniform(0, 6))
                start = choice.randrange(end - length + 1)
                moves.append(ask(url, ask="pictures", lanes=lanes, width=1700, to=start + length, **{"from": start})[1])
                clicks.append(ask(url, ask="rows", filter={}, time=start, count=30)[1])
            peak = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024
        finally:
            server.kill()
    what = f"{shape}, {calls // MILLION} million"
    bench.show(f"{what}: first picture", first_picture, "s", most=2)
    bench.show(f"{what}: all of it loaded", loaded, "s")
    bench.show(f"{what}: slowest pan or zoom", max(moves), "ms", most=50)
    bench.show(f"{what}: slowest jump in the list of calls", max(clicks), "ms")
    bench.show(f"{what}: memory", peak, "MiB", most=1024 if has_targets else None)


def viewer(bench: Bench) -> None:
    """The viewer's server"""
    for shape in SHAPES:
        view(bench, shape, 10 * MILLION)


def huge_viewer(bench: Bench) -> None:
    """The viewer's server on 100 million calls"""
    for shape in ("threads", "launch"):
        view(bench, shape, 100 * MILLION)
