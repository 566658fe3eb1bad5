"""Runs a kernel with pyopencl, here or in each of some worker processes."""

import multiprocessing
import sys

import numpy as np
import pyopencl as cl


def work(step):
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    queue = cl.CommandQueue(context)
    cells = np.arange(64, dtype=np.int32)
    buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=cells)
    source = "kernel void add(global int *cells, int step) { cells[get_global_id(0)] += step; }"
    kernel = cl.Kernel(cl.Program(context, source).build(), "add")
    for _ in range(5):
        kernel(queue, cells.shape, None, buffer, np.int32(step))
    cl.enqueue_copy(queue, cells, buffer)
    return int(cells.sum())


if __name__ == "__main__":
    if len(sys.argv) > 1:
        with multiprocessing.get_context(sys.argv[1]).Pool(2, maxtasksperchild=1) as pool:
            print(pool.map(work, [1, 2, 3], chunksize=1))
    else:
        print(work(1))
