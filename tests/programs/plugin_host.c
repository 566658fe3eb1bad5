/* Opens, runs and closes each library that it is given. It is not linked to OpenCL itself. */
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv) {
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW);
        if (!plugin) return puts(dlerror()), 1;
        printf("%d\n", ((int (*)(void))dlsym(plugin, "run"))());
        dlclose(plugin);
    }
    return 0;
}
