/* Four threads make and release buffers, so addresses pass between them. Each has its own size. */
#include "hazard.h"

static void *work(void *size) {
    for (int i = 0; i < 5000; i++) clReleaseMemObject(new_buffer((size_t)size));
    return NULL;
}

int main(void) {
    pthread_t threads[4];
    context();
    for (long i = 0; i < 4; i++) pthread_create(&threads[i], NULL, work, (void *)(i + 1));
    for (int i = 0; i < 4; i++) pthread_join(threads[i], NULL);
    return 0;
}
