/* One thread keeps closing every descriptor and reusing the numbers for a file of its own. */
#include "hazard.h"

static _Atomic int done;

static void *churn(void *unused) {
    while (!done) {
        for (int fd = 2; fd < 64; fd++) close(fd);
        for (int fd = 2; fd < 16; fd++) MUST(open("own.txt", O_RDWR | O_CREAT, 0600) == fd);
    }
    return unused;
}

int main(void) {
    pthread_t thread;
    platform();
    pthread_create(&thread, NULL, churn, NULL);
    while (access("own.txt", F_OK) != 0) {}
    pings(500000);
    done = 1;
    return pthread_join(thread, NULL);
}
