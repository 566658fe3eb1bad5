/* Preloaded, it gives flock the rule of NFS: an exclusive lock needs a descriptor that can write. */
#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/syscall.h>
#include <unistd.h>

int flock(int file, int how) {
    if (how & LOCK_EX && (fcntl(file, F_GETFL) & O_ACCMODE) == O_RDONLY) return errno = EBADF, -1;
    return syscall(SYS_flock, file, how);
}
