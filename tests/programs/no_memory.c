/* Uses all the host memory that it may have, and goes on calling. */
#include "hazard.h"

#include <sys/resource.h>

int main(void) {
    cl_context made = context();
    long pages;
    cl_int status;
    MUST(fscanf(fopen("/proc/self/statm", "r"), "%ld", &pages) == 1);
    say("started");
    rlim_t most = pages * 4096 + (64 << 20);
    MUST(setrlimit(RLIMIT_AS, &(struct rlimit){most, most}) == 0);
    for (size_t size = 1 << 20; size >= 16; size /= 2)
        for (void *volatile block; (block = malloc(size));) {}
    clCreateBuffer(made, 0, 64, NULL, &status);
    pings(100000);
    printf("%d\n", status), fflush(stdout);
    _exit(0);
}
