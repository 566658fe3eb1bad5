/* Says so, then waits for ever on a user event. With an argument it ignores SIGTERM. */
#include "hazard.h"

int main(int argc, char **argv) {
    if (argc > 1 && argv[1]) signal(SIGTERM, SIG_IGN);
    pings(5000);
    cl_event never = clCreateUserEvent(context(), NULL);
    printf("waiting %d\n", getpid());
    fflush(stdout);
    clWaitForEvents(1, &never); /* HERE */
    return 0;
}
