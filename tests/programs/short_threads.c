/* Runs 4000 threads, eight at a time, that each make two calls. */
#include "hazard.h"

static void *work(void *unused) {
    pings(2);
    return unused;
}

int main(void) {
    platform();
    for (int round = 0; round < 500; round++) {
        pthread_t threads[8];
        for (int i = 0; i < 8; i++) MUST(pthread_create(&threads[i], NULL, work, NULL) == 0);
        for (int i = 0; i < 8; i++) pthread_join(threads[i], NULL);
    }
    return 0;
}
