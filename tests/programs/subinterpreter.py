"""Fails a call without the GIL, once a subinterpreter has existed."""

import ctypes

try:
    import _interpreters as interpreters
except ImportError:
    import _xxsubinterpreters as interpreters

interpreters.destroy(interpreters.create())
print(ctypes.CDLL("libOpenCL.so.1").clGetPlatformIDs(0, None, None))  # HERE
