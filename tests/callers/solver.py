"""A pyopencl loop in which one function launches, one downloads, and one keeps more memory at each step."""

import numpy as np
import pyopencl as cl
import pyopencl.array as cla

queue = cl.CommandQueue(cl.create_some_context(interactive=False))
history = []


def smooth(x, depth):
    return smooth(x, depth - 1) if depth else x + x  # launches


def peak(x):
    return x.get().max()  # downloads


def remember(x):
    history.append(x.copy())  # holds


x = cla.to_device(queue, np.zeros(1 << 16, dtype=np.float32))
for _ in range(20):
    x = smooth(x, 5)
    peak(x)
    remember(x)
