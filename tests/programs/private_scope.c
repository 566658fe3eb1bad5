/* Opens a plugin that is linked to the loader, or the loader itself, in a scope of its own, and calls it once. */
#include "hazard.h"

#ifdef PLUGIN
int work(void) { return clFinish(NULL); }

__attribute__((constructor)) static void start(void) {
    cl_uint count;
    if (getenv("WORK_AT_ONCE")) clGetPlatformIDs(0, NULL, &count);
}

/* NVIDIA's driver makes keys as it starts, and follows any value that it finds under them. So none may stray there. */
int list(cl_uint room, cl_platform_id *platforms, cl_uint *count) {
    pthread_key_t keys[8];
    for (int i = 0; i < 8; i++) MUST(pthread_key_create(&keys[i], NULL) == 0);
    int status = clGetPlatformIDs(room, platforms, count) | !work();
    for (int i = 0; i < 8; i++) MUST(!pthread_getspecific(keys[i]));
    return status;
}
#else
int main(int argc, char **argv) {
    cl_uint count;
    int is_deep = !strcmp(argv[1], "deep");
    void *plugin = is_deep ? dlopen(argv[2], RTLD_NOW | RTLD_DEEPBIND) : dlmopen(LM_ID_NEWLM, argv[2], RTLD_LAZY);
    MUST(plugin);
    return argc > 3 ? ((int (*)(cl_uint, void *, cl_uint *))dlsym(plugin, argv[3]))(0, NULL, &count) : 0;
}
#endif
