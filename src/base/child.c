// SPDX-License-Identifier: MIT
#include "base/child.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCH_STACK_SIZE 32768

/*
 * ThreadSanitizer takes clone() for a fork, and keeps the signal handlers in
 * the memory that the child shares. It leaves glibc's other names for them
 * alone.
 */
#ifdef __SANITIZE_THREAD__
__typeof__(clone) __clone;
#define clone __clone
#define signal ssignal
#endif

struct attempt {
  const struct launch *launch;
  pid_t parent;
  int failure; /* an errno */
};

/* They are first moved out of the way, as one may be in another's place. */
static int place_descriptors(const struct launch *launch) {
  int moved[CHILD_MAX_FDS], null = open("/dev/null", O_RDWR | O_CLOEXEC);

  for (size_t i = 0; i < launch->nr_fds; i++) {
    moved[i] = fcntl(launch->fds[i] < 0 ? null : launch->fds[i],
                     F_DUPFD_CLOEXEC, CHILD_MAX_FDS);
    if (moved[i] < 0)
      return -1;
  }
  for (size_t i = 0; i < launch->nr_fds; i++)
    if (dup2(moved[i], (int)i) < 0)
      return -1;
  /* Other plugins' descriptors may lack CLOEXEC. Linux 5.9 has this call. */
  syscall(SYS_close_range, launch->nr_fds, ~0U, 0);
  return 0;
}

/*
 * Runs in the parent's memory until it execs, so it only makes system calls. It
 * does not return, so ASan's marks would stay on the stack that it borrows.
 */
__attribute__((no_sanitize_address)) static int become_child(void *data) {
  struct attempt *attempt = data;
  const struct launch *launch = attempt->launch;
  sigset_t none;

  for (int number = 1; number < NSIG; number++)
    signal(number, SIG_DFL);
  sigemptyset(&none);
  if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
      getppid() == attempt->parent && place_descriptors(launch) == 0 &&
      sigprocmask(SIG_SETMASK, &none, NULL) == 0)
    execve(launch->path, launch->argv, launch->environment);
  attempt->failure = errno;
  return 127;
}

/*
 * fork() would copy the daemon's page tables, and posix_spawn() gives no pidfd,
 * without which another's wait() hides the child's end.
 */
int child_start(const struct launch *launch, struct child *ret) {
  struct attempt attempt = {.launch = launch, .parent = getpid()};
  alignas(16) char stack[LAUNCH_STACK_SIZE];
  struct child child = {.pidfd = -1};
  sigset_t all, before;

  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  child.pid = clone(become_child, stack + sizeof(stack),
                    CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, &attempt,
                    &child.pidfd);
  int status = child.pid < 0 ? -errno : -attempt.failure;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (status == 0 && child.pidfd < 0) { /* Linux 5.1 ignores the flag */
    kill(child.pid, SIGKILL);
    return -ENOSYS;
  }
  if (status == 0)
    *ret = child;
  else if (child.pidfd >= 0)
    child_reap(&child, -1);
  return status;
}

int child_start_helper(const char *name, const int *fds, size_t nr_fds,
                       struct child *ret) {
  struct launch launch = {.path = "/proc/self/exe",
                          .argv = (char *[]){(char *)name, NULL},
                          .environment = (char *[]){NULL},
                          .fds = {-1, -1, -1},
                          .nr_fds = HELPER_FIRST_FD + nr_fds};

  memcpy(launch.fds + HELPER_FIRST_FD, fds, nr_fds * sizeof(*fds));
  return child_start(&launch, ret);
}

static bool has_ended(const struct child *child, int patience_ms) {
  struct pollfd end = {.fd = child->pidfd, .events = POLLIN};

  return TEMP_FAILURE_RETRY(poll(&end, 1, patience_ms)) > 0;
}

void child_kill(const struct child *child) {
  if (child->pid && !has_ended(child, 0))
    kill(-child->pid, SIGKILL);
}

bool child_reap(struct child *child, int patience_ms) {
  siginfo_t ignored;

  if (!child->pid)
    return true;
  if (!has_ended(child, patience_ms))
    return false;
  /* By pidfd, as its number is free once another has reaped it. */
  waitid(P_PIDFD, (id_t)child->pidfd, &ignored, WEXITED | WNOHANG);
  close(child->pidfd);
  *child = (struct child){0};
  return true;
}

void child_end(struct child *child, int patience_ms) {
  child_kill(child);
  if (!child_reap(child, patience_ms))
    close(child->pidfd);
  *child = (struct child){0};
}
