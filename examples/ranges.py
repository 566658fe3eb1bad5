"""Names ranges from Python. Run: cltrace record -- python3 examples/ranges.py"""

import cltrace
import numpy
import pyopencl as cl


def main() -> None:
    context = cl.create_some_context(interactive=False)
    queue = cl.CommandQueue(context)
    values = numpy.arange(1024, dtype=numpy.float32)
    with cltrace.range("set-up"):
        source = "kernel void halve(global float *x) { x[get_global_id(0)] /= 2; }"
        halve = cl.Program(context, source).build().halve
        buffer = cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=values)
    for _ in range(3):
        with cltrace.range("step"):
            halve(queue, values.shape, None, buffer)
            cl.enqueue_copy(queue, values, buffer)
    print(values[-1])


if __name__ == "__main__":
    main()
