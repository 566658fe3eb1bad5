"""ctypes lets go of the interpreter's lock for each call."""

import ctypes

loader = ctypes.CDLL("libOpenCL.so.1")


def zähle():
    yield loader.clFinish(None)  # fails


def 完了():
    return sorted([1], key=lambda _: next(zähle()))  # sorts


完了()  # starts
