/* Ends main with pthread_exit. The last thread then runs an exit handler that calls and prints. */
#include "hazard.h"

static pthread_t main_thread;

static void handler(void) {
    pings(100000);
    puts("flushed at exit");
}

static void *work(void *unused) {
    pthread_join(main_thread, NULL);
    pings(100000);
    return unused;
}

int main(void) {
    pthread_t thread;
    main_thread = pthread_self();
    atexit(handler);
    pings(100000);
    pthread_create(&thread, NULL, work, NULL);
    pthread_exit(NULL);
}
