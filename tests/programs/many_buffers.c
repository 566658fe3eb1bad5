/* A long run whose state is large: it holds many buffers while it makes cheap calls. */
#include "hazard.h"

int main(void) {
    for (size_t size = 1; size <= 20000; size++) new_buffer(size % 997 + 1);
    pings(2000000);
}
