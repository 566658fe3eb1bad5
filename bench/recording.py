"""What recording costs the program: time for each call, file, memory and start-up."""

from harness import PEER, Bench

CALLS = 4_000_000
PEER_CALLS = 400_000


def calls(bench: Bench) -> None:
    """Added time for each call"""
    callbench, cheap, routes = bench.program("callbench"), bench.program("cheap"), bench.routes()
    counter = bench.compare({}, [cheap, "counter", str(CALLS)])["untraced"]
    bench.show("two counter reads", counter, "ns")
    most = 1.75 * counter
    if peer := bench.peer("-ccl"):
        for threads in ("2", "1"):
            added = bench.compare(peer, [callbench, "arg", str(PEER_CALLS), threads])[PEER]
            bench.show(f"callbench arg, {threads} thread(s), cliloader -ccl", added, "ns")
        most = min(most, added / 10)

    one = bench.compare(routes, [callbench, "arg", str(CALLS)])
    two = bench.compare(routes, [callbench, "arg", str(CALLS), "2"])
    for route in routes:
        bench.show(f"callbench arg, {route}", one[route], "ns", most=most)
    for route in routes:
        bench.show(f"callbench arg, two threads / one, {route}", two[route] / one[route], "times", most=1.5)
    for mode in ("dlsym", "query", "name", "retain", "mixed"):
        figures = bench.compare(routes, [cheap, mode, str(CALLS)])
        for route in routes:
            bench.show(f"cheap {mode}, {route}", figures[route], "ns", most=most if mode == "dlsym" else 2 * counter)
    for name, command in {"callbench fail": [callbench, "fail"], "cheap stacks": [cheap, "stacks"]}.items():
        figures = bench.compare(routes, [*command, "200000"])
        for route in routes:
            bench.show(f"{name}, {route}", figures[route], "ns", most=3000)


def footprint(bench: Bench) -> None:
    """File, memory and start-up"""
    callbench, routes = bench.program("callbench"), bench.routes()
    del routes["layer"]
    for route, prefix in routes.items():
        for count in (200_000, 10_000_000):
            bench.run([*prefix, callbench, "arg", str(count)])
            bench.show(f"file for each of {count} calls, {route}", bench.trace.stat().st_size / count, "B", most=8)
        bench.run([*prefix, "clinfo"])
        bench.show(f"trace of clinfo, {route}", bench.trace.stat().st_size / 1024, "KiB", most=200)
    memory = bench.compare(routes, [callbench, "arg", "20000000"], lambda run: run.peak_bytes / 2**20, rounds=3)
    bench.show("added memory over 20 million calls", memory["preload"], "MiB", most=16)
    for name, command in {"clinfo -l": ["clinfo", "-l"], "callbench fail 1": [callbench, "fail", "1"]}.items():
        added = bench.compare(routes, command, lambda run: run.seconds * 1e3, rounds=5 * bench.rounds)
        for route in routes:
            bench.show(f"added to {name}, {route}", added[route], "ms", most=10)


def soak(bench: Bench) -> None:
    """Five minutes of launches and object churn"""
    resident = bench.run([*bench.routes()["preload"], bench.program("soak"), "300"]).output.split()
    bench.show("resident memory after the first minute", int(resident[60]) / 1024, "MiB")
    bench.show("growth over the other four", (max(map(int, resident[60:])) - int(resident[60])) / 1024, "MiB", most=2)
