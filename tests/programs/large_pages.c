/* Makes a process behave as on a kernel with pages of PAGE bytes: it is told so, and a mapping of a file must start at a
 * multiple of that. */
#define _GNU_SOURCE
#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

long __sysconf(int name);

long sysconf(int name) { return name == _SC_PAGESIZE ? PAGE : __sysconf(name); }

void *mmap(void *address, size_t size, int access, int flags, int file, off_t offset) {
    if (offset % PAGE) return errno = EINVAL, MAP_FAILED;
    return (void *)syscall(SYS_mmap, address, size, access, flags, file, offset);
}
