/* qemu-user lacks process_vm_readv. Each program that the tests build is linked to this one, which reads only
 * its own memory. Like the real one it opens no descriptor, since some programs count on the numbers they get.
 * Unlike the real one it checks and then copies, so no other thread may unmap the memory meanwhile. */
#define _GNU_SOURCE
#include <errno.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* qemu checks the buffer of a read or write before it looks at the descriptor. */
static int takes(long call, const struct iovec *buffer) {
    return syscall(call, -1, buffer->iov_base, buffer->iov_len) < 0 && errno == EBADF;
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count, const struct iovec *from,
                         unsigned long from_count, unsigned long flags) {
    int errno_before = errno;
    (void)pid, (void)to_count, (void)from_count, (void)flags;
    if (!takes(SYS_write, from) || !takes(SYS_read, to)) return -1;
    memmove(to->iov_base, from->iov_base, from->iov_len);
    errno = errno_before;
    return from->iov_len;
}
