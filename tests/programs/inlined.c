/* Fails three times inside an inlined function, and once more the same way from elsewhere. */
#include "hazard.h"

static inline __attribute__((always_inline)) int inner(void) {
    return clFlush(NULL); /* HERE */
}

static __attribute__((noinline)) int outer(void) { return inner() + 1; }

int main(int argc, char **argv) {
    clReleaseMemObject(new_buffer(64));
    for (int i = 0; i < argc + 2; i++) outer();
    clFinish(NULL);
    outer();
    return !argv;
}
