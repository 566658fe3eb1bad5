/* qemu-user lacks process_vm_readv. Each program that the tests build is linked to this one, which reads only
 * its own memory. A write to a pipe fails on a bad address in the same way. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

ssize_t process_vm_readv(pid_t pid, const struct iovec *to, unsigned long to_count, const struct iovec *from,
                         unsigned long from_count, unsigned long flags) {
    int ends[2];
    size_t done = 0;
    (void)pid, (void)to_count, (void)from_count, (void)flags;
    if (pipe2(ends, O_CLOEXEC)) return -1;
    while (done < from->iov_len) {
        long step = from->iov_len - done < PIPE_BUF ? from->iov_len - done : PIPE_BUF;
        if (syscall(SYS_write, ends[1], (char *)from->iov_base + done, step) != step) break;
        if (syscall(SYS_read, ends[0], (char *)to->iov_base + done, step) != step) break;
        done += step;
    }
    syscall(SYS_close, ends[0]), syscall(SYS_close, ends[1]);
    return done || !from->iov_len ? (ssize_t)done : (errno = EFAULT, -1);
}
