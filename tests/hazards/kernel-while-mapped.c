/* Each frame maps the result and never unmaps it, so the next launch writes a mapped buffer and the maps pile up.
 * PoCL gives the right result anyway.
 * facts: draw | clEnqueueMapBuffer | clEnqueueUnmapMemObject
 */
#include "hazard.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, "kernel void draw(global int *px, int n) { px[get_global_id(0)] = n; }", "draw");
    cl_mem pixels = new_buffer(ctx, 4096);
    ARG(kernel, 0, pixels);
    int last = 0;
    for (int frame = 1; frame <= 200; frame++) {
        ARG(kernel, 1, frame);
        LAUNCH(queue, kernel, 1024); /* FAILS */
        int *view = clEnqueueMapBuffer(queue, pixels, CL_TRUE, CL_MAP_READ, 0, 4096, 0, NULL, NULL, NULL);
        last = view[0];
#ifdef FIXED
        clEnqueueUnmapMemObject(queue, pixels, view, 0, NULL, NULL);
#endif
    }
    clFinish(queue);
    clReleaseMemObject(pixels);
    clReleaseKernel(kernel);
    clReleaseCommandQueue(queue);
    clReleaseContext(ctx);
    return outcome(last, 200);
}
