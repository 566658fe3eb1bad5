/* Three threads call without end, and count in the file 'counts' the calls that have returned. */
#include "hazard.h"

#include <sys/mman.h>

static void *work(void *slot) {
    volatile size_t *count = slot;
    count[1] = gettid();
    for (;;) ping(*count), ++*count;
    return NULL;
}

int main(void) {
    int fd = open("counts", O_RDWR | O_CREAT | O_TRUNC, 0600);
    MUST(ftruncate(fd, 3 * 16) == 0);
    char *counts = mmap(NULL, 3 * 16, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    platform();
    say("ready");
    for (int i = 0; i < 3; i++) pthread_create(&(pthread_t){0}, NULL, work, counts + 16 * i);
    return pause();
}
