/* What memory holds, and what a kernel may do with it. */
#include "variants.h"

static void size_in_elements(void)
{
    cl_mem in = new_buffer(ctx, BYTES), out = new_buffer(ctx, BYTES);
    clEnqueueWriteBuffer(a, in, CL_TRUE, 0, WRONG ? N : BYTES, host, NO_EVENTS);
    RUN(a, KERNEL("copy", in, out), N, NO_EVENTS); /* unwritten: a part of in | not bytes 256 to 1023 | elements */
    READ(a, out, BYTES, host);
}

static void results_that_are_never_made(void)
{
    cl_mem half = new_buffer(ctx, BYTES), bins = new_buffer(ctx, 16), never = new_buffer(ctx, BYTES), to = zeros();
    RUN(a, kernel_with("first", half, NULL, WRONG ? N / 2 : N), 8, NO_EVENTS);
    READ(a, half, BYTES, host); /* unwritten: not bytes 512 to 1023 */
    if (!WRONG) clEnqueueFillBuffer(a, bins, &(int){0}, 4, 0, 16, NO_EVENTS);
    RUN(a, KERNEL("count", bins, NULL), N, NO_EVENTS); /* unwritten: bins, which nothing has written */
    READ(a, bins, 16, host);
    clEnqueueCopyBuffer(a, WRONG ? never : half, to, 0, 0, 64, NO_EVENTS); /* unwritten: clEnqueueCopyBuffer */
    RUN(a, KERNEL("copy", to, half), N, NO_EVENTS);
    READ(a, half, BYTES, host);
}

static void unwritten_images_and_shared_memory(void)
{
    cl_mem image = new_image(0, NULL), out = zeros();
    if (!WRONG) clEnqueueFillImage(a, image, host, SIZES(0), SIZES(SIDE, 1, 1), NO_EVENTS);
    RUN(a, KERNEL("sample", image, out), SIDE, NO_EVENTS); /* unwritten: image#1 */
    READ(a, out, BYTES, host);
    int *shared = clSVMAlloc(ctx, CL_MEM_READ_WRITE, BYTES, 0);
    clEnqueueSVMMemcpy(a, CL_TRUE, shared, host, WRONG ? N : BYTES, NO_EVENTS);
    clEnqueueSVMMemcpy(a, CL_TRUE, host, shared, BYTES, NO_EVENTS); /* unwritten: shared memory */
}

static void flags(void)
{
    cl_mem sums = buffer_with(ctx, CL_MEM_COPY_HOST_PTR | (WRONG ? CL_MEM_WRITE_ONLY : 0), BYTES, host);
    RUN(a, KERNEL("bump", sums, NULL), N, NO_EVENTS); /* access_flags: reads cells, which is CL_MEM_WRITE_ONLY */
    cl_mem whole = buffer_with(ctx, WRONG ? CL_MEM_READ_ONLY : 0, BYTES, NULL);
    RUN(a, KERNEL("fill", part_of(whole, 0, 512), NULL), 8, NO_EVENTS); /* access_flags: CL_MEM_READ_ONLY */
}

/* The buffers are parts of larger ones, so that nothing crashes. */
static cl_mem roomy(size_t size)
{
    return part_of(buffer_with(ctx, CL_MEM_COPY_HOST_PTR, sizeof host, host), 512, size);
}

static void bounds(void)
{
    RUN(a, KERNEL("fill", roomy(WRONG ? N : BYTES), NULL), N, NO_EVENTS); /* out_of_bounds: a number of elements */
    RUN(a, KERNEL("points", roomy(WRONG ? 120 : 160), NULL), 10, NO_EVENTS); /* out_of_bounds: float3 takes 16 bytes */
    RUN(a, KERNEL("weigh", roomy(WRONG ? 200 : 320), NULL), 10, NO_EVENTS); /* out_of_bounds: Body takes 32 bytes */
    RUN(a, kernel_with("first", roomy(BYTES), NULL, N + WRONG), 8, NO_EVENTS); /* out_of_bounds: 257 elements */
    RUN(a, kernel_with("shift", roomy(BYTES), zeros(), WRONG), N, NO_EVENTS); /* out_of_bounds: reads past the end of in */
    RUN(a, kernel_with("shift", roomy(BYTES), zeros(), -WRONG), N, NO_EVENTS); /* out_of_bounds: before the start */
}

/* The image is the start of a larger array, so that nothing crashes. Reading outside it is left to the sampler. */
static void edges(void)
{
    cl_mem image = new_image(CL_MEM_USE_HOST_PTR, calloc(2, BYTES));
    cl_kernel paint = KERNEL("paint", image, NULL);
    size_t sizes[] = {SIDE, SIDE + 2 * WRONG};
    clEnqueueNDRangeKernel(a, paint, 2, NULL, sizes, NULL, NO_EVENTS); /* out_of_bounds: edge | y = 17 | ends at 15 */
    RUN(a, KERNEL("clamped", image, zeros()), 2 * SIDE, NO_EVENTS);
}

static void host_pointers(void)
{
    int *array = calloc(N, sizeof(int));
    cl_mem result = buffer_with(ctx, CL_MEM_USE_HOST_PTR, BYTES, array);
    clEnqueueCopyBuffer(a, zeros(), result, 0, 0, BYTES, NO_EVENTS); /* stale_host_pointer: clEnqueueCopyBuffer */
    if (!WRONG) READ(a, result, BYTES, array);
}

int main(void)
{
    set_up();
    size_in_elements();
    results_that_are_never_made();
    unwritten_images_and_shared_memory();
    flags();
    bounds();
    edges();
    host_pointers();
    finish();
    return 0;
}
