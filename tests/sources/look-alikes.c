/* Correct calls of kernels whose declarations are not what they look like. Each kernel returns the sizes that the
 * compiler gave its values. The argument is added to the build options. */
#include "../legal/legal.h"

static cl_context ctx;
static cl_command_queue queue;
static const char *more_options;

static const char *with_more(const char *options) {
    static char all[200];
    snprintf(all, sizeof all, "%s %s", options, more_options);
    return all;
}

/* The kernel takes a buffer, and then one value of `size` bytes. */
static void run(cl_kernel kernel, size_t size, const void *value) {
    static const char zeros[64];
    cl_mem out = new_buffer(ctx, 64);
    OK(clSetKernelArg(kernel, 0, sizeof out, &out));
    OK(clSetKernelArg(kernel, 1, size, value ? value : zeros));
    launch(queue, kernel);
    must(first_int(queue, out) != (int)size, "the kernel's sizeof");
}

static cl_kernel built(const char *source, const char *options) { return build_with(ctx, source, with_more(options)); }

static cl_kernel kernel_of(cl_program program) {
    cl_int err;
    cl_kernel kernel = clCreateKernel(program, "k", &err);
    OK(err);
    return kernel;
}

#define KERNEL(type, name) "kernel void k(global int *out, " type " " name ") { *out = sizeof " name "; }\n"

/* Each part has its own options and headers, and its own meaning of `real`. */
static cl_kernel linked(void) {
    cl_int err;
    const char *name = "real.h";
    cl_program header = new_program(ctx, "#ifndef real\ntypedef float real;\n#endif\n");
    cl_program parts[] = {
        new_program(ctx, "typedef char real; real other(real x) { return x; }"),
        new_program(ctx, "#include \"real.h\"\n" KERNEL("real", "linked")),
    };
    OK(clCompileProgram(parts[0], 0, NULL, with_more(""), 0, NULL, NULL, NULL, NULL));
    OK(clCompileProgram(parts[1], 0, NULL, with_more("-D real=long"), 1, &header, &name, NULL, NULL));
    cl_program program = clLinkProgram(ctx, 0, NULL, "", 2, parts, NULL, NULL, &err);
    OK(err);
    return kernel_of(program);
}

static cl_kernel from_binary(cl_kernel model) {
    cl_int err;
    cl_program program;
    size_t size;
    cl_device_id device = first_device();
    OK(clGetKernelInfo(model, CL_KERNEL_PROGRAM, sizeof program, &program, NULL));
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL));
    const unsigned char *binary = malloc(size);
    OK(clGetProgramInfo(program, CL_PROGRAM_BINARIES, sizeof binary, &binary, NULL));
    program = clCreateProgramWithBinary(ctx, 1, &device, &size, &binary, NULL, &err);
    OK(err);
    OK(clBuildProgram(program, 0, NULL, with_more(""), NULL, NULL));
    return kernel_of(program);
}

int main(int argc, char **argv) {
    more_options = argv[argc - 1];
    ctx = new_context();
    queue = new_queue(ctx);
    run(linked(), 8, NULL);
    run(built(KERNEL("const int /* local size */", "commented"), ""), 4, NULL);
    run(built("#define PACKED __attribute__((packed))\nstruct p { char tag; int n; } PACKED;"
              KERNEL("struct p", "after"), ""), 5, NULL);
    run(built("typedef struct PACKED { char tag; int n; } q;"
              KERNEL("q", "before"), "-D PACKED=__attribute__((packed))"), 5, NULL);
    run(built("#if WIDE\n" KERNEL("long", "wide") "#else\n" KERNEL("char", "narrow") "#endif", "-D WIDE"), 8, NULL);
    run(built("#ifdef cl_khr_fp64\ntypedef double t;\n#else\ntypedef float t;\n#endif\n"
              KERNEL("t", "by_driver"), ""), 8, NULL);
    run(built("#define INNER \"inner.h\"\n#include INNER\n" KERNEL("t", "included"), "-I include"), 2, NULL);
    run(built("#include \"twice.h\"\n" KERNEL("t", "ambiguous"), "-I include"), 1, NULL);

    cl_kernel named = built("typedef struct { int w, h, pitch; } image_params_t;"
              KERNEL("image_params_t", "named"), "");
    run(named, 12, NULL);
    run(from_binary(named), 12, NULL);

    /* A number that equals the handle of a released buffer. */
    cl_kernel number = built("#ifdef cl_khr_fp64\n#define T ulong\n#endif\n" KERNEL("T", "number"), "");
    cl_mem out = new_buffer(ctx, 4), released = new_buffer(ctx, 4);
    OK(clReleaseMemObject(released));
    OK(clSetKernelArg(number, 0, sizeof out, &out));
    OK(clSetKernelArg(number, 1, sizeof released, &released));
    launch(queue, number);
}
