/* A callback makes calls from inside another call: a few, then more than a block holds. */
#include "hazard.h"

static size_t count;

static void callback(cl_mem buffer, void *unused) {
    (void)buffer, (void)unused;
    pings(count);
    clReleaseMemObject(new_buffer(8));
}

int main(void) {
    count = 3;
    call_back(callback);
    count = 100000;
    call_back(callback);
    return 0;
}
