/* Opens the named loader twice in turn and uses dlsym, as hashcat does. It prints which file it got. */
#include "hazard.h"

#include <link.h>

int main(int argc, char **argv) {
    printf("linked: %d\n", dlsym(RTLD_DEFAULT, "clGetPlatformIDs") != NULL);
    for (int round = 0; round < 2 && argc > 1; round++) {
        void *loader = dlopen(argv[1], RTLD_NOW);
        if (!loader) return puts(dlerror()), 1;
        __typeof__(&clGetPlatformIDs) list = dlsym(loader, "clGetPlatformIDs");
        __typeof__(&clGetPlatformInfo) query = dlsym(loader, "clGetPlatformInfo");
        MUST(!dlerror() && query == dlsym(loader, "clGetPlatformInfo") && !dlsym(loader, "clNoSuchFunction") && dlerror());
        cl_platform_id first;
        size_t size;
        MUST(list(1, &first, NULL) == CL_SUCCESS);
        for (size_t i = 0; i < 2500; i++) MUST(query(first, CL_PLATFORM_NAME, i, NULL, &size) == CL_SUCCESS);
        struct link_map *map;
        dlinfo(loader, RTLD_DI_LINKMAP, &map);
        puts(map->l_name);
        dlclose(loader);
    }
    return 0;
}
