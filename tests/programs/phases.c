/* A long run in which every kind of state outlives many calls: two processes, and threads that come and go. */
#include "hazard.h"

static void *phase(void *unused) {
    cl_command_queue queue = new_queue(0);
    cl_kernel kernel = new_kernel("typedef float real; kernel void scale(global real *x, real by, int n) { *x *= by; }", "scale");
    cl_mem whole = new_buffer(4096), gone = new_buffer(8);
    cl_mem part = clCreateSubBuffer(whole, 0, CL_BUFFER_CREATE_TYPE_REGION, &(cl_buffer_region){0, 256}, NULL);
    cl_event last = NULL, gate = clCreateUserEvent(context(), NULL), gated;
    MUST(clEnqueueMarkerWithWaitList(new_queue(0), 1, &gate, &gated) == CL_SUCCESS);
    MUST(clSVMAlloc(context(), 0, 128, 0));
    float by = 0.5f;
    clSetKernelArg(kernel, 0, sizeof part, &part), clSetKernelArg(kernel, 1, sizeof by, &by);
    clReleaseMemObject(gone);
    for (int turn = 0; turn < 350; turn++) {
        for (int n = 0; n < 1000; n++) clSetKernelArg(kernel, 2, sizeof n, &n);
        cl_event next;
        MUST(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){1}, NULL, last != NULL, last ? &last : NULL, &next) == CL_SUCCESS);
        if (last) clReleaseEvent(last);
        last = next;
        cl_mem scratch = new_buffer(16 + turn);
        if (turn % 50 == 0) clRetainMemObject(scratch);
        clReleaseMemObject(scratch);
        MUST(clSetKernelArg(kernel, 0, sizeof turn, &turn) != CL_SUCCESS);
        if (turn % 7 == 0) clFinish(queue);
    }
    clSetUserEventStatus(gate, CL_COMPLETE);
    MUST(clWaitForEvents(1, &gated) == CL_SUCCESS && clFinish(queue) == CL_SUCCESS);
    return unused;
}

int main(void) {
    pid_t child = fork();
    context();
    run_thread(phase);
    if (child == 0) return 0;
    pthread_t threads[2];
    for (int i = 0; i < 2; i++) pthread_create(&threads[i], NULL, phase, NULL);
    for (int i = 0; i < 2; i++) pthread_join(threads[i], NULL);
    return wait(NULL) != child;
}
