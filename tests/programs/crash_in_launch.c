/* The driver crashes inside an enqueue, as it reads the global size from memory that cannot be read. */
#include "hazard.h"

#include <sys/mman.h>

int main(void) {
    cl_kernel kernel = new_kernel("kernel void idle(int n) {}", "idle");
    clSetKernelArg(kernel, 0, sizeof(int), &(int){7});
    size_t *global_size = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    clEnqueueNDRangeKernel(new_queue(0), kernel, 1, NULL, global_size, NULL, 0, NULL, NULL);
}
