"""Fails where pyopencl holds the interpreter's lock, and where it has let go of it."""

import contextlib

import numpy
import pyopencl as cl

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4000)


def blur():
    kernel = cl.Program(context, "kernel void blur(global float *x) {}").build().blur
    kernel(queue, (1000,), (64,), buffer)  # launches


def fetch():
    cl.enqueue_copy(queue, numpy.empty(2000, "float32"), buffer)  # reads


def build():
    cl.Program(context, "kernel void broken() { oops }").build()  # builds


for step in (blur, fetch, build):
    with contextlib.suppress(cl.Error):
        step()
