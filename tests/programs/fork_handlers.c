/* As a library, it registers fork handlers that call OpenCL before the tracer can register its own. One of them waits
 * for a thread that calls OpenCL too. */
#include "hazard.h"

#ifdef LIBRARY
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void prepare(void) { pthread_mutex_lock(&lock), clFinish(NULL), pings(100); }
static void resume(void) { pings(100), pthread_mutex_unlock(&lock); }

__attribute__((constructor)) static void start(void) { pthread_atfork(prepare, resume, resume); }

void *work(void *ready) {
    pthread_mutex_lock(&lock);
    MUST(write(*(int *)ready, "", 1) == 1);
    usleep(100000), clFlush(NULL);
    pthread_mutex_unlock(&lock);
    return NULL;
}
#else
void *work(void *ready);

int main(void) {
    int ready[2];
    pthread_t thread;
    pings(100);
    MUST(pipe(ready) == 0 && pthread_create(&thread, NULL, work, &ready[1]) == 0 && read(ready[0], ready, 1) == 1);
    if (fork() == 0) pings(100), exit(0);
    MUST(wait(NULL) > 0 && pthread_join(thread, NULL) == 0);
    say("done");
}
#endif
