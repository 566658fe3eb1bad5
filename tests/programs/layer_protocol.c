/* Plays two loaders that use the newer layer protocol, with tables that end at an unmapped page. */
#include "hazard.h"

#include <sys/mman.h>

typedef cl_int (*query)(cl_platform_id, cl_platform_info, size_t, void *, size_t *);

static cl_int first(void) { return -1000; }
static cl_int second(void) { return -4242; }

static query *start(void *layer, cl_uint entries, cl_int (*target)(void)) {
    cl_int (*init)(cl_uint, void *, cl_uint *, query **, void *) = dlsym(layer, "clInitLayerWithProperties");
    size_t page = getpagesize();
    char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + page, page, PROT_NONE);
    void **below = (void **)(pages + page) - entries;
    below[1] = target;
    query *table;
    cl_uint entries_ret;
    MUST(init(entries, below, &entries_ret, &table, NULL) == CL_SUCCESS && entries_ret <= entries && table[0] == NULL);
    return table;
}

int main(int argc, char **argv) {
    void *layer = dlopen(argv[argc - 1], RTLD_NOW);
    query *short_table = start(layer, 2, first), *long_table = start(layer, 200, second);
    MUST(short_table[1](NULL, 0, 0, NULL, NULL) == -1000 && long_table[1](NULL, 0, 1, NULL, NULL) == -4242);
    MUST(((cl_int(*)(void))dlsym(layer, "clDeinitLayer"))() == CL_SUCCESS && dlclose(layer) == 0);
    layer = dlopen(argv[argc - 1], RTLD_NOW);
    MUST(start(layer, 150, first)[1](NULL, 0, 2, NULL, NULL) == -1000);
    return 0;
}
