/* Reads dlerror after OpenCL calls, and keeps its message across others. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    MUST(!dlopen("libnope.so", RTLD_NOW));
    clFlush(queue), clFinish(NULL);
    const char *message = dlerror();
    clRetainCommandQueue(queue), clEnqueueBarrier(queue);
    puts(message ? message : "nothing");
    puts(dlerror() ? "another" : "no other");
}
