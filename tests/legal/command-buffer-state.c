/* Asks for the state of a command buffer, which the stand-in driver gives as 2. */
#include "legal.h"

#include <CL/cl_ext.h>

int main(void)
{
    cl_command_queue queue = new_queue(new_context());
    void *commands = EXTENSION(void *, clCreateCommandBufferKHR)(1, &queue, NULL, NULL);
    cl_uint state;
    OK(EXTENSION(cl_int, clGetCommandBufferInfoKHR)(commands, CL_COMMAND_BUFFER_STATE_KHR, sizeof state, &state, NULL));
}
