/* The host reads a CL_MEM_USE_HOST_PTR array after a kernel, with no map. PoCL shares the memory, so it is right
 * here. NVIDIA keeps a copy on the device, and leaves the array stale.
 * facts: CL_MEM_USE_HOST_PTR | flow
 */
#include "hazard.h"
#include <string.h>

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_kernel kernel = build_kernel(ctx, "kernel void flow(global int *cells) { cells[get_global_id(0)] += 3; }", "flow");
    int *host = memset(aligned_alloc(4096, 4096), 0, 4096);
    cl_mem cells = buffer_with(ctx, CL_MEM_USE_HOST_PTR, 4096, host);
    ARG(kernel, 0, cells);
    LAUNCH(queue, kernel, 1024); /* FAILS */
    clFinish(queue);
#ifdef FIXED
    void *view = clEnqueueMapBuffer(queue, cells, CL_TRUE, CL_MAP_READ, 0, 4096, 0, NULL, NULL, NULL);
#endif
    outcome(host[0], 3);
#ifdef FIXED
    clEnqueueUnmapMemObject(queue, cells, view, 0, NULL, NULL);
    clFinish(queue);
#endif
    clReleaseMemObject(cells);
    return 0;
}
