"""Names ranges from Python. Run: cltrace record -- python3 examples/ranges.py"""

import contextlib
import ctypes
from collections.abc import Iterator

import numpy
import pyopencl as cl


@contextlib.contextmanager
def named_range(platform: cl.Platform, name: str) -> Iterator[None]:
    """Does nothing in an untraced run, where the driver knows neither function."""
    find = ctypes.CDLL("libOpenCL.so.1").clGetExtensionFunctionAddressForPlatform
    find.argtypes, find.restype = [ctypes.c_void_p, ctypes.c_char_p], ctypes.c_void_p
    push, pop = (find(platform.int_ptr, function) for function in (b"clPushRangeCLTRACE", b"clPopRangeCLTRACE"))
    if push:
        ctypes.CFUNCTYPE(None, ctypes.c_char_p)(push)(name.encode())
    try:
        yield
    finally:
        if pop:
            ctypes.CFUNCTYPE(None)(pop)()


def main() -> None:
    context = cl.create_some_context(interactive=False)
    queue, platform = cl.CommandQueue(context), context.devices[0].platform
    values = numpy.arange(1024, dtype=numpy.float32)
    with named_range(platform, "set-up"):
        source = "kernel void halve(global float *x) { x[get_global_id(0)] /= 2; }"
        halve = cl.Program(context, source).build().halve
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    for _ in range(3):
        with named_range(platform, "step"):
            halve(queue, values.shape, None, buffer)
            cl.enqueue_copy(queue, values, buffer)
    print(values[-1])


if __name__ == "__main__":
    main()
