/* A command that fails, and has no event. */
#include "hazard.h"

int main(void) {
    char bytes[16] = {0}, *shared = getenv("SCRIPTED_DEVICE") ? bytes : clSVMAlloc(context(), CL_MEM_READ_WRITE, 16, 0);
    printf("%d\n", clEnqueueSVMMemcpy(new_queue(0), CL_TRUE, shared + 4, shared, 8, 0, NULL, NULL));
    return 0;
}
