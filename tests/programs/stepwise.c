/* Makes one call for each line of its input. */
#include "hazard.h"

int main(void) {
    char line[64];
    ping(0);
    say("ready");
    while (fgets(line, sizeof line, stdin)) pings(atol(line)), say("ok");
    return 0;
}
