/* Preloaded into a process, it makes every flush take 5 ms longer, as a slow disk would. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <unistd.h>

int fsync(int file) { return usleep(5000), syscall(SYS_fsync, file); }
int fdatasync(int file) { return usleep(5000), syscall(SYS_fdatasync, file); }
