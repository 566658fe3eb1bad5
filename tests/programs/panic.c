/* Has a library that was built with the feature test-panic do that, and goes on. */
#include "hazard.h"

int main(void) {
    const char *source = "cltrace: panic";
    MUST(clCreateProgramWithSource(context(), 1, &source, NULL, NULL));
    pings(1000);
    say("done");
}
