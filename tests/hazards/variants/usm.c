/* Intel's unified shared memory, which SYCL programs use. */
#include "variants.h"
#include <CL/cl_ext.h>

#define USM(name) ((name##_fn)clGetExtensionFunctionAddressForPlatform(first_platform(), #name))
#define COPY(queue, is_blocking, to, from, ...) USM(clEnqueueMemcpyINTEL)(queue, is_blocking, to, from, __VA_ARGS__)

static int *on_device(void)
{
    return USM(clDeviceMemAllocINTEL)(ctx, first_device(), NULL, BYTES, 0, NULL);
}

static int *filled(int *cells)
{
    must(COPY(a, CL_TRUE, cells, host, BYTES, NO_EVENTS), "copy");
    return cells;
}

static cl_kernel kernel_on(const char *name, int *first, int *second)
{
    cl_kernel kernel = KERNEL(name, NULL, NULL);
    USM(clSetKernelArgMemPointerINTEL)(kernel, 0, first);
    if (second) USM(clSetKernelArgMemPointerINTEL)(kernel, 1, second);
    return kernel;
}

static void races(void)
{
    int *cells = filled(on_device());
    cl_event done;
    RUN(any_order, kernel_on("bump", cells, NULL), N, 0, NULL, &done);
    COPY(any_order, CL_TRUE, host, cells, BYTES, AFTER(done)); /* race: kernel "bump" | out of order */
    finish();

    USM(clEnqueueMemFillINTEL)(a, cells, &(int){1}, sizeof(int), BYTES / 2, NO_EVENTS);
    RUN(b, kernel_on("fill", cells + N / 2 - WRONG, NULL), N / 2, NO_EVENTS); /* race: bytes 508 to 511 */
    finish();
}

static void contents(void)
{
    int *in = on_device(), *out = on_device();
    COPY(a, CL_TRUE, in, host, WRONG ? N : BYTES, NO_EVENTS);
    RUN(a, kernel_on("copy", in, out), N, NO_EVENTS); /* unwritten: not in elements */
    COPY(a, CL_TRUE, host, out, BYTES, NO_EVENTS);

    /* The host writes these two kinds without any call. */
    int *shared = USM(clSharedMemAllocINTEL)(ctx, first_device(), NULL, BYTES, 0, NULL);
    int *pinned = USM(clHostMemAllocINTEL)(ctx, NULL, BYTES, 0, NULL);
    memset(shared, 0, BYTES);
    RUN(a, kernel_on("copy", shared + WRONG, pinned), N, NO_EVENTS); /* out_of_bounds: reads past the end of in */
    finish();
}

static void lifetimes(void)
{
    int *cells = filled(on_device());
    RUN(a, kernel_on("bump", cells, NULL), N, NO_EVENTS);
    USM(clMemBlockingFreeINTEL)(ctx, cells);

    /* The wrong launch waits for good, so that it never uses the freed memory. */
    cl_event never = clCreateUserEvent(ctx, NULL);
    cells = filled(on_device());
    RUN(b, kernel_on("bump", cells, NULL), N, WRONG, WRONG ? &never : NULL, NULL);
    if (!WRONG) finish();
    USM(clMemFreeINTEL)(ctx, cells); /* dangling_pointer: kernel "bump" may still be using */
}

/* Intel's driver crashes in this launch. */
static void launch_after_free(void)
{
    int *cells = filled(on_device());
    cl_kernel bump = kernel_on("bump", cells, NULL);
    USM(clMemBlockingFreeINTEL)(ctx, cells);
    RUN(a, bump, N, NO_EVENTS);
}

int main(void)
{
    set_up();
    if (getenv("LAUNCH_AFTER_FREE")) launch_after_free();
    races();
    contents();
    lifetimes();
    /* Exit handlers would run beside the driver's threads. */
    _Exit(0);
}
