/* Makes failing calls, which take a stack, from stacks that are not in order. The seed is fixed. */
#include "hazard.h"

#include <stdint.h>
#include <sys/mman.h>
#include <ucontext.h>

#define WORDS 256
#define FIBER (64 << 10)

/* Calls `function` with the stack pointer at `top`, and with garbage for a caller. It never returns. */
void run_on(void (*function)(void), uintptr_t *top, uintptr_t frame_pointer);
#ifdef __aarch64__
__asm__(".text; .balign 4; run_on: ldr x30, [x1], #8; mov sp, x1; mov x29, x2; mov x19, x2; mov x16, x0; br x16");
#else
__asm__("run_on: mov %rsi, %rsp; mov %rdx, %rbp; mov %rdx, %rbx; jmp *%rdi");
#endif

static ucontext_t home;
static volatile int calls;

static void body(void) {
    MUST(clFinish(NULL) == CL_INVALID_COMMAND_QUEUE); /* BODY */
    calls++;
    setcontext(&home);
}

/* The code that a signal handler returns to. */
static void *volatile sigreturn_code;

static void in_handler(int signal) {
    sigreturn_code = __builtin_return_address(0);
    calls += clFlush(NULL) && signal;
}

static __attribute__((noinline)) void interrupted(void) { raise(SIGUSR1), calls++; /* RAISE */ }

static uintptr_t garbage(uintptr_t *top, uintptr_t trampoline) {
    uintptr_t number = (uintptr_t)random() << 33 ^ random();
    switch (random() % 8) {
    case 0: return 0xdeaddeaddeaddead;
    case 1: return number;
    case 2: return number % 4096;
    case 3: return (uintptr_t)(top + number % (2 * WORDS)) - 8 * WORDS / 2;
    case 4: return trampoline;
    case 5: return (uintptr_t)clFinish + number % 100000;
    default: return (uintptr_t)printf + number % 400000 - 100000;
    }
}

int main(void) {
    /* One fiber lies between pages that cannot be read, and one inside this thread's own stack. */
    size_t page = getpagesize();
    char *mapped = mmap(NULL, FIBER + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    _Alignas(16) char inner[FIBER];
    MUST(mprotect(mapped + page, FIBER, PROT_READ | PROT_WRITE) == 0);
    ping(0);
    signal(SIGUSR1, in_handler);
    interrupted();
    srandom(16);
    for (volatile int round = 0; round < 4000; round++) {
        uintptr_t *top = (uintptr_t *)((round % 2 ? inner : mapped + page) + FIBER) - 1 - 2 * (random() % (WORDS / 2));
        uintptr_t *end = (uintptr_t *)((round % 2 ? inner : mapped + page) + FIBER);
        for (uintptr_t *word = top; word < end; word++) *word = garbage(top, (uintptr_t)sigreturn_code);
        volatile int before = calls;
        getcontext(&home);
        if (calls == before) run_on(body, top, garbage(top, 0));
    }
    printf("%d\n", calls);
}
