/* Forks while another thread is calling. Each child goes on with its parent's platform. */
#include "hazard.h"

static void *work(void *unused) {
    pings(200000);
    return unused;
}

int main(void) {
    pthread_t thread;
    pings(1000);
    pthread_create(&thread, NULL, work, NULL);
    for (int i = 0; i < 10; i++) {
        if (fork() == 0) pings(1000), _exit(0);
    }
    for (int status; wait(&status) > 0;) MUST(status == 0);
    pings(1000);
    return pthread_join(thread, NULL);
}
