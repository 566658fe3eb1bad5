/* A second creation of the default device queue returns the first, and retains it. */
#include "legal.h"

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue_properties bits = CL_QUEUE_ON_DEVICE | CL_QUEUE_ON_DEVICE_DEFAULT | CL_QUEUE_OUT_OF_ORDER_EXEC_MODE_ENABLE;
    cl_queue_properties list[] = {CL_QUEUE_PROPERTIES, bits, 0};
    cl_command_queue first = clCreateCommandQueueWithProperties(ctx, first_device(), list, NULL);
    cl_command_queue second = clCreateCommandQueueWithProperties(ctx, first_device(), list, NULL);
    OK(clReleaseCommandQueue(first));
    OK(clReleaseCommandQueue(second));
    OK(clReleaseCommandQueue(second)); /* WRONG: queue#1 is released again */
}
