/* Holds more host memory than the device has memory, and then a wait fails for another reason. */
#include "hazard.h"

int main(void) {
    cl_command_queue queue = new_queue(0);
    void *(*allocate)(cl_context, void *, size_t, cl_uint, cl_int *) =
        clGetExtensionFunctionAddressForPlatform(platform(), "clHostMemAllocINTEL");
    MUST(allocate(context(), NULL, 2ul << 30, 0, &(cl_int){0}));
    setenv("STAND_IN_FAILS", "clFinish -5", 1);
    clFinish(queue);
}
