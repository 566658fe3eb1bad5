/* A helper uploads a local array without blocking and returns. The next function overwrites that stack.
 * facts: clEnqueueWriteBuffer | upload_header | stack
 */
#include "hazard.h"

__attribute__((noinline)) static void upload_header(cl_command_queue queue, cl_mem to)
{
    int header[64];
    for (int i = 0; i < 64; i++) header[i] = 7;
#ifdef FIXED
    cl_event done;
    clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, sizeof header, header, 0, NULL, &done);
    clWaitForEvents(1, &done);
    clReleaseEvent(done);
#else
    clEnqueueWriteBuffer(queue, to, CL_FALSE, 0, sizeof header, header, 0, NULL, NULL); /* FAILS */
#endif
}

__attribute__((noinline)) static void other_work(void)
{
    volatile int scratch[256];
    for (int i = 0; i < 256; i++) scratch[i] = -1;
    (void)scratch;
}

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_mem header = new_buffer(ctx, 256);
    keep_busy(ctx, queue);
    upload_header(queue, header);
    other_work();
    int back[64];
    READ(queue, header, sizeof back, back);
    return outcome(back[32], 7);
}
