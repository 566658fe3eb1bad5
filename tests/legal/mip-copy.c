/* In a mipmap, an origin has the level after its coordinates. Only its first three elements are recorded. */
#include "legal.h"

static cl_mem new_image(cl_context ctx, cl_mem_object_type type, cl_uint levels)
{
    cl_image_desc desc = {.image_type = type, .image_width = 8, .image_height = 8, .image_depth = 8, .num_mip_levels = levels};
    return clCreateImage(ctx, CL_MEM_READ_WRITE, &(cl_image_format){CL_RGBA, CL_UNORM_INT8}, &desc, NULL, NULL);
}

int main(void)
{
    cl_context ctx = new_context();
    cl_command_queue queue = new_queue(ctx);
    cl_mem solid = new_image(ctx, CL_MEM_OBJECT_IMAGE3D, 2), plain = new_image(ctx, CL_MEM_OBJECT_IMAGE3D, 0);
    cl_mem flat = new_image(ctx, CL_MEM_OBJECT_IMAGE2D, 2);
    size_t first[4] = {0}, second[] = {0, 0, 0, 1}, flat_second[] = {0, 0, 1}, cube[] = {4, 4, 4}, square[] = {4, 4, 1};
    OK(clEnqueueCopyImage(queue, solid, solid, first, second, cube, 0, NULL, NULL));
    OK(clEnqueueCopyImage(queue, flat, flat, first, flat_second, square, 0, NULL, NULL));
    OK(clEnqueueCopyImage(queue, flat, flat, first, first, square, 0, NULL, NULL)); /* WRONG: the two overlap */
    OK(clEnqueueCopyImage(queue, plain, plain, first, second, cube, 0, NULL, NULL)); /* WRONG: the two overlap */
    OK(clEnqueueCopyImage(queue, flat, flat, first, flat_second, (size_t[]){9, 1, 1}, 0, NULL, NULL)); /* WRONG: region[0] 9 is past */
}
