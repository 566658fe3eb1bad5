"""Names ranges of a program, and pauses its recording, when it runs under cltrace. Untraced, each call does nothing.

with cltrace.range("step"):
    ...
"""

import contextlib
import ctypes
import os
from typing import Callable, Iterator  # noqa: UP035 (RHEL 8 has Python 3.6, whose collections.abc cannot be indexed)

__all__ = ["pause", "range", "resume"]


def _function(name: str) -> Callable[..., object]:
    """One of the tracer's functions. The tracer is either preloaded, or a layer that the loader has yet to open."""
    layers = os.environ.get("OPENCL_LAYERS", "").split(":")
    for path in [None, *(layer for layer in layers if os.path.basename(layer) == "libcltrace.so")]:
        # PyDLL keeps the GIL, so that a marker does not make the program switch threads.
        with contextlib.suppress(OSError, AttributeError):
            function = ctypes.PyDLL(path)[name]
            function.restype = None
            return function
    return lambda *_: None


_push, _pop, _pause, _resume = (_function(f"cl{name}CLTRACE") for name in ("PushRange", "PopRange", "Pause", "Resume"))


@contextlib.contextmanager
def range(name: str) -> Iterator[None]:
    """Names the calls in a `with` block, or in a function that it decorates.

    Ranges nest, up to 128 deep, and belong to the calling thread. The first 256 bytes of the name are kept.
    """
    _push(name.encode(errors="backslashreplace"))
    try:
        yield
    finally:
        _pop()


def pause() -> None:
    """Until `resume`, only failures and the lives of objects are recorded. It applies to the whole process."""
    _pause()


def resume() -> None:
    """Ends a pause."""
    _resume()
