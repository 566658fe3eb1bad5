/* A correct program, whose retain lies in another block than its releases. */
#include "hazard.h"

int main(void) {
    cl_mem buffer = new_buffer(64);
    pings(3000);
    clRetainMemObject(buffer);
    pings(20000);
    clReleaseMemObject(buffer);
    return clReleaseMemObject(buffer);
}
