#include "variants.h"

static cl_event done;

static void out_of_order_queue(void)
{
    cl_mem in = zeros();
    clEnqueueWriteBuffer(any_order, in, CL_FALSE, 0, BYTES, host, NO_EVENTS);
    if (WRONG) clEnqueueMarkerWithWaitList(any_order, NO_EVENTS);
    else clEnqueueBarrierWithWaitList(any_order, NO_EVENTS);
    RUN(any_order, KERNEL("bump", in, NULL), N, NO_EVENTS); /* race: queue#3 is out of order | clEnqueueWriteBuffer */
}

static void overwriting_an_input(void)
{
    cl_mem in = zeros();
    RUN(a, KERNEL("copy", in, zeros()), N, 0, NULL, &done);
    clEnqueueWriteBuffer(b, in, CL_TRUE, 8, 4, host, AFTER(done)); /* race: writes what kernel "copy" reads | put event#1 */
}

static void sub_buffers(void)
{
    cl_mem whole = zeros();
    RUN(a, KERNEL("fill", part_of(whole, 0, WRONG ? 768 : 512), NULL), WRONG ? 192 : 128, NO_EVENTS);
    RUN(b, KERNEL("fill", part_of(whole, 512, 512), NULL), 128, NO_EVENTS); /* race: meet in bytes 0 to 255 */
}

static void halves_by_offset(void)
{
    cl_kernel fill = KERNEL("fill", zeros(), NULL);
    RUN(a, fill, N / 2 + WRONG, NO_EVENTS);
    clEnqueueNDRangeKernel(b, fill, 1, SIZES(N / 2), SIZES(N / 2), NULL, NO_EVENTS); /* race: bytes 512 to 515 */
}

static void interleaved(void)
{
    cl_mem out = zeros();
    RUN(a, kernel_with("lane", out, NULL, 0), N / 2, NO_EVENTS);
    RUN(b, kernel_with("lane", out, NULL, !WRONG), N / 2, NO_EVENTS); /* race: 4 in every 8 */
}

static void columns(void)
{
    cl_mem grid = zeros();
    size_t *start = SIZES(0), *column = SIZES(32, SIDE, 1), *right = SIZES(WRONG ? 28 : 32);
    clEnqueueWriteBufferRect(a, grid, CL_FALSE, start, start, column, 64, 0, 0, 0, host, NO_EVENTS);
    clEnqueueWriteBufferRect(b, grid, CL_FALSE, right, start, column, 64, 0, 0, 0, host, NO_EVENTS); /* race: bytes 28 to 31 */
}

static void images(void)
{
    cl_mem image = new_image(CL_MEM_COPY_HOST_PTR, host);
    clEnqueueNDRangeKernel(a, KERNEL("paint", image, NULL), 2, NULL, SIZES(SIDE, SIDE / 2), NULL, 0, NULL, &done);
    RUN(b, KERNEL("sample", image, zeros()), SIDE, AFTER(done)); /* race: kernel "sample" reads what kernel "paint" writes */
    size_t *row = SIZES(0, SIDE / 2 - WRONG, 0);
    clEnqueueReadImage(any_order, image, CL_TRUE, row, SIZES(SIDE, 1, 1), 0, 0, host, NO_EVENTS); /* race: image#1 */
}

static void shared_memory(void)
{
    int *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    cl_kernel bump = KERNEL("bump", NULL, NULL);
    clSetKernelArgSVMPointer(bump, 0, shared + 8);
    clEnqueueSVMMemFill(a, shared, host, 4, BYTES, 0, NULL, &done);
    RUN(b, bump, 8, AFTER(done)); /* race: clEnqueueSVMMemFill | bytes 32 to 63 */
}

static void host_memory(void)
{
    clEnqueueReadBuffer(a, zeros(), CL_FALSE, 0, BYTES, host, 0, NULL, &done);
    clEnqueueWriteBuffer(b, zeros(), CL_FALSE, 0, BYTES, host, AFTER(done)); /* race: host memory */
}

static void two_buffers_on_one_array(void)
{
    int *array = calloc(N, sizeof(int));
    cl_mem first = buffer_with(ctx, CL_MEM_USE_HOST_PTR, BYTES, array);
    clEnqueueReadBuffer(a, zeros(), CL_FALSE, 0, BYTES, array, 0, NULL, &done);
    RUN(b, KERNEL("copy", first, zeros()), N, AFTER(done)); /* race: what clEnqueueReadBuffer writes */
}

static void user_event_set_too_early(void)
{
    cl_mem cells = zeros();
    cl_event go = clCreateUserEvent(ctx, NULL);
    RUN(a, KERNEL("fill", cells, NULL), N, NO_EVENTS);
    RUN(b, KERNEL("bump", cells, NULL), N, 1, &go, NULL); /* race: kernel "fill" */
    if (!WRONG) clFinish(a);
    clSetUserEventStatus(go, CL_COMPLETE);
}

static void flush_is_no_wait(void)
{
    cl_mem bins = zeros();
    RUN(a, KERNEL("count", bins, NULL), N, NO_EVENTS);
    if (WRONG) clFlush(a);
    else clFinish(a);
    READ(b, bins, BYTES, host); /* race: writes some of bins */
}

int main(void)
{
    void (*variants[])(void) = {
        out_of_order_queue, overwriting_an_input, sub_buffers, halves_by_offset, interleaved, columns, images,
        shared_memory, host_memory, two_buffers_on_one_array, user_event_set_too_early, flush_is_no_wait,
    };
    set_up();
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++) variants[i](), finish();
    return 0;
}
