// SPDX-License-Identifier: MIT
/*
 * The C library's system calls that the scripted kernel answers. Defined here,
 * they take the library's place for the code in this program. Whatever is not
 * about the scripted machine goes on to the real kernel.
 */
#undef _FORTIFY_SOURCE

#include "replay/kernel/internal.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>
#include <unistd.h>

#define MAX_DESCRIPTORS 8192

#define REAL(name) (__extension__(__typeof__(&name)) dlsym(RTLD_NEXT, #name))

static struct object *objects[MAX_DESCRIPTORS];
static struct stat cgroup_root;

static struct {
  int fd;
  uint64_t due; /* 0: it is not set */
} timer;

static long set_errno(long result) {
  if (result >= 0)
    return result;
  errno = (int)-result;
  return -1;
}

static uint64_t ns_of(const struct timespec *time) {
  return (uint64_t)time->tv_sec * NS_PER_SECOND + (uint64_t)time->tv_nsec;
}

uint64_t inode_of(const char *path) {
  struct stat about;

  assert_int_equal(REAL(fstatat)(fixture.root, path, &about, 0), 0);
  return about.st_ino;
}

void system_calls_boot(void) {
  assert_int_equal(fstatat(fixture.root, CGROUP_MOUNT, &cgroup_root, 0), 0);
  timer.due = 0;
}

struct object *object_of(int fd) {
  return fd >= 0 && fd < MAX_DESCRIPTORS ? objects[fd] : NULL;
}

int object_attach(struct object *object, int fd) {
  assert_in_range(fd, 0, MAX_DESCRIPTORS - 1);
  objects[fd] = object;
  object->users++;
  return fd;
}

void timer_check(void) {
  if (timer.due && timer.due <= machine.now) {
    timer.due = 0;
    eventfd_write(timer.fd, 1);
  }
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

/* Time */

int clock_gettime(clockid_t clock, struct timespec *ret) {
  (void)clock;
  *ret = clock_timespec(machine.now + perf_caller_spins());
  return 0;
}

int nanosleep(const struct timespec *time, struct timespec *left) {
  (void)left;
  machine_pass(ns_of(time) + TIMER_SLACK);
  return 0;
}

/* Nothing happens while the sampler waits, so it waits for the whole time. */
int ppoll(struct pollfd *fds, nfds_t count, const struct timespec *time,
          const sigset_t *signals) {
  (void)fds, (void)count, (void)signals;
  machine_pass(ns_of(time));
  return 0;
}

int timerfd_create(clockid_t clock, int flags) {
  (void)clock, (void)flags;
  return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
}

int timerfd_settime(int fd, int flags, const struct itimerspec *setting,
                    struct itimerspec *old) {
  eventfd_t expiries;

  assert_true(flags == TFD_TIMER_ABSTIME && !old);
  eventfd_read(fd, &expiries);
  timer.fd = fd;
  timer.due = ns_of(&setting->it_value);
  timer_check();
  return 0;
}

/* Descriptors */

int fcntl(int fd, int command, ...) {
  va_list args;

  va_start(args, command);
  int result = REAL(fcntl)(fd, command, va_arg(args, long));
  va_end(args);
  if (result >= 0 && command == F_DUPFD_CLOEXEC && object_of(fd))
    object_attach(object_of(fd), result);
  return result;
}

int close(int fd) {
  resctrl_before_close(fd);
  struct object *object = object_of(fd);

  if (object) {
    objects[fd] = NULL;
    if (--object->users == 0 && object->release)
      object->release();
  }
  return REAL(close)(fd);
}

/* The root cgroup is known by its inode number, 1. */
int fstat(int fd, struct stat *ret) {
  int status = REAL(fstat)(fd, ret);

  if (status == 0 && ret->st_dev == cgroup_root.st_dev &&
      ret->st_ino == cgroup_root.st_ino)
    ret->st_ino = 1;
  return status;
}

/* perf events */

long syscall(long number, ...) {
  va_list args;
  long result;

  va_start(args, number);
  void *first = va_arg(args, void *);
  long rest[5];
  for (size_t i = 0; i < COUNT_OF(rest); i++)
    rest[i] = va_arg(args, long);
  va_end(args);
  if (number == SYS_perf_event_open)
    result = set_errno(perf_event_open(first, (int)rest[0], (int)rest[1],
                                       (int)rest[2], (unsigned)rest[3]));
  else
    result = REAL(syscall)(number, first, rest[0], rest[1], rest[2], rest[3],
                           rest[4]);
  return result;
}

ssize_t read(int fd, void *buffer, size_t size) {
  const struct event *event = event_of(fd);

  return event ? set_errno(perf_read(event, buffer, size))
               : REAL(read)(fd, buffer, size);
}

int ioctl(int fd, unsigned long request, ...) {
  va_list args;

  assert_non_null(event_of(fd));
  va_start(args, request);
  int status = perf_ioctl(event_of(fd), request, va_arg(args, int));
  va_end(args);
  return (int)set_errno(status);
}

void *mmap(void *address, size_t size, int access, int flags, int fd,
           off_t offset) {
  void *memory = REAL(mmap)(address, size, access, flags, fd, offset);

  if (memory != MAP_FAILED && event_of(fd)) {
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    ring_init(event_of(fd), memory, size);
  }
  return memory;
}

/* resctrl */

int mkdirat(int dir, const char *path, mode_t mode) {
  int status;

  return resctrl_mkdir(path, &status) ? (int)set_errno(status)
                                      : REAL(mkdirat)(dir, path, mode);
}

int unlinkat(int dir, const char *path, int flags) {
  return resctrl_rmdir(path) ? 0 : REAL(unlinkat)(dir, path, flags);
}

ssize_t write(int fd, const void *bytes, size_t size) {
  return resctrl_write(fd, bytes) ? (ssize_t)size
                                  : REAL(write)(fd, bytes, size);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
