/* Memory that is used while it is mapped, or after it has gone. */
#include "variants.h"

static void *map(cl_mem buffer, cl_map_flags flags, size_t size)
{
    return clEnqueueMapBuffer(a, buffer, CL_TRUE, flags, 0, size, NO_EVENTS, NULL);
}

static void mapped(void)
{
    cl_mem in = zeros();
    void *view = map(in, CL_MAP_WRITE, BYTES / 2);
    cl_mem part = part_of(in, WRONG ? 0 : BYTES / 2, BYTES / 2);
    RUN(a, KERNEL("copy", part, zeros()), 8, NO_EVENTS); /* mapped: reads in while it is mapped for writing */
    clEnqueueUnmapMemObject(a, in, view, NO_EVENTS);

    view = map(in, CL_MAP_READ, BYTES);
    if (!WRONG) clEnqueueUnmapMemObject(a, in, view, NO_EVENTS);
    clEnqueueWriteBuffer(a, in, CL_TRUE, 0, 4, host, NO_EVENTS); /* mapped: mapped for reading */
    if (WRONG) clEnqueueUnmapMemObject(a, in, view, NO_EVENTS);

    cl_event unmapped;
    clEnqueueUnmapMemObject(a, in, map(in, CL_MAP_WRITE, BYTES), 0, NULL, &unmapped);
    RUN(b, KERNEL("bump", in, NULL), N, AFTER(unmapped)); /* race: clEnqueueUnmapMemObject */
    finish();
}

static void unfinished_maps(void)
{
    cl_mem out = zeros();
    void *view = clEnqueueMapBuffer(a, out, !WRONG, CL_MAP_READ, 0, BYTES, NO_EVENTS, NULL); /* never_awaited: unmapped */
    clEnqueueUnmapMemObject(a, out, view, NO_EVENTS);
    view = clEnqueueMapBuffer(a, out, CL_TRUE, CL_MAP_READ, 0, BYTES, NO_EVENTS, NULL); /* never_unmapped: released */
    if (!WRONG) clEnqueueUnmapMemObject(a, out, view, NO_EVENTS);
    clReleaseMemObject(out);
}

static void shared_memory(void)
{
    int *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    cl_kernel copy = KERNEL("copy", NULL, zeros());
    clSetKernelArgSVMPointer(copy, 0, shared);
    clEnqueueSVMMap(a, CL_TRUE, CL_MAP_WRITE, shared, BYTES, NO_EVENTS);
    if (!WRONG) clEnqueueSVMUnmap(a, shared, NO_EVENTS);
    RUN(a, copy, N, NO_EVENTS); /* mapped: clEnqueueSVMUnmap */
    if (!WRONG) clFinish(a);
    clSVMFree(ctx, shared); /* dangling_pointer: kernel "copy" may still be using */
    if (WRONG) RUN(a, copy, N, NO_EVENTS); /* dangling_pointer: that was freed | clSVMFree */
    if (WRONG) clSetKernelArgSVMPointer(copy, 0, host); /* dangling_pointer: no allocation */
    if (WRONG) RUN(a, copy, N, NO_EVENTS);
    finish();
}

__attribute__((noinline)) static void download(cl_mem from, int *to)
{
    must(clEnqueueReadBuffer(a, from, CL_FALSE, 0, 4, to, NO_EVENTS), "read"); /* frame_returned: peek returns */
}

/* The transfer waits for good, so that it never writes the stack. */
__attribute__((noinline)) static int peek(cl_mem from)
{
    int value = 0;
    cl_event never = clCreateUserEvent(ctx, NULL);
    if (WRONG) clEnqueueMarkerWithWaitList(a, 1, &never, NULL);
    download(from, &value);
    if (!WRONG) clFinish(a);
    return value;
}

/* One allocation is no use of another. */
static void two_allocations(void)
{
    int *in = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0), *out = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    cl_kernel copy = KERNEL("copy", NULL, NULL);
    clSetKernelArgSVMPointer(copy, 0, in);
    clSetKernelArgSVMPointer(copy, 1, out);
    if (!WRONG) clEnqueueSVMMemcpy(a, CL_TRUE, in, host, BYTES, NO_EVENTS);
    RUN(a, copy, N, NO_EVENTS); /* unwritten: reads in, which nothing has written */
    clEnqueueSVMMemcpy(a, CL_TRUE, host, out, BYTES, NO_EVENTS);
}

int main(void)
{
    set_up();
    mapped();
    unfinished_maps();
    two_allocations();
    shared_memory();
    peek(zeros());
    clEnqueueReadBuffer(b, zeros(), !WRONG, 0, BYTES, host, NO_EVENTS); /* never_awaited: the program exits */
    /* Exit handlers would run beside the driver's threads. */
    _Exit(0);
}
