/* Makes the calls that a script lists, and checks that each reaches the scripted driver unchanged.
 * usage: caller DRIVER < SCRIPT. A script's numbers are hexadecimal, and its addresses lie in ARENA.
 *   handle ADDRESS       makes an object there
 *   in ADDRESS BYTES     fills memory now
 *   out ADDRESS BYTES    has the driver fill it during the next call
 *   callback INDEX       lets the tracer stand in for the next call's callback and its data
 *   call NAME RESULT ARGS...
 */
#include <sys/mman.h>

#include "../programs/hazard.h"
#include "driver.h"

#define ARENA ((char *)0x10000000)
#define ARENA_SIZE (64 << 20)
#define NUMBER(text) strtoull(text, NULL, 16)

static uint64_t passed[MAX_ARGS], seen[MAX_ARGS], result;
static struct { char *address, bytes[256]; size_t size; } outputs[MAX_ARGS];
static int output_count, callback = -1;

static size_t unhex(char *to, const char *text) {
    size_t size = strlen(text) / 2;
    for (size_t i = 0; i < size; i++) to[i] = NUMBER(((char[]){text[2 * i], text[2 * i + 1], 0}));
    return size;
}

static uint64_t play(const uint64_t *args) {
    memcpy(seen, args, sizeof seen);
    for (int i = 0; i < output_count; i++) memcpy(outputs[i].address, outputs[i].bytes, outputs[i].size);
    errno = EDOM;
    return result;
}

static void call(void *driver, const char *name) {
    int count = 0;
    result = NUMBER(strtok(NULL, " \n"));
    for (char *arg; (arg = strtok(NULL, " \n"));) passed[count++] = NUMBER(arg);
    uint64_t (*function)() = dlsym(RTLD_DEFAULT, name);
    if (!function) function = clGetExtensionFunctionAddressForPlatform(platform(), name);
    *(script *)dlsym(driver, "scripted") = play;
    *(const char **)dlsym(driver, "scripted_name") = name;
    uint64_t *p = passed;
    uint64_t got = function(p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8], p[9], p[10], p[11], p[12], p[13], p[14], p[15]);
    int error = errno;
    if (callback >= 0) memcpy(seen + callback, passed + callback, 2 * sizeof *seen);

    /* A status has 32 bits, and so has every address in the arena. */
    printf("%s errno=%d result=%x", name, error, strstr(name, "clSVMFree") == name && count == 2 ? 0 : (unsigned)got);
    for (int i = 0; i < count; i++) printf(" %x", (unsigned)seen[i]);
    putchar('\n');
    for (int i = 0; i < count; i++) MUST(seen[i] == passed[i] || passed[i] >> 32 == 0xbad);
    for (int i = 0; i < output_count; i++) MUST(!memcmp(outputs[i].address, outputs[i].bytes, outputs[i].size));
    output_count = 0, callback = -1;
}

int main(int argc, char **argv) {
    MUST(mmap(ARENA, ARENA_SIZE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == ARENA);
    setlinebuf(stdout);
    platform();
    void *driver = dlopen(argv[argc - 1], RTLD_NOW | RTLD_NOLOAD);
    for (char line[4096]; fgets(line, sizeof line, stdin);) {
        char *verb = strtok(line, " \n"), *subject = strtok(NULL, " \n"), *address = (char *)NUMBER(subject);
        if (!strcmp(verb, "handle")) ((struct object *)address)->dispatch = dlsym(driver, "table");
        if (!strcmp(verb, "in")) unhex(address, strtok(NULL, "\n"));
        if (!strcmp(verb, "callback")) callback = NUMBER(subject);
        if (!strcmp(verb, "call")) call(driver, subject);
        if (!strcmp(verb, "out")) {
            outputs[output_count].address = address;
            outputs[output_count].size = unhex(outputs[output_count].bytes, strtok(NULL, "\n"));
            output_count++;
        }
    }
    return 0;
}
