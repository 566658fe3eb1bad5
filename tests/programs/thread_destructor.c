/* Calls from a thread's key destructor, in every round that glibc runs it. */
#include "hazard.h"

static pthread_key_t key;

static void destructor(void *round) {
    pings(1000);
    if ((long)round < 4) pthread_setspecific(key, (char *)round + 1);
}

static void *work(void *unused) {
    pings(1000);
    pthread_setspecific(key, (void *)1);
    return unused;
}

int main(void) {
    pthread_key_create(&key, destructor);
    run_thread(work);
    return 0;
}
