// Loaded into the daemon with LD_PRELOAD, to make its calls to the disk fail or wait, and its wall clock jump.
//
//   FAULT_DIR    only files under this folder count
//   FAULT_AT     the write, sync or rename with this number fails; the file FAULT_DIR.hit then appears
//   FAULT_KILL   if set, the process is killed there instead
//   FAULT_CLOCK  a symbolic link whose target is the number of seconds to add to the wall clock
//   FAULT_STALL  a symbolic link whose target is CALL:ENDING; for as long as it exists, each read, write or fdatasync (as
//                CALL says) of a file whose name has that ending waits, and first adds a byte to FAULT_STALL.waiting
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static atomic_long calls;

static bool fails_on(const char *path) {
    const char *dir = getenv("FAULT_DIR"), *at = getenv("FAULT_AT");
    if (!dir || !at || strncmp(path, dir, strlen(dir)) != 0 || ++calls != atol(at)) return false;
    char hit[PATH_MAX];
    snprintf(hit, sizeof hit, "%s.hit", dir);
    close(creat(hit, 0600));
    if (getenv("FAULT_KILL")) raise(SIGKILL);
    errno = EIO;
    return true;
}

static bool fails(int fd) {
    char link[64], path[PATH_MAX] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof path - 1) > 0 && fails_on(path);
}

static bool is_stalled(const char *call, int fd) {
    const char *stall = getenv("FAULT_STALL");
    char rule[64] = {0}, link[64], path[PATH_MAX] = {0};
    if (!stall || readlink(stall, rule, sizeof rule - 1) <= 0 || strncmp(rule, call, strlen(call)) != 0) return false;
    const char *ending = rule + strlen(call);
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t start = readlink(link, path, sizeof path - 1) - (ssize_t)strlen(ending);
    return start >= 0 && strcmp(path + start, ending) == 0;
}

static void stall(const char *call, int fd) {
    if (!is_stalled(call, fd)) return;
    char name[PATH_MAX];
    snprintf(name, sizeof name, "%s.waiting", getenv("FAULT_STALL"));
    int waiting = open(name, O_WRONLY | O_CREAT | O_APPEND, 0600);
    REAL(write)(waiting, ".", 1);
    close(waiting);
    while (is_stalled(call, fd)) usleep(10000);
}

ssize_t read(int fd, void *bytes, size_t count) {
    stall("read:", fd);
    return REAL(read)(fd, bytes, count);
}
ssize_t pread64(int fd, void *bytes, size_t count, off64_t at) {
    stall("read:", fd);
    return REAL(pread64)(fd, bytes, count, at);
}
ssize_t write(int fd, const void *bytes, size_t count) {
    stall("write:", fd);
    return fails(fd) ? -1 : REAL(write)(fd, bytes, count);
}
ssize_t pwrite64(int fd, const void *bytes, size_t count, off64_t at) {
    return fails(fd) ? -1 : REAL(pwrite64)(fd, bytes, count, at);
}
int fsync(int fd) { return fails(fd) ? -1 : REAL(fsync)(fd); }
int fdatasync(int fd) {
    stall("fdatasync:", fd);
    return fails(fd) ? -1 : REAL(fdatasync)(fd);
}
int sync_file_range(int fd, off64_t at, off64_t count, unsigned flags) {
    return fails(fd) ? -1 : REAL(sync_file_range)(fd, at, count, flags);
}
int rename(const char *from, const char *to) { return fails_on(from) ? -1 : REAL(rename)(from, to); }

int clock_gettime(clockid_t clock, struct timespec *time) {
    const char *link = getenv("FAULT_CLOCK");
    char seconds[32] = {0};
    int result = REAL(clock_gettime)(clock, time);
    if (clock == CLOCK_REALTIME && link && readlink(link, seconds, sizeof seconds - 1) > 0) time->tv_sec += atol(seconds);
    return result;
}
