/* A callback leaves the driver, and so the wrapper, by longjmp. */
#include "hazard.h"

#include <setjmp.h>

static jmp_buf escape;

static void callback(cl_mem buffer, void *unused) {
    (void)buffer, (void)unused;
    longjmp(escape, 1);
}

int main(void) {
    if (!setjmp(escape)) call_back(callback);
    pings(5000);
    return 0;
}
