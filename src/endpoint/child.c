// SPDX-License-Identifier: MIT
#include "endpoint/child.h"

#include "base/array.h"
#include "base/clock.h"

#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#define LAUNCH_STACK_SIZE 32768

/* One that is stuck in the kernel must not hold up the daemon's end. */
#define KILL_PATIENCE_MS 5000

struct child {
  char *const *argv;
  const struct child_limits *limits;
  pid_t parent, pid;
  int pidfd, pipe[2];
  int launch_errno;

  char line[400]; /* the last that it wrote */
  size_t length;
  bool line_ended;
};

static int lower_limit(unsigned resource, uint64_t most) {
  struct rlimit limit;

  if (getrlimit(resource, &limit) < 0)
    return -1;
  limit.rlim_cur = limit.rlim_max =
      limit.rlim_max < most ? limit.rlim_max : most;
  return setrlimit(resource, &limit);
}

static int redirect(int output) {
  /* First out of the way, as a daemon may have closed its standard three. */
  output = fcntl(output, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  if (output < 0 || dup2(output, STDOUT_FILENO) < 0 ||
      dup2(output, STDERR_FILENO) < 0)
    return -1;
  close(STDIN_FILENO);
  /* Other plugins' descriptors may lack CLOEXEC. Linux 5.9 has this call. */
  syscall(SYS_close_range, STDERR_FILENO + 1, ~0U, 0);
  return open("/dev/null", O_RDONLY);
}

/*
 * Runs in the daemon's memory until it execs, so it only makes system calls. It
 * does not return, so ASan's marks would stay on the stack that it borrows.
 */
__attribute__((no_sanitize_address)) static int launch(void *data) {
  /* Not the daemon's, which the exec plugin changes from other threads. */
  char path[] = "PATH=/usr/local/bin:/usr/bin:/bin";
  char *const environment[] = {path, NULL};
  struct child *child = data;
  sigset_t none;

  for (int number = 1; number < NSIG; number++)
    signal(number, SIG_DFL);
  sigemptyset(&none);
  if (setsid() >= 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 &&
      getppid() == child->parent && redirect(child->pipe[1]) == 0 &&
      lower_limit(RLIMIT_AS, child->limits->memory) == 0 &&
      lower_limit(RLIMIT_FSIZE, child->limits->file_size) == 0 &&
      sigprocmask(SIG_SETMASK, &none, NULL) == 0)
    execve(child->argv[0], child->argv, environment);
  child->launch_errno = errno;
  return 127;
}

/*
 * fork() would copy the daemon's page tables, and posix_spawn() sets no limits
 * and gives no pidfd, without which another's wait() hides the child's end.
 */
static int start(struct child *child) {
  alignas(16) char stack[LAUNCH_STACK_SIZE];
  sigset_t all, before;

  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  child->pid = clone(launch, stack + sizeof(stack),
                     CLONE_VM | CLONE_VFORK | CLONE_PIDFD | SIGCHLD, child,
                     &child->pidfd);
  int status = child->pid < 0 ? -errno : -child->launch_errno;
  pthread_sigmask(SIG_SETMASK, &before, NULL);

  /* Before Linux 5.2 the flag is ignored. */
  return status == 0 && child->pidfd < 0 ? -ENOSYS : status;
}

/* Returns false at the end of its output. */
static bool listen_to(struct child *child) {
  char buffer[4096];
  ssize_t count = read(child->pipe[0], buffer, sizeof(buffer));

  for (ssize_t i = 0; i < count; i++) {
    if (buffer[i] != '\n' && child->line_ended)
      child->length = 0;
    child->line_ended = buffer[i] == '\n';
    if (!child->line_ended && child->length < sizeof(child->line) - 1)
      child->line[child->length++] = buffer[i];
  }
  child->line[child->length] = '\0';
  return count > 0;
}

static int watch(struct child *child) {
  enum { OUTPUT, END, STOP, CLIENT };
  struct pollfd fds[] = {
      [OUTPUT] = {.fd = child->pipe[0], .events = POLLIN},
      [END] = {.fd = child->pidfd, .events = POLLIN},
      [STOP] = {.fd = child->limits->stop, .events = POLLIN},
      [CLIENT] = {.fd = child->limits->client, .events = POLLRDHUP},
  };

  for (uint64_t now; (now = clock_now()) < child->limits->deadline;) {
    struct timespec left = clock_timespec(child->limits->deadline - now);

    if (ppoll(fds, COUNT_OF(fds), &left, NULL) < 0) {
      if (errno != EINTR)
        return -errno;
    } else if (fds[STOP].revents || fds[CLIENT].revents) {
      return -ECANCELED;
    } else if (fds[OUTPUT].revents) {
      fds[OUTPUT].fd = listen_to(child) ? fds[OUTPUT].fd : -1;
    } else if (fds[END].revents) {
      return 0;
    }
  }
  return -ETIMEDOUT;
}

static bool has_ended(const struct child *child, int patience_ms) {
  struct pollfd end = {.fd = child->pidfd, .events = POLLIN};
  int count;

  while ((count = poll(&end, 1, patience_ms)) < 0 && errno == EINTR)
    ;
  return count > 0;
}

static void finish(const struct child *child) {
  siginfo_t ignored;

  /* Its whole group, for a Command that is a script. */
  if (child->pidfd < 0 || !has_ended(child, 0))
    kill(-child->pid, SIGKILL);
  if (child->pidfd < 0)
    return;
  /* By pidfd, as its number is free once another has reaped it. */
  if (has_ended(child, KILL_PATIENCE_MS))
    waitid(P_PIDFD, (id_t)child->pidfd, &ignored, WEXITED | WNOHANG);
  close(child->pidfd);
}

static int await(struct child *child, struct error *error) {
  const char *name = child->argv[0];
  int status = watch(child);

  if (status < 0)
    return fail(error, -status, "%s was killed: %s", name,
                status == -ETIMEDOUT ? "it did not finish in time"
                                     : strerror(-status));
  if (child->length)
    return fail(error, 0, "%s", child->line);
  return fail(error, 0, "%s crashed, or ended without a word", name);
}

int child_run(char *const *argv, const struct child_limits *limits,
              struct error *error) {
  struct child child = {
      .argv = argv, .limits = limits, .parent = getpid(), .pidfd = -1};

  if (pipe2(child.pipe, O_CLOEXEC) < 0)
    return fail(error, errno, "cannot make a pipe: %s", strerror(errno));

  int status = start(&child);
  close(child.pipe[1]);
  status = status < 0 ? fail(error, -status, "cannot run %s: %s", argv[0],
                             strerror(-status))
                      : await(&child, error);
  if (child.pid > 0)
    finish(&child);
  close(child.pipe[0]);
  return status;
}
