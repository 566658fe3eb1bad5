"""Times the viewer's server, by sending the requests that the page would."""

import json
import random
import subprocess
import time
import urllib.request
from pathlib import Path
from typing import Any

from harness import Command

VISIBLE_LANES = 40
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def ask(url: str, question: dict[str, object]) -> Any:
    """Repeats the question until the server has read enough of the trace to answer."""
    while True:
        with OPENER.open(url, json.dumps(question).encode()) as response:
            if response.status == 200:
                return json.load(response)
        time.sleep(0.005)


def view(command: Command, moves: int) -> dict[str, float]:
    """Starts the server, waits for the trace to load, and then pans and zooms this many times."""
    choice, slowest, began = random.Random(1), 0.0, time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            url = server.stdout.readline().strip() if server.stdout else ""
            ask(f"{url}preview", {"ask": "overview"})
            figures = {"First picture, ms": 1e3 * (time.perf_counter() - began)}
            timeline = ask(f"{url}ask", {"ask": "overview"})["timeline"]
            figures["Whole trace, ms"] = 1e3 * (time.perf_counter() - began)
            lanes = list(range(min(len(timeline["lanes"]), VISIBLE_LANES)))
            for _ in range(moves):
                length = int(timeline["end"] / 10 ** choice.uniform(0, 6))
                start, began = choice.randrange(timeline["end"] - length + 1), time.perf_counter()
                ask(
                    f"{url}ask", {"ask": "pictures", "lanes": lanes, "width": 1700, "from": start, "to": start + length}
                )
                slowest = max(slowest, time.perf_counter() - began)
            peak_kib = int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0])
            return figures | {"Slowest pan or zoom, ms": 1e3 * slowest, "Peak MiB": peak_kib / 1024}
        finally:
            server.kill()
