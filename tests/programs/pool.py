"""Gives a pool of workers one task each, and leaves them idle. With `crash`, a worker dies after its task."""

import ctypes
import multiprocessing
import sys
import time

import pyopencl as cl


def start():
    cl.get_platforms()


def work(crashes):
    start()
    if crashes:
        ctypes.string_at(0)
    time.sleep(0.2)


if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(2, initializer=start) as pool:
        pool.map(work, [False, False], chunksize=1)
    if "crash" in sys.argv:
        worker = context.Process(target=work, args=(True,))
        worker.start()
        worker.join()
