/* Waits in clFinish for a command that lasts until its standard input ends. */
#include "hazard.h"

static void work(void *unused) { (void)unused, getchar(); }

int main(void) {
    cl_command_queue queue = new_queue(0);
    MUST(clEnqueueNativeKernel(queue, work, NULL, 0, 0, NULL, NULL, 0, NULL, NULL) == CL_SUCCESS);
    say("busy");
    return clFinish(queue);
}
