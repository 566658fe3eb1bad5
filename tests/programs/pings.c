/* Makes as many calls as it is told to, and nothing goes wrong. */
#include "hazard.h"

int main(int argc, char **argv) {
    pings(argc > 1 ? atol(argv[1]) : 5000);
    puts("done");
    return argc > 2 ? atoi(argv[2]) : 0;
}
