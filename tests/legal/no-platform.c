/* Prints the status with which the loader lists its platforms. */
#include "legal.h"

int main(void)
{
    cl_uint count;
    printf("%d\n", clGetPlatformIDs(0, NULL, &count));
}
