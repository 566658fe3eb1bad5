/* Puts terminal escapes and a formula wherever a program can put text. */
#include "hazard.h"

int main(void) {
    const char *text = "=1+1\x1b]0;owned\a\xc2\x9b" "2J\xff<script>";
    pthread_setname_np(pthread_self(), "=a\x1b[2J");
    cl_program program = clCreateProgramWithSource(context(), 1, &text, NULL, NULL);
    clCreateKernel(program, text, NULL);
#line 1 "=cmd\x1b[31m.c"
    clBuildProgram(program, 0, NULL, "-w", NULL, NULL);
    return 0;
}
