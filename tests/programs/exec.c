/* Changes directory, spawns itself, then becomes itself again with the same pid. */
#include "hazard.h"

#include <spawn.h>

int main(int argc, char **argv) {
    pings(1000);
    if (argc > 1) return 0;
    pid_t child;
    char *again[] = {argv[0], "again", NULL};
    MUST(chdir("/") == 0);
    pings(20000);
    MUST(posix_spawn(&child, "/proc/self/exe", NULL, NULL, again, environ) == 0 && wait(NULL) == child);
    return execv("/proc/self/exe", again);
}
