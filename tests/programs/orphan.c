/* Leaves a child that calls only once the file 'go' exists. With an argument it has called before too. */
#include "hazard.h"

int main(int argc, char **argv) {
    int ready[2];
    pings(1000);
    MUST(pipe(ready) == 0);
    if (fork() != 0) return close(ready[1]), read(ready[0], ready, 1);
    if (argc > 1 && argv[1]) pings(1000);
    for (int fd = 0; fd < 64; fd++) close(fd);
    for (int tries = 0; access("go", F_OK) != 0 && tries < 6000; tries++) usleep(10000);
    pings(20000);
    return rename("go", "gone");
}
