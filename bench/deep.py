"""usage: deep.py COUNT. Calls OpenCL from eight Python frames deep, and prints the nanoseconds for each call."""

import ctypes
import sys
import time

CL_PLATFORM_NAME = 0x0902


def call_at_depth(depth: int, count: int) -> float:
    if depth > 0:
        return call_at_depth(depth - 1, count)
    opencl, platform = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p()
    opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)
    ask, no_size = opencl.clGetPlatformInfo, ctypes.c_size_t(0)
    began = time.perf_counter_ns()
    for _ in range(count):
        ask(platform, CL_PLATFORM_NAME, no_size, None, None)
    return (time.perf_counter_ns() - began) / count


print(call_at_depth(6, int(sys.argv[1])))
