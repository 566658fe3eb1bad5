"""Uses all of the Python module. Of its five queries, two fall into a pause."""

import contextlib
import ctypes

import cltrace

with cltrace.range("first"):
    opencl, platform = ctypes.CDLL("libOpenCL.so.1"), ctypes.c_void_p()
    opencl.clGetPlatformIDs(1, ctypes.byref(platform), None)


def query():
    assert opencl.clGetPlatformInfo(platform, 0x0902, ctypes.c_size_t(0), None, ctypes.byref(ctypes.c_size_t())) == 0


@cltrace.range("größe \udc80")
def decorated():
    query()


with contextlib.suppress(KeyError), cltrace.range("raises"):
    query()
    raise KeyError
cltrace.pause()
query()
query()
cltrace.resume()
decorated()
query()
